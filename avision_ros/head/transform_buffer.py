"""The recent transforms of a tree of frames, interpolated in time."""

from bisect import bisect_left, insort
from dataclasses import replace
from operator import attrgetter
from typing import Protocol

import cv2
import numpy as np

from avision_ros.records import SECOND, Transform

_HISTORY_DURATION = 5 * SECOND
_MAX_STAMP_REGRESSION = SECOND  # A larger step back restarts a frame's history.
_MAX_FRAME_COUNT = 1000  # Trackers publish a new frame for each object.
_get_stamp = attrgetter("stamp")


class TransformLookup(Protocol):
    """A TF tree, one edge at a time."""

    def get_transform(self, child: str, time: int) -> Transform | None:
        """Return the pose of `child` in its parent, or None if it has no parent.

        Outside the interval that is known, the result is the nearest sample, with its own stamp.
        """


class TransformBuffer:
    """A `TransformLookup` that needs no ROS. It keeps each frame's last 5 s of samples."""

    def __init__(self) -> None:
        self._histories: dict[str, list[Transform]] = {}

    @property
    def children(self) -> list[str]:
        """The frames that have a parent."""
        return list(self._histories)

    def add_transform(self, transform: Transform) -> None:
        """Record a sample. A new parent, a static sample or a jump back replaces the history."""
        if transform.child not in self._histories and len(self._histories) >= _MAX_FRAME_COUNT:
            dynamic = [h[-1] for h in self._histories.values() if not h[-1].is_static]
            if oldest := min(dynamic, key=_get_stamp, default=None):
                del self._histories[oldest.child]
        history = self._histories.setdefault(transform.child, [])
        if history and (
            transform.is_static
            or history[-1].is_static
            or transform.parent != history[-1].parent
            or transform.stamp <= history[-1].stamp - _MAX_STAMP_REGRESSION
        ):
            history.clear()
        insort(history, transform, key=_get_stamp)
        del history[: bisect_left(history, transform.stamp - _HISTORY_DURATION, key=_get_stamp)]

    def get_transform(self, child: str, time: int) -> Transform | None:
        """See `TransformLookup`."""
        if not (history := self._histories.get(child)):
            return None
        index = bisect_left(history, time, key=_get_stamp)
        if index in (0, len(history)) or history[index].stamp == time:
            return history[min(index, len(history) - 1)]
        return interpolate_transform(history[index - 1], history[index], time)


def interpolate_transform(first: Transform, second: Transform, time: int) -> Transform:
    """Return the pose at `time`, at constant linear and angular velocity through both samples."""
    fraction = (time - first.stamp) / (second.stamp - first.stamp)
    rotation = first.matrix[:3, :3]
    step = cv2.Rodrigues(rotation.T @ second.matrix[:3, :3])[0]
    matrix = first.matrix + fraction * (second.matrix - first.matrix)
    matrix[:3, :3] = rotation @ cv2.Rodrigues(fraction * step)[0]
    return replace(second, stamp=time, matrix=np.asarray(matrix))
