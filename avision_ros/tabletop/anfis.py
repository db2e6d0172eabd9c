"""An adaptive neuro-fuzzy inference system (Jang 1993) of first-order Sugeno rules."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from avision_ros.records import Array

RULE_COUNT = 13
_EPOCH_COUNT = 20
_STEP_SIZE = 0.02  # Of the membership parameters, relative to the inputs' standard deviation.
_RIDGE = 1e-3  # The consequents are underdetermined by the paper's 50 samples.


@dataclass(frozen=True, eq=False)
class Anfis:
    """Rules with a Gaussian membership function per input and a linear consequent."""

    centres: Array  # rules x inputs
    widths: Array
    consequents: Array  # rules x (inputs + 1)

    @classmethod
    def fit(cls, inputs: Array, targets: Array, centres: Array) -> Self:
        """Fit by hybrid learning: least squares for consequents, gradient descent for the rest.

        Parameters
        ----------
        inputs : ndarray, shape (N, F)
        targets : ndarray, shape (N, outputs)
        centres : ndarray, shape (rules, F)
            The initial centres of the membership functions.

        Returns
        -------
        Anfis
        """
        input_std = float(np.sqrt(inputs.var(axis=0).sum())) or 1.0
        widths = np.full_like(centres, input_std / 4)
        for _ in range(_EPOCH_COUNT):
            gradients = cls._solve_consequents(inputs, targets, centres, widths).compute_gradients(
                inputs, targets
            )
            step = _STEP_SIZE * input_std * gradients / (np.linalg.norm(gradients) + 1e-12)
            centres, widths = centres - step[0], np.maximum(widths - step[1], input_std / 50)
        return cls._solve_consequents(inputs, targets, centres, widths)

    @classmethod
    def _solve_consequents(
        cls, inputs: Array, targets: Array, centres: Array, widths: Array
    ) -> Self:
        firing = _compute_firing_strengths(inputs, centres, widths)
        design_matrix = (firing[:, :, None] * _append_bias_column(inputs)[:, None]).reshape(
            len(inputs), -1
        )
        if (
            len(design_matrix) < design_matrix.shape[1]
        ):  # The dual form gives the same solution and is smaller.
            weights = design_matrix.T @ np.linalg.solve(
                _add_ridge(design_matrix @ design_matrix.T), targets
            )
        else:
            weights = np.linalg.solve(
                _add_ridge(design_matrix.T @ design_matrix), design_matrix.T @ targets
            )
        return cls(centres, widths, weights.reshape(len(centres), -1))

    def compute_outputs(self, inputs: Array) -> Array:
        firing = _compute_firing_strengths(inputs, self.centres, self.widths)
        return (firing * (_append_bias_column(inputs) @ self.consequents.T)).sum(axis=1)

    def compute_gradients(self, inputs: Array, targets: Array) -> Array:
        """Return the gradient of half the squared error with respect to `centres` and `widths`."""
        outputs = self.compute_outputs(inputs)[:, None]
        rule_residuals = _append_bias_column(inputs) @ self.consequents.T - outputs
        deltas = (
            (outputs - targets[:, None])
            * _compute_firing_strengths(inputs, self.centres, self.widths)
            * rule_residuals
        )
        offsets = (inputs[:, None] - self.centres) / self.widths
        return np.array([np.einsum("nr,nri->ri", deltas, offsets**p) for p in (1, 2)]) / self.widths


def compute_rule_centres(inputs: Array, rng: Generator) -> Array:
    """Return the initial rule centres, from k-means clustering of `inputs`."""
    from scipy.cluster.vq import kmeans

    return kmeans(inputs.astype(float), min(RULE_COUNT, len(inputs)), iter=3, seed=rng)[0]


def _compute_firing_strengths(inputs: Array, centres: Array, widths: Array) -> Array:
    """Return the normalised firing strengths, shape (samples, rules)."""
    log_strengths = -0.5 * (((inputs[:, None] - centres) / widths) ** 2).sum(axis=2)
    strengths = np.exp(log_strengths - log_strengths.max(axis=1, keepdims=True))
    return strengths / strengths.sum(axis=1, keepdims=True)


def _append_bias_column(inputs: Array) -> Array:
    return np.column_stack([inputs, np.ones(len(inputs))])


def _add_ridge(gram: Array) -> Array:
    return gram + _RIDGE * np.eye(len(gram))
