"""Gaussian scale spaces: construction, sampling and summation."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import hypot, sqrt

import numpy as np

from avision_ros.attention.filters import (
    blur_plane,
    downsample_plane,
    upsample_plane,
)
from avision_ros.attention.settings import NlookSettings
from avision_ros.jit import compile_kernel
from avision_ros.records import Array

_LEVELS_PER_OCTAVE = 3
_PIXEL_SIGMA = 0.5  # The assumed blur of the input plane.
_MIN_OCTAVE_SIDE = 10  # Pixels; the width of the finest kernel.


@dataclass(frozen=True, slots=True)
class Octave:
    """The levels of one resolution. Pixel i is at `origin + step * i` in the input plane."""

    maps: Array
    sigmas: tuple[float, ...]  # in this octave's pixels
    step: int
    origin: float

    def with_maps(self, maps: Array, sigmas: tuple[float, ...] | None = None) -> "Octave":
        """Return an octave with `maps` on the same grid."""
        return Octave(maps, sigmas or self.sigmas, self.step, self.origin)


type ScaleSpace = list[Octave]


def generate_gaussian_octaves(
    plane: Array, settings: NlookSettings, margin: int = 0
) -> Iterator[Octave]:
    """Yield the Gaussian octaves of `plane`, with three levels per doubling of sigma (§3.1).

    Each downsampling pads every side by `margin` pixels, so that blur can extend past the border.
    """
    side = min(plane.shape)
    step, origin, current_sigma = 1, 0.0, _PIXEL_SIGMA
    sigmas = tuple(
        settings.finest_sigma * 2 ** (level / _LEVELS_PER_OCTAVE)
        for level in range(settings.first_octave_levels)
    )
    while True:
        maps = np.empty((len(sigmas), *plane.shape), np.float32)
        for level, sigma in enumerate(sigmas):
            plane = blur_plane(plane, sqrt(sigma**2 - current_sigma**2), maps[level])
            current_sigma = sigma
        yield Octave(maps, sigmas, step, origin)
        if side < 2 * step * _MIN_OCTAVE_SIDE:
            return
        plane, origin = downsample_plane(plane, margin), origin + step * (0.5 - 2 * margin)
        step, current_sigma = 2 * step, hypot(current_sigma, _PIXEL_SIGMA) / 2
        sigmas = sigmas[-_LEVELS_PER_OCTAVE:]


def compute_level_radii(space: ScaleSpace) -> Array:
    """Return the radius of the disc that maximises each level's response, in input pixels."""
    return sqrt(2) * np.array([sigma * octave.step for octave in space for sigma in octave.sigmas])


def sum_levels(space: ScaleSpace, weights: Array) -> Array:
    """Sum all levels at the input resolution, with one of `weights` for each."""
    total, origin, remaining = None, 0.0, len(weights)
    for octave in reversed(space):
        first = remaining - len(octave.maps)
        octave_sum = np.einsum("l,lyx->yx", weights[first:remaining], octave.maps)
        if total is not None:
            margin = round((octave.origin - origin) / (2 * octave.step) + 0.25)
            octave_sum += upsample_plane(total[margin:, margin:], octave_sum.shape)
        total, origin, remaining = octave_sum, octave.origin, first
    assert total is not None
    return total


def sample_jet(space: ScaleSpace, x: float, y: float) -> Array:
    """Return the value of every level at (`x`, `y`) of the input plane, finest first."""
    return np.concatenate(
        [_sample_bilinear(o.maps, (x - o.origin) / o.step, (y - o.origin) / o.step) for o in space]
    )


@compile_kernel(fastmath=True)
def _sample_bilinear(maps: Array, x: float, y: float) -> Array:
    level_count, height, width = maps.shape
    x, y = min(max(x, 0.0), width - 1.0), min(max(y, 0.0), height - 1.0)
    left, top = int(x), int(y)
    right, bottom = min(left + 1, width - 1), min(top + 1, height - 1)
    values = np.empty(level_count)
    for k in range(level_count):
        upper = maps[k, top, left] + (x - left) * (maps[k, top, right] - maps[k, top, left])
        lower = maps[k, bottom, left] + (x - left) * (
            maps[k, bottom, right] - maps[k, bottom, left]
        )
        values[k] = upper + (y - top) * (lower - upper)
    return values
