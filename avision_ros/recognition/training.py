"""Fits an OpenSetClassifier to the taught samples, reusing the summaries of unchanged classes.

Thresholds and scores are calibrated by a second fit that holds out the last third of each object's
crops. A random third would leak, because neighbouring frames are nearly identical.

One extra class holds the negatives: the generated images, and each object's mean hard negative.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

import numpy as np

from avision_ros.recognition.contents import Objects
from avision_ros.recognition.open_set import (
    ClassExtent,
    OpenSetClassifier,
    compute_class_probabilities,
    compute_nearest_distances,
    compute_output_threshold,
)
from avision_ros.recognition.ridge import RidgeClassifier
from avision_ros.recognition.samples import Sample, has_coloured_foreground
from avision_ros.recognition.settings import RecogniserSettings
from avision_ros.records import Array

_TEMPERATURES = np.geomspace(0.02, 0.25, 16)
_MAX_HELD_OUT_COUNT = 12  # Held-out crops of each object that calibration classifies.
_MAX_CALIBRATION_OBJECTS = 32  # More would double the time to add an object, with little effect.
_MAX_SCATTER_OBJECTS = 150  # Further objects enter a ridge fit by their mean vector alone.
_EXTENT_CACHE_SIZE = 64  # An extent holds float32 vectors, so it is computed on demand.
_MAX_DISTANCE_FACTOR = 1.05
_MIN_DISTANCE_FRACTION = (
    0.5  # Of the negatives' distance. Crops of a static object underestimate its variation.
)

# Defaults for an object with too few crops to hold any out.
_DEFAULT_DISTANCE_FRACTION = 0.7
_DEFAULT_OUTPUT = 0.6
_DEFAULT_TEMPERATURE = 0.07


class LinearClassifier(Protocol):
    """A one-vs-all linear classifier that is fitted to one block of rows for each class."""

    def create_block(self, vectors: Array, weights: Array, /) -> Array:
        """Summarise one class's `vectors` (N, length), with `weights` (N,), as rows for `fit`."""

    def fit(self, blocks: Sequence[Array]) -> tuple[Array, Array]:
        """Return the weights (classes, length) and biases (classes,), for targets of 0 and 1."""


def create_classifier(name: str) -> LinearClassifier:
    """Create the classifier `name`: "ridge" or "svm"."""
    if name == "ridge":
        return RidgeClassifier()
    from avision_ros.recognition.svm import SvmClassifier  # Numba is slow to import.

    return SvmClassifier()


@dataclass(frozen=True)
class _ClassSummary:
    """The cached training data of one class."""

    block: Array
    calibration_block: Array
    held_out: Array
    hard_negative: Array  # Zero rows or one.


