"""Outlier filtering, which restricts the subset search to the samples that may be invalid."""

import numpy as np

from avision_ros.records import Array
from avision_ros.tabletop.neighbours import Neighbours
from avision_ros.tabletop.scaling import Scaling

_ITERATION_COUNT = 3
_NEIGHBOUR_COUNT = 3
_SUSPECT_Z_SCORE = 5.0
_OUTLIER_Z_SCORE = 8.0
_MIN_INLIER_SUPPORT = 0.9  # With this fraction of the k-NN vote, a sample is never suspect.


def find_suspect_samples(features: Array, classes: Array) -> Array:
    """Mask the samples that k-NN misclassifies, or that have a feature far from their class."""
    is_distant = _compute_robust_z_scores(features, classes).max(axis=1) > _SUSPECT_Z_SCORE
    is_suspect = is_distant
    for _ in range(_ITERATION_COUNT):  # Each iteration refits the metric with fewer outliers.
        is_inlier = restore_missing_classes(~is_suspect, classes)
        scaled = Scaling.fit("whitened", features[is_inlier], classes[is_inlier])(features)
        inlier_indices = np.where(is_inlier, np.cumsum(is_inlier) - 1, -1)
        nearest = Neighbours.find_nearest(
            scaled, scaled[is_inlier], _NEIGHBOUR_COUNT, inlier_indices
        )
        votes = nearest.compute_votes(classes[is_inlier], classes.max() + 1)
        is_suspect = is_distant | (votes.argmax(axis=1) != classes)
    support = votes[np.arange(len(classes)), classes]
    return is_suspect & (support < _MIN_INLIER_SUPPORT)


def find_feature_outliers(features: Array, classes: Array) -> Array:
    """Mask the samples with exactly one extreme feature. A wrong label or rare pose has several."""
    z_scores = np.sort(
        np.pad(_compute_robust_z_scores(features, classes), ((0, 0), (1, 0))), axis=1
    )
    is_outlier = z_scores[:, -1] > np.maximum(_OUTLIER_Z_SCORE, 3 * z_scores[:, -2])
    return ~restore_missing_classes(~is_outlier, classes)


def restore_missing_classes(mask: Array, classes: Array) -> Array:
    """Extend `mask` with all samples of every class that it excludes entirely."""
    return mask | ~np.isin(classes, classes[mask])


def _compute_robust_z_scores(features: Array, classes: Array) -> Array:
    """Return the absolute deviations from the class medians, in robust standard deviations."""
    medians = np.array([np.median(features[classes == c], 0) for c in range(classes.max() + 1)])
    residuals = abs(features - medians[classes])
    robust_std = np.maximum(np.quantile(residuals, 0.68, axis=0), 0.1 * medians.std(axis=0))
    return residuals / np.where(robust_std > 0, robust_std, np.inf)
