"""Open-set rejection: how far a sample is from the distribution of a class."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from avision_ros.records import Array

_SHRINKAGE = 0.1  # of a class's covariance, towards the identity
_WHITENED_VARIANCE = 0.09  # of a class after `Scaling`
_FULL_SAMPLE_COUNT = 200  # With fewer samples, the covariance is underestimated, so it is inflated.


@dataclass(frozen=True, eq=False)
class ClassDistributions:
    """A Gaussian for each class of whitened samples."""

    means: Array  # classes x features
    precisions: Array  # classes x features x features

    @classmethod
    def fit_samples(cls, samples: Array, classes: Array, class_count: int) -> Self:
        """Fit `samples` (N, F), whose `classes` (N,) are indices below `class_count`."""
        means, covariances = [], []
        prior = _WHITENED_VARIANCE * np.eye(samples.shape[1])
        for index in range(class_count):
            members = samples[classes == index].astype(float)
            count = max(len(members), 1)
            means.append(members.sum(axis=0) / count)
            residuals = members - means[-1]
            covariance = (1 - _SHRINKAGE) * residuals.T @ residuals / count + _SHRINKAGE * prior
            covariances.append(covariance * max(_FULL_SAMPLE_COUNT / count, 1))
        return cls(np.array(means), np.linalg.inv(covariances))

    def compute_distances(self, samples: Array, classes: Array) -> Array:
        """Compute the Mahalanobis distance of each sample from a class.

        Parameters
        ----------
        samples : ndarray, shape (N, F)
            Whitened features.
        classes : ndarray of int, shape (N,)
            The class index to compare each sample with.

        Returns
        -------
        ndarray, shape (N,)
        """
        residuals = samples - self.means[classes]
        return np.sqrt(np.einsum("ni,nij,nj->n", residuals, self.precisions[classes], residuals))