class Trainer:
    """Fits classifiers incrementally. `negative_vectors` (count, length) belong to no object."""

    def __init__(self, settings: RecogniserSettings, negative_vectors: Array) -> None:
        self._classifier, self._calibration_classifier = (
            create_classifier(settings.classifier) for _ in range(2)
        )
        self._uses_hard_negatives = settings.decoys
        self._max_scatter_objects = _MAX_SCATTER_OBJECTS if settings.classifier == "ridge" else None
        self._negative_vectors = negative_vectors
        self._negative_block = self._classifier.create_block(
            negative_vectors, np.ones(len(negative_vectors))
        )
        self._summaries: dict[tuple[Sample, ...], _ClassSummary] = {}
        self._means: dict[tuple[Sample, ...], Array] = {}
        self._get_extent = lru_cache(_EXTENT_CACHE_SIZE)(self._compute_extent)

    def fit(self, objects: Objects, negatives: Objects | None = None) -> OpenSetClassifier:
        """Fit to the encoded `objects`. `negatives` holds the rejected samples of each label."""
        keys = [tuple(samples) for samples in objects.values()]
        scatter_keys = keys[: self._max_scatter_objects]
        self._summaries = {
            key: self._summaries.get(key) or self._summarise_class(key) for key in scatter_keys
        }
        self._means = {
            key: self._means[key] if key in self._means else self._compute_mean(key)
            for key in keys[len(scatter_keys) :]
        }
        summaries = [self._summaries[key] for key in scatter_keys]
        blocks = [summary.block for summary in summaries]
        if self._means:  # The scatter of the first objects approximates that of all objects.
            gain = np.float32(np.sqrt(len(keys) / len(summaries)))
            blocks = [np.vstack([block[:1], gain * block[1:]]) for block in blocks]
            blocks += [self._means[key] for key in keys[len(summaries) :]]
        weights, biases = self._classifier.fit([self._stack_negatives(summaries), *blocks])
        calibration = self._calibrate_outputs(summaries[:_MAX_CALIBRATION_OBJECTS])
        labels = list(objects)
        rejected = {
            labels.index(label): np.concatenate(self._stack_vectors(samples))
            for label, samples in (negatives or {}).items()
        }
        model = weights[1:], biases[1:]
        return OpenSetClassifier(labels, keys, self._get_extent, *model, *calibration, rejected)

    def _stack_vectors(self, samples: Sequence[Sample]) -> Array:
        """Return float32 vectors (samples, copies, length), without the hard negatives."""
        end = -1 if self._uses_hard_negatives else None
        return np.array([np.asarray(sample.vectors)[:end] for sample in samples], np.float32)

    def _compute_mean(self, samples: Sequence[Sample]) -> Array:
        weights = np.array([sample.weight for sample in samples], np.float32)
        return (weights / weights.sum())[None] @ self._stack_vectors(samples).mean(axis=1)

    def _summarise_class(self, samples: Sequence[Sample]) -> _ClassSummary:
        vectors = self._stack_vectors(samples)
        sample_count, copy_count, length = vectors.shape
        rows = vectors.reshape(-1, length)
        weights = np.repeat([sample.weight for sample in samples], copy_count)
        training_count = sample_count - sample_count // 3
        held_out = vectors[training_count:, 0]
        hard_negatives = np.array(
            [np.asarray(sample.vectors)[-1] for sample in samples], np.float32
        )
        hard_negative = hard_negatives.mean(axis=0, keepdims=True)
        return _ClassSummary(
            self._classifier.create_block(rows, weights),
            calibration_block=self._classifier.create_block(
                rows[: training_count * copy_count], weights[: training_count * copy_count]
            ),
            held_out=held_out[:: 1 + len(held_out) // _MAX_HELD_OUT_COUNT].copy(),
            hard_negative=hard_negative
            if self._uses_hard_negatives and has_coloured_foreground(samples)
            else hard_negative[:0],
        )

    def _compute_extent(self, samples: tuple[Sample, ...]) -> ClassExtent:
        vectors = self._stack_vectors(samples)
        sample_count, copy_count, length = vectors.shape
        rows, training_count = vectors.reshape(-1, length), sample_count - sample_count // 3
        negative_distance = float(
            np.percentile(compute_nearest_distances(self._negative_vectors, rows), 25)
        )
        held_out_distances = np.array([_DEFAULT_DISTANCE_FRACTION * negative_distance])
        if training_count < sample_count:
            held_out_distances = compute_nearest_distances(
                vectors[training_count:, 0], rows[: training_count * copy_count]
            )
        typical_distance = max(
            float(np.median(held_out_distances)), _MIN_DISTANCE_FRACTION * negative_distance
        )
        return ClassExtent(
            rows,
            typical_distance,
            _MAX_DISTANCE_FACTOR * float(np.percentile(held_out_distances, 90)),
            negative_distance,
        )

    def _stack_negatives(self, summaries: Sequence[_ClassSummary]) -> Array:
        return np.vstack([self._negative_block, *(summary.hard_negative for summary in summaries)])

    def _calibrate_outputs(self, summaries: Sequence[_ClassSummary]) -> tuple[float, float]:
        """Return the typical output of the true class, and the fitted softmax temperature."""
        class_indices = np.repeat(
            range(len(summaries)), [len(summary.held_out) for summary in summaries]
        )
        if not len(class_indices):
            return _DEFAULT_OUTPUT, _DEFAULT_TEMPERATURE
        blocks = [
            self._stack_negatives(summaries),
            *(summary.calibration_block for summary in summaries),
        ]
        weights, biases = self._calibration_classifier.fit(blocks)
        outputs = np.concatenate([d.held_out for d in summaries]) @ weights[1:].T + biases[1:]
        row_indices = np.arange(len(class_indices))
        typical_output = float(np.median([*outputs[row_indices, class_indices], _DEFAULT_OUTPUT]))
        min_output = compute_output_threshold(len(summaries), typical_output)

        def compute_loss(temperature: float) -> float:
            probabilities = compute_class_probabilities(
                outputs.astype(float), min_output, temperature
            )[row_indices, class_indices]
            # Regularises small samples.
            prior = 8 * np.log(temperature / _DEFAULT_TEMPERATURE) ** 2
            return prior - np.log(probabilities + 1e-4).sum()

        return typical_output, float(min(_TEMPERATURES, key=compute_loss))
