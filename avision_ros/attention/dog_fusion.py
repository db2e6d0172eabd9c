"""The paper's saliency scale space: differences of Gaussians, fused by z-scores (§3.2 to §3.5)."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import sqrt

import numpy as np

from avision_ros.attention.features import compute_gabor_energies
from avision_ros.attention.scale_space import Octave, ScaleSpace, generate_gaussian_octaves
from avision_ros.attention.settings import NlookSettings
from avision_ros.records import Array

_MIN_DEVIATION = 1e-3  # Grey levels; a smaller standard deviation is rounding error.

type OctaveMaps = list[Array]  # For each octave, levels x height x width.


def fuse_differences(opponents: list[Array], settings: NlookSettings) -> ScaleSpace:
    """Compute the saliency scale space from absolute differences of Gaussians.

    Every feature, every channel and their weighted sum is z-scored in turn.

    Parameters
    ----------
    opponents : list of ndarray
        The intensity, red-green and blue-yellow planes, each float32 and height x width.
    settings : NlookSettings
        The channel weights, the scale space, `normalisation` and `rectify`.

    Returns
    -------
    ScaleSpace
        For each octave, one level for each pair of adjacent Gaussian levels.
    """
    grey = list(generate_gaussian_octaves(opponents[0], settings))
    colours = (
        _compute_contrast(generate_gaussian_octaves(plane, settings)) for plane in opponents[1:]
    )
    channels = [
        (settings.intensity_weight, _normalise_maps(_compute_contrast(grey), settings)),
        (settings.colour_weight, _fuse_features(colours, settings)),
    ]
    if settings.orientation_weight:
        orientations = zip(*(_compute_gabor_contrast(octave.maps) for octave in grey), strict=True)
        channels.append((settings.orientation_weight, _fuse_features(orientations, settings)))
    totals = [
        np.asarray(sum(weight * maps[index] for weight, maps in channels))
        for index in range(len(grey))
    ]
    return [
        octave.with_maps(
            maps, tuple(sqrt(fine * coarse) for fine, coarse in pairwise(octave.sigmas))
        )
        for octave, maps in zip(grey, _normalise_maps(totals, settings), strict=True)
    ]


def normalise_jointly(maps: Sequence[Array]) -> list[Array]:
    """Z-score `maps` by one mean and standard deviation.

    Parameters
    ----------
    maps : sequence of ndarray
        Each has the same weight whatever its size, as if all were expanded to one size.

    Returns
    -------
    list of ndarray
        New arrays of the same shapes; zeros if `maps` are constant.
    """
    mean = np.mean([values.mean() for values in maps])
    scores = [values - mean for values in maps]
    deviation = np.sqrt(np.mean([np.square(values).mean() for values in scores]))
    for values in scores:
        values *= 1 / deviation if deviation > _MIN_DEVIATION else 0
    return scores


def _normalise_maps(octaves: Sequence[Array], settings: NlookSettings) -> OctaveMaps:
    if settings.normalisation == "scale_space":
        scores = normalise_jointly(octaves)
    else:
        scores = [np.array([normalise_jointly([level])[0] for level in maps]) for maps in octaves]
    return [np.maximum(maps, 0, out=maps) for maps in scores] if settings.rectify else scores


def _fuse_features(features: Iterable[Sequence[Array]], settings: NlookSettings) -> OctaveMaps:
    """Normalise each feature, then their sum. Only one normalised feature is held at a time."""
    normalised = (_normalise_maps(feature, settings) for feature in features)
    totals = next(normalised)
    for feature in normalised:
        for total, maps in zip(totals, feature, strict=True):
            total += maps
    return _normalise_maps(totals, settings)


def _compute_contrast(octaves: Iterable[Octave]) -> OctaveMaps:
    return [np.abs(np.diff(octave.maps, axis=0)) for octave in octaves]


def _compute_gabor_contrast(levels: Array) -> Array:
    """Differences of Gabor energy, as orientations x level pairs x height x width."""
    contrast = np.empty((4, len(levels) - 1, *levels.shape[1:]), np.float32)
    for index, pair in enumerate(pairwise(map(compute_gabor_energies, levels))):
        for maps, centre, surround in zip(contrast, *pair, strict=True):
            np.abs(surround - centre, out=maps[index])
    return contrast
