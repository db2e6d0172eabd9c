"""Geometric augmentation of an object that was taught from few viewpoints."""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from avision_ros.recognition.crops import extract_square
from avision_ros.recognition.samples import Sample
from avision_ros.records import Array, Image

_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))  # Consecutive multiples are evenly distributed.
_SOURCE_FORESHORTENING = 0.7  # Of a table directly in front of the camera.
_TARGET_FORESHORTENINGS = (0.7, 1.0, 0.6, 0.85)  # Of other positions on that table.
_GAINS = (1.0, 0.5, 0.7)
_MIN_ELONGATION = math.sqrt(2)  # Length divided by width.
_END_CROP_FRACTION = 0.6  # Of the crop's side. Smaller end crops cause false positives.
_END_SHIFT = 0.9  # From the centroid, in standard deviations along the major axis.
_GRID_SIZE = 48


def augment_samples(samples: Sequence[Sample], view_count: int) -> list[Sample]:
    """Extend `samples` to `view_count` with rotated, mirrored and darkened copies.

    An elongated object also gets a crop of each end, which is all that is visible when it is seen
    end-on or segmented poorly.

    Parameters
    ----------
    samples : sequence of Sample
        Views of one object. If there are `view_count` or more, nothing is added.
    view_count : int

    Returns
    -------
    list of Sample
        `samples`, then the copies. Each copy's `source_digest` identifies its original.
    """
    if not 0 < len(samples) < view_count:
        return list(samples)
    augmented = []
    for index in range(len(samples), view_count):
        source = samples[index % len(samples)]
        augmented.append(_create_copy(source, _warp_crop(source.crop(), index)))
    augmented += [_create_copy(samples[0], end) for end in _extract_end_crops(samples[0].crop())]
    return [*samples, *augmented]


def _create_copy(source: Sample, crop: Image) -> Sample:
    return replace(Sample.from_crop(crop, source.from_scene), source_digest=source.digest)


def _warp_crop(crop: Image, index: int) -> Image:
    cos, sin = math.cos(index * _GOLDEN_ANGLE), math.sin(index * _GOLDEN_ANGLE)
    to_top_view = np.diag([(-1) ** (index // 2), 1 / _SOURCE_FORESHORTENING])
    warp = (
        np.diag([1, _TARGET_FORESHORTENINGS[index % 4]]) @ [(cos, -sin), (sin, cos)] @ to_top_view
    )
    warp /= math.sqrt(abs(np.linalg.det(warp)))
    warp /= math.sqrt(np.linalg.norm(warp, 2))  # Keeps a stretched object inside the crop.
    centre = (np.array(crop.shape[1::-1]) - 1) / 2
    matrix = np.column_stack([warp, centre - warp @ centre])
    warped = cv2.warpAffine(crop, matrix, crop.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
    return cv2.convertScaleAbs(warped, alpha=_GAINS[index % 3])


def _extract_end_crops(crop: Image) -> list[Image]:
    size = np.array(crop.shape[1::-1])
    points = _find_foreground_points(crop) * size
    if len(points) < _GRID_SIZE / 4:
        return []
    variances, axes = np.linalg.eigh(np.cov(points.T))
    if variances[1] < _MIN_ELONGATION**2 * variances[0]:
        return []
    centre, shift = points.mean(axis=0), _END_SHIFT * math.sqrt(variances[1]) * axes[:, 1]
    side = _END_CROP_FRACTION * math.sqrt(size.prod())
    ends = (extract_square(crop, x, y, side) for x, y in (centre + shift, centre - shift))
    return [cv2.convertScaleAbs(end, alpha=_GAINS[2]) for end in ends]


def _find_foreground_points(crop: Image) -> Array:
    """Return the (x, y) in [0, 1] of the central component that contrasts with the border."""
    small = cv2.resize(crop, (_GRID_SIZE, _GRID_SIZE), interpolation=cv2.INTER_AREA).astype(
        np.float32
    )
    border = np.vstack([small[0], small[-1], small[:, 0], small[:, -1]])
    contrast = np.abs(small - np.median(border, axis=0)).sum(axis=2)
    points = (np.dstack(np.meshgrid(range(_GRID_SIZE), range(_GRID_SIZE))) + 0.5) / _GRID_SIZE
    radii = np.linalg.norm(points - 0.5, axis=2)
    is_foreground = contrast > 0.35 * np.percentile(contrast[radii < 0.2], 90)
    components = cv2.connectedComponents(is_foreground.astype(np.uint8))[1]
    central_component = 1 + np.bincount(components[radii < 0.12], minlength=2)[1:].argmax()
    return points[(components == central_component) & (radii < 0.42)]
