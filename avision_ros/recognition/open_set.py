"""Open-set classification: labels a feature vector, or rejects it as unknown.

A vector keeps the best label only if it passes three tests:

1. Distance: it is within the acceptance radius of an exemplar of that label.
2. Output: the classifier's output is not far below that of held-out crops.
3. Verification: the output stays above a threshold after adding keypoint match evidence.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from avision_ros.recognition.alignment import extract_view
from avision_ros.recognition.samples import Sample
from avision_ros.recognition.verification import compute_match_evidence, is_alignable
from avision_ros.records import Array, Image

_RADIUS_FRACTION = 0.7  # Interpolates from the typical distance to that of the negative samples.
_OUTPUT_THRESHOLD_FRACTION = 0.78  # Of the typical output, with one class.
_DISTANCE_TEMPERATURE = 0.008  # Width of the distance score's sigmoid, relative to the radius.
_MAX_NEGATIVE_RATIO = 0.9  # Distance to the nearest negative divided by that to the nearest view.

_MIN_VERIFIED_SIZE = 80  # Pixels. A smaller crop has too few keypoints.
_MIN_VERIFIED_MARGIN = -0.1  # Relative to the radius. A vector further outside is not verified.
_RANKING_WEIGHT = 0.5  # Of the match evidence, when ranking candidates.
_MAX_CANDIDATE_COUNT, _VERIFIED_VIEW_COUNT = 3, 6
# The next four are fractions of the typical output.
_CANDIDATE_MARGIN = 0.4
_ALIGNED_THRESHOLD = 0.4
_CONFIRMING_EVIDENCE = 0.2  # Above this, the distance test is skipped.
_UNALIGNED_THRESHOLD = 0.4  # Applies only if the nearest views align with each other.
_MAX_THRESHOLD_GAIN = 1.5  # Relative to the output threshold, which decreases with the class count.


@dataclass(frozen=True, slots=True)
class Prediction:
    """The result of classifying one crop.

    Attributes
    ----------
    label : str or None
        None if the crop is rejected as unknown.
    score : float
        The estimated probability, from 0 to 1, that `nearest` is correct.
    nearest : str or None
        The best-matching label, even if it is rejected. None if there is no candidate.
    """

    label: str | None
    score: float
    nearest: str | None = None


@dataclass(frozen=True)
class ClassExtent:
    """One class's exemplars, and statistics of the Euclidean distance to the nearest of them."""

    exemplars: Array
    typical_distance: float  # Median, of held-out crops.
    max_distance: float  # Upper bound, of held-out crops.
    negative_distance: float  # Lower quartile, of the negative samples.

    def compute_radius(self, strictness: float) -> float:
        """Return the maximum accepted distance to the nearest exemplar."""
        radius = max(
            self.typical_distance
            + _RADIUS_FRACTION * (self.negative_distance - self.typical_distance),
            self.max_distance,
        )
        return max(radius + (1 - strictness) * (radius - self.typical_distance) / 2, 1e-3)


