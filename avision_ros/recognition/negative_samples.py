"""Generated images that serve as negative samples for open-set rejection.

They follow the dead leaves model, whose statistics resemble natural images' (Lee et al. 2001).
"""

from contextlib import suppress

import cv2
import numpy as np

from avision_ros.errors import UserError
from avision_ros.io.cache import get_cache_directory
from avision_ros.io.files import write_files
from avision_ros.recognition.feature_extractor import FeatureExtractor
from avision_ros.recognition.networks import compute_digest
from avision_ros.records import Array, Image

_IMAGE_SIDE = 192
_IMAGE_COUNT = 32
_GENERATOR_VERSION = 1  # Increment when the images change, to invalidate the cache.


def load_negative_vectors(extractor: FeatureExtractor) -> Array:
    """Return the vectors (32, vector_length) of the negative samples. Caching saves 0.5 s."""
    name = compute_digest(extractor.descriptor, cv2.__version__, _GENERATOR_VERSION)
    path = get_cache_directory() / "strangers" / f"{name}.float32"
    with suppress(OSError, ValueError):  # The file is missing or truncated.
        vectors = np.fromfile(path, "<f4").reshape(_IMAGE_COUNT, extractor.vector_length)
        if np.allclose(np.linalg.norm(vectors, axis=1), 1):  # A power failure can leave zeros.
            return vectors
    vectors = extractor.encode_crops(_generate_negative_images())
    with suppress(OSError, UserError):  # The cache is optional.
        write_files({path: vectors.astype("<f4").tobytes()})
    return vectors


def _generate_negative_images() -> list[Image]:
    """Return a fixed set of images, from a uniform surface to dense clutter."""
    rng = np.random.default_rng(0)
    return [
        generate_dead_leaves(rng, round(shape_count) - 1)
        for shape_count in np.geomspace(1, 600, _IMAGE_COUNT)
    ]


def generate_dead_leaves(rng: np.random.Generator, shape_count: int) -> Image:
    """Draw `shape_count` random shapes of decreasing size on a uniform 192 × 192 BGR image."""
    saturation = rng.uniform(0.2, 1)

    def sample_colour() -> list[float]:
        grey = rng.uniform(0, 255)
        return (grey + saturation * (rng.uniform(0, 255, 3) - grey)).tolist()

    image = np.full((_IMAGE_SIDE, _IMAGE_SIDE, 3), sample_colour()).astype(np.uint8)
    for index in range(shape_count):
        size = 0.6 * _IMAGE_SIDE / (1 + index) ** 0.5 * rng.uniform(0.3, 1.5, 2)
        rectangle = (rng.uniform(0, _IMAGE_SIDE, 2).tolist(), size.tolist(), rng.uniform(0, 180))
        if index % 2:
            cv2.ellipse(image, rectangle, sample_colour(), cv2.FILLED, cv2.LINE_AA)
        else:
            corners = cv2.boxPoints(rectangle).astype(np.int32)
            cv2.fillConvexPoly(image, corners, sample_colour(), cv2.LINE_AA)
    return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 2))
