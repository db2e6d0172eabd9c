"""Gaussian receptive fields, which turn an image into an image vector."""

import math

import cv2
import numpy as np
from numba import njit

from avision_ros.errors import UserError
from avision_ros.jit import compile_kernel
from avision_ros.records import Array, Image, Point
from avision_ros.retina.gaussians import PHASE_COUNT, GaussianKernels
from avision_ros.retina.simd import WIDTH, create_zero_row, load_row, sum_weighted_pixels

SIGMA_PER_SPACING = 0.5
WIDTH_PER_SPACING = 2.4
MAX_COORDINATE = 1e6  # Pixels; keeps a fixation, in units of one phase, within 32 bits.

Colour = tuple[np.float32, np.float32, np.float32]


class ReceptiveFields:
    """Fields at `centres` (nodes x 2, in pixels from the fixation), sized by their `spacing`."""

    def __init__(self, centres: Array, spacing: Array) -> None:
        spacing = np.maximum(spacing, 1)  # A narrower field could miss every pixel centre.
        widths = np.ceil(WIDTH_PER_SPACING * spacing)
        self.gaussians = kernels = GaussianKernels.from_centres(
            centres, SIGMA_PER_SPACING * spacing, widths
        )
        # Grouping by width helps branch prediction, and scan order improves cache locality.
        order = np.lexsort((centres[:, 0], centres[:, 1] // 16, widths))
        plan = np.column_stack([kernels.anchors, kernels.widths, kernels.starts])
        self._plan = np.column_stack([plan[order], order]).astype(np.int32)

    def sample(self, image: Image, fixation: Point) -> Array:
        """Return each field's weighted mean: float32, shape (nodes, 3), or (nodes,) for grey."""
        x, y = (round(value * PHASE_COUNT) for value in validate_fixation(fixation))
        vector = np.empty((len(self._plan), 3), np.float32)
        _sample_fields(convert_to_bgr(image), x, y, self._plan, self.gaussians.table, vector)
        return vector[:, 0].copy() if image.ndim == 2 or image.shape[2] == 1 else vector

    def compute_visibility(self, shape: tuple[int, ...], fixation: Point) -> Array:
        """Return a mask of the fields that `sample` reads from an image of `shape`."""
        first_pixels = self.gaussians.locate_kernels(fixation)[0]
        is_near = (first_pixels >= -self.gaussians.widths[:, None]) & (first_pixels <= shape[1::-1])
        return is_near[:, 0] & is_near[:, 1]


def validate_fixation(fixation: Point) -> Point:
    if len(fixation) != 2 or not math.hypot(*fixation) < MAX_COORDINATE:
        raise UserError(f"fixation must be a finite point (x, y) in image pixels, not {fixation}.")
    return float(fixation[0]), float(fixation[1])


def convert_to_bgr(image: Image) -> Array:
    """Convert `image` to contiguous uint8 or float32 BGR; raise UserError if it is invalid."""
    if not isinstance(image, np.ndarray):  # cv2.imread returns None for an unreadable file.
        raise UserError(f"image must be a NumPy array, not {type(image).__name__}.")
    if image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,)) or not image.size:
        raise UserError(f"image must be non-empty and grey or BGR, but has shape {image.shape}.")
    if image.dtype != np.uint8:
        image = image.astype(np.float32, copy=False)
        if not np.isfinite(image).all():
            raise UserError("image contains NaN or infinity; replace those values.")
    if image.shape[2:] != (3,):
        image = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
    return np.ascontiguousarray(image)


@compile_kernel()
def _sample_fields(image: Array, x: int, y: int, plan: Array, table: Array, vector: Array) -> None:
    row_count, column_count = image.shape[:2]
    for index in range(len(plan)):
        width, start, node = plan[index, 2], plan[index, 3], np.uint32(plan[index, 4])
        left, top = (plan[index, 0] + x) // PHASE_COUNT, (plan[index, 1] + y) // PHASE_COUNT
        x_profile = start + (plan[index, 0] + x) % PHASE_COUNT * (width + WIDTH)
        y_profile = start + (plan[index, 1] + y) % PHASE_COUNT * (width + WIDTH)
        # Vector loads overrun a field by up to seven pixels, so the last row uses the scalar path.
        if 0 <= left <= column_count - max(width, WIDTH) and 0 <= top < row_count - width:
            means = _sample_interior_field(image, left, top, width, table, x_profile, y_profile)
        else:
            means = _sample_border_field(image, left, top, width, table, x_profile, y_profile)
        vector[node, 0], vector[node, 1], vector[node, 2] = means


@njit(inline="always")
def _sample_interior_field(
    image: Array, left: int, top: int, width: int, table: Array, x_profile: int, y_profile: int
) -> Colour:
    """Sum eight-pixel-wide strips vertically with SIMD, then reduce them horizontally."""
    stride = 3 * image.shape[1]
    blue = green = red = np.float32(0)
    for strip in range(0, width, WIDTH):
        first = second = third = create_zero_row()
        offset = top * stride + 3 * (left + strip)
        for row in range(width):
            weight = table[np.uint32(y_profile + row)]
            first += load_row(image, offset) * weight
            second += load_row(image, offset + WIDTH) * weight
            third += load_row(image, offset + 2 * WIDTH) * weight
            offset += stride
        sums = sum_weighted_pixels(first, second, third, load_row(table, x_profile + strip))
        blue, green, red = blue + sums[0], green + sums[1], red + sums[2]
    return blue, green, red


@compile_kernel()  # Not inlined, to keep registers for the interior case.
def _sample_border_field(
    image: Array, left: int, top: int, width: int, table: Array, x_profile: int, y_profile: int
) -> Colour:
    """Return the weighted mean of the part inside the image, or zero if there is none.

    A field adjacent to the image reads the border pixels, which its back-projection may cover.
    """
    row_count, column_count = image.shape[:2]
    blue = green = red = weight_sum = np.float32(0)
    if not (-width <= left <= column_count and -width <= top <= row_count):
        return blue, green, red
    left, top = min(max(left, 1 - width), column_count - 1), min(max(top, 1 - width), row_count - 1)
    for row in range(max(top, 0), min(top + width, row_count)):
        for column in range(max(left, 0), min(left + width, column_count)):
            weight = table[y_profile + row - top] * table[x_profile + column - left]
            blue += weight * image[row, column, 0]
            green += weight * image[row, column, 1]
            red += weight * image[row, column, 2]
            weight_sum += weight
    return blue / weight_sum, green / weight_sum, red / weight_sum
