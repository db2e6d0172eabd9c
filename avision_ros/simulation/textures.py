"""Textures for generated surfaces. The row index is axial and the column index is angular."""

from collections.abc import Mapping

import cv2
import numpy as np
from numpy.typing import ArrayLike

from avision_ros.records import Array

type Colour = tuple[float, float, float]  # RGB, 0 to 1

TEXTURE_SIZE = 128
AXIAL_GRID = np.linspace(0, 1, TEXTURE_SIZE)[:, None]
ANGULAR_GRID = np.linspace(0, 2 * np.pi, TEXTURE_SIZE)[None, :]


def create_gradient(stops: Mapping[float, Colour]) -> Array:
    """Return an axial gradient through `stops`, which maps fractions of the length to colours."""
    channels = [
        np.interp(AXIAL_GRID, list(stops), values) for values in np.array([*stops.values()]).T
    ]
    return np.broadcast_to(np.stack(channels, axis=-1), (TEXTURE_SIZE, TEXTURE_SIZE, 3))


def blend_textures(base: ArrayLike, overlay: ArrayLike, alpha: Array) -> Array:
    """Blend `overlay` over `base` with the per-texel `alpha`, clipped to 0 to 1."""
    weight = np.broadcast_to(alpha, (TEXTURE_SIZE, TEXTURE_SIZE)).clip(0, 1)[..., None]
    return (1 - weight) * np.asarray(base) + weight * np.asarray(overlay)


def create_surface_noise(rng: np.random.Generator, row_count: int, column_count: int) -> Array:
    """Return smooth noise of about unit deviation, upsampled from a grid of the given size."""
    coarse = rng.standard_normal((row_count, column_count), np.float32)
    return cv2.resize(coarse, (TEXTURE_SIZE, TEXTURE_SIZE), interpolation=cv2.INTER_CUBIC)


def upsample_grid(grid: Array) -> Array:
    """Interpolate per-vertex values of a surface to every texel."""
    rows, columns = (
        np.linspace(0, count - 1, TEXTURE_SIZE, dtype=np.float32) for count in grid.shape[:2]
    )
    map_x, map_y = np.meshgrid(columns, rows)
    return cv2.remap(grid.astype(np.float32), map_x, map_y, cv2.INTER_LINEAR)
