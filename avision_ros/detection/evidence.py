"""Measures how well each proposal agrees with the top-down maps and the taught colours."""

import cv2
import numpy as np

from avision_ros.detection.colour import compute_region_histograms
from avision_ros.detection.gallery import Gallery
from avision_ros.detection.proposals import Proposals, measure_shapes
from avision_ros.detection.regions import compute_coverage
from avision_ros.detection.top_down import TopDownMaps
from avision_ros.detection.weights import Evidence
from avision_ros.records import Image
from avision_ros.threads import limit_blas_to_one_thread

_SURROUND = np.ones((11, 9), np.uint8)  # In mask cells: a little more than one patch each way.


@limit_blas_to_one_thread()
def measure_evidence(
    proposals: Proposals, maps: TopDownMaps, gallery: Gallery, image: Image
) -> Evidence:
    """Return the features that need no further network pass. `proposals` must not be empty."""
    colour = gallery.match_colours(compute_region_histograms(image, proposals.regions))
    shapes = measure_shapes(proposals, image)
    return shapes | measure_map_agreement(proposals, maps) | {"colour": colour}


@limit_blas_to_one_thread()
def measure_map_agreement(proposals: Proposals, maps: TopDownMaps) -> Evidence:
    """Return the part of `measure_evidence` that depends on `maps`."""
    object_count, rows, columns = maps.priority.shape
    inside = compute_coverage(proposals.masks, rows, columns)
    dilated = [cv2.dilate(mask.view(np.uint8), _SURROUND) for mask in proposals.masks]
    around = compute_coverage(np.array(dilated), rows, columns)
    weights = inside**2 / np.maximum((inside**2).sum(axis=1, keepdims=True), 1e-9)
    energy = maps.priority.reshape(object_count, -1).clip(0).T ** 2
    return {
        "semantic": weights @ maps.semantic.reshape(object_count, -1).T,
        "appearance": weights @ maps.appearance.reshape(object_count, -1).T,
        "completeness": (inside @ energy) / (around @ energy + 1e-6),
    }
