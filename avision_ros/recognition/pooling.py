"""Pools a layer's output into a unit vector."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from avision_ros.records import Array
from avision_ros.threads import limit_blas_to_one_thread

_MAX_CHANNEL_COUNT = 128  # Bounds the length of the second-moment vector.
_SIGMA_X, _SIGMA_Y = 0.18, 0.26  # Fractions of the side. Most objects are held upright.
_NEWTON_SCHULZ_SCALES = (1.6, 1.45, 1.2, 1.03)  # Each is below √3, for stability.
_MAX_LAYER_LENGTH = 2560
_DEEP_LAYER_LENGTH, _DEEP_LAYER_WEIGHT = 512, 0.6  # For maps with many channels.


def pool_layers(outputs: Sequence[Array], method: str) -> list[Array]:
    """Pool each of one image's layer outputs into a vector.

    With `method` "centre" and several layers, long vectors are compressed by feature hashing,
    and deep layers, which describe the category more than the instance, are down-weighted.
    """
    vectors = [pool_layer(output, method) for output in outputs]
    if method != "centre" or len(outputs) == 1:
        return vectors
    return [
        _DEEP_LAYER_WEIGHT * hash_features(vector, _DEEP_LAYER_LENGTH)
        if len(output) > _MAX_CHANNEL_COUNT
        else hash_features(vector, _MAX_LAYER_LENGTH)
        for output, vector in zip(outputs, vectors, strict=True)
    ]


def hash_features(vector: Array, max_length: int) -> Array:
    """Compress `vector` to `max_length` by a count sketch, which preserves inner products."""
    if len(vector) <= max_length:
        return vector
    buckets, signs = _create_hash_table(len(vector), max_length)
    return np.bincount(buckets, signs * vector).astype(np.float32)


@limit_blas_to_one_thread()
def pool_layer(output: Array, method: str) -> Array:
    """Pool a (channels, rows, columns) `output` by `method`. Other shapes are flattened."""
    if output.ndim != 3 or method == "none" or output[0].size == 1:
        return normalise_vector(output.ravel())
    channels, rows, columns = output.shape
    features = output.reshape(channels, -1)
    if method == "average":
        return normalise_vector(features.mean(axis=1))
    weights = compute_centre_weights(rows, columns)
    if not 1 < channels <= 2 * _MAX_CHANNEL_COUNT:
        mean = features @ weights
        return normalise_vector(np.sign(mean) * np.sqrt(np.abs(mean)))
    if channels > _MAX_CHANNEL_COUNT:
        features = np.ascontiguousarray(features[::2])
    return normalise_vector(
        _compute_matrix_root((features * weights) @ features.T).take(
            _get_upper_triangle_indices(len(features))
        )
    )


def normalise_vector(vector: Array) -> Array:
    """Scale `vector` to unit Euclidean norm. A zero vector stays zero."""
    return vector / max(float(np.linalg.norm(vector)), 1e-12)


@cache
def compute_centre_weights(rows: int, columns: int) -> Array:
    """Return a centred Gaussian over a grid, flattened and normalised to sum to 1."""
    y, x = ((np.arange(count) + 0.5) / count - 0.5 for count in (rows, columns))
    weights = np.exp(-0.5 * ((y[:, None] / _SIGMA_Y) ** 2 + (x / _SIGMA_X) ** 2))
    return (weights / weights.sum()).astype(np.float32).ravel()


def _compute_matrix_root(moments: Array) -> Array:
    """Approximate the matrix square root, up to a factor, by scaled Newton-Schulz iteration.

    The root reduces the dominance of the largest eigenvalues (Li et al. 2018).
    """
    identity = np.eye(len(moments), dtype=np.float32)
    root, inverse = normalise_vector(moments), identity
    for scale in _NEWTON_SCHULZ_SCALES:
        step = (1.5 * scale) * identity - (0.5 * scale**3) * (inverse @ root)
        root, inverse = root @ step, step @ inverse
    return root


@cache
def _create_hash_table(length: int, bucket_count: int) -> tuple[Array, Array]:
    rng = np.random.RandomState(0)  # Its sequence is stable across NumPy releases.
    return rng.permutation(length) % bucket_count, rng.choice([-1.0, 1.0], length)


@cache
def _get_upper_triangle_indices(size: int) -> Array:
    """Return the flat indices above the diagonal. The diagonal would dominate hash collisions."""
    return np.flatnonzero(np.tri(size, k=-1).T)
