"""Genotype encodings: the paper's parameter ranges (section 3.4), and a zero-centred one."""

import math

import numpy as np

from avision_ros.gaze.network import MOTOR_COUNT, TIME_STEP, Network, sigmoid
from avision_ros.gaze.task import Task
from avision_ros.records import Array

COMPONENT_COUNT = 16  # Principal components of the descriptor that span the visual weights.
MOTOR_SCALE = 0.3  # Scales the motor genes, since a small output already moves the gaze far.


class Encoding:
    """Splits genotypes into parameter blocks of the given `shapes`."""

    def __init__(self, *shapes: tuple[int, ...]) -> None:
        self._shapes = shapes
        self._block_ends = np.cumsum([math.prod(shape) for shape in shapes])
        self.gene_count = int(self._block_ends[-1])

    def decode(self, genotypes: Array) -> Network:
        """Decode `genotypes`, shape (N, gene_count), into a population of N networks."""
        blocks = np.split(genotypes.astype(np.float32), self._block_ends[:-1], axis=1)
        shaped_blocks = (
            block.reshape(-1, *s) for block, s in zip(blocks, self._shapes, strict=True)
        )
        return Network(*(part.astype(np.float32) for part in self._create_network(*shaped_blocks)))

    def decode_waypoints(self, genotypes: Array) -> Array | None:  # noqa: ARG002
        """Decode the fixed scan paths, or return None if the networks control the gaze."""
        return None

    def _create_network(self, *blocks: Array) -> Network:
        raise NotImplementedError


class PaperEncoding(Encoding):
    """Genes in [0, 1]. All inputs share one gain and one bias, and all outputs share one bias."""

    def __init__(self, task: Task, hidden_count: int) -> None:
        self._output_count = MOTOR_COUNT + len(task.labels)
        self._input_count = task.feature_count + self._output_count
        self._max_log_time_constant = 2.2 if task.motion.moves == "eye" else 1.8
        weights, readout = (
            (hidden_count, self._input_count + hidden_count),
            (self._output_count, hidden_count),
        )
        super().__init__((1,), (1,), weights, (hidden_count,), (hidden_count,), readout, (1,))

    def _create_network(self, *blocks: Array) -> Network:
        gain, input_bias, weights, hidden_bias, time_constant_genes, readout, output_bias = blocks
        return Network(
            (1 + 12 * gain).repeat(self._input_count, axis=1),
            (10 * input_bias - 5).repeat(self._input_count, axis=1),
            20 * weights - 10,
            10 * hidden_bias - 5,
            np.zeros_like(hidden_bias),
            TIME_STEP / 10 ** (-1 + (self._max_log_time_constant + 1) * time_constant_genes),
            20 * readout - 10,
            (10 * output_bias - 5).repeat(self._output_count, axis=1),
        )


class CentredEncoding(Encoding):
    """Zero-centred genes of similar sensitivity, with which no neuron is initially saturated.

    Gains standardise the inputs, and biases cancel each neuron's mean net input. The genes are
    offsets from `weights`, `readout`, `hidden_bias`, `output_bias` and `time_constant_logits`,
    which are zero unless a warm start sets them.

    Parameters
    ----------
    views : ndarray, shape (N, F)
        Sample descriptors, from 0 to 1, from which the input statistics are estimated.
    class_count, hidden_count : int
    noise : float
        The amplitude of the uniform input noise.
    motor_scale : float
        The scale of the motor readout's genes.
    """

    def __init__(
        self,
        views: Array,
        class_count: int,
        hidden_count: int,
        noise: float,
        motor_scale: float = MOTOR_SCALE,
    ) -> None:
        self._motor_scale = motor_scale
        feature_count, output_count = views.shape[1], MOTOR_COUNT + class_count
        gain = 1 / np.sqrt(views.var(axis=0) + noise**2 / 3 + 1e-4)
        self._gain = np.r_[gain, np.full(output_count, 4.0)]
        self._bias = np.r_[-gain * views.mean(axis=0), np.full(output_count, -2.0)]
        rates = sigmoid(gain * views + self._bias[:feature_count])
        feedback = sigmoid(4 * np.r_[0.5, 0.5, np.full(class_count, 1 / class_count)] - 2)
        self._mean_rates = np.r_[rates.mean(axis=0), feedback, np.full(hidden_count, 0.5)]
        variances, eigenvectors = np.linalg.eigh(np.cov(rates.T))
        basis = (eigenvectors / np.sqrt((variances + 2e-3) * COMPONENT_COUNT))[:, -COMPONENT_COUNT:]
        self._basis = basis.T.astype(np.float32)

        self.weights = np.zeros(
            (hidden_count, feature_count + output_count + hidden_count), np.float32
        )
        self.readout, self.output_bias = (
            np.zeros((output_count, hidden_count)),
            np.zeros(output_count),
        )
        self.hidden_bias, self.time_constant_logits = np.zeros(hidden_count), np.zeros(hidden_count)
        visual, recurrent = (
            (hidden_count, COMPONENT_COUNT),
            (hidden_count, output_count + hidden_count),
        )
        super().__init__(
            visual,
            recurrent,
            (hidden_count,),
            (hidden_count,),
            (output_count, hidden_count),
            (output_count,),
        )

    def compute_centred_rates(self, views: Array) -> Array:
        """Return the firing rates of the visual inputs, minus the means that the biases cancel."""
        visual_inputs = slice(views.shape[1])
        return (
            sigmoid(self._gain[visual_inputs] * views + self._bias[visual_inputs])
            - self._mean_rates[visual_inputs]
        )

    def _create_network(self, *blocks: Array) -> Network:
        visual, recurrent, hidden_bias, time_constant_genes, readout, output_bias = blocks
        # einsum, because BLAS rounding can depend on the thread count.
        visual = np.einsum("nhc,cf->nhf", visual, self._basis)
        weights = self.weights + np.concatenate([visual, recurrent], axis=-1)
        hidden_bias = (
            self.hidden_bias + hidden_bias - np.einsum("nhi,i->nh", weights, self._mean_rates)
        )
        scale = np.where(np.arange(len(self.readout)) < MOTOR_COUNT, self._motor_scale, 1.0)
        readout = self.readout + 4 * scale[:, None] * readout
        return Network(
            np.tile(self._gain, (len(weights), 1)),
            np.tile(self._bias, (len(weights), 1)),
            weights,
            hidden_bias,
            -hidden_bias,
            sigmoid(-self.time_constant_logits - 2 * time_constant_genes),
            readout,
            self.output_bias + scale * output_bias - readout.sum(axis=-1) / 2,
        )
