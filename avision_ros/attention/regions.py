"""Proto-object segmentation: grows a fixation, which may mark only a part, into a region."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

import cv2
import numpy as np

from avision_ros.attention.barrier import compute_barrier_map, compute_cell_colours
from avision_ros.records import Array, Box, Fixation, Image, Point

Cell = tuple[int, int]  # column, row

_MAX_GRID_SIDE = 128  # Cells along the image's longer side.
_MIN_BARRIER = 14.0
_NOISE_FACTOR = 2.0  # Times the median barrier; lower values are background texture.
_SHADOW_FRACTION = 0.25  # Of the barrier at the seed; lower values are treated as shadow.
_MAX_WHOLE_TO_CORE_RATIO = (
    4.0  # A larger surround is part of the object, as a clear bottle is of its cap.
)
_THRESHOLD_STEP = 1.3
_MIN_STABILITY = 0.7  # Area ratio between successive thresholds.
_MAX_AREA_FRACTION = 0.3  # Of the image; a larger region is merged clutter.
_MIN_CELL_COUNT = 8  # For smaller regions the fixation's circle is more accurate.
_MIN_DEFECT_DEPTH = 2.0  # Cells; the convexity defect where two objects touch.
_MAX_SPLIT_RATIO = 1.5  # Length of a split line over the summed depth of its two defects.
_MIN_COLOUR_DIFFERENCE = 30.0
_DISC_SAMPLES = (
    np.array([(x, y) for x in range(9) for y in range(9) if math.hypot(x - 4, y - 4) < 4.2]) / 8
)


@dataclass(frozen=True, slots=True)
class Region:
    """A proto-object.

    Attributes
    ----------
    box : (x, y, width, height)
        In pixels; inside the image and never empty.
    centre : (x, y)
        The centre of the minimum-area bounding rectangle.
    radius : float
        Of the circle with the same area.
    grown : bool
        False if segmentation failed, in which case the region is the fixation's circle.
    points : ndarray, shape (n, 2)
        Pixel positions, distributed evenly over the region.
    """

    box: Box
    centre: Point
    radius: float
    grown: bool
    points: Array = field(compare=False, repr=False)


def grow_region(image: Image, fixation: Fixation) -> Region:
    """Segment the proto-object at or next to one fixation.

    Parameters
    ----------
    image : ndarray of uint8, shape (height, width, 3)
        In BGR order.
    fixation : Fixation
        In pixels of `image`.

    Returns
    -------
    Region
        If segmentation fails, the fixation's circle, with `grown` False.
    """
    return grow_regions(image, [fixation])[0]


def grow_regions(image: Image, fixations: Sequence[Fixation]) -> list[Region]:
    """Segment the proto-object at each fixation by thresholding the minimum barrier distance.

    Parameters
    ----------
    image : ndarray of uint8, shape (height, width, 3)
        In BGR order.
    fixations : sequence of Fixation
        In pixels of `image`.

    Returns
    -------
    list of Region
        One for each fixation. Fixations on the same object share one instance.
    """
    height, width = image.shape[:2]
    scale = min(_MAX_GRID_SIDE / max(height, width), 1.0)
    column_count, row_count = round(width * scale), round(height * scale)
    if min(column_count, row_count) < 3 or not fixations:
        return [_create_circular_region(fixation, width, height) for fixation in fixations]
    colours = compute_cell_colours(image, column_count, row_count)
    barrier = compute_barrier_map(colours)
    min_barrier = max(_MIN_BARRIER, _NOISE_FACTOR * float(np.median(barrier[::4, ::4])))
    cell_size = np.array([width / column_count, height / row_count])
    segmented: list[tuple[Array, Region]] = []

    def find_region(fixation: Fixation) -> Region:
        radius = fixation.radius * scale
        seed = _find_seed(
            barrier,
            min_barrier,
            (fixation.x + 0.5) / cell_size[0],
            (fixation.y + 0.5) / cell_size[1],
            radius,
        )
        for known_mask, region in segmented:
            if known_mask[seed[::-1]]:
                return region
        mask = _segment_object(barrier, min_barrier, seed, radius)
        if mask is None:
            return _create_circular_region(fixation, width, height)
        mask = _remove_adjacent_objects(mask, colours, seed)
        segmented.append((mask, _measure_region(mask, cell_size)))
        return segmented[-1][1]

    return [find_region(fixation) for fixation in fixations]


def centre_on_objects(image: Image, fixations: Sequence[Fixation]) -> list[Fixation]:
    """Move each fixation to the centre of its region, and drop later ones on the same region."""
    centred: list[Fixation] = []
    for fixation, region in zip(fixations, grow_regions(image, fixations), strict=True):
        is_separate = (
            math.dist(region.centre, (other.x, other.y)) > max(region.radius, other.radius)
            for other in centred
        )
        if all(is_separate):
            x, y = region.centre
            centred.append(replace(fixation, x=x, y=y, radius=region.radius))
    return centred


def _create_circular_region(fixation: Fixation, width: int, height: int) -> Region:
    def clip_interval(centre: float, size: int) -> tuple[int, int]:
        start = min(max(round(centre - fixation.radius), 0), size - 1)
        return start, max(min(round(centre + fixation.radius) + 1, size) - start, 1)

    (x, box_width), (y, box_height) = (
        clip_interval(fixation.x, width),
        clip_interval(fixation.y, height),
    )
    points = _DISC_SAMPLES * (box_width - 1, box_height - 1) + (x, y)
    return Region(
        (x, y, box_width, box_height), (fixation.x, fixation.y), fixation.radius, False, points
    )


def _measure_region(mask: Array, cell_size: Array) -> Region:
    points = cv2.findNonZero(mask).reshape(-1, 2)
    x, y, column_count, row_count = cv2.boundingRect(points)
    left, top, right, bottom = map(
        round, (cell_size * [(x, y), (x + column_count, y + row_count)]).flat
    )
    # Not the centroid, which is biased towards the broad end of a spoon or knife.
    centre = np.add(cv2.minAreaRect(points)[0], 0.5) * cell_size - 0.5
    radius = math.sqrt(len(points) * cell_size.prod() / math.pi)
    box, pixels = (left, top, right - left, bottom - top), (points + 0.5) * cell_size - 0.5
    return Region(box, tuple(centre.tolist()), radius, True, pixels)


def _find_seed(barrier: Array, min_barrier: float, x: float, y: float, radius: float) -> Cell:
    """Return the cell of maximum barrier at (`x`, `y`); within `radius` if that is background."""
    row_count, column_count = barrier.shape
    column, row = min(max(int(x), 0), column_count - 1), min(max(int(y), 0), row_count - 1)
    for search_radius in (max(int(radius / 4), 1), int(radius) + 1):
        left, top = max(column - search_radius, 0), max(row - search_radius, 0)
        _, peak, _, peak_position = cv2.minMaxLoc(
            barrier[top : row + search_radius + 1, left : column + search_radius + 1]
        )
        if peak > 2 * min_barrier:
            break
    return left + peak_position[0], top + peak_position[1]


def _segment_object(barrier: Array, min_barrier: float, seed: Cell, radius: float) -> Array | None:
    """Return the mask at `seed`, without its shadow unless that removes most of the area."""
    min_area = max(_MIN_CELL_COUNT, math.pi * radius**2 / 4)
    whole, whole_area = _find_stable_component(barrier, seed, min_barrier, min_area)
    threshold = _SHADOW_FRACTION * float(barrier[seed[::-1]])
    if whole is None or threshold <= min_barrier:
        return whole
    core, core_area = _find_stable_component(barrier, seed, threshold, min_area)
    return whole if whole_area > _MAX_WHOLE_TO_CORE_RATIO * core_area else core


def _find_stable_component(
    barrier: Array, seed: Cell, threshold: float, min_area: float
) -> tuple[Array | None, float]:
    """Raise `threshold` until the component at `seed` is stable; return it and its area."""
    previous, previous_area = None, math.inf
    while threshold < barrier[seed[::-1]]:
        component, area = _extract_component(barrier > threshold, seed)
        if area < min_area:
            break
        if (
            area > _MIN_STABILITY * previous_area
            and previous_area < _MAX_AREA_FRACTION * barrier.size
        ):
            return previous, previous_area
        threshold, previous, previous_area = threshold * _THRESHOLD_STEP, component, area
    return None, 0


def _remove_adjacent_objects(mask: Array, colours: Array, seed: Cell) -> Array:
    """Remove parts of `mask` that differ in colour and lie beyond a pair of convexity defects."""
    for start, end in _find_split_lines(mask):
        split_mask = cv2.line(mask.copy(), start, end, (0,), 1, cv2.LINE_4)
        if not split_mask[seed[::-1]]:
            continue
        component, area = _extract_component(split_mask, seed)
        remainder = split_mask - component
        contrast = np.abs(
            np.subtract(cv2.mean(colours, component), cv2.mean(colours, remainder))
        ).sum()
        if (
            min(area, cv2.countNonZero(remainder)) >= 3 * _MIN_CELL_COUNT
            and contrast > _MIN_COLOUR_DIFFERENCE
        ):
            return _remove_adjacent_objects(component, colours, seed)
    return mask


def _find_split_lines(mask: Array) -> list[tuple[Cell, Cell]]:
    """Return up to three pairs of convexity defects, by increasing ratio of distance to depth."""
    contour = max(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=len)
    # convexityDefects rejects the unsorted hull of a self-touching contour.
    hull = np.sort(cv2.convexHull(contour, returnPoints=False), axis=0)
    defects = cv2.convexityDefects(contour, hull)
    concavities = [
        (tuple(contour[int(index)].ravel().tolist()), depth / 256)
        for _, _, index, depth in ([] if defects is None else defects.reshape(-1, 4).tolist())
        if depth / 256 >= _MIN_DEFECT_DEPTH
    ]
    lines = sorted(
        (math.dist(p, q) / (d + e), p, q) for (p, d), (q, e) in combinations(concavities, 2)
    )
    return [(start, end) for length, start, end in lines[:3] if length <= _MAX_SPLIT_RATIO]


def _extract_component(mask: Array, seed: Cell) -> tuple[Array, int]:
    """Return the connected component of `mask` that contains `seed`, and its area."""
    area, filled, _, _ = cv2.floodFill(mask.astype(np.uint8), None, seed, (2,), flags=8)
    return (filled == 2).view(np.uint8), area
