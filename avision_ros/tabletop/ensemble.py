"""A majority-vote ensemble of MLPs, with open-set rejection (section 3.3)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from avision_ros.records import Array
from avision_ros.tabletop.mlp import Mlp
from avision_ros.tabletop.neighbours import Neighbours
from avision_ros.tabletop.rejection import ClassDistributions
from avision_ros.tabletop.scaling import Scaling

VOTER_COUNT = 3
UNKNOWN = -1
_MAX_NOVELTY = 3  # In units of `reach`. The bound preserves the outputs' order for outliers.


@dataclass(frozen=True, eq=False)
class NeighbourIndex:
    """Scaled training samples for a k-NN vote.

    Attributes
    ----------
    samples : ndarray, shape (N, F)
    classes : ndarray of int, shape (N,)
    neighbours : int
        The k of the vote.
    reach : float
        The distance to the nearest sample at which a voter's outputs are halved.
    """

    samples: Array
    classes: Array
    neighbours: int
    reach: float


@dataclass(frozen=True, eq=False)
class Voter:
    """An MLP with its feature scaling and, optionally, a k-NN index of its training samples."""

    scaling: Scaling
    network: Mlp
    neighbour_index: NeighbourIndex | None = None

    def compute_outputs(self, features: Array) -> Array:
        """Return scores from 0 to 1, shape (N, classes), attenuated far from `neighbour_index`."""
        inputs = self.scaling(features)
        outputs = self.network.compute_outputs(inputs)
        if not (neighbour_index := self.neighbour_index):
            return outputs
        # An MLP's decision boundaries are arbitrary far from its training data; k-NN is not.
        nearest = Neighbours.find_nearest(
            inputs, neighbour_index.samples, neighbour_index.neighbours
        )
        outputs = (outputs + nearest.compute_votes(neighbour_index.classes, outputs.shape[1])) / 2
        novelty = np.minimum(nearest.distances / neighbour_index.reach, _MAX_NOVELTY)
        return outputs / (1 + novelty[:, None] ** 8)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Predicts the majority class of its voters, unless the sample is far from that class.

    Attributes
    ----------
    voters : tuple of Voter
    max_distance : float
        The Mahalanobis distance beyond which a sample is unknown. It has no effect if it is 0, or
        if the voters have no `neighbour_index`.
    """

    voters: tuple[Voter, ...]
    max_distance: float = 0.0

    def count_votes(self, features: Array) -> tuple[Array, Array]:
        """Return the vote counts and the voters' mean outputs, both of shape (N, classes)."""
        outputs = np.array([voter.compute_outputs(features) for voter in self.voters])
        choices = outputs.argmax(axis=2, keepdims=True) == np.arange(outputs.shape[2])
        return choices.sum(axis=0), outputs.mean(axis=0)

    def predict_classes(self, features: Array) -> Array:
        """Return the class index, or `UNKNOWN`, of each row of `features` (N, F)."""
        return self.classify_with_scores(features)[0]

    def classify_with_scores(self, features: Array) -> tuple[Array, Array]:
        """Return the result of `predict_classes`, and each sample's score from 0 to 1."""
        best_classes, scores, is_known = self.rank_classes(features)
        return np.where(is_known, best_classes, UNKNOWN), scores

    def rank_classes(self, features: Array) -> tuple[Array, Array, Array]:
        """Return each sample's most voted class, its score (0 if unknown) and if it is known."""
        votes, outputs = self.count_votes(features)
        best_classes = votes.argmax(axis=1)
        is_known = 2 * votes.max(axis=1) > len(self.voters)
        if self.max_distance and (distributions := self._distributions):
            inputs = self.voters[0].scaling(features)
            is_known &= distributions.compute_distances(inputs, best_classes) <= self.max_distance
        return (
            best_classes,
            is_known * outputs[np.arange(len(best_classes)), best_classes],
            is_known,
        )

    @cached_property
    def _distributions(self) -> ClassDistributions | None:
        index, class_count = self.voters[0].neighbour_index, len(self.voters[0].network.second)
        if index is None:
            return None
        return ClassDistributions.fit_samples(index.samples, index.classes, class_count)
