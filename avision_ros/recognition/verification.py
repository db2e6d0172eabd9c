"""Geometric verification of a crop against the taught views of a candidate object.

Objects with the same print layout, such as two flavours of one product, align with each other, but
over a smaller area or with different colours. Textureless objects do not align, and keep the
classifier's prediction.
"""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from avision_ros.recognition.alignment import VIEW_SIZE, Alignment, View, align_views, extract_view
from avision_ros.recognition.samples import Sample
from avision_ros.records import Array, Image

_CACHED_VIEWS = 256  # 0.2 MB each
_AVERAGED_ALIGNMENTS = 3
_MIN_SUPPORT = 2.0
_MIN_CENTRALITY = 0.2  # Mean inlier weight. An alignment below this is on the background.
_GRID_SIZE = VIEW_SIZE // 4
_LOG_INTENSITY = np.log(np.arange(256, dtype=np.float32) + 12)  # The offset limits shadow noise.

# Logistic regression coefficients, divided by that of the classifier's relative output.
_INTERCEPT, _EXTENT_WEIGHT, _CHROMA_WEIGHT, _SUPPORT_WEIGHT = -1.74, 3.53, -0.61, -0.12


def compute_match_evidence(query: View, samples: Sequence[Sample]) -> float | None:
    """Compare `query` with taught views of one object.

    Parameters
    ----------
    query : View
        The crop to verify.
    samples : sequence of Sample
        The views to align it with. Their keypoints are detected on first use, and cached.

    Returns
    -------
    float or None
        From -1 (another object with the same layout) to 1 (this object), in units of the
        classifier's typical output for the true class. None if no view aligns.
    """
    matches = [
        (alignment, view)
        for view in map(_get_sample_view, samples)
        if (alignment := align_views(query, view)) and _is_on_object(alignment)
    ]
    if not matches:
        return None
    matches.sort(key=lambda match: -match[0].support)
    scores = [_score_alignment(query, *match) for match in matches[:_AVERAGED_ALIGNMENTS]]
    return float(np.clip(np.mean(scores), -1, 1))


def is_alignable(samples: Sequence[Sample]) -> bool:
    """Return whether the first of one object's `samples` aligns with any of the others."""
    first, *others = map(_get_sample_view, samples)
    return any(
        (alignment := align_views(first, other)) and _is_on_object(alignment) for other in others
    )


@lru_cache(_CACHED_VIEWS)
def _get_sample_view(sample: Sample) -> View:
    return extract_view(sample.crop())


def _is_on_object(alignment: Alignment) -> bool:
    return alignment.support >= max(_MIN_SUPPORT, _MIN_CENTRALITY * len(alignment.source_points))


def _score_alignment(query: View, alignment: Alignment, reference: View) -> float:
    """Score the size of the inliers' convex hull and the colour difference inside it.

    Many inliers in a small hull are a shared logo, so the support has a negative weight.
    """
    hull = cv2.convexHull((alignment.target_points * _GRID_SIZE / VIEW_SIZE).astype(np.int32))
    mask = cv2.fillConvexPoly(np.zeros((_GRID_SIZE, _GRID_SIZE), np.uint8), hull, (1,)) > 0
    warped = cv2.warpAffine(
        query.image, alignment.transform, (VIEW_SIZE, VIEW_SIZE), borderMode=cv2.BORDER_REPLICATE
    )
    chroma_difference = _compute_chroma_difference(warped, reference.image, mask)
    return float(
        _INTERCEPT
        + _EXTENT_WEIGHT * np.sqrt(mask.mean())
        + _CHROMA_WEIGHT * np.log(chroma_difference + 0.03).mean()
        + _SUPPORT_WEIGHT * np.log(alignment.support + 0.5)
    )


def _compute_chroma_difference(image: Image, reference: Image, mask: Array) -> Array:
    """Return the log-chromaticity distance at each grid cell in `mask`.

    A gain for each channel and a common gamma are removed first, so illumination has no effect.
    """
    first, second = (
        cv2.LUT(cv2.resize(each, mask.shape, interpolation=cv2.INTER_AREA), _LOG_INTENSITY)
        for each in (image, reference)
    )
    first, second = first - first[mask].mean(axis=0), second - second[mask].mean(axis=0)
    gamma = second[mask].mean(axis=1).std() / (first[mask].mean(axis=1).std() + 1e-3)
    difference = cv2.GaussianBlur(np.clip(gamma, 0.4, 2.5) * first - second, (0, 0), 0.8)[mask]
    return np.linalg.norm(difference - difference.mean(axis=1, keepdims=True), axis=1)
