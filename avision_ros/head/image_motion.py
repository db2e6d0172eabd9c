"""Estimates a camera's rotation from its images, for video that has no poses."""

from dataclasses import dataclass

import cv2
import numpy as np

from avision_ros.head.camera import compute_angle, fit_rotation, rays
from avision_ros.io.calibration import Calibration
from avision_ros.records import Array, Image

FAILURE_DRIFT = 0.2  # Radians added for a frame whose motion is unknown.

_WORKING_WIDTH = 160  # Pixels; the distances below are at this size.
_CELL_SIZE = 16  # One corner per cell, so that a textured object cannot dominate the fit.
_PYRAMID_DEPTH = 3
_MIN_CORNER_STRENGTH = 1e-4
_MAX_STATIC_DISPLACEMENT = 0.6  # About 0.2°, which admits the zoom that an autofocus causes.
_MAX_TRACKING_ERROR = 20.0  # Mean absolute difference of a patch, in grey levels.
_MAX_FIT_ERROR = 1.5
_MIN_INLIER_COUNT = 6
_MIN_STATIC_COUNT = 3
_MIN_STATIC_FRACTION = 0.15  # Of the corners; almost none is static while the camera rotates.
_MIN_INLIER_SPAN = 0.45  # Of the image's diagonal; less may be a single moving object.
_MAX_NOISE = 3  # Grey levels.


@dataclass(frozen=True, eq=False)
class _Keyframe:
    grey: Array
    detail: Array
    corners: Array  # (N, 2), float32


class ImageMotion:
    """Tracks corners from a keyframe with Lucas-Kanade, and fits a rotation to their consensus.

    The keyframe is kept while the camera is at rest, so that a slow pan accumulates.

    Attributes
    ----------
    rotation : ndarray, shape (3, 3)
        The last image's optical frame in the first image's.
    drift : float
        The accumulated image motion in radians, plus `FAILURE_DRIFT` for each failed estimate.
    """

    def __init__(self) -> None:
        self.drift = 0.0
        self.reset()

    def reset(self) -> None:
        """Use the next image as the reference for `rotation`."""
        self.rotation: Array = np.eye(3)
        self._keyframe: _Keyframe | None = None

    def update(self, image: Image, calibration: Calibration) -> None:
        """Update `rotation` and `drift` from the next BGR image and its calibration."""
        grey, keyframe = _create_thumbnail(image), self._keyframe
        if keyframe is None or keyframe.grey.shape != grey.shape:
            self._keyframe = _create_keyframe(grey)
            return
        compensated = _match_exposure(grey, keyframe.grey)
        corners = keyframe.corners
        before, after = _track_corners(corners, keyframe.detail, _extract_detail(compensated), 0)
        displacements = np.hypot(*(after - before).T)
        static_count = np.count_nonzero(displacements < _MAX_STATIC_DISPLACEMENT)
        if static_count < max(_MIN_STATIC_COUNT, _MIN_STATIC_FRACTION * len(corners)):
            self._estimate_motion(keyframe, compensated, calibration)
        elif np.count_nonzero(displacements < _MAX_FIT_ERROR) > 0.7 * len(corners):
            return
        self._keyframe = _create_keyframe(grey)

    def _estimate_motion(self, keyframe: _Keyframe, grey: Array, calibration: Calibration) -> None:
        before, after = _track_corners(keyframe.corners, keyframe.grey, grey, _PYRAMID_DEPTH)
        inliers = _find_consensus(before, after, grey.shape)
        if not inliers.any():
            # An object that crosses a uniform background leaves most pixels unchanged.
            if np.median(cv2.absdiff(grey, keyframe.grey)) > _MAX_NOISE:
                self.drift += FAILURE_DRIFT
            return
        scale = np.divide((calibration.width, calibration.height), grey.shape[::-1])
        pixels = (np.vstack([before[inliers], after[inliers]]) + 0.5) * scale - 0.5
        before, after = np.split(rays(calibration, pixels), 2)
        self.rotation = self.rotation @ fit_rotation(before, after)
        self.drift += float(compute_angle(before, after).mean())


def _create_thumbnail(image: Image) -> Array:
    height, width = image.shape[:2]
    scale = min(1.0, _WORKING_WIDTH / max(width, height))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    # An area filter is fast only for integer ratios.
    doubled = cv2.resize(image, (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_LINEAR)
    return cv2.pyrDown(cv2.cvtColor(doubled, cv2.COLOR_BGR2GRAY))


def _create_keyframe(grey: Array) -> _Keyframe:
    """Select the strongest corner in each cell of a grid."""
    row_count, column_count = (side // _CELL_SIZE for side in grey.shape)
    if not (row_count and column_count):
        return _Keyframe(grey, _extract_detail(grey), np.empty((0, 2), np.float32))
    strength = cv2.cornerMinEigenVal(grey, 5)
    strength[:4] = strength[-4:] = strength[:, :4] = strength[:, -4:] = 0
    cells = strength[: row_count * _CELL_SIZE, : column_count * _CELL_SIZE]
    cells = cells.reshape(row_count, _CELL_SIZE, column_count, _CELL_SIZE).swapaxes(1, 2)
    cells = cells.reshape(row_count, column_count, -1)
    rows, columns = np.nonzero(cells.max(axis=2) > _MIN_CORNER_STRENGTH)
    y, x = np.divmod(cells.argmax(axis=2)[rows, columns], _CELL_SIZE)
    corners = np.column_stack([columns * _CELL_SIZE + x, rows * _CELL_SIZE + y])
    return _Keyframe(grey, _extract_detail(grey), corners.astype(np.float32))


def _extract_detail(grey: Array) -> Array:
    """Apply a high-pass filter, since a shadow would shift a static corner."""
    return cv2.addWeighted(grey, 1, cv2.blur(grey, (7, 7)), -1, 128)


def _match_exposure(grey: Array, reference: Array) -> Array:
    gain = np.median((reference[::6, ::6] + 1.0) / (grey[::6, ::6] + 1.0))
    return cv2.convertScaleAbs(grey, alpha=float(np.clip(gain, 0.4, 2.5)))


def _track_corners(
    corners: Array, first: Array, second: Array, max_level: int
) -> tuple[Array, Array]:
    """Return the positions (N, 2), in `first` and in `second`, of the corners that are found."""
    if not len(corners):
        return corners, corners
    tracked, status, error = cv2.calcOpticalFlowPyrLK(
        *(first, second, corners, corners.copy()),
        winSize=(9, 9),
        maxLevel=max_level,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03),
    )
    is_found = (status.ravel() == 1) & (error.ravel() < _MAX_TRACKING_ERROR)
    return corners[is_found], tracked[is_found]


def _find_consensus(before: Array, after: Array, shape: tuple[int, ...]) -> Array:
    """Return the RANSAC inlier mask; all False if the inliers are too few or too clustered."""
    none = np.zeros(len(before), bool)
    if len(before) < _MIN_INLIER_COUNT:
        return none
    warp, mask = cv2.estimateAffinePartial2D(
        before, after, ransacReprojThreshold=_MAX_FIT_ERROR, maxIters=100, refineIters=0
    )
    inliers = mask.ravel() == 1
    if warp is None or inliers.sum() < max(_MIN_INLIER_COUNT, 0.3 * len(before)):
        return none
    span = np.hypot(*np.ptp(before[inliers], axis=0))
    return inliers if span > _MIN_INLIER_SPAN * np.linalg.norm(shape) else none
