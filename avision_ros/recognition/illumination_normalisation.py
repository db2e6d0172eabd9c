"""Illumination normalisation of a crop before it is encoded.

Every correction is bounded, so that a dark or uniformly coloured object keeps its appearance.
"""

import cv2
import numpy as np

from avision_ros.recognition.pooling import compute_centre_weights
from avision_ros.records import Array, Image

_THUMBNAIL_SIDE = 24  # Pixels. Illumination is estimated at this resolution.
_TARGET_LOG_MID_TONE = -0.75  # Mean log brightness, relative to the highlights.
_MAX_GAMMA = 2.2
_TARGET_WHITE_LEVEL = 160.0
_MIN_NOISE_SIGMA = 3.0  # Grey levels. Fine texture without noise measures up to this.
_SECOND_DERIVATIVE_KERNEL = np.array([1, -2, 1], np.float32)


def normalise_illumination(image: Image) -> Image:
    """Reduce the noise, gamma, colour cast and low-frequency shading of a BGR uint8 `image`."""
    image = _correct_gamma(_denoise_image(image))
    thumbnail = _create_thumbnail(image) + 8
    balance = _compute_white_balance(thumbnail)
    gains = _compute_shading_gains(thumbnail * balance)[..., None] * balance
    return cv2.multiply(image, cv2.resize(gains, image.shape[1::-1]), dtype=cv2.CV_8U)


def _denoise_image(image: Image) -> Image:
    """Apply a small bilateral filter, and a larger one in proportion to the estimated noise."""
    smooth = cv2.bilateralFilter(image, 3, 60, 2)
    excess = _estimate_noise(image) - _MIN_NOISE_SIGMA
    return cv2.bilateralFilter(smooth, 7, 3.7 * excess, 3) if excess > 0 else smooth


def _estimate_noise(image: Image) -> float:
    """Return the noise σ in grey levels (Immerkær 1996), using the median to ignore edges."""
    residual = cv2.sepFilter2D(
        cv2.extractChannel(image, 1),
        cv2.CV_32F,
        _SECOND_DERIVATIVE_KERNEL,
        _SECOND_DERIVATIVE_KERNEL,
    )
    return float(np.median(np.abs(residual[::3, ::3]))) / (6 * 0.6745)


def _create_thumbnail(image: Image) -> Array:
    return cv2.resize(
        image, (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA
    ).astype(np.float32)


def _correct_gamma(image: Image) -> Image:
    """Apply the gamma that maps the mid-tones to `_TARGET_LOG_MID_TONE`."""
    thumbnail = _create_thumbnail(image).reshape(-1, 3) + 4
    highlight = np.sort(thumbnail.max(axis=1))[-len(thumbnail) // 30]
    mid_tone = compute_centre_weights(_THUMBNAIL_SIDE, _THUMBNAIL_SIDE) @ np.log(
        thumbnail.mean(axis=1) / highlight
    )
    exponent = np.clip(_TARGET_LOG_MID_TONE / min(mid_tone, -1e-3), 1 / _MAX_GAMMA, _MAX_GAMMA)
    curve = highlight * (np.arange(256) / highlight) ** exponent
    return cv2.LUT(image, np.rint(curve.clip(0, 255)).astype(np.uint8))


def _compute_white_balance(thumbnail: Array) -> Array:
    """Return the channel gains of the shades-of-grey method (Finlayson & Trezzi 2004)."""
    illuminant = np.square(np.square(thumbnail)).mean(axis=(0, 1)) ** 0.25
    return np.clip(illuminant.mean() / illuminant, 0.7, 1.45)


def _compute_shading_gains(thumbnail: Array) -> Array:
    illuminant = np.sqrt(
        cv2.GaussianBlur(np.square(thumbnail.max(axis=2)), (0, 0), _THUMBNAIL_SIDE / 6)
    )
    return np.clip(_TARGET_WHITE_LEVEL / illuminant, 0.6, 3)
