"""The linear and non-linear illumination models of Keller & Lohan (2020), §3.3."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from avision_ros.records import Image

IlluminationChange = Callable[[Image], Image]

VALUE_OFFSETS = (-0.25, -0.15, -0.10, -0.05, 0.05, 0.10, 0.15, 0.25)
GAMMAS = (0.4, 0.5, 0.7, 1.5, 2.0, 2.5)
# Zoom and degrees for each copy of "mix".
_POSES = ((0.85, 15), (1.15, -15), (1.25, 10), (0.8, -10))


def change_value(image: Image, fraction: float) -> Image:
    """Apply the linear model, V' = V + 255 × `fraction` in HSV (§3.3).

    With hue and saturation fixed, every channel scales with V. Scaling the channels directly avoids
    OpenCV's coarse 8-bit hue.

    Parameters
    ----------
    image : ndarray of uint8, (height, width, 3)
    fraction : float
        From -1 to 1. Negative values darken.

    Returns
    -------
    ndarray of uint8, (height, width, 3)
    """
    blue, green, red = cv2.split(image)
    value = cv2.max(cv2.max(blue, green), red)
    levels = np.arange(256)
    shifted = np.clip(levels + 255 * fraction, 0, 255)
    gain = cv2.LUT(value, (shifted / np.maximum(levels, 1)).astype(np.float32))
    changed = cv2.multiply(image, cv2.merge([gain] * 3), dtype=cv2.CV_8U)
    changed[value == 0] = round(shifted[0])  # Black has no hue, so it becomes grey.
    return changed


def change_gamma(image: Image, gamma: float) -> Image:
    """Apply the non-linear model, V' = V^(1/γ) in each channel (§3.3).

    Parameters
    ----------
    image : ndarray of uint8
    gamma : float
        Positive. Values below 1 darken.

    Returns
    -------
    ndarray of uint8
        Of the shape of `image`.
    """
    return cv2.LUT(image, np.rint(255 * np.linspace(0, 1, 256) ** (1 / gamma)).astype(np.uint8))


LINEAR: dict[str, IlluminationChange] = {
    f"value {v:+.0%}": partial(change_value, fraction=v) for v in VALUE_OFFSETS
}
NON_LINEAR: dict[str, IlluminationChange] = {
    f"γ {g}": partial(change_gamma, gamma=g) for g in GAMMAS
}
CHANGES = LINEAR | NON_LINEAR
EXTREMES = {
    "none": (),
    "linear": ("value -25%", "value +25%"),
    "non-linear": ("γ 0.4", "γ 2.5"),
    "mix": ("value -25%", "value +25%", "γ 0.4", "γ 2.5"),
}


def create_illumination_copies(image: Image, model: str) -> list[Image]:
    """Return `image`, then its copies at the extremes of `model`: an EXTREMES key, or "posed"."""
    if model == "posed":
        relit = create_illumination_copies(image, "mix")[1:]
        return [
            image,
            *(_rotate_and_zoom(copy, *pose) for copy, pose in zip(relit, _POSES, strict=True)),
        ]
    return [image, *(CHANGES[name](image) for name in EXTREMES[model])]


def _rotate_and_zoom(image: Image, zoom: float, degrees: float) -> Image:
    height, width = image.shape[:2]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, zoom)
    return cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)
