"""A multilayer perceptron with one hidden layer and sigmoid activations."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from avision_ros.records import Array
from avision_ros.tabletop.settings import TunerSettings


@dataclass(frozen=True, eq=False)
class Mlp:
    """The hidden (`first`) and output (`second`) layers. A row is a neuron's weights and bias."""

    first: Array
    second: Array

    @classmethod
    def create_random(
        cls, input_count: int, hidden_count: int, output_count: int, rng: Generator
    ) -> Self:
        shapes = ((hidden_count, input_count + 1), (output_count, hidden_count + 1))
        first, second = (rng.normal(0, 0.1, shape).astype(np.float32) for shape in shapes)
        # Initialise the outputs at the class prior, or hidden neurons saturate to supply the
        # offset.
        second[:, -1] -= np.log(max(output_count - 1, 1))
        return cls(first, second)

    def train_copy(self, inputs: Array, targets: Array, settings: TunerSettings) -> Self:
        """Return a copy trained on `inputs` (N, F) and `targets` (N, outputs), from 0 to 1."""
        from avision_ros.tabletop.backpropagation import train_layers  # Numba is slow to import

        columns = np.ones((inputs.shape[1] + 1, len(inputs)), np.float32)
        columns[:-1] = inputs.T
        first, second = self.first.copy(), self.second.copy()
        target_columns = np.ascontiguousarray(targets.T, np.float32)
        hyperparameters = settings.epochs, settings.learning_rate, settings.weight_decay
        train_layers(first, second, columns, target_columns, *hyperparameters)
        return type(self)(first, second)

    def compute_outputs(self, inputs: Array) -> Array:
        for layer in (self.first, self.second):
            inputs = 0.5 + 0.5 * np.tanh((inputs @ layer[:, :-1].T + layer[:, -1]) / 2)
        return inputs
