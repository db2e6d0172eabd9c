"""Grey averaging, Active-ULBP and Active-HOG (section 3.3.1), quantised to uint8 (255 is 1.0).

No descriptor reads a pixel outside its window, so describing all windows of an image at once equals
describing each crop. To that end, HOG cells exclude a border of 1 px and ULBP cells a border of 2
px.
"""

from functools import cache
from typing import Literal

import cv2
import numpy as np
from numba import njit

from avision_ros.errors import UserError
from avision_ros.records import Array
from avision_ros.settings import format_unknown_name

Descriptor = Literal["grey", "ulbp", "hog"]
DESCRIPTOR_LENGTHS: dict[Descriptor, int] = {"grey": 25, "ulbp": 236, "hog": 36}
MIN_WINDOW_SIZE = 10


def describe_windows(
    grey: Array, descriptor: str, size: tuple[int, int], lefts: Array, tops: Array
) -> Array:
    """Compute the descriptor of every window on a grid.

    Parameters
    ----------
    grey : ndarray of uint8, shape (H, W)
    descriptor : {"grey", "ulbp", "hog"}
    size : tuple of int
        The (width, height) of a window, in pixels.
    lefts, tops : ndarray of int64
        The x and y of the windows' top left corners, in ascending order.

    Returns
    -------
    ndarray of uint8, shape (len(tops), len(lefts), DESCRIPTOR_LENGTHS[descriptor])

    Raises
    ------
    UserError
        If `descriptor` is unknown, or a side of `size` is below `MIN_WINDOW_SIZE`.
    """
    width, height = size
    if descriptor not in DESCRIPTOR_LENGTHS:
        raise UserError(format_unknown_name("descriptor", descriptor, DESCRIPTOR_LENGTHS))
    if min(size) < MIN_WINDOW_SIZE:
        raise UserError(
            f"A window of {width}×{height} px is too small; the minimum is {MIN_WINDOW_SIZE} px."
        )
    grey = np.ascontiguousarray(grey)
    if descriptor == "grey":
        cell_width, cell_height = width // 5, height // 5
        darkness = (255 - grey).astype(np.uint16)
        sums = _compute_cell_histograms(
            np.zeros_like(grey), darkness, 1, 5, cell_width, cell_height, lefts, tops
        )
        table = np.rint(sums / (cell_width * cell_height)).astype(np.uint8)
    elif descriptor == "hog":
        bins, magnitudes = _compute_gradients(grey, *_create_gradient_tables())
        sums = _compute_cell_histograms(
            bins, magnitudes, 9, 2, width // 2 - 1, height // 2 - 1, lefts, tops
        )
        table = _normalise_rows(sums.reshape(-1, 36))
    else:
        bins = cv2.LUT(
            _compute_lbp_codes(cv2.GaussianBlur(grey, (3, 3), 0)), _create_uniform_label_table()
        )
        ones = np.ones(bins.shape, np.uint16)
        sums = _compute_cell_histograms(
            bins, ones, 59, 2, width // 2 - 2, height // 2 - 2, lefts, tops
        )
        table = _normalise_rows(sums.reshape(-1, 59))
    return table.reshape(len(tops), len(lefts), -1)


def describe_image(grey: Array, descriptor: str) -> Array:
    """Compute the descriptor of a whole image as a single window (§3.3.1).

    Parameters
    ----------
    grey : ndarray of uint8, shape (H, W)
    descriptor : {"grey", "ulbp", "hog"}

    Returns
    -------
    ndarray of uint8, shape (DESCRIPTOR_LENGTHS[descriptor],)
        255 represents 1.0.

    Raises
    ------
    UserError
        If `descriptor` is unknown, or a side of `grey` is below `MIN_WINDOW_SIZE`.
    """
    corner = np.zeros(1, np.int64)
    return describe_windows(grey, descriptor, (grey.shape[1], grey.shape[0]), corner, corner)[0, 0]


@cache
def _create_uniform_label_table() -> Array:
    """Map the LBP codes with at most two transitions to 0..57, and all others to 58."""
    is_uniform = np.array(
        [(code ^ (code >> 1 | (code & 1) << 7)).bit_count() <= 2 for code in range(256)]
    )
    return np.where(is_uniform, np.cumsum(is_uniform) - 1, 58).astype(np.uint8)


@cache
def _create_gradient_tables() -> tuple[Array, Array]:
    """Tabulate the 40° bin and the magnitude of each (dy, dx), in 1/16 units for exact sums."""
    dy, dx = np.mgrid[-255:256, -255:256]
    bins = np.degrees(np.arctan2(dy, dx)) % 360 // 40
    return bins.astype(np.uint8).ravel(), np.rint(16 * np.hypot(dx, dy)).astype(np.uint16).ravel()


