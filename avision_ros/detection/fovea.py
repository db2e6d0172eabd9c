"""Foveal embedding of one segmented object: masked, centred and scaled to a fixed size."""

from pathlib import Path

import cv2
import numpy as np

from avision_ros.detection.backbone import PATCH_SIZE, Backbone
from avision_ros.detection.parallel import map_parallel
from avision_ros.detection.regions import Region
from avision_ros.detection.resampling import resize_image, warp_window
from avision_ros.io.cache import ensure_cached, get_cache_directory
from avision_ros.recognition.negative_samples import generate_dead_leaves
from avision_ros.records import Array, Image

ENCODING = "dinov2-sam2-2"  # Change it whenever descriptors change, so that stores are re-encoded.
FOVEA_SIZE = 10 * PATCH_SIZE
EMBEDDING_NAMES = ("class_token", "shape", "texture")
EMBEDDING_COUNT = len(EMBEDDING_NAMES)
IDENTITY = np.eye(2)

_MARGIN = 1.1  # The fovea's side over the object's longer side.
_GENERIC_SAMPLE_COUNT = 64


def embed_region(
    backbone: Backbone, image: Image, region: Region, transform: Array = IDENTITY
) -> Array:
    """Compute the foveal embeddings of `region` in `image`.

    Parameters
    ----------
    transform : ndarray, (2, 2)
        A linear map applied to the object first, such as a rotation.

    Returns
    -------
    ndarray, (EMBEDDING_COUNT, FEATURE_SIZE)
        The class token, and the mean of the object's patches at layers 12 and 6.
    """
    hull = cv2.convexHull(cv2.findNonZero(region.mask.view(np.uint8))).reshape(-1, 2)
    points = (hull + 0.5) @ transform.T
    centre = np.linalg.solve(transform, (points.min(axis=0) + points.max(axis=0)) / 2)
    matrix = transform * FOVEA_SIZE / (_MARGIN * (np.ptp(points, axis=0).max() + 1))
    masked = region.crop_image(image) * region.mask[..., None]
    features = backbone.extract_features(warp_window(masked, tuple(centre), matrix, FOVEA_SIZE))
    mask = warp_window(region.mask.astype(np.float32), tuple(centre), matrix, FOVEA_SIZE)
    weights = compute_patch_coverage(mask) ** 2
    pooled = [pool_patches(layer, weights) for layer in (features.layer12, features.layer6)]
    return np.array([features.class_token, *pooled])


def compute_patch_coverage(mask: Array) -> Array:
    """Return the fraction of each patch, flattened, that a square float32 `mask` covers."""
    return resize_image(mask, len(mask) // PATCH_SIZE, len(mask) // PATCH_SIZE).ravel()


def pool_patches(patches: Array, weights: Array) -> Array:
    """Return the weighted mean of the rows of `patches`."""
    return (weights + 1e-6) @ patches / (weights + 1e-6).sum()


def load_generic_embeddings(backbone: Backbone) -> Array:
    """Return the cached embeddings (count, EMBEDDING_COUNT, FEATURE_SIZE) of random objects.

    Their mean is the component common to all masked crops, and is subtracted before matching.
    """

    def write_embeddings(path: Path) -> None:
        rng = np.random.default_rng(0)
        shape_counts = np.geomspace(2, 200, _GENERIC_SAMPLE_COUNT).astype(int)
        objects = [_generate_object(rng, count) for count in shape_counts]
        embeddings = map_parallel(lambda generated: embed_region(backbone, *generated), objects)
        with path.open("wb") as file:
            np.save(file, embeddings)

    path = get_cache_directory() / "detector" / f"{ENCODING}-generic.npy"
    return np.load(ensure_cached(path, write_embeddings))


def _generate_object(rng: np.random.Generator, shape_count: int) -> tuple[Image, Region]:
    texture = generate_dead_leaves(rng, shape_count)
    side = len(texture)
    shading = resize_image(rng.uniform(0.4, 1, (3, 3)), side, side).clip(0, 1)
    mask = np.zeros((side, side), np.uint8)
    for _ in range(rng.integers(1, 4)):
        points = side * (0.5 + rng.normal(size=(8, 2)) * rng.uniform(0.05, 0.18, 2))
        cv2.fillConvexPoly(mask, cv2.convexHull(points.astype(np.int32)), [1])
    region = Region.from_mask(mask > 0)
    assert region is not None
    return (texture * shading[..., None]).astype(np.uint8), region
