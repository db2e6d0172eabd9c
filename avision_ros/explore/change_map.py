"""Compares a view with those that the detector has searched, to find what is new or changed."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from avision_ros.explore.view import View, measure_motion
from avision_ros.head.camera import project
from avision_ros.head.foreground import estimate_gain, shrink_image
from avision_ros.records import Array, Box

_WIDTH = 64  # In cells.
_KEYFRAME_COUNT, _COMPARED_COUNT = 24, 3
_MAX_PARALLAX = 0.15  # Translation over distance, beyond which a keyframe is another viewpoint.
_MAX_SAME_POSE = 0.003  # Radians.
_MIN_DIFFERENCE = 22  # Grey levels, in any channel.
_DEPTH_TOLERANCE = 0.02  # At 1 m. Beyond that it grows as a depth camera's noise, quadratically.
_MIN_CELL_COUNT = 3
_KERNEL = np.ones((3, 3), np.uint8)


class _Keyframe(NamedTuple):
    camera: Array
    thumbnail: Array
    depth: Array  # Metres at each cell's centre, or NaN.


@dataclass(frozen=True, eq=False)
class Changes:
    """Boolean grids: the cells that no search has covered, and those that differ since one did."""

    is_unseen: Array
    is_changed: Array
    cell_size: float

    def find_boxes(self, ignored: Iterable[Box]) -> list[Box]:
        """Return the box of each changed region outside the `ignored` boxes, the largest first."""
        mask = self.is_changed.astype(np.uint8)
        for box in ignored:
            mask[self._get_window(box, 1)] = 0
        joined = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, _KERNEL)
        statistics = cv2.connectedComponentsWithStats(joined)[2][1:].tolist()
        scale = self.cell_size
        return [
            (int(x * scale), int(y * scale), math.ceil(width * scale), math.ceil(height * scale))
            for x, y, width, height, area in sorted(statistics, key=lambda row: -row[4])
            if area >= _MIN_CELL_COUNT
        ]

    def has_changed(self, box: Box) -> bool:
        """Return whether `box` shows something else than an earlier search saw there."""
        cells = self.is_changed[self._get_window(box, 0)]
        return bool(cells.sum() > 0.3 * cells.size)

    def _get_window(self, box: Box, margin: int) -> tuple[slice, slice]:
        x, y, width, height = np.array(box) / self.cell_size
        return (
            slice(max(int(y) - margin, 0), math.ceil(y + height) + margin),
            slice(max(int(x) - margin, 0), math.ceil(x + width) + margin),
        )


class ChangeMap:
    """Thumbnails of the last searched views."""

    def __init__(self) -> None:
        self._keyframes: deque[_Keyframe] = deque(maxlen=_KEYFRAME_COUNT)

    def clear(self) -> None:
        self._keyframes.clear()

    def add_view(self, view: View) -> None:
        """Record that `view` has been searched."""
        self._keyframes.appendleft(_create_keyframe(view))

    def compare_view(self, view: View, distance: float) -> Changes:
        """Compare each cell with the newest keyframe that shows it.

        Without depth, the scene is assumed to be `distance` metres away.
        """
        current = _create_keyframe(view)
        is_unseen = np.ones(current.depth.shape, bool)
        is_changed = np.zeros_like(is_unseen)
        field_of_view = view.size[0] / view.calibration.matrix[0, 0]
        nearby = []
        for keyframe in self._keyframes:
            rotation, translation = measure_motion(keyframe.camera, view.pose.camera)
            if rotation < field_of_view / 2 and translation < _MAX_PARALLAX * distance:
                nearby.append((keyframe, rotation + translation / distance))
        points = None
        for keyframe, motion in nearby[:_COMPARED_COUNT]:
            if motion < _MAX_SAME_POSE:
                low = high = keyframe.thumbnail
                is_covered, depth, old_depth = is_unseen, current.depth, keyframe.depth
            else:
                points = _lift_cells(view, current.depth, distance) if points is None else points
                local = (points - keyframe.camera[:3, 3]) @ keyframe.camera[:3, :3]
                pixels = np.nan_to_num(project(view.calibration, local), nan=-1e3)
                is_covered = is_unseen & view.contains(pixels).reshape(is_unseen.shape)
                grid = (pixels / _get_cell_size(view) - 0.5).reshape(*is_unseen.shape, 2)
                warped, old_depth = (_warp(a, grid) for a in (keyframe.thumbnail, keyframe.depth))
                # The range of each neighbourhood tolerates parallax.
                low, high = cv2.erode(warped, _KERNEL), cv2.dilate(warped, _KERNEL)
                depth = np.where(current.depth > 0, local[:, 2].reshape(is_unseen.shape), np.nan)
            gain = estimate_gain(low, current.thumbnail) if low is high else 1.0
            thumbnail = current.thumbnail / gain
            excess = np.maximum(low - thumbnail, thumbnail - high).max(axis=2)
            is_changed |= is_covered & ((excess > _MIN_DIFFERENCE) | _is_nearer(depth, old_depth))
            is_unseen = is_unseen & ~is_covered
            if not is_unseen.any():
                break
        return Changes(is_unseen, is_changed, _get_cell_size(view))


def _is_nearer(depth: Array, old_depth: Array) -> Array:
    """Whether each cell is nearer than before; False where either depth is NaN.

    A cell must be in front of its whole old neighbourhood, or be next to one that is.
    """
    limit = np.nan_to_num(old_depth - _DEPTH_TOLERANCE * np.maximum(old_depth, old_depth**2))
    is_certain = depth < cv2.erode(limit, _KERNEL)
    return (depth < limit) & (cv2.dilate(is_certain.view(np.uint8), _KERNEL) > 0)


def _warp(cells: Array, grid: Array) -> Array:
    x, y = cv2.split(grid.astype(np.float32))
    return cv2.remap(cells, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _lift_cells(view: View, depth: Array, distance: float) -> Array:
    """The centre of each cell in the fixed frame (N, 3), at its `depth` or else at `distance`."""
    rays = view.compute_rays(_get_cell_centres(view, depth.shape))
    ranges = np.nan_to_num(depth.ravel() / (rays @ view.rotation[:, 2]), nan=distance)
    return view.origin + ranges[:, None] * rays


def _get_cell_centres(view: View, shape: tuple[int, ...]) -> Array:
    return (np.indices(shape)[::-1].reshape(2, -1).T + 0.5) * _get_cell_size(view)


def _get_cell_size(view: View) -> float:
    return max(float(view.size.max()) / _WIDTH, 1.0)


def _create_keyframe(view: View) -> _Keyframe:
    coarsest = view.pyramid[-1]
    scale = coarsest.shape[1] / view.image.shape[1]
    thumbnail = shrink_image(coarsest, _get_cell_size(view) * scale).astype(np.float32)
    shape = thumbnail.shape[:2]
    depth = view.sample_depth(_get_cell_centres(view, shape)).astype(np.float32).reshape(shape)
    return _Keyframe(view.pose.camera, thumbnail, depth)
