"""Estimates the rotation of a camera between two images."""

import cv2
import numpy as np

from avision_ros.head.camera import compute_angle, fit_rotation, rays
from avision_ros.io.calibration import Calibration
from avision_ros.records import Array, Image

_WORKING_SIZE = 320  # pixels along the longer side
_MIN_CORNER_STRENGTH = 3e-5  # the smaller eigenvalue; above a webcam's noise
_MIN_INLIER_COUNT = 12
_MIN_INLIER_SPREAD = 30  # pixels; clustered corners cannot distinguish roll from pan
_INLIER_TOLERANCE = 0.25  # of the rotation angle; allows for parallax


def estimate_rotation(before: Image, after: Image, calibration: Calibration) -> Array | None:
    """Return the rotation vector (3,) in the optical frame; None with too few matched corners."""
    scale = _WORKING_SIZE / max(before.shape[:2])
    first, second = (_preprocess_image(image, scale) for image in (before, after))
    starts, ends = (
        rays(calibration, (corners + 0.5) / scale - 0.5)
        for corners in _track_corners(first, second)
    )
    if len(starts) < _MIN_INLIER_COUNT:
        return None
    samples = np.random.default_rng(0).integers(len(starts), size=(60, 3))
    hypotheses = (fit_rotation(starts[indices], ends[indices]) for indices in samples)
    residuals = min(
        (compute_angle(starts, ends @ hypothesis.T) for hypothesis in hypotheses), key=np.median
    )
    pixel_angle = 1 / (scale * calibration.matrix[0, 0])
    inliers = residuals < pixel_angle + _INLIER_TOLERANCE * np.median(compute_angle(starts, ends))
    if inliers.sum() < max(_MIN_INLIER_COUNT, len(starts) / 2):
        return None
    if np.linalg.norm(starts[inliers].std(axis=0)) < _MIN_INLIER_SPREAD * pixel_angle:
        return None
    return cv2.Rodrigues(fit_rotation(starts[inliers], ends[inliers]))[0].ravel()


def _preprocess_image(image: Image, scale: float) -> Image:
    small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return cv2.GaussianBlur(cv2.cvtColor(small, cv2.COLOR_BGR2GRAY), (0, 0), 1)


def _track_corners(first: Image, second: Image) -> tuple[Array, Array]:
    """Return the positions in both images of the corners that pass a forward-backward check."""
    corner_mask = (cv2.cornerMinEigenVal(first, 5) > _MIN_CORNER_STRENGTH).view(np.uint8)
    corners = cv2.goodFeaturesToTrack(first, 300, 0.001, 5, mask=corner_mask, blockSize=5)
    if corners is None or first.shape != second.shape:
        return np.empty((0, 2)), np.empty((0, 2))
    forward, forward_status, _ = cv2.calcOpticalFlowPyrLK(
        first, second, corners, corners.copy(), maxLevel=4
    )
    backward, backward_status, _ = cv2.calcOpticalFlowPyrLK(
        second, first, forward, forward.copy(), maxLevel=4
    )
    is_valid = np.logical_and(forward_status, backward_status).ravel()
    is_valid &= np.linalg.norm((backward - corners).reshape(-1, 2), axis=1) < 0.5
    return corners.reshape(-1, 2)[is_valid], forward.reshape(-1, 2)[is_valid]
