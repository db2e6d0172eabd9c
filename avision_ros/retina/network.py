"""Inference for a small trained CNN in NumPy, without torch."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from avision_ros.records import Array


@dataclass(frozen=True, eq=False)
class Network:
    """Convolutions, global average pooling and dense layers, with a ReLU after all but the last.

    The first convolution reads non-overlapping patches, and the others are 3 x 3. A network on
    backbone features has no convolutions.
    """

    mean: Array  # of each input channel
    std: Array
    weights: tuple[Array, ...]  # height x width x in x out, or in x out
    biases: tuple[Array, ...]
    strides: tuple[int, ...]  # one for each convolution

    @property
    def parameter_count(self) -> int:
        return sum(array.size for array in (*self.weights, *self.biases))

    def compute_log_probabilities(self, inputs: Array) -> Array:
        """Return the log-probability of each class, for one BGR image or feature vector."""
        layers = list(zip(self.weights, self.biases, strict=True))
        maps = (inputs.astype(np.float32) - self.mean) / self.std
        for index, stride in enumerate(self.strides):
            weight, bias = layers[index]
            maps = np.pad(maps, ((1, 1), (1, 1), (0, 0))) if index else maps
            windows = sliding_window_view(maps, weight.shape[:3])[::stride, ::stride, 0]
            maps = np.maximum(np.tensordot(windows, weight, 3) + bias, 0)
        features = maps.mean(axis=(0, 1)) if self.strides else maps
        for weight, bias in layers[len(self.strides) :]:
            scores = features @ weight + bias
            features = np.maximum(scores, 0)
        return scores - np.logaddexp.reduce(scores)
