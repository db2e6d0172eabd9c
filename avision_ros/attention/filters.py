"""Blur and resampling kernels. On coarse octaves, OpenCV's call overhead exceeds the work."""

from functools import lru_cache

import cv2
import numpy as np

from avision_ros.jit import compile_kernel
from avision_ros.records import Array


def blur_plane(plane: Array, sigma: float, out: Array | None = None) -> Array:
    """Convolve a float32 `plane` with a Gaussian of `sigma` pixels, replicating the border."""
    out = np.empty_like(plane) if out is None else out
    _convolve_separable(plane, _compute_gaussian_taps(sigma), out)
    return out


def upsample_plane(plane: Array, shape: tuple[int, ...]) -> Array:
    """Upsample `plane` by 2, and crop it to the height and width in `shape`."""
    linear = cv2.resize(plane, None, fx=2, fy=2)[: shape[0], : shape[1]]
    # Bilinear interpolation has gradient discontinuities, which would create false peaks.
    return cv2.GaussianBlur(linear, (3, 3), 0, borderType=cv2.BORDER_REPLICATE)


@lru_cache(maxsize=64)
def _compute_gaussian_taps(sigma: float) -> Array:
    """Return half of a unit-sum Gaussian: the centre tap, then an even number of taps."""
    radius = 2 * int(np.ceil(1.6 * sigma))
    taps = np.exp(-0.5 * (np.arange(radius + 1) / sigma) ** 2)
    return (taps / (2 * taps.sum() - taps[0])).astype(np.float32)


@compile_kernel(fastmath=True)
def _convolve_separable(plane: Array, taps: Array, out: Array) -> None:
    height, width = plane.shape
    radius = len(taps) - 1
    padded = np.empty(width + 2 * radius, np.float32)
    line = padded[radius:]
    for y in range(height):
        row, target = plane[y], out[y]
        for x in range(width):
            line[x] = taps[0] * row[x]
        for k in range(1, radius, 2):
            a, b = plane[max(y - k, 0)], plane[min(y + k, height - 1)]
            c, d = plane[max(y - k - 1, 0)], plane[min(y + k + 1, height - 1)]
            inner_tap, outer_tap = taps[k], taps[k + 1]
            for x in range(width):
                line[x] += inner_tap * (a[x] + b[x]) + outer_tap * (c[x] + d[x])
        for k in range(radius):
            padded[k], line[width + k] = line[0], line[width - 1]
        for x in range(width):
            target[x] = taps[0] * line[x]
        for k in range(1, radius, 2):
            # Shifted views, since an index that might be negative stops vectorisation.
            a, b = padded[radius - k :], padded[radius + k :]
            c, d = padded[radius - k - 1 :], padded[radius + k + 1 :]
            inner_tap, outer_tap = taps[k], taps[k + 1]
            for x in range(width):
                target[x] += inner_tap * (a[x] + b[x]) + outer_tap * (c[x] + d[x])


@compile_kernel(fastmath=True)
def downsample_plane(plane: Array, margin: int) -> Array:
    """Average 2×2 blocks, and pad every side by `margin` replicated pixels."""
    height, width = plane.shape
    out = np.empty(((height + 1) // 2 + 2 * margin, (width + 1) // 2 + 2 * margin), np.float32)
    for y in range(out.shape[0]):
        top = 2 * (y - margin)
        a, b = plane[min(max(top, 0), height - 1)], plane[min(max(top + 1, 0), height - 1)]
        interior = out[y, margin:]
        for x in range(width // 2):
            interior[x] = np.float32(0.25) * (a[2 * x] + a[2 * x + 1] + b[2 * x] + b[2 * x + 1])
        for x in range(margin):
            out[y, x] = (a[0] + b[0]) / 2
        for x in range(width // 2, len(interior)):
            interior[x] = (a[width - 1] + b[width - 1]) / 2
    return out


@compile_kernel(fastmath=True)
def downsample_bgr(rows: Array) -> Array:
    """Downsample a BGR image, reshaped to (height, 3 * width), by 2 into three float32 planes.

    The taps [1, 3, 3, 1] keep the grid centred, so a mirrored image gives mirrored planes.
    """
    height, width = rows.shape[0], rows.shape[1] // 3
    out = np.empty((3, (height + 1) // 2, (width + 1) // 2), np.float32)
    padded = np.empty(3 * (width + 3), np.uint16)
    line = padded[3:]
    for y in range(out.shape[1]):
        a, b = rows[max(2 * y - 1, 0)], rows[2 * y]
        c, d = rows[min(2 * y + 1, height - 1)], rows[min(2 * y + 2, height - 1)]
        for x in range(3 * width):
            line[x] = a[x] + d[x] + 3 * (b[x] + c[x])
        for colour in range(3):
            padded[colour] = line[colour]
            last = 3 * (width - 1) + colour
            line[last + 3] = line[last + 6] = line[last]
            source, target = padded[colour:], out[colour, y]
            for x in range(len(target)):
                inner = source[6 * x + 3] + source[6 * x + 6]
                total = np.int32(source[6 * x] + source[6 * x + 9] + 3 * inner)
                target[x] = np.float32(total) / np.float32(64)
    return out
