"""Background subtraction that detects new objects in the view of a stationary camera."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from avision_ros.records import Array, Box, Image, Point

_WIDTH = 160  # Of the model, in cells.
_PERIOD = 0.1  # Seconds between updates.
_ABSORPTION_TIME = 15.0  # Seconds for which a change counts as foreground after it has stopped.
_MIN_DIFFERENCE = 24  # Grey levels, in any channel.
_MIN_AREA, _MAX_AREA = 0.001, 0.5  # Of the image.
_MIN_DOMINANCE = 3.0  # The area of the target over that of the next component.
_KERNEL = np.ones((3, 3), np.uint8)


class Target(NamedTuple):
    """A point on a new object, and its box; None if an arm connects it to the image border."""

    point: Point
    box: Box | None


class Foreground:
    """A running-average background model with exposure compensation.

    Call `update` with each frame, and `reset` whenever the camera moves.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Initialise the background from the next image."""
        self._background: Array = np.empty((0, 0, 3), np.float32)
        self._current: Array = np.empty((0, 0, 3), np.uint8)
        self._mask: Array = np.zeros((1, 1), np.uint8)
        self._still_duration = np.zeros((1, 1), np.float32)
        self._time, self._cell_size = -math.inf, 1.0

    def update(self, image: Image, time: float) -> None:
        """Add a BGR `image`, captured at `time` in seconds."""
        elapsed = time - self._time
        if 0 <= elapsed < _PERIOD:
            return
        self._time, self._cell_size = time, max(max(image.shape[:2]) / _WIDTH, 1.0)
        previous, self._current = self._current, shrink_image(image, self._cell_size)
        if previous.shape != self._current.shape:
            self._background, previous = self._current.astype(np.float32), self._current
            self._still_duration = np.zeros(previous.shape[:2], np.float32)
        current = self._current.astype(np.float32)
        self._background *= estimate_gain(self._background, current)
        is_changed = cv2.absdiff(current, self._background).max(axis=2) > _MIN_DIFFERENCE
        is_still = cv2.absdiff(self._current, previous).max(axis=2) <= _MIN_DIFFERENCE
        self._still_duration = (self._still_duration + min(elapsed, 1.0)) * (is_changed & is_still)
        is_absorbed = self._still_duration > _ABSORPTION_TIME
        self._background[is_absorbed] = current[is_absorbed]
        cv2.accumulateWeighted(current, self._background, 0.05, (~is_changed).view(np.uint8))
        closed = cv2.morphologyEx(is_changed.view(np.uint8), cv2.MORPH_CLOSE, _KERNEL)
        self._mask = cv2.morphologyEx(closed, cv2.MORPH_OPEN, _KERNEL)

    def measure_surroundings(self, box: Box) -> float:
        """Return the fraction of a ring around `box` that is foreground."""
        inner, outer = (self._crop_mask(box, margin) for margin in (0.15, 0.6))
        return (int(outer.sum()) - int(inner.sum())) / max(outer.size - inner.size, 1)

    def measure_coverage(self, mask: Array) -> float:
        """Return the fraction of a boolean image-sized `mask` that is foreground."""
        cells = cv2.resize(mask.astype(np.float32), self._mask.shape[::-1])
        return float((cells * self._mask).sum() / max(cells.sum(), 1e-6))

    def find_target(self) -> Target | None:
        """Return the dominant new object; None if there is none, or several of similar area."""
        count, components, statistics, _ = cv2.connectedComponentsWithStats(self._mask)
        areas = statistics[:, cv2.CC_STAT_AREA] / self._mask.size
        indices = [
            index
            for index in sorted(range(1, count), key=lambda index: -areas[index])
            if _MIN_AREA < areas[index] < _MAX_AREA and self._has_appeared(components == index)
        ]
        if not indices or (indices[1:] and areas[indices[0]] < _MIN_DOMINANCE * areas[indices[1]]):
            return None
        component = np.pad(components == indices[0], 1).view(np.uint8)
        thickness = cv2.distanceTransform(component, cv2.DIST_L2, 3)[1:-1, 1:-1]
        is_border = np.pad(
            np.zeros(np.subtract(self._mask.shape, 2), bool), 1, constant_values=True
        )
        entry = is_border & (thickness > 0)
        if entry.any():  # The object is at the far end of the arm.
            border_distance = cv2.distanceTransform((~entry).view(np.uint8), cv2.DIST_L2, 3)
            thickness = thickness * border_distance**2
        x, y = ((np.array(cv2.minMaxLoc(thickness)[3]) + 0.5) * self._cell_size).tolist()
        left, top, width, height = (round(n * self._cell_size) for n in statistics[indices[0], :4])
        return Target((x, y), None if entry.any() else (left, top, width, height))

    def _has_appeared(self, component: Array) -> bool:
        """Return whether the contour is stronger in the image than in the background model."""
        contour = cv2.morphologyEx(component.view(np.uint8), cv2.MORPH_GRADIENT, _KERNEL)
        now, before = (
            sum(cv2.mean(cv2.morphologyEx(image, cv2.MORPH_GRADIENT, _KERNEL), contour))
            for image in (self._current, self._background)
        )
        return now > before

    def _crop_mask(self, box: Box, margin: float) -> Array:
        start, size = np.array(box[:2]), np.array(box[2:])
        corners = np.array([start - margin * size, start + (1 + margin) * size]) / self._cell_size
        (left, top), (right, bottom) = corners.round().clip(0).astype(int)
        return self._mask[top:bottom, left:right]


def shrink_image(image: Image, cell_size: float) -> Image:
    """Return `image` with one pixel for each square of `cell_size` pixels."""
    width, height = (max(round(side / cell_size), 1) for side in image.shape[1::-1])
    samples = cv2.resize(image, (2 * width, 2 * height))
    return cv2.blur(cv2.resize(samples, (width, height)), (2, 2))


def estimate_gain(reference: Array, current: Array) -> float:
    """Estimate the change in exposure between two images, as the median ratio of their pixels.

    Parameters
    ----------
    reference, current : ndarray of float
        Of the same shape, from 0 to 255.

    Returns
    -------
    float
        The factor that scales `reference` to `current`.
    """
    return float(np.median((current[::4, ::4] + 4) / (reference[::4, ::4] + 4)))
