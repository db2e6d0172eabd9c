"""Centre-surround contrast of each channel, fused level by level into a saliency scale space."""

from math import e

import numpy as np

from avision_ros.attention import features
from avision_ros.attention.scale_space import ScaleSpace, generate_gaussian_octaves
from avision_ros.attention.settings import NlookSettings
from avision_ros.jit import compile_kernel
from avision_ros.records import Array

_MARGIN = 6  # Pixels of padding in each octave after the first.
_DISC_RESPONSE = 2 / e  # σ²∇²G at the centre of a disc of unit contrast, at its best scale
_RIDGE_PENALTY = 0.85  # 1 gives the Hessian determinant, which suppresses elongated objects.
_SLOPE_PENALTY = 0.4  # The gradient is zero at a blob's centre, but not at an edge or corner.


def compute_blob_energy(opponents: list[Array], settings: NlookSettings) -> ScaleSpace:
    """Return the squared blob contrast in grey levels, summed over the weighted channels."""
    weights = [settings.intensity_weight, settings.colour_weight, settings.colour_weight]
    weighted = list(zip(opponents, weights, strict=True))
    if settings.orientation_weight:
        orientations = features.compute_opponent_orientations(opponents[0])
        weighted += [(plane, settings.orientation_weight) for plane in orientations]

    space: ScaleSpace = []
    for plane, weight in weighted:
        for index, octave in enumerate(generate_gaussian_octaves(plane, settings, _MARGIN)):
            if index == len(space):
                space.append(octave.with_maps(np.zeros_like(octave.maps)))
            sigmas = np.array(octave.sigmas)
            _accumulate_blob_energy(
                octave.maps, sigmas, weight, settings.noise_floor, space[index].maps
            )
    return space


@compile_kernel(fastmath=True)
def _accumulate_blob_energy(
    levels: Array, sigmas: Array, weight: float, noise_floor: float, totals: Array
) -> None:
    """Add each level's squared Laplacian, minus ridge, gradient and noise terms, to `totals`."""
    single = np.float32  # a float64 anywhere in the loop would halve its speed
    for k, sigma in enumerate(sigmas):
        # The stencil adds a blur of variance 1/6.
        scale = weight * ((sigma**2 + 1 / 6) / _DISC_RESPONSE) ** 2
        blob_gain, ridge_gain = single(scale / 36), single(scale * _RIDGE_PENALTY)
        slope_gain = single(scale * _SLOPE_PENALTY / (2 * sigma) ** 2)
        noise = single(weight * noise_floor**2)
        for y in range(1, levels.shape[1] - 1):
            up, row, down = levels[k, y - 1], levels[k, y], levels[k, y + 1]
            total = totals[k, y, 1:]
            for x in range(levels.shape[2] - 2):
                horizontal, vertical = row[x] + row[x + 2], up[x + 1] + down[x + 1]
                diagonal, antidiagonal = up[x] + down[x + 2], up[x + 2] + down[x]
                blob = (
                    single(4) * (horizontal + vertical)
                    + diagonal
                    + antidiagonal
                    - single(20) * row[x + 1]
                )
                ridge = (horizontal - vertical) ** 2 + single(0.25) * (diagonal - antidiagonal) ** 2
                slope = (row[x + 2] - row[x]) ** 2 + (down[x + 1] - up[x + 1]) ** 2
                energy = blob_gain * blob**2 - ridge_gain * ridge - slope_gain * slope
                total[x] += max(energy - noise, single(0))
