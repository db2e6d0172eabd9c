"""Affine alignment of two crops from RootSIFT keypoints (Arandjelović & Zisserman 2012)."""

from dataclasses import dataclass

import cv2
import numpy as np

from avision_ros.recognition.crops import create_encoder_input
from avision_ros.records import Array, Image

VIEW_SIZE = 224  # pixels; keypoint positions and transforms use this frame
_MAX_KEYPOINTS = 400
_CONTRAST_THRESHOLD = 0.02
_MAX_DISTANCE_RATIO = 0.9
_MIN_INLIERS = 8
_MAX_REPROJECTION_ERROR = 0.02 * VIEW_SIZE
_MAX_AREA_RATIO = 10
_CENTRE_SIGMA = (0.2, 0.3)  # horizontal and vertical, as a fraction of VIEW_SIZE


@dataclass(frozen=True, slots=True)
class View:
    """The centre of a crop, and its keypoints."""

    image: Image  # smoothed, VIEW_SIZE × VIEW_SIZE
    positions: Array  # complex x + iy
    frames: Array  # complex: keypoint size × exp(i × orientation)
    descriptors: Array  # uint8 SIFT histograms, one row for each keypoint


@dataclass(frozen=True, slots=True)
class Alignment:
    """An affine transform from a source view to a target view, with its inliers."""

    transform: Array  # 2 × 3
    source_points: Array  # inlier count × 2
    target_points: Array

    @property
    def support(self) -> float:
        """The inlier count, with each inlier weighted by its centrality in both views."""
        offsets = np.stack([self.source_points, self.target_points]) / VIEW_SIZE - 0.5
        return float(np.exp(-0.5 * np.square(offsets / _CENTRE_SIGMA).sum(axis=(0, 2))).sum())


def extract_view(crop: Image) -> View:
    """Detect the keypoints near the centre of `crop`, a BGR image of any size."""
    image = create_encoder_input(crop, VIEW_SIZE)
    mask = np.zeros((VIEW_SIZE, VIEW_SIZE), np.uint8)
    cv2.ellipse(mask, ((VIEW_SIZE / 2,) * 2, (0.75 * VIEW_SIZE, 1.13 * VIEW_SIZE), 0), (1,), -1)
    grey = cv2.normalize(
        cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), mask.copy(), 0, 255, cv2.NORM_MINMAX
    )
    sift = cv2.SIFT.create(_MAX_KEYPOINTS, contrastThreshold=_CONTRAST_THRESHOLD)
    keypoints, descriptors = sift.detectAndCompute(grey, mask)
    x, y, size, angle = (
        np.array([(*k.pt, k.size, k.angle) for k in keypoints], np.float32).reshape(-1, 4).T
    )
    return View(
        cv2.GaussianBlur(image, (5, 5), 1),
        x + 1j * y,
        size * np.exp(1j * np.radians(angle)),
        np.array(descriptors if keypoints else [], np.uint8).reshape(-1, 128),
    )


def align_views(source: View, target: View) -> Alignment | None:
    """Estimate the transform from `source` to `target`.

    Returns
    -------
    Alignment or None
        None if RANSAC finds too few inliers, or a reflected or degenerate transform.
    """
    if min(len(source.positions), len(target.positions)) < _MIN_INLIERS:
        return None
    source_indices, target_indices = _match_descriptors(source.descriptors, target.descriptors)
    if len(source_indices) < _MIN_INLIERS:
        return None
    positions = np.stack([source.positions[source_indices], target.positions[target_indices]])
    similarities = target.frames[target_indices] / source.frames[source_indices]
    positions = positions[:, _select_consistent_matches(positions, similarities)]
    if positions.shape[1] < _MIN_INLIERS:
        return None
    source_points, target_points = np.dstack([positions.real, positions.imag]).copy()
    transform, inlier_mask = cv2.estimateAffine2D(
        source_points, target_points, ransacReprojThreshold=_MAX_REPROJECTION_ERROR, maxIters=100
    )
    if transform is None or inlier_mask.sum() < _MIN_INLIERS:
        return None
    if not 1 / _MAX_AREA_RATIO < np.linalg.det(transform[:, :2]) < _MAX_AREA_RATIO:
        return None
    is_inlier = inlier_mask.ravel() > 0
    return Alignment(transform, source_points[is_inlier], target_points[is_inlier])


def _match_descriptors(source: Array, target: Array) -> tuple[Array, Array]:
    """Return the indices of the mutual nearest neighbours that pass the ratio test."""
    cosines = _compute_root_sift(source) @ _compute_root_sift(target).T
    rows, columns = np.arange(len(source)), cosines.argmax(axis=1)
    best = cosines[rows, columns]
    is_mutual = best >= cosines.max(axis=0)[columns]
    cosines[rows, columns] = 0
    is_match = is_mutual & (1 - best < _MAX_DISTANCE_RATIO**2 * (1 - cosines.max(axis=1)))
    return rows[is_match], columns[is_match]


def _compute_root_sift(descriptors: Array) -> Array:
    histograms = descriptors.astype(np.float32)
    return np.sqrt(histograms / np.maximum(histograms.sum(axis=1, keepdims=True), 1))


def _select_consistent_matches(positions: Array, similarities: Array) -> Array:
    """Return the mask of the largest group that fits one match's scale and rotation.

    Each match predicts the target position of every other. Matches count by their centrality,
    so that a group on the object is preferred to one on the background.
    """
    source_offsets, target_offsets = positions[:, None] - positions[:, :, None]
    errors = np.abs(similarities[:, None] * source_offsets - target_offsets)
    is_consistent = (errors < _MAX_REPROJECTION_ERROR + 0.35 * np.abs(target_offsets)) & (
        np.abs(similarities / similarities[:, None] - 1) < 0.5
    )
    weights = np.exp(-8 * np.square(positions.real / VIEW_SIZE - 0.5).sum(axis=0))
    return is_consistent[(is_consistent @ weights).argmax()]
