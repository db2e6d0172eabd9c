"""Median flow (Kalal et al. 2010): an object's shift and change of scale between two frames."""

from typing import NamedTuple

import cv2
import numpy as np

from avision_ros.explore.view import View
from avision_ros.records import Array

_MAX_ROUND_TRIP_ERROR = 1.5  # Pixels of the coarsest pyramid level.
_MIN_CONSISTENT_FRACTION = 0.4
_WINDOW_SIZE = (11, 11)


class Flow(NamedTuple):
    """The correction to a prediction: a shift in pixels, and a factor about its centre."""

    shift: Array
    scale: float


def measure_flow(previous: View, view: View, start: Array, predicted: Array) -> Flow | None:
    """Track the pixels `start` (N, 2) of `previous` into `view`, beginning at `predicted`.

    `predicted[0]` is the centre. Returns None if too few points track back to their start.
    """
    factor = view.grey.shape[1] / view.size[0]
    first, guess = ((pixels * factor).astype(np.float32) for pixels in (start, predicted))
    options = {"winSize": _WINDOW_SIZE, "maxLevel": 2, "flags": cv2.OPTFLOW_USE_INITIAL_FLOW}
    ends, has_end, _ = cv2.calcOpticalFlowPyrLK(
        previous.grey, view.grey, first, guess.copy(), **options
    )  # type: ignore[call-overload]
    back, has_back, _ = cv2.calcOpticalFlowPyrLK(
        view.grey, previous.grey, ends, ends - guess + first, **options
    )  # type: ignore[call-overload]
    is_consistent = np.linalg.norm(back - first, axis=1) < _MAX_ROUND_TRIP_ERROR
    is_consistent &= (has_end & has_back).ravel() > 0
    if is_consistent.mean() < _MIN_CONSISTENT_FRACTION:
        return None
    expected, measured = predicted[is_consistent], ends[is_consistent] / factor
    before, after = (np.linalg.norm(p[:, None] - p, axis=2) for p in (expected, measured))
    is_long = before > np.median(before)
    scale = float(np.median(after[is_long] / before[is_long])) if is_long.any() else 1.0
    scaled = predicted[0] + scale * (expected - predicted[0])
    return Flow(np.median(measured - scaled, axis=0), scale)
