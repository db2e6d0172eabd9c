"""Gaussian splatting of an image vector, for the cortical image and the back-projection."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from avision_ros.errors import UserError
from avision_ros.jit import compile_kernel
from avision_ros.records import Array, Image, Point
from avision_ros.retina.gaussians import GaussianKernels, enumerate_cells
from avision_ros.retina.simd import (
    HEIGHT,
    WIDTH,
    compute_outer_product,
    create_zero_tile,
    load_tile,
    store_pixels,
)

Colour = Sequence[float]
BLACK = (0, 0, 0)


class SplatRenderer:
    """Renders Σ(kernel × value) / Σ kernel at each pixel of `mask`, and background elsewhere.

    The image is rendered in tiles that fit in SIMD registers, each from the list of kernels that
    overlap it, so no partial sum is written to memory.
    """

    def __init__(
        self, gaussians: GaussianKernels, node_indices: Array, mask: Array, origin: Point
    ) -> None:
        """`node_indices` gives the node of each kernel; every node has at least one kernel."""
        self._gaussians, self._node_indices, self._origin = gaussians, node_indices, origin
        self._node_count = int(node_indices.max()) + 1
        self.shape = height, width = mask.shape
        self._padded_shape = -(-height // HEIGHT) * HEIGHT, -(-width // WIDTH) * WIDTH
        first_pixels, profiles = gaussians.locate_kernels(origin)
        self._tile_offsets, self._entries = _bin_kernels(
            first_pixels, profiles, gaussians.widths, self._padded_shape
        )
        self._entries[:, 0] = node_indices[self._entries[:, 0]]
        coverage = np.zeros(self._padded_shape, np.float32)
        _accumulate_coverage(self._tile_offsets, self._entries, gaussians.table, coverage)
        self.mask = mask & (coverage[:height, :width] > 0)
        self._gains = np.zeros_like(coverage)
        np.divide(1, coverage[:height, :width], out=self._gains[:height, :width], where=self.mask)
        tiles = self._gains.reshape(-1, HEIGHT, self._padded_shape[1] // WIDTH, WIDTH)
        self._tile_gains = tiles.swapaxes(1, 2).copy()

    def render_vector(self, vector: Array, background: Colour = BLACK) -> Image:
        """Render a uint8 image: BGR from a `vector` of shape (nodes, 3), grey from (nodes,)."""
        node_count = self._node_count
        if vector.shape not in ((node_count,), (node_count, 3)):
            raise UserError(
                f"An image vector of shape {vector.shape} is not from this retina, "
                f"which gives ({node_count}, 3) or ({node_count},); use the retina that sampled it."
            )
        colours = vector if vector.ndim == 2 else np.repeat(vector[:, None], 3, axis=1)
        values = np.ascontiguousarray(colours, np.float32)
        image = np.empty((*self._padded_shape, 3), np.uint8)
        _render_tiles(
            values,
            self._tile_offsets,
            self._entries,
            self._gaussians.table,
            self._tile_gains,
            image,
        )
        if any(background):
            cv2.add(image, (*background, 0), image, (self._gains == 0).view(np.uint8))
        image = image[: self.shape[0], : self.shape[1]]
        return np.ascontiguousarray(image if vector.ndim == 2 else image[..., 0])

    def to_sparse_matrix(self) -> Any:
        """Return the same linear map as a SciPy CSR matrix of shape (pixels, nodes)."""
        from scipy.sparse import identity

        gains = self._gains[: self.shape[0], : self.shape[1]].reshape(-1, 1)
        selection = identity(self._node_count, np.float32, "csr")[self._node_indices]
        to_sparse_matrix = (
            (self._gaussians.to_sparse_matrix(self.shape, self._origin).T @ selection)
            .multiply(gains)
            .tocsr()
        )
        to_sparse_matrix.eliminate_zeros()
        return to_sparse_matrix


def _bin_kernels(
    first_pixels: Array, profiles: Array, widths: Array, shape: tuple[int, int]
) -> tuple[Array, Array]:
    """Return each tile's offset into the entries, and entries of (kernel, x profile, y profile)."""
    size = np.array([WIDTH, HEIGHT], np.int32)
    tiles = np.array(shape[::-1], np.int32) // size
    low = np.maximum(first_pixels // size, 0)
    counts = np.maximum(
        np.minimum((first_pixels + widths[:, None] - 1) // size + 1, tiles) - low, 0
    )
    kernel, row, column = enumerate_cells(counts[:, 1], counts[:, 0])
    tile = low[kernel] + np.column_stack([column, row])
    entries = np.column_stack([kernel, (profiles - first_pixels)[kernel] + tile * size])
    index = tile[:, 1] * tiles[0] + tile[:, 0]
    tile_offsets = np.cumsum(np.bincount(index + 1, minlength=tiles.prod() + 1))
    return tile_offsets.astype(np.uint32), entries[np.argsort(index, kind="stable")].astype(
        np.uint32
    )


@compile_kernel()
def _accumulate_coverage(
    tile_offsets: Array, entries: Array, table: Array, coverage: Array
) -> None:
    """Add the sum of the kernel weights at each pixel to `coverage`."""
    for tile in range(len(tile_offsets) - 1):
        top, left = divmod(tile, coverage.shape[1] // WIDTH)
        for entry in range(tile_offsets[tile], tile_offsets[tile + 1]):
            for row in range(HEIGHT):
                for column in range(WIDTH):
                    weight = table[entries[entry, 1] + column] * table[entries[entry, 2] + row]
                    coverage[top * HEIGHT + row, left * WIDTH + column] += weight


@compile_kernel()
def _render_tiles(
    values: Array, tile_offsets: Array, entries: Array, table: Array, gains: Array, image: Array
) -> None:
    stride = 3 * image.shape[1]
    tile = 0
    for top in range(0, image.shape[0], HEIGHT):
        for left in range(0, image.shape[1], WIDTH):
            blue = green = red = create_zero_tile()
            for entry in range(tile_offsets[tile], tile_offsets[tile + 1]):
                node = entries[entry, 0]
                weights = compute_outer_product(table, entries[entry, 2], entries[entry, 1])
                blue += weights * values[node, 0]
                green += weights * values[node, 1]
                red += weights * values[node, 2]
            gain = load_tile(gains, tile * HEIGHT * WIDTH)
            colours = blue * gain, green * gain, red * gain
            store_pixels(image, top * stride + 3 * left, stride, colours)
            tile += 1
