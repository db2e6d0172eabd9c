"""The retino-cortical map: two hemifields, rotated and joined at the fovea."""

from typing import Literal

import numpy as np

from avision_ros.records import Array
from avision_ros.retina.gaussians import GaussianKernels
from avision_ros.retina.splatting import SplatRenderer
from avision_ros.retina.tessellation import Tessellation

Mapping = Literal["polar", "log_polar"]

MIN_KERNEL_SIGMA, MIN_KERNEL_WIDTH = 0.8, 7  # of the authors' kernels, in cortical pixels


class Cortex(SplatRenderer):
    """Renders image vectors as cortical images of about `pixel_count` pixels.

    Each hemifield is offset by `alpha` from the pole and mapped to polar coordinates: distance
    increases outwards from the centre column, and angle increases downwards. "log_polar" is the
    conformal log(z + alpha). "polar" omits the logarithm and scales angle to the standard deviation
    of distance, as the paper's authors did. With `overlap`, each hemifield extends past the
    vertical meridian to fill its corners, so that an object on the meridian is not split.
    """

    def __init__(
        self,
        tessellation: Tessellation,
        mapping: Mapping,
        alpha: float,
        overlap: bool,
        pixel_count: int,
    ) -> None:
        conformal = mapping == "log_polar"
        warp: np.ufunc = np.log if conformal else np.positive
        self._unwarp: np.ufunc = np.exp if conformal else np.positive
        self._alpha, self._start = alpha, warp(alpha)
        x, y = tessellation.points.astype(float).T
        sides = np.array([-1, 1])
        shifted = np.outer(sides, x) + alpha + 1j * y
        half, node = np.nonzero((np.abs(shifted) if overlap else shifted.real) >= alpha)
        radius, angle = np.abs(shifted[half, node]), np.angle(shifted[half, node])
        distance, spacing = warp(radius) - self._start, tessellation.spacing[node]
        is_own_hemifield = sides[half] * x[node] >= 0

        aspect = np.array(
            [
                1,
                1
                if conformal
                else distance[is_own_hemifield].std() / angle[is_own_hemifield].std(),
            ]
        )
        extent = 2 * aspect * [warp(1 + alpha) - self._start, np.arctan2(1, alpha)]
        scale = np.sqrt(pixel_count / extent.prod())
        size = np.rint(scale * extent).astype(int)
        self._scale, self._centre = scale * aspect, (size - 1) / 2
        centres = self._scale * np.column_stack([sides[half] * distance, angle])

        # Kernel size follows the local node spacing after mapping, so the image has no holes.
        steps = warp(radius + spacing) - warp(radius), spacing / radius
        gaps = (self._scale * np.column_stack(steps)).max(axis=1)
        sigmas, widths = (
            np.maximum(MIN_KERNEL_SIGMA, gaps / 3),
            np.maximum(MIN_KERNEL_WIDTH, np.ceil(2.4 * gaps)),
        )

        points = np.dstack(np.meshgrid(*map(np.arange, size)))
        hemifield_points = self._map_to_hemifield(points)
        mask = (np.abs(hemifield_points) <= 1) & ((hemifield_points.real >= 0) | overlap)
        super().__init__(
            GaussianKernels.from_centres(centres, sigmas, widths), node, mask, tuple(self._centre)
        )

    def to_disc(self, points: Array) -> Array:
        """Map `points` of the cortical image, shape (n, 2), to the unit disc."""
        hemifield_points = self._map_to_hemifield(points)
        return np.column_stack(
            [np.sign(points[:, 0] - self._centre[0]) * hemifield_points.real, hemifield_points.imag]
        )

    def _map_to_hemifield(self, points: Array) -> Array:
        distance, angle = np.moveaxis((points - self._centre) / self._scale, -1, 0)
        return self._unwarp(np.abs(distance) + self._start) * np.exp(1j * angle) - self._alpha
