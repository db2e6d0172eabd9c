"""Macro F1, with bootstrap samples that are paired between networks."""

import numpy as np

from avision_ros.records import Array

RESAMPLE_COUNT = 2000


class Bootstrap:
    """Resamples test images and seeds, identically for every network that it scores."""

    def __init__(self, true_classes: Array, seed_count: int, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        self._true_classes = true_classes
        self._image_weights, self._seed_weights = (
            np.vstack([np.ones(size), rng.multinomial(size, np.ones(size) / size, RESAMPLE_COUNT)])
            for size in (len(true_classes), seed_count)
        )

    def compute_f1(self, predictions: Array) -> Array:
        """Return macro F1 averaged over seeds, from class indices as seeds x images x fixations.

        The first element is the score of the original set, and the rest are those of the resamples.
        """
        classes = np.unique(self._true_classes)
        true = self._true_classes[:, None] == classes
        predicted = (predictions[..., None] == classes).mean(axis=2)
        true_positives, totals = (
            self._image_weights @ (predicted * true),
            self._image_weights @ (predicted + true),
        )
        with np.errstate(invalid="ignore"):  # Classes absent from a resample are ignored.
            scores = np.nanmean(2 * true_positives / totals, axis=2)
        return np.average(scores.T, axis=1, weights=self._seed_weights)


def format_interval(scores: Array) -> str:
    """Format scores from `Bootstrap.compute_f1`, or their difference, with the 95% interval."""
    low, high = np.percentile(scores[1:], [2.5, 97.5])
    return f"{scores[0]:.3f} ({low:.3f} to {high:.3f})"
