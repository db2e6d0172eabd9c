"""Locates an object that a user has brought into view of a camera whose pose is unknown."""

import copy
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from avision_ros.head.foreground import Foreground, Target, shrink_image
from avision_ros.io.stamps import StreamClock
from avision_ros.records import SECOND, Array, Box, Detection, Fixation, Frame, Image, Point

type PointSegmenter = Callable[[Image, Point], Detection]

_UPDATE_PERIOD = 0.11  # Seconds. Above the period of `Foreground`, so that it skips no image.
_MOTION_WIDTH = 160  # Pixels, at which the camera's motion is measured.
_MAX_CORNER_COUNT, _MIN_CORNER_COUNT = 80, 12
_MIN_MOTION = 1.0  # Pixels at that width.
_GRID_SIZE = 4
_MIN_MOVED_CELL_COUNT = 9  # Of the grid: a held object moves the corners of fewer cells.
_MIN_FOREGROUND_FRACTION = 0.2  # Of a mask; an object that is turned in place changes in part.
_MIN_FILLED_FRACTION, _MAX_ASPECT_RATIO = 0.55, 4
_MIN_WHOLE_AREA = 0.015  # Of the image.
_FIXATION_RADIUS = 0.06  # Of the image's width.


@dataclass(frozen=True)
class NewObject:
    """An object in one frame that differs from the background."""

    image: Image
    target: Target
    foreground: Foreground

    @property
    def is_whole(self) -> bool:
        """Whether the foreground is the whole object, without an arm, and not only a moved edge."""
        if self.target.box is None:
            return False
        x, y, width, height = self.target.box
        mask = np.zeros(self.image.shape[:2], bool)
        mask[y : y + height, x : x + width] = True
        is_compact = max(width, height) < _MAX_ASPECT_RATIO * min(width, height)
        is_filled = self.foreground.measure_coverage(mask) >= _MIN_FILLED_FRACTION
        return bool(is_compact and is_filled and mask.mean() >= _MIN_WHOLE_AREA)

    def find_box(self, segment: PointSegmenter | None) -> Box | None:
        """Return its box without the arm that holds it, or None if it cannot be separated.

        `segment` is called unless it `is_whole`; without that, a region is grown by colour.
        """
        point, box = self.target
        if self.is_whole:
            return box
        if segment is None:
            radius = _FIXATION_RADIUS * self.image.shape[1]
            from avision_ros.attention.regions import grow_region  # Imports Numba.

            return grow_region(self.image, Fixation(*point, radius, 1.0)).box
        detection = segment(self.image, point)
        assert detection.mask is not None
        is_new = self.foreground.measure_coverage(detection.mask) >= _MIN_FOREGROUND_FRACTION
        return detection.box if is_new else None


class NewObjectFinder:
    """Background subtraction that resets whenever the camera moves. Thread-safe."""

    def __init__(self) -> None:
        self._foreground, self._clock = Foreground(), StreamClock()
        self._image: Image | None = None
        self._reference_image: Array | None = None
        self._time, self._lock = -math.inf, threading.Lock()

    def update(self, frame: Frame) -> None:
        """Add the next frame. One that does not continue the last becomes the background."""
        is_continuous = self._clock.advance_to(frame.stamp) and frame.continues
        time = self._clock.time / SECOND
        if is_continuous and time - self._time < _UPDATE_PERIOD:
            return
        small = shrink_image(frame.image, max(frame.image.shape[1] / _MOTION_WIDTH, 1))
        grey, reference = cv2.cvtColor(small, cv2.COLOR_BGR2GRAY), self._reference_image
        with self._lock:
            if not is_continuous or reference is None or _has_camera_moved(reference, grey):
                self._reference_image = grey
                self._foreground.reset()
            self._image, self._time = frame.image, time
            self._foreground.update(frame.image, time)

    def find_object(self) -> NewObject | None:
        """Return the one new object in the newest frame; None if there is none, or several."""
        with self._lock:
            image, foreground = self._image, copy.deepcopy(self._foreground)
        if image is None or (target := foreground.find_target()) is None:
            return None
        return NewObject(image, target, foreground)


def _has_camera_moved(reference: Array, current: Array) -> bool:
    """Return whether most corners of the grey `reference` have moved, across the whole image."""
    if reference.shape != current.shape:
        return True
    corners = cv2.goodFeaturesToTrack(reference, _MAX_CORNER_COUNT, 0.01, 8)
    if corners is None or len(corners) < _MIN_CORNER_COUNT:
        return False
    tracked, _, _ = cv2.calcOpticalFlowPyrLK(
        reference, current, corners, corners.copy(), winSize=(9, 9)
    )
    has_moved = np.linalg.norm((tracked - corners)[:, 0], axis=1) > _MIN_MOTION
    cells = (corners[has_moved, 0] * _GRID_SIZE // reference.shape[::-1]).astype(int)
    return bool(has_moved.mean() > 0.75 and len(np.unique(cells, axis=0)) >= _MIN_MOVED_CELL_COUNT)
