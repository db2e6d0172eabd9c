"""Shape and colour features of a segment (section 2.1), independent of image resolution."""

import math

import cv2
import numpy as np

from avision_ros.records import Array, Image
from avision_ros.tabletop.settings import FeatureSet
from avision_ros.tabletop.shapes import Shape

_PAPER_FEATURES = ("shape_a", "shape_b", "red", "green", "blue", "area", "perimeter")
_SHAPE_FEATURES = (
    "log_area",
    "log_thickness",
    "log_length",
    "log_elongation",
    "log_spread",
    "concavity",
)
_FOURIER_FEATURES = ("lobes_3", "lobes_4", "lobes_5")
_QUANTILES = {"low": 0.1, "middle": 0.5, "high": 0.9}
_COLOUR_FEATURES = tuple(f"{name}_{level}" for name in ("luma", "cr", "cb") for level in _QUANTILES)
FEATURE_NAMES: dict[FeatureSet, tuple[str, ...]] = {
    "paper": _PAPER_FEATURES,
    "rich": (
        *_PAPER_FEATURES,
        *_SHAPE_FEATURES,
        *_FOURIER_FEATURES,
        *_COLOUR_FEATURES,
        "redness",
        "blueness",
        "texture",
        "row",
    ),
}
_MAX_SAMPLED_PIXEL_COUNT = 600  # For the colour quantiles.


def extract_features(
    patch: Image, shape: Shape, image_scale: float, row: float, feature_set: FeatureSet
) -> Array:
    """Compute the features of one object.

    Parameters
    ----------
    patch : ndarray of uint8, shape (H, W, 3)
        A BGR crop, aligned with `shape.mask`.
    shape : Shape
    image_scale : float
        The square root of the image's area in pixels, by which lengths are divided.
    row : float
        The centroid's height in the image, from 0 (top) to 1. For a static camera it indicates
        distance, and so separates small near objects from large distant ones.
    feature_set : {"paper", "rich"}

    Returns
    -------
    ndarray of float32
        In the order of `FEATURE_NAMES[feature_set]`.
    """
    blue, green, red, _ = np.divide(cv2.mean(patch, shape.mask), 255)
    perimeter = cv2.arcLength(shape.contour, closed=True)
    values = [
        *shape.invariants,
        red,
        green,
        blue,
        shape.area / image_scale**2,
        perimeter / image_scale,
    ]
    if feature_set == "rich":
        values += [
            *_compute_shape_features(shape, image_scale),
            *_compute_appearance_features(patch, shape),
            row,
        ]
    return np.array(values, np.float32)


def _compute_shape_features(shape: Shape, image_scale: float) -> list[float]:
    """Sizes are logarithmic, so that a change of distance shifts all classes equally."""
    a, b = shape.invariants
    pixel_moment = 1 / (6 * shape.area)  # A pixel's own moment; keeps `minor_moment` positive.
    major_moment, minor_moment = a + b + pixel_moment, a - b + pixel_moment
    hull_area = cv2.contourArea(shape.hull)
    radii = np.hypot(*(shape.contour - shape.centroid).T)
    return [
        math.log(shape.area / image_scale**2),
        math.log(2 * shape.inscribed_circle[2] / image_scale),
        math.log(shape.extent[0] / image_scale),
        math.log(major_moment / minor_moment) / 2,
        math.log(2 * math.pi * math.sqrt(major_moment * minor_moment)),  # zero for any ellipse
        math.sqrt(max(0, 1 - cv2.contourArea(shape.contour) / max(hull_area, 1))),
        *np.sqrt(abs(np.fft.rfft(radii, max(len(radii), 12))[3:6]) / max(radii.sum(), 1)),
    ]


def _compute_appearance_features(patch: Image, shape: Shape) -> list[float]:
    """Measure colour and texture away from the contour, where the table's colour mixes in."""
    interior_mask = (shape.distance_map > 0.2 * shape.inscribed_circle[2]).view(np.uint8)
    colours = cv2.cvtColor(patch, cv2.COLOR_BGR2YCrCb)
    stride = 1 + int(math.sqrt(shape.area / _MAX_SAMPLED_PIXEL_COUNT))
    x, y, _ = map(int, shape.inscribed_circle)
    subsample = np.s_[
        y % stride :: stride, x % stride :: stride
    ]  # Includes (x, y), so it is never empty.
    pixels = np.sort(colours[subsample][interior_mask[subsample] > 0], axis=0, kind="stable")
    quantiles = pixels[[int(quantile * len(pixels)) for quantile in _QUANTILES.values()]].T / 255
    blue, green, red, _ = np.add(cv2.mean(patch, interior_mask), 1)
    total = blue + green + red
    laplacian = cv2.convertScaleAbs(cv2.Laplacian(cv2.extractChannel(colours, 0), cv2.CV_16S))
    return [
        *quantiles.ravel(),
        red / total,
        blue / total,
        math.log1p(cv2.mean(laplacian, interior_mask)[0]),
    ]
