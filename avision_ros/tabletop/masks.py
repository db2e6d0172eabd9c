"""Edge detection and foreground segmentation of objects on a plain table."""

import cv2
import numpy as np

from avision_ros.records import Array, Image
from avision_ros.tabletop.settings import SegmenterSettings
from avision_ros.tabletop.table_colour import classify_pixels

_SQUARE_KERNEL = np.ones((3, 3), np.uint8)
_CROSS_KERNEL = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_RIDGE_KERNEL = np.ones((5, 5), np.uint8)
_SOBEL_GAIN = 2.5  # Canny's gradient magnitude at a blurred step of one grey level.
_TABLE_LABEL, _OBJECT_LABEL = 1, 2


def compute_masks(image: Image, blurred: Image, settings: SegmenterSettings) -> tuple[Array, Array]:
    """Return the edge and object masks (0 or 255), by a watershed seeded from colour and edges."""
    colours = cv2.cvtColor(blurred, cv2.COLOR_BGR2YCrCb)
    high_threshold = _SOBEL_GAIN * settings.edge_contrast
    luma = cv2.extractChannel(colours, 0)
    edges = cv2.Canny(luma, high_threshold / 2, high_threshold, L2gradient=True)
    foreground, background, shadow = classify_pixels(colours, settings)
    table = _find_table_regions(cv2.max(cv2.dilate(edges, _SQUARE_KERNEL), foreground), background)
    # An isolated edge, such as a shadow's, is 3 px wide, so this erosion removes it.
    enclosed = cv2.erode(np.asarray(table == 0, np.uint8), _SQUARE_KERNEL, iterations=2)
    objects = cv2.max(cv2.subtract(enclosed, shadow), cv2.erode(foreground, _CROSS_KERNEL))
    # It also removes thin handles. Restore ridges brighter than the table, which are not shadows.
    ridges = cv2.morphologyEx(luma, cv2.MORPH_TOPHAT, _RIDGE_KERNEL) > settings.edge_contrast * 0.7
    objects = cv2.max(objects, cv2.subtract(ridges.view(np.uint8), background))
    return edges, _run_watershed(
        image, cv2.erode(cv2.max(table, cv2.min(shadow, background)), _CROSS_KERNEL), objects
    )


def _find_table_regions(barriers: Array, background: Array) -> Array:
    """Mask the regions between `barriers` that are mostly `background` or touch the border."""
    region_count, regions = cv2.connectedComponents((barriers == 0).view(np.uint8), connectivity=4)
    subsample = np.s_[::3, ::3]
    votes = np.bincount(
        (2 * regions[subsample] + background[subsample]).ravel(), minlength=2 * region_count
    )
    is_table = np.zeros(max(region_count, 256), np.uint8)
    is_table[:region_count] = votes[1::2] > votes[::2]
    is_table[regions[[0, -1]]] = is_table[regions[:, [0, -1]]] = 1
    is_table[0] = 0
    # cv2.LUT is several times faster than indexing, but is limited to 256 entries.
    return cv2.LUT(regions.astype(np.uint8), is_table) if region_count <= 256 else is_table[regions]


def _run_watershed(image: Image, table: Array, objects: Array) -> Array:
    """Grow the `table` and `objects` seeds until they meet at the strongest colour gradient."""
    seeds = np.maximum(table * _TABLE_LABEL, objects * _OBJECT_LABEL)
    # cv2.watershed overwrites the outermost pixels, so pad by 1 px.
    image, seeds = (cv2.copyMakeBorder(a, 1, 1, 1, 1, cv2.BORDER_REPLICATE) for a in (image, seeds))
    basins = cv2.watershed(image, seeds.astype(np.int32))[1:-1, 1:-1]
    return (basins == _OBJECT_LABEL).view(np.uint8) * np.uint8(255)
