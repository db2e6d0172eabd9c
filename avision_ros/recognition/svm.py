"""The paper's linear SVM: the objective of scikit-learn's LinearSVC, solved in the dual.

It uses the squared hinge loss, one-vs-rest, and a regularised bias. All classes share one Gram
matrix, so the cost of an iteration does not depend on the vector length.
"""

from collections.abc import Sequence

import numpy as np
from numba import njit

from avision_ros.recognition.gram import GramCache, get_row_indices
from avision_ros.records import Array

COST = 100.0  # C. On unit vectors, this approximates C = 1 on raw CNN features.
_TOLERANCE = 1e-4
_MAX_EPOCH_COUNT = 1000  # As in the paper.
_MAX_ROUND_COUNT = 100
_MAX_ROW_COUNT = 16_000  # A Gram matrix of 1 GB. Larger sets use LinearSVC.


class SvmClassifier:
    """A LinearClassifier that reuses its Gram matrix between fits."""

    def __init__(self) -> None:
        self._gram = GramCache()

    @staticmethod
    def create_block(vectors: Array, _weights: Array) -> Array:
        """Return `vectors` unchanged. Sample weights have no effect on a hard margin."""
        return vectors

    def fit(self, blocks: Sequence[Array]) -> tuple[Array, Array]:
        """Return the weights and biases, scaled so that the margins are at outputs of 0 and 1."""
        fits_in_memory = sum(map(len, blocks)) <= _MAX_ROW_COUNT
        weights, biases = self._fit_dual(blocks) if fits_in_memory else fit_liblinear(blocks)
        return weights / 2, (biases + 1) / 2

    def _fit_dual(self, blocks: Sequence[Array]) -> tuple[Array, Array]:
        rows, gram = self._gram.compute_matrix(blocks)
        coefficients = np.array(
            [_solve_one_vs_rest(gram, members) for members in get_row_indices(blocks)]
        )
        return coefficients.astype(np.float32) @ rows, coefficients.sum(axis=1).astype(np.float32)


def fit_liblinear(blocks: Sequence[Array]) -> tuple[Array, Array]:
    """Return the weights (classes, length) and biases (classes,) that LinearSVC fits."""
    from sklearn.svm import LinearSVC

    classes = np.repeat(range(len(blocks)), [len(block) for block in blocks])
    svc = LinearSVC(C=COST, dual=True, random_state=0).fit(np.concatenate(blocks), classes)
    if len(blocks) == 2:
        return np.vstack([-svc.coef_, svc.coef_]), np.hstack([-svc.intercept_, svc.intercept_])
    return svc.coef_, svc.intercept_


def _solve_one_vs_rest(gram: Array, members: Array) -> Array:
    """Return each row's signed dual coefficient, using a working set of rows near the margin."""
    signs = np.full(len(gram), -1.0)
    signs[members] = 1
    coefficients = np.zeros(len(gram))
    similarities = gram[members].mean(axis=0)
    working_set = np.union1d(members, np.argsort(-similarities)[: 2 * len(members)])
    tolerance = 0.1  # Early rounds only need to identify the support vectors.
    for _ in range(_MAX_ROUND_COUNT):
        _run_coordinate_descent(gram, signs, coefficients, working_set, tolerance)
        violations = np.where(
            coefficients == 0, 1 - signs * _compute_outputs(gram, coefficients), -np.inf
        )
        violation_count = int(np.count_nonzero(violations > tolerance))
        if not violation_count and tolerance == _TOLERANCE:
            break
        if violation_count < 20:
            tolerance = max(tolerance / 30, _TOLERANCE)
        support = np.flatnonzero(coefficients)
        nearest = np.argsort(-violations)[: min(violation_count, len(support)) + 30]
        working_set = np.union1d(support, nearest)
    return coefficients


@njit(cache=True, nogil=True, fastmath=True)
def _run_coordinate_descent(
    gram: Array, signs: Array, coefficients: Array, working_set: Array, tolerance: float
) -> None:
    """Optimise the `coefficients` of the rows in `working_set`, in place."""
    count = len(working_set)
    sign, coefficient = signs[working_set], coefficients[working_set]
    kernel = np.empty((count, count), np.float32)
    errors = -sign  # Each row's output without the bias, minus its target.
    for i in range(count):
        for j in range(count):
            kernel[i, j] = gram[working_set[i], working_set[j]]
        kernel[i, i] += 0.5 / COST
        for j in range(count):
            errors[j] += coefficient[i] * kernel[i, j]
    np.random.seed(0)  # noqa: NPY002 - this is Numba's own generator
    for _ in range(_MAX_EPOCH_COUNT):
        order = np.random.permutation(count)  # noqa: NPY002
        if _run_epoch(kernel, sign, coefficient, errors, order) < tolerance:
            break
    coefficients[working_set] = coefficient


@njit(cache=True, nogil=True, fastmath=True)
def _run_epoch(
    kernel: Array, sign: Array, coefficient: Array, errors: Array, order: Array
) -> float:
    """Update each row once, and return the maximum absolute gradient.

    Every step but the first moves two coefficients in opposite directions. The vectors are so
    correlated that changing one coefficient alone would shift every output.
    """
    bias, max_gradient, j = coefficient.sum(), 0.0, -1
    for i in order:
        gradient = errors[i] + bias
        if coefficient[i] == 0 and sign[i] * gradient >= 0:
            continue
        max_gradient = max(max_gradient, abs(gradient))
        if j < 0:
            step = _clip_step(-gradient / (kernel[i, i] + 1), coefficient[i], sign[i])
            bias += step
            for k in range(len(errors)):
                errors[k] += step * kernel[i, k]
        else:
            step = (errors[j] - errors[i]) / (kernel[i, i] + kernel[j, j] - 2 * kernel[i, j])
            step = -_clip_step(-_clip_step(step, coefficient[i], sign[i]), coefficient[j], sign[j])
            coefficient[j] -= step
            for k in range(len(errors)):
                errors[k] += step * (kernel[i, k] - kernel[j, k])
        coefficient[i] += step
        if coefficient[i] != 0:
            j = i
    return max_gradient


@njit(cache=True, nogil=True, fastmath=True)
def _compute_outputs(gram: Array, coefficients: Array) -> Array:
    outputs = np.full(len(gram), coefficients.sum())
    for i in np.flatnonzero(coefficients):
        for k in range(len(gram)):
            outputs[k] += coefficients[i] * gram[i, k]
    return outputs


@njit(cache=True, nogil=True)
def _clip_step(step: float, coefficient: float, sign: float) -> float:
    """Limit `step` so that `coefficient` does not get the wrong sign."""
    return step if sign * (coefficient + step) >= 0 else -coefficient