@dataclass(frozen=True)
class OpenSetClassifier:
    """A fitted linear classifier with open-set rejection. Immutable, and so thread-safe."""

    labels: Sequence[str]
    samples: Sequence[tuple[Sample, ...]]  # One tuple for each label.
    get_extent: Callable[[tuple[Sample, ...]], ClassExtent]
    weights: Array
    biases: Array
    typical_output: float  # Median output of the true class on held-out crops.
    temperature: float
    negatives: Mapping[int, Array]  # Vectors that the user rejected, by label index.

    def classify_vectors(
        self, vectors: Array, strictness: float, crops: Sequence[Image] | None = None
    ) -> list[Prediction]:
        """Label feature vectors, or reject them as unknown.

        Parameters
        ----------
        vectors : ndarray, shape (N, vector_length)
        strictness : float
            From 0 to 3, with 1 as calibrated. Higher values reject more.
        crops : sequence of ndarray, optional
            The BGR crop of each vector, which enables geometric verification.

        Returns
        -------
        list of Prediction
            One for each row of `vectors`.
        """
        outputs = (vectors @ self.weights.T + self.biases).astype(float)
        return [
            self._decide_label(vector, outputs[index], strictness, crops[index] if crops else None)
            for index, vector in enumerate(vectors)
        ]

    def _decide_label(
        self, vector: Array, output: Array, strictness: float, crop: Image | None
    ) -> Prediction:
        min_output = compute_output_threshold(len(self.labels), self.typical_output, strictness)
        rejected = [index for index in self.negatives if self._is_rejected(vector, index)]
        if len(rejected) == len(self.labels):
            return Prediction(None, 0.0)
        output[rejected] = min(output.min(), 0) - abs(self.typical_output)
        best = int(output.argmax())
        extent = self.get_extent(self.samples[best])
        distance_margin = 1 - compute_nearest_distances(vector[None], extent.exemplars)[
            0
        ] / extent.compute_radius(strictness)
        is_plausible = distance_margin >= _MIN_VERIFIED_MARGIN and output[best] >= min_output
        if (
            crop is not None
            and is_plausible
            and (results := self._verify_candidates(vector, output, crop))
        ):
            evidence = np.zeros_like(output)
            evidence[list(results)] = [value or 0 for value in results.values()]
            ranking = output + _RANKING_WEIGHT * self.typical_output * evidence
            best = max(results, key=ranking.__getitem__)
            output = output + self.typical_output * evidence
            exponent = 1 / max(strictness, 0.1)
            if results[best] is not None:
                min_output = self.typical_output * _ALIGNED_THRESHOLD**exponent
            elif is_alignable(self._find_nearest_samples(vector, best)):
                threshold = self.typical_output * _UNALIGNED_THRESHOLD**exponent
                min_output = min(max(threshold, min_output), _MAX_THRESHOLD_GAIN * min_output)
            if evidence[best] > _CONFIRMING_EVIDENCE:
                distance_margin = 1.0
        is_accepted = strictness == 0 or (distance_margin >= 0 and output[best] >= min_output)
        probability = compute_class_probabilities(output[None], min_output, self.temperature)[
            0, best
        ]
        distance_score = 0.5 + 0.5 * np.tanh(distance_margin / _DISTANCE_TEMPERATURE / 2)
        label = self.labels[best]
        return Prediction(
            label if is_accepted else None, float(min(probability, distance_score)), label
        )

    def _is_rejected(self, vector: Array, index: int) -> bool:
        """Return whether `vector` is clearly nearer to a negative than to a view of a label."""
        exemplars = self.get_extent(self.samples[index]).exemplars
        negative, positive = (
            compute_nearest_distances(vector[None], rows)[0]
            for rows in (self.negatives[index], exemplars)
        )
        return bool(negative < _MAX_NEGATIVE_RATIO * positive)

    def _verify_candidates(
        self, vector: Array, output: Array, crop: Image
    ) -> dict[int, float | None]:
        """Return each candidate's match evidence by index; empty if verification is skipped."""
        ranking = np.argsort(-output)[:_MAX_CANDIDATE_COUNT]
        min_output = output.max() - _CANDIDATE_MARGIN * abs(self.typical_output)
        candidates = ranking[output[ranking] >= min_output].tolist()
        is_decisive = len(candidates) == 1 and output.max() >= self.typical_output
        if is_decisive or min(crop.shape[:2]) < _MIN_VERIFIED_SIZE:
            return {}
        query = extract_view(crop)
        return {
            index: compute_match_evidence(query, self._find_nearest_samples(vector, index))
            for index in candidates
        }

    def _find_nearest_samples(self, vector: Array, object_index: int) -> list[Sample]:
        samples = self.samples[object_index]
        cosines = (self.get_extent(samples).exemplars @ vector).reshape(len(samples), -1)
        return [samples[index] for index in np.argsort(-cosines.max(axis=1))[:_VERIFIED_VIEW_COUNT]]


def compute_nearest_distances(vectors: Array, exemplars: Array) -> Array:
    """Return the Euclidean distance from each unit row of `vectors` to the nearest exemplar."""
    return np.sqrt(np.maximum(2 - 2 * (vectors @ exemplars.T).max(axis=1), 0))


def compute_output_threshold(
    object_count: int, typical_output: float, strictness: float = 1.0
) -> float:
    """Return the minimum accepted output, which decreases with `object_count` as outputs do."""
    return typical_output * (_OUTPUT_THRESHOLD_FRACTION / object_count ** (1 / 3)) ** (
        1 / max(strictness, 0.1)
    )


def compute_class_probabilities(outputs: Array, min_output: float, temperature: float) -> Array:
    """Return the softmax of `outputs` with a last, unknown class whose output is `min_output`."""
    logits = np.column_stack([outputs, np.full(len(outputs), min_output)]) / temperature
    exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
    return exponentials / exponentials.sum(axis=1, keepdims=True)
