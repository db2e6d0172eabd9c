"""Converts a teaching image to a sample: its crop, the object's mask and its descriptor."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from avision_ros.detection.backbone import Backbone
from avision_ros.detection.colour import compute_histogram
from avision_ros.detection.descriptor import AUGMENTATIONS, CONTEXT_WEIGHT, DESCRIPTOR
from avision_ros.detection.fovea import compute_patch_coverage, embed_region, pool_patches
from avision_ros.detection.localization import segment_box
from avision_ros.detection.regions import Region
from avision_ros.detection.resampling import warp_window
from avision_ros.detection.segmenter import Segmenter
from avision_ros.detection.subject import locate_subjects
from avision_ros.recognition.crops import (
    clip_box,
    extract_crop,
    get_crop_window,
    get_image_box,
    is_close_up,
)
from avision_ros.recognition.samples import Sample
from avision_ros.records import Array, Box, Image

_PROTOTYPE_SIZES = (112, 196)
_CONTEXT_MARGIN = 1.3  # The side of a prototype's window over the object's longer side.


def create_sample(image: Image, box: Box) -> Sample:
    """Crop an object with a margin, without running a network.

    Parameters
    ----------
    image : ndarray of uint8, (height, width, 3)
    box : (x, y, width, height)
        The object's box in pixels.

    Returns
    -------
    Sample
        Not encoded. Its `box` is in the crop's coordinates.

    Raises
    ------
    UserError
        If `box` is empty or outside `image`.
    """
    box, crop = clip_box(image, box), extract_crop(image, box)
    left, top, window_width, _ = get_crop_window(image, box)
    scale = crop.shape[1] / window_width
    x, y, width, height = (round(n * scale) for n in (box[0] - left, box[1] - top, *box[2:]))
    sample = Sample.from_crop(crop, from_scene=box != get_image_box(image))
    return replace(sample, box=clip_box(crop, (x, y, max(width, 1), max(height, 1))))


def create_segmented_sample(image: Image, region: Region) -> Sample:
    """Create the sample of `region`: all of a close-up `image`, or a crop of a scene."""
    if not is_close_up(image, region.box):
        return create_sample(image, region.box)
    sample = create_sample(image, get_image_box(image))
    mask = cv2.resize(region.expand_mask(image.shape) * np.uint8(255), sample.crop().shape[1::-1])
    scaled = Region.from_mask(mask > 127)
    return _attach_mask(sample, scaled, mask.shape) if scaled else sample


def encode_view(backbone: Backbone, segmenter: Segmenter, sample: Sample) -> Sample:
    """Return `sample` with its descriptor, and with the object's box and mask if it had none."""
    crop = sample.crop()
    region = _read_mask(sample, crop.shape)
    if region is None:
        box = sample.box and clip_box(crop, sample.box)
        region = (
            segment_box(segmenter, crop, box)
            if box
            else next(locate_subjects(backbone, segmenter, [crop]))
        )
        sample = _attach_mask(sample, region, crop.shape)
    descriptor = np.zeros((), DESCRIPTOR)
    descriptor["periphery"] = np.mean(
        [_compute_prototypes(backbone, crop, region, size) for size in _PROTOTYPE_SIZES], axis=0
    )
    descriptor["fovea"] = [embed_region(backbone, crop, region, t) for t in AUGMENTATIONS]
    descriptor["colour"] = np.sqrt(compute_histogram(region.crop_image(crop)[region.mask]))
    return replace(sample, descriptor=descriptor.tobytes())


def select_evenly[Item](items: Sequence[Item], max_count: int) -> list[Item]:
    """Return at most `max_count` evenly spaced `items`."""
    count = min(len(items), max_count)
    return [items[index * len(items) // count] for index in range(count)]


def _attach_mask(sample: Sample, region: Region, shape: tuple[int, ...]) -> Sample:
    mask = region.expand_mask(shape).view(np.uint8)
    encoded = cv2.imencode(".png", mask, [cv2.IMWRITE_PNG_BILEVEL, 1])[1].tobytes()
    return replace(sample, box=sample.box or region.box, mask=encoded)


def _read_mask(sample: Sample, shape: tuple[int, ...]) -> Region | None:
    """Return the stored mask, or None unless it is a non-empty image of `shape`."""
    if not sample.mask:
        return None
    mask = cv2.imdecode(np.frombuffer(sample.mask, np.uint8), cv2.IMREAD_GRAYSCALE)
    return Region.from_mask(mask > 0) if mask is not None and mask.shape == shape[:2] else None


def _compute_prototypes(backbone: Backbone, crop: Image, region: Region, size: int) -> Array:
    """Return the object's mean patch at layers 12 and 9, minus the weighted context mean."""
    x, y, width, height = region.box
    centre = (x + width / 2, y + height / 2)
    matrix = np.eye(2) * size / (_CONTEXT_MARGIN * max(width, height))
    window = warp_window(crop, centre, matrix, size, cv2.BORDER_REFLECT)
    mask = region.expand_mask(crop.shape).astype(np.float32)
    coverage = compute_patch_coverage(warp_window(mask, centre, matrix, size))
    features = backbone.extract_features(window, as_window=True)
    return np.array(
        [
            pool_patches(layer, coverage**2)
            - CONTEXT_WEIGHT * pool_patches(layer, (1 - coverage) ** 4)
            for layer in (features.layer12, features.layer9)
        ]
    )
