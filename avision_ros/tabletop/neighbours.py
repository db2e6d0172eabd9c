"""Brute-force k-nearest-neighbour search and distance-weighted voting.

It uses only NumPy, because importing scikit-learn or SciPy would dominate start-up time.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from avision_ros.records import Array

_BATCH_SIZE = 256  # Queries per distance matrix; bounds the memory.


@dataclass(frozen=True, eq=False)
class Neighbours:
    """For each query, the indices of its nearest samples and their squared distances."""

    indices: Array
    squared_distances: Array

    @classmethod
    def find_nearest(
        cls,
        queries: Array,
        samples: Array,
        neighbour_count: int,
        excluded_indices: Array | None = None,
    ) -> Self:
        """Find the `neighbour_count` nearest `samples` (S, F) of each of `queries` (Q, F).

        `excluded_indices` (Q,) gives one sample to exclude per query, or -1 for none.
        """
        indices, squared_distances = [], []
        squared_norms = np.einsum("sf,sf->s", samples, samples)
        for start in range(0, len(queries), _BATCH_SIZE):
            batch = queries[start : start + _BATCH_SIZE]
            pairwise = (batch**2).sum(axis=1, keepdims=True) - 2 * batch @ samples.T + squared_norms
            if excluded_indices is not None:
                pairwise[
                    excluded_indices[start : start + _BATCH_SIZE, None] == np.arange(len(samples))
                ] = np.inf
            indices.append(
                np.argpartition(pairwise, min(neighbour_count, len(samples)) - 1)[
                    :, :neighbour_count
                ].copy()
            )
            squared_distances.append(np.take_along_axis(pairwise, indices[-1], 1))
        return cls(np.concatenate(indices), np.maximum(np.concatenate(squared_distances), 1e-6))

    @property
    def distances(self) -> Array:
        """The distance from each query to its nearest sample."""
        return np.sqrt(self.squared_distances.min(axis=1))

    def compute_votes(self, classes: Array, class_count: int) -> Array:
        """Return vote fractions, shape (queries, classes), weighted by 1 / distance²."""
        weights = 1 / self.squared_distances
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)
        return np.einsum("qn,qnc->qc", weights, np.eye(class_count)[classes[self.indices]])
