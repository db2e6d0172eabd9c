"""Feature scaling: min-max normalisation, or whitening by the within-class covariance."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from avision_ros.records import Array

_TOTAL_VARIANCE_WEIGHT = 0.05  # Regularises a within-class variance that few samples underestimate.
_SHRINKAGE = 0.2  # Of the correlation matrix towards the identity.
_WHITENED_STD = 0.3  # Of a class; keeps the sigmoids initially unsaturated.


@dataclass(frozen=True, eq=False)
class Scaling:
    """An affine map of feature vectors."""

    origin: Array
    matrix: Array

    @classmethod
    def fit(cls, method: str, features: Array, classes: Array) -> Self:
        """Fit a scaling to training samples. A constant feature is mapped to 0.

        Parameters
        ----------
        method : {"range", "whitened"}
            "range" maps each feature to [0, 1], and "whitened" makes the classes isotropic.
        features : ndarray, shape (N, F)
        classes : ndarray of int, shape (N,)
            Used only by "whitened".

        Returns
        -------
        Scaling
        """
        is_varying = np.ptp(features, axis=0) > 0
        if method == "range":
            return cls(
                features.min(0), np.diag(is_varying / np.where(is_varying, np.ptp(features, 0), 1))
            )
        residuals = features.astype(float)
        for index in np.unique(classes):
            residuals[classes == index] -= residuals[classes == index].mean(0)
        variance = residuals.var(0) + _TOTAL_VARIANCE_WEIGHT * features.var(0, dtype=float)
        weights = is_varying / np.sqrt(np.where(is_varying, variance, 1))
        residuals *= weights
        eigenvalues, eigenvectors = np.linalg.eigh(residuals.T @ residuals / len(residuals))
        stds = np.sqrt((1 - _SHRINKAGE) * eigenvalues + _SHRINKAGE)
        return cls(
            features.mean(0),
            _WHITENED_STD * weights[:, None] * (eigenvectors / stds) @ eigenvectors.T,
        )

    def __call__(self, features: Array) -> Array:
        return ((features - self.origin) @ self.matrix).astype(np.float32)
