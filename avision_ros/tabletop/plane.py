"""Fits the plane on which the segments of an image rest."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from avision_ros.io.calibration import Calibration
from avision_ros.records import Array
from avision_ros.tabletop.segments import Segment
from avision_ros.tabletop.stereo import get_pixel_rays

_MAX_TILT = math.radians(20)  # from the base frame's horizontal
_MARGINS = (0.012, 0.08)  # of the image's width: the band round the segments that is sampled
_INLIER_THRESHOLD = 0.015  # in inverse depth, 1/m; that is 7 mm at 0.7 m
_MIN_INLIER_COUNT = 40
_MIN_INLIER_FRACTION = 0.25
_SAMPLE_COUNT, _HYPOTHESIS_COUNT, _REFINEMENT_COUNT = 1500, 200, 4


def create_hull_mask(segments: Sequence[Segment], shape: tuple[int, ...]) -> Array:
    """Return a uint8 mask of `shape` that is 1 inside the convex hull of any of `segments`."""
    mask = np.zeros(shape, np.uint8)
    for segment in segments:
        cv2.fillConvexPoly(
            mask, cv2.convexHull(np.rint(segment.hull_points).astype(np.int32)), (1,)
        )
    return mask


def fit_table_plane(
    depth: Array, segments: Sequence[Segment], calibration: Calibration, camera_pose: Array
) -> tuple[float, ...] | None:
    """Fit a plane by RANSAC to the pixels round the segments, which excludes floor and walls.

    Residuals are in inverse depth, in which stereo noise does not depend on the distance.

    Parameters
    ----------
    depth : ndarray, shape (H, W)
        Metres along the optical axis; NaN where unknown.
    segments : sequence of Segment
    calibration : Calibration
    camera_pose : ndarray, shape (4, 4)
        The optical frame in the base frame.

    Returns
    -------
    tuple of float, or None
        a, b, c and d of ax + by + cz + d = 0 in the base frame, with an upward unit normal. None
        if no plane within 20° of the horizontal has enough support.
    """
    distances = cv2.distanceTransform(1 - create_hull_mask(segments, depth.shape), cv2.DIST_L2, 3)
    inner, outer = np.multiply(_MARGINS, depth.shape[1])
    indices = np.flatnonzero((distances > inner) & (distances < outer) & (depth > 0))
    if len(indices) < _MIN_INLIER_COUNT:
        return None
    rng = np.random.default_rng(0)
    indices = rng.permutation(indices)[:_SAMPLE_COUNT]
    directions = get_pixel_rays(calibration).reshape(-1, 3)[indices] @ camera_pose[:3, :3].T
    inverse_depths = 1 / depth.ravel()[indices]

    # A model is the plane's downward normal over its distance: inverse depth = direction . model.
    triples = rng.integers(len(indices), size=(_HYPOTHESIS_COUNT, 3))
    models = (np.linalg.pinv(directions[triples]) @ inverse_depths[triples, None])[..., 0]
    level_models = np.outer((inverse_depths / directions[:, 2])[triples[:, 0]], (0, 0, 1))
    models = np.concatenate([models, level_models])
    residuals = np.abs(models @ directions.T - inverse_depths)
    support = np.maximum(1 - (residuals / _INLIER_THRESHOLD) ** 2, 0).sum(axis=1)
    model = models[np.argmax(support * _is_level(models))]
    for _ in range(_REFINEMENT_COUNT):
        inliers = np.abs(directions @ model - inverse_depths) < _INLIER_THRESHOLD
        model = np.linalg.lstsq(directions[inliers], inverse_depths[inliers], rcond=None)[0]
    min_count = max(_MIN_INLIER_COUNT, _MIN_INLIER_FRACTION * len(indices))
    if inliers.sum() < min_count or not _is_level(model):
        return None
    height = 1 / np.linalg.norm(model)
    normal = -model * height
    return (*normal.tolist(), float(height - normal @ camera_pose[:3, 3]))


def _is_level(models: Array) -> Array:
    return -models[..., 2] > math.cos(_MAX_TILT) * np.linalg.norm(models, axis=-1)
