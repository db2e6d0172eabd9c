"""The continuous-time recurrent network of equations 7 to 9."""

from typing import Any, NamedTuple

import numpy as np

from avision_ros.records import Array

TIME_STEP = 0.1
SIGMOID_SCALE = 77 / 15
MOTOR_COUNT = 2  # x or pan, then y or tilt.


class Network(NamedTuple):
    """The float32 parameters of a network. In a population, each has a leading axis.

    The inputs are the descriptor, the two motor signals and the previous class outputs. The outputs
    are the two motors, then the classes.
    """

    gain: Array  # inputs
    input_bias: Array  # inputs
    weights: Array  # hidden x (inputs + hidden)
    hidden_bias: Array  # hidden
    initial: Array  # hidden: the potentials at the start of a trial
    leak: Array  # hidden: TIME_STEP divided by the time constant
    readout: Array  # outputs x hidden
    output_bias: Array  # outputs

    def select_members(self, index: Any) -> "Network":
        """Index the population axis. An `index` of None adds that axis to a single network."""
        return Network(*(part[index] for part in self))

    def integrate_step(self, inputs: Array, potentials: Array) -> tuple[Array, Array]:
        """Apply one Euler step, and return the new hidden potentials and the output logits."""
        rates = sigmoid(
            np.concatenate([self.gain * inputs + self.input_bias, potentials + self.hidden_bias])
        )
        potentials = potentials + self.leak * (self.weights @ rates - potentials)
        return potentials, self.readout @ sigmoid(potentials + self.hidden_bias) + self.output_bias


def sigmoid(x: Any) -> Any:
    """Approximate 1 / (1 + exp(-x)), with an error below 0.0007."""
    return 0.5 + SIGMOID_SCALE * compute_centred_sigmoid(x)


def compute_centred_sigmoid(x: Any) -> Any:
    """Compute (sigmoid(x) - 0.5) / `SIGMOID_SCALE` as a Padé approximant."""
    x = x.clip(-7.0, 7.0)
    square = x * x
    return x * ((square + 504 / 11) / ((square + 112.0) * square + 1008.0) + 1 / 308)
