"""Separates similar objects with a linear discriminant that is fitted to their taught views."""

from functools import lru_cache, partial

import numpy as np

from avision_ros.records import Array

_RIDGE_PENALTY = 1.0
_MAX_COMPETITOR_COUNT = 3
_MAX_LOGIT_GAP = 8.0  # An object further below the best one's identity logit is no competitor.
_MAX_ROW_COUNT = 384  # Of one object; it bounds the cost of a fit.
_CACHE_SIZE = 4096


class PairwiseDiscriminants:
    """A ridge regression for each pair of objects, fitted on first use.

    The nearest view is dominated by pose, whereas the regression finds the features in which two
    objects differ in every pose.

    Parameters
    ----------
    embeddings : list of ndarray, (EMBEDDING_COUNT, rows, FEATURE_SIZE)
        The projected embeddings of each object.
    """

    def __init__(self, embeddings: list[Array]) -> None:
        self._fit_pair = lru_cache(_CACHE_SIZE)(partial(_fit_pair, embeddings))

    def score_competitors(self, projected: Array, logits: Array) -> Array:
        """Compare each region's best object with the next best ones.

        Parameters
        ----------
        projected : ndarray, (EMBEDDING_COUNT, regions, FEATURE_SIZE)
        logits : ndarray, (regions, objects)
            The identity logits, which rank the objects.

        Returns
        -------
        ndarray, (regions, objects)
            For a competitor, from about -1 (the region is the best object) to 1 (it is the
            competitor). 0 for every other object.
        """
        scores = np.zeros(logits.shape)
        concatenated = np.hstack(list(projected))
        for region, (row, features) in enumerate(zip(logits, concatenated, strict=True)):
            best, *competitors = np.argsort(-row)[: 1 + _MAX_COMPETITOR_COUNT].tolist()
            for competitor in competitors:
                if row[best] - row[competitor] < _MAX_LOGIT_GAP:
                    weights, bias = self._fit_pair(*sorted((best, competitor)))
                    sign = np.sign(competitor - best)
                    scores[region, competitor] = sign * (features @ weights + bias)
        return scores


def _fit_pair(embeddings: list[Array], first: int, second: int) -> tuple[Array, float]:
    """Return the weights and bias that map object `first` to -1 and `second` to 1."""
    classes = [np.hstack(list(embeddings[index])) for index in (first, second)]
    rng = np.random.default_rng(0)
    classes = [rng.permutation(rows)[:_MAX_ROW_COUNT] for rows in classes]
    counts = [len(rows) for rows in classes]
    # Both objects have the same total weight, so that the one with more views is not favoured.
    sample_weights = np.repeat(min(counts) / np.array(counts, np.float32), counts)
    mean = np.mean([rows.mean(axis=0) for rows in classes], axis=0)
    centred = np.concatenate(classes) - mean
    kernel = centred @ centred.T + np.diag(_RIDGE_PENALTY / sample_weights)
    weights = np.linalg.solve(kernel, np.repeat(np.array([-1, 1], np.float32), counts)) @ centred
    return weights, float(-mean @ weights)
