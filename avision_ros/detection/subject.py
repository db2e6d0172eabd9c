"""Locates the foreground object in teaching images that have no box."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from avision_ros.attention import Nlook
from avision_ros.detection.backbone import PATCH_SIZE, Backbone
from avision_ros.detection.colour import compute_histogram
from avision_ros.detection.inputs import ImageSource, read_source
from avision_ros.detection.parallel import map_parallel
from avision_ros.detection.proposals import measure_shapes, propose_regions
from avision_ros.detection.regions import Region, compute_coverage
from avision_ros.detection.resampling import resize_image
from avision_ros.detection.segmenter import CLOSE_UP_SIZE, Segmenter
from avision_ros.detection.top_down import locate_peak
from avision_ros.detection.weights import SUBJECT, compute_logits
from avision_ros.detection.whitening import normalize_rows
from avision_ros.records import Array, Box, Image

_INSETS = (0.03, 0.1, 0.2, 0.3)  # Of the centred box prompts, as fractions of the image's size.
_SALIENT_POINT_COUNT = 2
_GRID_SIZE = 12  # Patches along each side of the foreground map.
_AGREEMENT_WEIGHT = 4.0  # Of a region's colour similarity to the other views' subjects.


def locate_subjects(
    backbone: Backbone, segmenter: Segmenter, images: Sequence[ImageSource]
) -> Iterator[Region]:
    """Yield the foreground region of each of `images`, which all show one object.

    The preferred region is central, distinct from the image's border, and coloured as in the other
    images. Images are read one at a time to bound memory use.
    """
    ranked = map_parallel(partial(_rank_regions, backbone, segmenter), images)
    first_choices = np.array([colours[logits.argmax()] for *_, logits, colours in ranked])
    for index, (window, mask_logits, logits, colours) in enumerate(ranked):
        others = np.delete(first_choices, index, axis=0)
        agreement = np.median(colours @ others.T, axis=1) if len(others) else 0
        best = np.argmax(logits + _AGREEMENT_WEIGHT * agreement)
        yield Region.from_logits(mask_logits[best], window) or Region.from_box(window)


def _rank_regions(
    backbone: Backbone, segmenter: Segmenter, source: ImageSource
) -> tuple[Box, Array, Array, Array]:
    """Return the image's box, and each candidate's mask logits, score and root histogram."""
    image = read_source(source)
    height, width = image.shape[:2]
    window = (0, 0, width, height)
    fixations = Nlook().fixations(image, _SALIENT_POINT_COUNT)
    points = np.array([(0.5, 0.5), *((f.x / width, f.y / height) for f in fixations)])
    foreground = _compute_foreground(backbone, image)
    foreground_box = locate_peak(foreground, *divmod(int(foreground.argmax()), _GRID_SIZE))[1]
    boxes = np.array([*(np.repeat([[i], [1 - i]], 2, axis=1) for i in _INSETS), foreground_box])
    embedding = segmenter.encode_image(image, CLOSE_UP_SIZE)
    proposals = propose_regions(segmenter, embedding, image, points, boxes)
    masks, regions = proposals.masks, proposals.regions
    if not regions:
        return window, np.zeros((1, 1, 1)), np.zeros(1), np.sqrt([compute_histogram(image)])
    small_image, is_border = (
        resize_image(image, *masks.shape[:0:-1]),
        _mark_border(len(masks[0]), 2),
    )
    colours = np.sqrt([compute_histogram(small_image[mask]) for mask in masks])
    starts, sizes = np.reshape([r.box for r in regions], (-1, 2, 2)).swapaxes(0, 1) / (
        width,
        height,
    )
    coverage = compute_coverage(masks, _GRID_SIZE, _GRID_SIZE)
    features = {
        "border": masks[:, is_border].mean(axis=1) ** 0.5,
        "border_colour": (colours @ np.sqrt(compute_histogram(small_image[is_border]))) ** 2,
        "eccentricity": np.linalg.norm(starts + sizes / 2 - 0.5, axis=1),
        "foreground": normalize_rows(coverage) @ normalize_rows(foreground.ravel()),
        "size": np.sqrt(sizes.prod(axis=1)),
    }
    evidence = measure_shapes(proposals, image) | {k: row[:, None] for k, row in features.items()}
    return window, proposals.logits, compute_logits(evidence, SUBJECT)[:, 0], colours


def _compute_foreground(backbone: Backbone, image: Image) -> Array:
    """Return each patch's feature distance from the border, minus the border's own mean."""
    side, is_border = _GRID_SIZE * PATCH_SIZE, _mark_border(_GRID_SIZE, 1).ravel()
    features = backbone.extract_features(resize_image(image, side, side), as_window=True)
    patches = normalize_rows(features.layer12)
    distances = 1 - np.sort(patches @ patches[is_border].T)[:, -_GRID_SIZE:].mean(axis=1)
    return (distances - distances[is_border].mean()).clip(0).reshape(_GRID_SIZE, _GRID_SIZE)


def _mark_border(side: int, thickness: int) -> Array:
    return np.pad(np.zeros((side - 2 * thickness,) * 2, bool), thickness, constant_values=True)
