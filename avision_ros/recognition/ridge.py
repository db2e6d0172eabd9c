"""One-vs-all ridge regression, with a cost independent of the number of crops per class.

The squared error over a class depends only on its mean and scatter matrix. Each class therefore
contributes its mean, with a target of 1, and its principal axes, with a target of 0.
"""

from collections.abc import Sequence

import numpy as np

from avision_ros.recognition.gram import GramCache, get_row_indices
from avision_ros.records import Array

_MAX_AXIS_COUNT = 16
_SHRINKAGE = 3e-4  # For unit vectors.
_SKETCH_SIZE = 96  # The axes of a large class are computed in a subspace of this dimension.


class RidgeClassifier:
    """A LinearClassifier that is solved in closed form, in the primal or the dual."""

    def __init__(self) -> None:
        self._gram = GramCache()

    @staticmethod
    def create_block(vectors: Array, weights: Array) -> Array:
        """Summarise one class for `fit`.

        Parameters
        ----------
        vectors : ndarray, shape (N, length)
        weights : ndarray, shape (N,)
            Relative sample weights.

        Returns
        -------
        ndarray, shape (1 + axes, length)
            The weighted mean, then the principal axes scaled by their standard deviations.
        """
        fractions = (weights / weights.sum()).astype(np.float32)
        mean = fractions @ vectors
        scatter = (vectors - mean) * np.sqrt(fractions)[:, None]
        if len(scatter) > 2 * _SKETCH_SIZE:
            probes = scatter[np.linspace(0, len(scatter) - 1, _SKETCH_SIZE).astype(int)]
            scatter = np.linalg.qr(scatter @ probes.T)[0].T @ scatter
        axes = np.linalg.eigh(scatter @ scatter.T)[1][:, ::-1][
            :, : min(_MAX_AXIS_COUNT, len(scatter) - 1)
        ]
        return np.vstack([mean, np.ascontiguousarray(axes.T) @ scatter])

    def fit(self, blocks: Sequence[Array]) -> tuple[Array, Array]:
        """Return the weights (classes, length) and biases (classes,), for targets of 0 and 1."""
        mean_indices = [span[0] for span in get_row_indices(blocks)]
        if sum(map(len, blocks)) > blocks[0].shape[1]:  # The primal system is smaller.
            rows = np.concatenate(blocks, dtype=np.float32)
            weights = _solve_regularised(rows.T @ rows, rows[mean_indices].T).T
        else:
            rows, gram = self._gram.compute_matrix(blocks)
            targets = np.zeros((len(rows), len(blocks)), np.float32)
            targets[mean_indices, range(len(blocks))] = 1
            weights = _solve_regularised(gram.copy(), targets).T @ rows
        return weights, np.zeros(len(blocks), np.float32)


def _solve_regularised(system: Array, targets: Array) -> Array:
    """Solve (system + shrinkage × I) x = targets, overwriting the symmetric `system`."""
    from scipy.linalg import cho_factor, cho_solve

    system[np.diag_indices(len(system))] += _SHRINKAGE
    factor = cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)
    return cho_solve(factor, targets, check_finite=False)
