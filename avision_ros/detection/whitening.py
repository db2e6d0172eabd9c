"""Whitening and normalisation, which prepare features for comparison by cosine."""

import numpy as np

from avision_ros.records import Array


def normalize_rows(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


def compute_whitening(deviations: Array, shrinkage: float) -> Array:
    """Return a whitening matrix for each zero-mean set in `deviations` (sets, rows, size)."""
    covariance = deviations.swapaxes(1, 2) @ deviations / deviations.shape[1]
    mean_variance = covariance.diagonal(axis1=1, axis2=2).mean(axis=1)[:, None, None]
    covariance += (shrinkage * mean_variance + 1e-9) * np.eye(covariance.shape[1], dtype=np.float32)
    return np.ascontiguousarray(np.linalg.inv(np.linalg.cholesky(covariance)).swapaxes(1, 2))
