"""An incrementally updated Gram matrix of the training rows."""

from collections.abc import Sequence

import numpy as np

from avision_ros.records import Array


class GramCache:
    """Caches inner products between fits. Blocks are keyed by identity, so must be immutable."""

    def __init__(self) -> None:
        self._blocks: list[Array] = []
        self._matrix = np.empty((0, 0), np.float32)

    def compute_matrix(self, blocks: Sequence[Array]) -> tuple[Array, Array]:
        """Return the stacked rows (N, length) of `blocks` and their Gram matrix (N, N)."""
        cached_indices = dict(
            zip(map(id, self._blocks), get_row_indices(self._blocks), strict=True)
        )
        rows = np.concatenate(blocks, dtype=np.float32)
        previous_indices = np.concatenate(
            [cached_indices.get(id(b), np.full(len(b), -1)) for b in blocks]
        )
        new_indices = np.flatnonzero(previous_indices < 0)
        if 2 * len(new_indices) >= len(rows):
            matrix = rows @ rows.T  # BLAS computes only one triangle of a symmetric product.
        else:
            matrix = self._matrix.take(previous_indices, axis=0).take(previous_indices, axis=1)
            matrix[:, new_indices] = products = rows @ rows[new_indices].T
            matrix[new_indices] = products.T
        self._blocks, self._matrix = list(blocks), matrix
        return rows, matrix


def get_row_indices(blocks: Sequence[Array]) -> list[Array]:
    """Return the indices of each block's rows in the stacked matrix."""
    ends = np.cumsum([len(block) for block in blocks])
    return [np.arange(end - len(block), end) for block, end in zip(blocks, ends, strict=True)]