@njit(cache=True, nogil=True)
def _compute_gradients(
    grey: Array, bin_table: Array, magnitude_table: Array
) -> tuple[Array, Array]:
    shape = (grey.shape[0] - 2, grey.shape[1] - 2)
    bins, magnitudes = np.empty(shape, np.uint8), np.empty(shape, np.uint16)
    for y in range(shape[0]):
        for x in range(shape[1]):
            dy = np.int64(grey[y + 2, x + 1]) - np.int64(grey[y, x + 1])
            dx = np.int64(grey[y + 1, x + 2]) - np.int64(grey[y + 1, x])
            table_index = np.uint64((dy + 255) * 511 + dx + 255)
            bins[y, x], magnitudes[y, x] = bin_table[table_index], magnitude_table[table_index]
    return bins, magnitudes


@njit(cache=True, nogil=True)
def _compute_lbp_codes(blurred: Array) -> Array:
    """Set one bit per neighbour that is not below the centre, clockwise from the top left."""
    codes = np.empty((blurred.shape[0] - 4, blurred.shape[1] - 4), np.uint8)
    for y in range(codes.shape[0]):
        above, centre_row, below, row = blurred[y + 1], blurred[y + 2], blurred[y + 3], codes[y]
        for x in range(len(row)):
            centre = centre_row[x + 2]
            row[x] = (
                (above[x + 1] >= centre)
                | (above[x + 2] >= centre) << 1
                | (above[x + 3] >= centre) << 2
                | (centre_row[x + 3] >= centre) << 3
                | (below[x + 3] >= centre) << 4
                | (below[x + 2] >= centre) << 5
                | (below[x + 1] >= centre) << 6
                | (centre_row[x + 1] >= centre) << 7
            )
    return codes


@njit(cache=True, nogil=True)
def _compute_cell_histograms(
    bins: Array,
    weights: Array,
    bin_count: int,
    cells_per_side: int,
    cell_width: int,
    cell_height: int,
    lefts: Array,
    tops: Array,
) -> Array:
    """Compute the cell histograms of each window from a sliding band of `cell_height` rows."""
    width = bins.shape[1]
    sums = np.empty((len(tops), len(lefts), cells_per_side, cells_per_side, bin_count), np.float32)
    column_histograms = np.zeros(width * bin_count, np.int64)  # One per column of the band.
    prefix_sums = np.zeros((width + 1, bin_count), np.int64)
    stride, next_rows = np.uint64(bin_count), np.zeros(cells_per_side, np.int64)
    for y in range(tops[-1] + cells_per_side * cell_height):
        for x in range(width):
            column_histograms[np.uint64(x) * stride + bins[y, x]] += weights[y, x]
        if y >= cell_height:
            removed_bins, removed_weights = bins[y - cell_height], weights[y - cell_height]
            for x in range(width):
                column_histograms[np.uint64(x) * stride + removed_bins[x]] -= removed_weights[x]
        for i in range(cells_per_side):
            row = next_rows[i]
            if row < len(tops) and tops[row] + (i + 1) * cell_height == y + 1:
                next_rows[i] += 1
                _fill_cell_row(column_histograms, prefix_sums, lefts, cell_width, sums[row], i)
    return sums


@njit(nogil=True)
def _fill_cell_row(
    column_histograms: Array,
    prefix_sums: Array,
    lefts: Array,
    cell_width: int,
    windows: Array,
    cell_row: int,
) -> None:
    """Fill row `cell_row` of each window's cells from prefix sums of `column_histograms`."""
    bin_count = prefix_sums.shape[1]
    for x in range(len(prefix_sums) - 1):
        for k in range(bin_count):
            prefix_sums[x + 1, k] = (
                prefix_sums[x, k] + column_histograms[np.uint64(x * bin_count + k)]
            )
    for column in range(len(lefts)):
        for j in range(windows.shape[2]):
            left = np.uint64(lefts[column] + j * cell_width)
            right = left + np.uint64(cell_width)
            for k in range(bin_count):
                windows[column, cell_row, j, k] = prefix_sums[right, k] - prefix_sums[left, k]


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def _normalise_rows(rows: Array) -> Array:
    scaled = np.empty(rows.shape, np.uint8)
    for i in range(len(rows)):
        squared_norm = np.float32(0)
        for k in range(rows.shape[1]):
            squared_norm += rows[i, k] * rows[i, k]
        scale = np.float32(255) / max(np.sqrt(squared_norm), np.float32(1))
        for k in range(rows.shape[1]):
            scaled[i, k] = np.int32(rows[i, k] * scale + np.float32(0.5))
    return scaled
