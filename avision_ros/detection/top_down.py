"""Top-down attention: a coarse map of where taught objects may be, and fixations at its peaks."""

from dataclasses import dataclass

import cv2
import numpy as np

from avision_ros.detection.backbone import PATCH_SIZE, Backbone
from avision_ros.detection.colour import compute_histogram, quantize_colours
from avision_ros.detection.descriptor import CONTEXT_WEIGHT
from avision_ros.detection.gallery import Gallery
from avision_ros.detection.resampling import resize_image
from avision_ros.detection.whitening import compute_whitening, normalize_rows
from avision_ros.records import Array, Image
from avision_ros.threads import limit_blas_to_one_thread

_SHRINKAGE = 2.0  # Of the frame's patch covariance towards the identity, in mean eigenvalues.
_MIN_PATCH_COUNT, _MAX_PATCH_COUNT, _PIXELS_PER_PATCH = 32 * 24, 64 * 36, 28**2
_COLOUR_WEIGHT = 0.2
_COLOUR_SAMPLES = 5  # Pixels along each side of a patch.
_UPSAMPLING = 4
_EXTENT_LEVEL = 0.55  # The fraction of a peak's height at which its extent is measured.


@dataclass(frozen=True)
class TopDownMaps:
    """Each object's evidence on the patch grid, as (objects, rows, columns)."""

    semantic: Array  # Whitened cosine at layer 12.
    appearance: Array  # Whitened cosine at layer 9.
    priority: Array  # Their sum, with the colour likelihood.
    colour: Array
    patches: Array  # The frame's features, (2 layers, rows * columns, FEATURE_SIZE).


def compute_maps(backbone: Backbone, gallery: Gallery, image: Image) -> TopDownMaps:
    """Match the patches of `image` to the taught views.

    The features are whitened by the frame's own statistics, so the scene supplies the negatives.
    """
    height, width = image.shape[:2]
    patch_count = int(
        np.clip(width * height / _PIXELS_PER_PATCH, _MIN_PATCH_COUNT, _MAX_PATCH_COUNT)
    )
    columns = int(np.clip(round((patch_count * width / height) ** 0.5), 1, patch_count // 2))
    rows = round(patch_count / columns)
    features = backbone.extract_features(
        resize_image(image, columns * PATCH_SIZE, rows * PATCH_SIZE)
    )
    patches = np.array([features.layer12, features.layer9])
    colour = _compute_colour_likelihood(gallery, image, rows, columns)
    return match_patches(gallery, patches, colour, np.ones(rows * columns, np.float32))


@limit_blas_to_one_thread()
def match_patches(gallery: Gallery, patches: Array, colour: Array, weights: Array) -> TopDownMaps:
    """Compute the maps, with `weights` (patches,) in the mean and covariance of `patches`."""
    mean = np.average(patches, axis=1, weights=weights, keepdims=True)
    whitening = compute_whitening((patches - mean) * np.sqrt(weights)[:, None], _SHRINKAGE)
    prototypes = normalize_rows((gallery.prototypes - (1 - CONTEXT_WEIGHT) * mean) @ whitening)
    similarities = normalize_rows((patches - mean) @ whitening) @ prototypes.swapaxes(1, 2)
    maps = gallery.reduce_views(similarities).swapaxes(1, 2).reshape(2, *colour.shape)
    priority = maps.sum(axis=0) + _COLOUR_WEIGHT * colour
    return TopDownMaps(maps[0], maps[1], priority, colour, patches)


def select_fixations(
    maps: TopDownMaps, count: int, min_height: float, is_excluded: Array
) -> tuple[Array, Array]:
    """Choose up to `count` of the highest peaks over all objects, however many objects there are.

    Each is above `min_height`, and in a cell for which `is_excluded` (rows, columns) is False.

    Returns
    -------
    points : ndarray, (fixations, 2)
    boxes : ndarray, (fixations, 2, 2)
        The top left and bottom right corners of each peak's extent. Both are in fractions of the
        image's width and height.
    """
    smoothed = np.array([cv2.GaussianBlur(priority, (3, 3), 0.5) for priority in maps.priority])
    dilated = np.array([cv2.dilate(priority, np.ones((3, 3), np.uint8)) for priority in smoothed])
    is_peak = (smoothed == dilated) & (smoothed == smoothed.max(axis=0))
    peaks = np.argwhere(is_peak & (smoothed > min_height) & ~is_excluded)
    peaks = peaks[np.argsort(-smoothed[tuple(peaks.T)], kind="stable")[:count]]
    located = [locate_peak(smoothed[index], row, column) for index, row, column in peaks]
    return np.reshape([p for p, _ in located], (-1, 2)), np.reshape(
        [b for _, b in located], (-1, 2, 2)
    )


def _compute_colour_likelihood(gallery: Gallery, image: Image, rows: int, columns: int) -> Array:
    """Ratio-histogram back-projection (Swain & Ballard 1991), averaged over each patch."""
    pixels = resize_image(image, columns * _COLOUR_SAMPLES, rows * _COLOUR_SAMPLES)
    ratios = gallery.histograms / (gallery.histograms + 2 * compute_histogram(pixels) + 1e-5)
    bins = quantize_colours(pixels).reshape(rows, _COLOUR_SAMPLES, columns, _COLOUR_SAMPLES)
    return np.ascontiguousarray(ratios.T)[bins].mean(axis=(1, 3)).transpose(2, 0, 1)


def locate_peak(priority: Array, row: int, column: int) -> tuple[Array, Array]:
    """Return the refined position and the extent of a peak, in the format of `select_fixations`."""
    size = _UPSAMPLING * np.array(priority.shape[::-1])
    upsampled = resize_image(priority, *size.tolist())
    top, left = _UPSAMPLING * row, _UPSAMPLING * column
    cell = upsampled[top : top + _UPSAMPLING, left : left + _UPSAMPLING]
    peak = np.add((left, top), cv2.minMaxLoc(cell)[3])
    level = min(_EXTENT_LEVEL * cell.max(), cell.max())
    is_above = (upsampled >= level).view(np.uint8)
    x, y, width, height = cv2.floodFill(is_above, None, peak.tolist(), [2])[3]
    return (peak + 0.5) / size, np.array([(x, y), (x + width, y + height)]) / size
