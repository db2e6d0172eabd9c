"""Encodes an image without taught objects as negative samples."""

from dataclasses import replace
from functools import partial

import numpy as np

from avision_ros.detection.backbone import Backbone
from avision_ros.detection.colour import compute_region_histograms
from avision_ros.detection.descriptor import NEGATIVE
from avision_ros.detection.fovea import embed_region
from avision_ros.detection.parallel import map_parallel
from avision_ros.detection.proposals import propose_regions, select_distinct
from avision_ros.detection.resampling import resize_image
from avision_ros.detection.segmenter import Segmenter
from avision_ros.recognition.samples import Sample
from avision_ros.records import Image

_GRID_SIZE = 12
_MAX_REGION_COUNT = 128
_MAX_PIXEL_COUNT = 1920 * 1440  # Encoding holds hundreds of masks at the image's resolution.


def create_background_sample(image: Image) -> Sample:
    """Create a sample of a whole BGR `image`, downscaled if it exceeds 2.8 megapixels."""
    height, width = image.shape[:2]
    if (scale := (_MAX_PIXEL_COUNT / (height * width)) ** 0.5) < 1:
        image = resize_image(image, round(width * scale), round(height * scale))
    return Sample.from_crop(image, from_scene=False)


def encode_background(backbone: Backbone, segmenter: Segmenter, sample: Sample) -> Sample:
    """Return `sample` with a descriptor that embeds the regions at a grid of point prompts."""
    image = sample.crop()
    points = (np.indices((_GRID_SIZE, _GRID_SIZE)).reshape(2, -1).T + 0.5) / _GRID_SIZE
    embedding = segmenter.encode_frame(image)
    proposals = propose_regions(segmenter, embedding, image, points, np.empty((0, 2, 2)))
    selected = select_distinct(
        proposals.overlaps, np.argsort(-proposals.quality), _MAX_REGION_COUNT
    )
    regions = [proposals.regions[index] for index in selected]
    negatives = np.zeros(len(regions), NEGATIVE)
    if regions:
        negatives["fovea"] = map_parallel(partial(embed_region, backbone, image), regions)
        negatives["colour"] = np.sqrt(compute_region_histograms(image, regions))
    return replace(sample, descriptor=negatives.tobytes())
