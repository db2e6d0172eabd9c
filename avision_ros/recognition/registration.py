"""Tests by image registration whether two crops show one physical object in a similar pose.

Embeddings cannot decide this: two boxes that differ only in a printed word are closer than two
views of one box. The crops are therefore registered and compared locally. The result is False
whenever registration fails.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from avision_ros.recognition.alignment import VIEW_SIZE, align_views, extract_view
from avision_ros.recognition.crops import CENTRE_CROP_FRACTION
from avision_ros.recognition.samples import Sample
from avision_ros.records import Array, Image

_MAX_SIZE = 160  # Pixels of the longer side, at which crops are compared.
_MIN_SIZE = 16
_BLUR_SIGMA = 1.0
_SCALES = np.geomspace(0.6, 1 / 0.6, 15)  # Of the query, in the template search.
_MIN_COVERAGE = 0.9  # Fraction of the stored object that the query must contain.
_MAX_GAIN = 2.5
_NEIGHBOURHOOD = np.ones((3, 3), np.uint8)  # The registration error that is tolerated.
# Grey levels outside the neighbourhood's range, averaged over a window. A still object on video
# gives up to 13, and a different word in small, faint print gives 35.
_MAX_RESIDUAL = 15.0
_WINDOW_SIZE = (5, 5)
_ECC_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-4)


def is_same_object(stored: Sample, candidate: Sample) -> bool:
    """Return whether both samples show one object, up to an affine transform and a gain."""
    if stored.file == candidate.file:
        return True
    reference, query = _resize_crop(stored.crop()), _resize_crop(candidate.crop())
    if min(*reference.shape[:2], *query.shape[:2]) < _MIN_SIZE:
        return False
    mask = _create_object_mask(stored, reference.shape)
    return any(
        _measure_residual(reference, query, mask, transform) < _MAX_RESIDUAL
        for estimate in _propose_transforms(reference, query, mask)
        for transform in _refine_transform(reference, query, estimate)
    )


def _resize_crop(crop: Image) -> Image:
    scale = min(_MAX_SIZE / max(crop.shape[:2]), 1)
    width, height = (max(round(side * scale), 1) for side in crop.shape[1::-1])
    return cv2.resize(crop, (width, height), interpolation=cv2.INTER_AREA)


def _create_object_mask(sample: Sample, shape: tuple[int, ...]) -> Array:
    """Return the stored mask, or else the box, or else the crop without its margin."""
    if sample.mask:
        stored = cv2.imdecode(np.frombuffer(sample.mask, np.uint8), cv2.IMREAD_GRAYSCALE)
        if stored is not None and (mask := cv2.resize(stored, shape[1::-1]) > 127).any():
            return mask
    margin = 1 / 6 if sample.from_scene else 0.02
    box = np.array([margin, margin, 1 - 2 * margin, 1 - 2 * margin]) * np.tile(shape[1::-1], 2)
    if sample.box:
        box = np.array(sample.box) * shape[1] / sample.crop().shape[1]
    x, y, width, height = np.ceil(box).astype(int).clip(0)
    mask = np.zeros(shape[:2], bool)
    mask[y : y + height, x : x + width] = True
    return mask if mask.any() else ~mask


def _propose_transforms(reference: Image, query: Image, mask: Array) -> Iterator[Array]:
    """Yield 2 × 3 maps from `reference` to `query`: by framing, correlation and keypoints."""
    yield np.eye(2, 3) * query.shape[1] / reference.shape[1]
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    template, matches = reference[y : y + height, x : x + width], []
    for scale in _SCALES * query.shape[1] / reference.shape[1]:
        scaled = cv2.resize(query, None, fx=1 / scale, fy=1 / scale)
        if scaled.shape[0] >= height and scaled.shape[1] >= width:
            scores = cv2.matchTemplate(scaled, template, cv2.TM_CCOEFF_NORMED)
            _, score, _, (left, top) = cv2.minMaxLoc(scores)
            matches.append((score, scale, left - x, top - y))
    if matches:
        _, scale, shift_x, shift_y = max(matches)
        yield scale * np.array([[1, 0, shift_x], [0, 1, shift_y]])
    if alignment := align_views(extract_view(reference), extract_view(query)):
        transform = np.vstack([alignment.transform, [0, 0, 1]])
        yield (np.linalg.inv(_map_to_view(query)) @ transform @ _map_to_view(reference))[:2]


def _map_to_view(image: Image) -> Array:
    """Return the 3 × 3 transform from `image` to the coordinates of `extract_view`."""
    height, width = image.shape[:2]
    scale = VIEW_SIZE / (CENTRE_CROP_FRACTION * np.sqrt(height * width))
    offset_x, offset_y = ((VIEW_SIZE - scale * side) / 2 for side in (width, height))
    return np.array([[scale, 0, offset_x], [0, scale, offset_y], [0, 0, 1]])


def _refine_transform(reference: Image, query: Image, estimate: Array) -> Iterator[Array]:
    """Yield `estimate`, then its refinement by ECC if that converges and keeps the shape."""
    yield estimate
    template, image = (cv2.cvtColor(each, cv2.COLOR_BGR2GRAY) for each in (reference, query))
    try:
        _, refined = cv2.findTransformECC(
            template, image, estimate.astype(np.float32), cv2.MOTION_AFFINE, _ECC_CRITERIA
        )
    except cv2.error:
        return
    long_axis, short_axis = np.linalg.svd(refined[:, :2], compute_uv=False)
    if long_axis < 1.15 * short_axis:
        yield refined


def _measure_residual(reference: Image, query: Image, mask: Array, transform: Array) -> float:
    """Return the maximum local difference in `mask`, in grey levels; inf if not comparable."""
    size, flags = reference.shape[1::-1], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warped = cv2.warpAffine(query, transform, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    is_covered = (
        cv2.warpAffine(np.ones(query.shape[:2], np.uint8), transform, size, flags=flags) > 0
    )
    if is_covered[mask].mean() < _MIN_COVERAGE:
        return np.inf
    first: Array
    second: Array
    first, second = (
        cv2.GaussianBlur(image.astype(np.float32), (0, 0), _BLUR_SIGMA)
        for image in (reference, warped)
    )
    # The gain includes the background, so that white and grey objects are distinguished.
    gain = float(np.median((first[is_covered] + 1) / (second[is_covered] + 1)))
    if not 1 / _MAX_GAIN < gain < _MAX_GAIN:
        return np.inf
    first, second = (first, second * gain) if gain > 1 else (first / gain, second)
    residual = np.maximum(_compute_excess(first, second), _compute_excess(second, first))
    return float(cv2.blur(residual * (mask & is_covered), _WINDOW_SIZE).max())


def _compute_excess(image: Array, other: Array) -> Array:
    """Return each pixel's distance from the range of its neighbourhood in `other`."""
    above = image - cv2.dilate(other, _NEIGHBOURHOOD)
    below = cv2.erode(other, _NEIGHBOURHOOD) - image
    return np.maximum(above, below).max(axis=2).clip(0)
