"""Back-propagation for small MLPs, compiled because one tuning run trains thousands."""

import numpy as np
from numba import njit

from avision_ros.records import Array

_compile_kernel = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
_ONE = np.float32(1)


@_compile_kernel
def train_layers(
    hidden_weights: Array,
    output_weights: Array,
    inputs: Array,
    targets: Array,
    epoch_count: int,
    learning_rate: float,
    weight_decay: float,
) -> None:
    """Update both layers in place, by full-batch Adam on the cross-entropy.

    All arrays are float32, with one sample per column. The last row of `inputs` is ones, and the
    last column of each weight matrix holds the biases.
    """
    sample_count = inputs.shape[1]
    hidden = np.ones((len(hidden_weights) + 1, sample_count), np.float32)
    deltas, errors = np.empty_like(hidden), np.empty_like(targets)
    hidden_gradients, output_gradients = (
        np.empty_like(hidden_weights),
        np.empty_like(output_weights),
    )
    hidden_moments, output_moments = (
        np.zeros((2, hidden_weights.size), np.float32),
        np.zeros((2, output_weights.size), np.float32),
    )
    activations, activation_deltas = hidden[:-1], deltas[:-1]
    for epoch in range(1, epoch_count + 1):
        np.dot(hidden_weights, inputs, activations)
        _apply_sigmoid(activations.ravel())
        np.dot(output_weights, hidden, errors)
        _apply_sigmoid(errors.ravel())
        _subtract_in_place(errors.ravel(), targets.ravel())
        np.dot(errors, hidden.T, output_gradients)
        np.dot(output_weights.T, errors, deltas)
        _backpropagate_sigmoid(activation_deltas.ravel(), activations.ravel())
        np.dot(activation_deltas, inputs.T, hidden_gradients)
        step_size = np.float32(learning_rate * np.sqrt(1 - 0.99**epoch) / (1 - 0.9**epoch))
        _apply_adam_step(
            hidden_weights.ravel(),
            hidden_gradients.ravel(),
            hidden_moments,
            step_size,
            np.float32(weight_decay),
        )
        _apply_adam_step(
            output_weights.ravel(),
            output_gradients.ravel(),
            output_moments,
            step_size,
            np.float32(weight_decay),
        )


@_compile_kernel
def _apply_sigmoid(values: Array) -> None:
    """Apply in place. exp is a Taylor series squared six times, which LLVM can vectorise."""
    for i in range(len(values)):
        x = min(max(values[i], np.float32(-16)), np.float32(16)) * np.float32(-1 / 64)
        power = _ONE + x * (_ONE + x * (np.float32(1 / 2) + x * np.float32(1 / 6)))
        for _ in range(6):
            power *= power
        values[i] = _ONE / (_ONE + power)


@_compile_kernel
def _subtract_in_place(values: Array, subtrahends: Array) -> None:
    for i in range(len(values)):
        values[i] -= subtrahends[i]


@_compile_kernel
def _backpropagate_sigmoid(deltas: Array, outputs: Array) -> None:
    for i in range(len(deltas)):
        deltas[i] *= outputs[i] * (_ONE - outputs[i])


@_compile_kernel
def _apply_adam_step(
    weights: Array, gradients: Array, moments: Array, step_size: float, weight_decay: float
) -> None:
    first_moment, second_moment = moments[0], moments[1]
    for i in range(len(weights)):
        gradient = gradients[i] + weight_decay * weights[i]
        first_moment[i] += np.float32(0.1) * (gradient - first_moment[i])
        second_moment[i] += np.float32(0.01) * (gradient * gradient - second_moment[i])
        weights[i] -= step_size * first_moment[i] / (np.sqrt(second_moment[i]) + np.float32(1e-6))
