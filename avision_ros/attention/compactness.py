"""Colour compactness: object colours have a low spatial variance, background colours a high one."""

import numpy as np

from avision_ros.jit import compile_kernel
from avision_ros.records import Array

_COLOUR_STEP = 16  # grey levels between nodes of the colour grid
_GRID_SIDE = 256 // _COLOUR_STEP + 3  # Includes one empty node at each end, for smoothing.
_OBJECT_VARIANCE = 0.1  # Spatial variance of an object, over the squared content radius.


def compute_colour_compactness(planes: Array, content_radius: float) -> Array:
    """Return a value per pixel: 1 if similar colours are co-located, about 0.1 if dispersed."""
    moments = _accumulate_colour_moments(planes)
    for stride in (
        1,
        _GRID_SIDE,
        _GRID_SIDE**2,
    ):  # pool each node with its neighbours along each axis
        moments[stride:-stride] += (moments[: -2 * stride] + moments[2 * stride :]) / 2
    count, x, y, squares = moments.T
    count = np.maximum(count, 1e-9)
    variance = np.maximum(squares / count - (x**2 + y**2) / count**2, 0) / content_radius**2
    return _interpolate_grid(planes, _OBJECT_VARIANCE / (_OBJECT_VARIANCE + variance))


@compile_kernel(fastmath=True)
def _accumulate_colour_moments(planes: Array) -> Array:
    """Return the weighted sums of 1, x, y and x² + y² at each node of the colour grid."""
    moments = np.zeros((_GRID_SIDE**3, 4))
    for y in range(planes.shape[1]):
        for x in range(planes.shape[2]):
            blue, green, red = planes[0, y, x], planes[1, y, x], planes[2, y, x]
            for corner in range(8):
                node, weight = _locate_corner(blue, green, red, corner)
                moments[node, 0] += weight
                moments[node, 1] += weight * x
                moments[node, 2] += weight * y
                moments[node, 3] += weight * (x * x + y * y)
    return moments


@compile_kernel(fastmath=True)
def _interpolate_grid(planes: Array, node_values: Array) -> Array:
    out = np.empty(planes.shape[1:], np.float32)
    for y in range(planes.shape[1]):
        for x in range(planes.shape[2]):
            blue, green, red = planes[0, y, x], planes[1, y, x], planes[2, y, x]
            value = 0.0
            for corner in range(8):
                node, weight = _locate_corner(blue, green, red, corner)
                value += weight * node_values[node]
            out[y, x] = value
    return out


@compile_kernel(fastmath=True)
def _locate_corner(blue: float, green: float, red: float, corner: int) -> tuple[int, float]:
    """Return the index and trilinear weight of one of the eight grid nodes around a colour."""
    node, weight = 0, 1.0
    for value, upper in ((blue, corner & 1), (green, corner >> 1 & 1), (red, corner >> 2)):
        position = value / _COLOUR_STEP
        below = int(position)
        node = node * _GRID_SIDE + below + upper + 1
        weight *= position - below if upper else below + 1 - position
    return node, weight
