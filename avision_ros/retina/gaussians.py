"""Separable Gaussian kernels, stored in one lookup table that fits in the CPU cache."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from avision_ros.records import Array, Point
from avision_ros.retina.simd import WIDTH

PHASE_COUNT = 32  # Sub-pixel positions per pixel.
SIGMA_STEP = 1.02  # ratio between the tabulated sigmas


@dataclass(frozen=True, eq=False)
class GaussianKernels:
    """A kernel is the outer product of two profiles: runs of `table` that each sum to 1.

    Kernel i, moved by `shift` phases along an axis, has `first, phase = divmod(anchor + shift,
    PHASES)`. It covers `widths[i]` pixels from `first`, with the profile that begins at
    `starts[i] + phase * (widths[i] + WIDTH)`. WIDTH zeros lie on either side of every profile.
    """

    table: Array
    starts: Array
    widths: Array
    sigmas: Array
    anchors: Array  # kernels x 2

    @classmethod
    def from_centres(cls, centres: Array, sigmas: Array, widths: Array) -> "GaussianKernels":
        levels = np.rint(np.log(sigmas) / np.log(SIGMA_STEP))
        shapes, shape_indices = np.unique(widths + 1j * levels, return_inverse=True)
        blocks = [_tabulate_profiles(int(shape.real), SIGMA_STEP**shape.imag) for shape in shapes]
        starts = np.cumsum([WIDTH, *(block.size for block in blocks[:-1])])
        return cls(
            table=np.concatenate([np.zeros(WIDTH), *blocks], dtype=np.float32),
            starts=starts[shape_indices].astype(np.int32),
            widths=widths.astype(np.int32),
            sigmas=SIGMA_STEP**levels,
            anchors=np.rint((centres - widths[:, None] / 2 + 1) * PHASE_COUNT).astype(np.int32),
        )

    def __len__(self) -> int:
        return len(self.widths)

    def locate_kernels(self, origin: Point = (0, 0)) -> tuple[Array, Array]:
        """Return each kernel's first pixel and its profile's offset in `table`, along x and y."""
        first_pixels, phases = np.divmod(
            self.anchors + np.rint(np.multiply(origin, PHASE_COUNT)), PHASE_COUNT
        )
        profiles = self.starts[:, None] + phases * (self.widths[:, None] + WIDTH)
        return first_pixels.astype(np.int32), profiles.astype(np.int32)

    def to_sparse_matrix(self, shape: tuple[int, ...], origin: Point = (0, 0)) -> Any:
        """Return a SciPy CSR matrix with a row per kernel and a column per pixel of `shape`."""
        from scipy.sparse import csr_matrix

        first_pixels, profiles = self.locate_kernels(origin)
        kernel, row, column = enumerate_cells(self.widths, self.widths)
        x, y = first_pixels[kernel, 0] + column, first_pixels[kernel, 1] + row
        weights = self.table[profiles[kernel, 0] + column] * self.table[profiles[kernel, 1] + row]
        inside = (x >= 0) & (x < shape[1]) & (y >= 0) & (y < shape[0])
        coordinates = kernel[inside], (y * shape[1] + x)[inside]
        return csr_matrix((weights[inside], coordinates), shape=(len(self), shape[0] * shape[1]))


def enumerate_cells(heights: Array, widths: Array) -> tuple[Array, Array, Array]:
    """Return the rectangle index, row and column of every cell in a list of rectangles."""
    areas = heights * widths
    rectangle_indices = np.repeat(np.arange(len(areas), dtype=np.int32), areas)
    ranks = (
        np.arange(len(rectangle_indices), dtype=np.int32)
        - (areas.cumsum(dtype=np.int32) - areas)[rectangle_indices]
    )
    return rectangle_indices, *np.divmod(ranks, widths[rectangle_indices])


def _tabulate_profiles(width: int, sigma: float) -> Array:
    centres = width / 2 - 1 + np.arange(PHASE_COUNT)[:, None] / PHASE_COUNT
    weights = np.exp(-0.5 * ((np.arange(width) - centres) / sigma) ** 2)
    return np.hstack(
        [weights / weights.sum(axis=1, keepdims=True), np.zeros((PHASE_COUNT, WIDTH))]
    ).ravel()
