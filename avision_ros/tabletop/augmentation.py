"""Illumination augmentation, applied to feature vectors rather than images."""

import numpy as np
from numpy.random import Generator

from avision_ros.records import Array
from avision_ros.tabletop.features import FEATURE_NAMES

_FEATURE_NAMES = FEATURE_NAMES["rich"]
_RGB_COLUMNS = slice(_FEATURE_NAMES.index("red"), _FEATURE_NAMES.index("blue") + 1)
_QUANTILE_COLUMNS = slice(_FEATURE_NAMES.index("luma_low"), _FEATURE_NAMES.index("cb_high") + 1)
_REDNESS_COLUMN, _BLUENESS_COLUMN, _TEXTURE_COLUMN = map(
    _FEATURE_NAMES.index, ("redness", "blueness", "texture")
)
_RGB_TO_YCRCB = np.array([[0.299, 0.587, 0.114], [0.5, -0.4187, -0.0813], [-0.1687, -0.3313, 0.5]])
_CHROMA_OFFSET = np.array([0, 128, 128]) / 255
_TARGET_COPY_COUNT = 3000  # In total; more copies give little improvement.
_EXPOSURE_STD_FACTOR = 1.5  # Of the gain common to all channels, relative to `gain_std`.
_GLARE_STD_FACTOR = 0.7  # Of the veiling glare, relative to `gain_std`.
_TEXTURE_STD_FACTOR = 2.5
_SHADING_STD_FACTOR = 7.0  # Directional light changes the outer quantiles more than the median.


def augment_samples(
    features: Array, classes: Array, gain_std: float, rng: Generator
) -> tuple[Array, Array]:
    """Append 2 to 8 perturbed copies of each sample, so that no class is tied to one lighting.

    Parameters
    ----------
    features : ndarray, shape (N, F)
    classes : ndarray of int, shape (N,)
    gain_std : float
        Passed to `perturb_illumination`.
    rng : Generator

    Returns
    -------
    features : ndarray, shape (N * (1 + copies), F)
        The original rows come first.
    classes : ndarray of int, shape (N * (1 + copies),)
    """
    copy_count = int(np.clip(_TARGET_COPY_COUNT // len(classes), 2, 8))
    rows = [features, *(perturb_illumination(features, rng, gain_std) for _ in range(copy_count))]
    return np.vstack(rows), np.tile(classes, copy_count + 1)


def perturb_illumination(features: Array, rng: Generator, gain_std: float) -> Array:
    """Return a copy of `features` with independent random illumination in each row.

    Parameters
    ----------
    features : ndarray, shape (N, F)
        Of either feature set.
    rng : numpy.random.Generator
    gain_std : float
        The standard deviation of the logarithm of each channel's gain.
    """
    sample_count = len(features)
    gains = np.exp(
        gain_std
        * (
            rng.normal(size=(sample_count, 3))
            + rng.normal(0, _EXPOSURE_STD_FACTOR, (sample_count, 1))
        )
    )
    glare = rng.normal(0, _GLARE_STD_FACTOR * gain_std, (sample_count, 1))

    def apply_illumination(rgb: Array) -> Array:
        return glare + (1 - glare) * np.minimum(rgb * gains, 1)

    perturbed = features.copy()
    perturbed[:, _RGB_COLUMNS] = apply_illumination(features[:, _RGB_COLUMNS])
    if features.shape[1] == len(_FEATURE_NAMES):
        # The colour transform is not valid for quantiles, so shift all three as the median.
        quantiles = features[:, _QUANTILE_COLUMNS].reshape(sample_count, 3, 3)
        median = quantiles[:, :, 1:2]
        perturbed_median = (
            apply_illumination((median[..., 0] - _CHROMA_OFFSET) @ np.linalg.inv(_RGB_TO_YCRCB).T)
            @ _RGB_TO_YCRCB.T
        )
        shading = (quantiles - median) * np.exp(
            rng.normal(0, _SHADING_STD_FACTOR * gain_std, (sample_count, 3, 1))
        )
        perturbed[:, _QUANTILE_COLUMNS] = (
            (perturbed_median + _CHROMA_OFFSET)[..., None] + shading
        ).reshape(sample_count, 9)
        perturbed[:, [_REDNESS_COLUMN, _BLUENESS_COLUMN]] += (
            _compute_chromaticity(perturbed) - _compute_chromaticity(features)
        )[:, ::2]
        perturbed[:, _TEXTURE_COLUMN] += np.log(gains[:, 1]) + rng.normal(
            0, _TEXTURE_STD_FACTOR * gain_std, sample_count
        )
    return perturbed


def _compute_chromaticity(features: Array) -> Array:
    rgb = features[:, _RGB_COLUMNS].clip(0) + 1 / 255
    return rgb / rgb.sum(axis=1, keepdims=True)
