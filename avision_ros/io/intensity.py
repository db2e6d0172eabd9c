"""Scales 16-bit samples to 8 bits.

A 16-bit container may hold 10, 12, 14 or 16 significant bits, or a narrow band far from zero, as
radiometric thermal images do. Neither ROS messages nor image files say which, so the window of
values to map onto 0 to 255 is estimated. The estimate ignores outliers and is a continuous function
of the pixel values.
"""

from typing import NamedTuple

import cv2
import numpy as np

from avision_ros.records import Array

# The white level is interpolated from the brightest inlier; the plateaus are the usual bit depths.
_BRIGHTEST_VALUES = (1023, 2047, 4095, 16383, 24575)
_WHITE_LEVELS = (1023, 4095, 4095, 16383, 65535)
_OUTLIER_FRACTION = 0.001  # At each end of the histogram.
_MIN_WINDOW_WIDTH = 255.0  # One count never becomes more than one grey level.
_MAX_EXPANSION, _MAX_CONTRACTION = 0.01, 0.002  # Per frame and edge, as fractions of the width.


class _Window(NamedTuple):
    black: float
    white: float


class IntensityScaler:
    """Scales the frames of one stream with a window that changes slowly.

    A window that starts at zero only grows, since a dark scene does not change a sensor's bit
    depth. A window that excludes a frame's median is replaced at once.
    """

    def __init__(self) -> None:
        self._window: _Window | None = None

    def scale(self, samples: Array, *, is_grey: bool) -> Array:
        """Convert one frame to 8 bits.

        Parameters
        ----------
        samples : Array
            Unsigned 16-bit values, height x width or height x width x channels.
        is_grey : bool
            Whether a narrow band may be stretched. False for colour and for Bayer mosaics.

        Returns
        -------
        Array
            uint8, with the same height, width and channels.
        """
        samples = np.ascontiguousarray(samples, np.uint16)  # OpenCV misreads odd row strides.
        low, median, high = _compute_quantiles(samples)
        target, window = _estimate_window(low, high, is_grey), self._window
        if window is None or not window.black <= median <= window.white * 1.01:
            self._window = target
        else:
            self._window = _step_window(window, target)
        black, white = self._window
        gain = 255 / (white - black)
        # Unlike convertScaleAbs, addWeighted saturates values below `black` to zero.
        return cv2.addWeighted(samples, gain, samples, 0, -black * gain, dtype=cv2.CV_8U)


def _compute_quantiles(samples: Array) -> list[int]:
    """Return the darkest inlier, the median and the brightest inlier."""
    cumulative_counts = np.bincount(samples.ravel()).cumsum()
    outlier_count = int(samples.size * _OUTLIER_FRACTION) or int(samples.size > 16)
    ranks = outlier_count, samples.size // 2, samples.size - 1 - outlier_count
    return np.searchsorted(cumulative_counts, ranks, side="right").tolist()


def _estimate_window(low: int, high: int, is_grey: bool) -> _Window:
    white = float(np.interp(high, _BRIGHTEST_VALUES, _WHITE_LEVELS))
    if not is_grey:
        return _Window(0.0, white)
    stretch = float(
        np.interp((high - low) / max(high, 1), (0.2, 0.4), (1, 0))  # The band is narrow,
        * np.interp(low, (1023, 1151), (0, 1))  # lies above the 10-bit range,
        * np.interp(high - low, (0, 8), (0, 1))  # and is not a constant.
    )
    half_width = max(high - low, _MIN_WINDOW_WIDTH) / 2
    centre = (low + high) / 2
    return _Window(stretch * (centre - half_width), white + stretch * (centre + half_width - white))


def _step_window(window: _Window, target: _Window) -> _Window:
    width = window.white - window.black
    max_expansion = _MAX_EXPANSION * width
    max_contraction = _MAX_CONTRACTION * width if target.black else 0.0
    return _Window(
        window.black + float(np.clip(target.black - window.black, -max_expansion, max_contraction)),
        window.white + float(np.clip(target.white - window.white, -max_contraction, max_expansion)),
    )
