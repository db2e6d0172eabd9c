"""The minimum barrier distance transform (Strand et al. 2013), for figure-ground separation.

A cell's barrier is the minimum, over all paths from the image border, of the colour range along the
path. It is low on smoothly shaded background and high on objects.
"""

import cv2
import numpy as np

from avision_ros.jit import compile_kernel
from avision_ros.records import Array, Image

_LIGHTNESS_WEIGHT = 0.4  # Low, to reduce the response to shadows.
_LIGHTNESS_OFFSET = 80.0  # Added to the divisor of chroma, to limit noise at low lightness.
_MIN_BORDER_FRACTION = 0.12  # A colour that covers this much of the border is background.
_MAX_COLOUR_DIFFERENCE = 20.0
_UNREACHED = 1e6


def compute_cell_colours(image: Image, column_count: int, row_count: int) -> Array:
    """Return lightness and shadow-invariant chroma, with shape (row_count, column_count, 3)."""
    # Four samples per cell approximate an area average, at a cost independent of image size.
    small = cv2.resize(
        cv2.resize(image, (2 * column_count, 2 * row_count)), (column_count, row_count)
    )
    lightness, a, b = cv2.split(cv2.cvtColor(small, cv2.COLOR_BGR2Lab).astype(np.float32))
    gain = (160 + _LIGHTNESS_OFFSET) / (lightness + _LIGHTNESS_OFFSET)
    return cv2.merge([_LIGHTNESS_WEIGHT * lightness, gain * (a - 128), gain * (b - 128)])


@compile_kernel()
def compute_barrier_map(colours: Array) -> Array:
    """Approximate the transform by three raster scans, with one path for all three channels."""
    row_count, column_count, _ = colours.shape
    barrier = _seed_background_border(colours).ravel()
    flat = colours.reshape(-1, 3)
    path_min, path_max = flat.copy(), flat.copy()
    for step in (1, -1, 1):
        for row in range(row_count):
            for column in range(column_count):
                index = row * column_count + column
                current = np.uintp(index if step > 0 else len(flat) - 1 - index)
                for offset in (column_count if row else 0, 1 if column else 0):
                    neighbour = np.uintp(
                        np.intp(current) - step * offset
                    )  # unsigned: no check for < 0
                    if barrier[neighbour] >= barrier[current]:
                        continue
                    path_range = np.float32(0)
                    for c in range(3):
                        value = flat[current, c]
                        path_range += max(path_max[neighbour, c], value) - min(
                            path_min[neighbour, c], value
                        )
                    if path_range < barrier[current]:
                        barrier[current] = path_range
                        for c in range(3):
                            path_max[current, c] = max(path_max[neighbour, c], flat[current, c])
                            path_min[current, c] = min(path_min[neighbour, c], flat[current, c])
    return barrier.reshape(row_count, column_count)


@compile_kernel()
def _seed_background_border(colours: Array) -> Array:
    """Return the initial barriers: zero at common border colours, so truncated objects remain."""
    row_count, column_count, _ = colours.shape
    border = [(y, x) for y in (0, row_count - 1) for x in range(0, column_count, 2)]
    border += [(y, x) for y in range(1, row_count - 1, 2) for x in (0, column_count - 1)]
    samples = border[::3]
    barrier = np.full((row_count, column_count), _UNREACHED, np.float32)
    for y, x in border:
        similar_count = 0
        for v, u in samples:
            difference = np.float32(0)
            for c in range(3):
                difference += abs(colours[y, x, c] - colours[v, u, c])
            similar_count += int(difference < _MAX_COLOUR_DIFFERENCE)
        if similar_count >= _MIN_BORDER_FRACTION * len(samples):
            barrier[y, x] = 0
    return barrier
