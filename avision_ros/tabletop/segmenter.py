"""Segmentation of separate objects on a plain table (section 2)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from avision_ros.errors import UserError
from avision_ros.records import Array, Box, Image
from avision_ros.tabletop.features import extract_features
from avision_ros.tabletop.masks import compute_masks
from avision_ros.tabletop.segments import HULL_DIRECTIONS, Segment, get_descriptor_name
from avision_ros.tabletop.settings import SegmenterSettings
from avision_ros.tabletop.shapes import Shape
from avision_ros.tabletop.table_colour import limit_image_size

_MIN_PIXEL_COUNT = 12
_NEIGHBOUR_OFFSETS = np.array([[(-2, 0)], [(2, 0)], [(0, -2)], [(0, 2)]])
_MAX_BORDER_FRACTION = 0.45  # Of a contour; a half disc has 0.41, and a strip of floor 0.5.


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The segments of an image, with the intermediate results at the working resolution.

    Attributes
    ----------
    segments : list of Segment
        In descending order of area.
    edges : ndarray of uint8, shape (h, w)
        0 or 255.
    regions : ndarray of int16, shape (h, w)
        0 for the table, and i + 1 for `segments[i]`.
    """

    segments: list[Segment]
    edges: Array
    regions: Array

    @property
    def main_index(self) -> int | None:
        """The index of the segment with the largest box, with truncated ones weighted by 0.25."""
        sizes = [s.box[2] * s.box[3] * (0.25 if s.cut else 1) for s in self.segments]
        return int(np.argmax(sizes)) if sizes else None


class Segmenter:
    """Segments objects that lie apart on a plain table. It has no state between images.

    Parameters
    ----------
    settings : SegmenterSettings, optional
    """

    def __init__(self, settings: SegmenterSettings | None = None) -> None:
        self.settings = settings or SegmenterSettings.preset()

    @property
    def descriptor(self) -> str:
        """The descriptor name of the segments' `vector`."""
        return get_descriptor_name(self.settings.feature_set)

    def segments(self, image: Image) -> list[Segment]:
        """Segment an image.

        Parameters
        ----------
        image : ndarray of uint8, shape (H, W, 3) or (H, W)
            BGR or grey.

        Returns
        -------
        list of Segment
            In descending order of area, with coordinates in pixels of `image`.

        Raises
        ------
        UserError
            If `image` is empty, or has another dtype or shape.
        """
        return self.segment_image(image).segments

    def find_main_segment(self, image: Image) -> Segment | None:
        """Return the segment at `Segmentation.main_index`, or None if `image` has no object."""
        segmentation = self.segment_image(image)
        return (
            None
            if segmentation.main_index is None
            else segmentation.segments[segmentation.main_index]
        )

    def segment_image(self, image: Image) -> Segmentation:
        """Segment an image, keeping the intermediate results (the paper's Figure 5).

        Parameters
        ----------
        image : ndarray of uint8, shape (H, W, 3) or (H, W)
            BGR or grey.

        Returns
        -------
        Segmentation
            Its `segments` are in pixels of `image`. Its `edges` and `regions` are at the working
            resolution, which `settings.max_image_side` limits.

        Raises
        ------
        UserError
            If `image` is empty, or has another dtype or shape.
        """
        resized = preprocess_image(image, self.settings.max_image_side)
        blurred = cv2.GaussianBlur(resized, (0, 0), self.settings.smoothing)
        edges, objects = compute_masks(resized, blurred, self.settings)
        scale_xy = np.divide(image.shape[1::-1], resized.shape[1::-1])
        regions = np.zeros(objects.shape, np.int16)
        segments = []
        for box, mask, is_truncated in self._find_objects(blurred, objects):
            segments.append(self._create_segment(resized, box, mask, is_truncated, scale_xy))
            regions[_to_slices(box)][mask > 0] = len(segments)
        return Segmentation(segments, edges, regions)

    def _find_objects(self, image: Image, objects: Array) -> Iterator[tuple[Box, Array, bool]]:
        """Yield each object's box, its mask within the box, and whether it touches the border."""
        min_area = max(_MIN_PIXEL_COUNT, self.settings.least_area * objects.size)
        contours, _ = cv2.findContours(objects, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
        # A hole's contour has the opposite orientation, and so a negative area.
        areas = [-cv2.contourArea(contour, oriented=True) for contour in contours]
        last_pixel = np.subtract(objects.shape[::-1], 1)
        object_count = 0
        for index in np.argsort(areas)[::-1]:
            if areas[index] < min_area or object_count == self.settings.most_segments:
                return
            contour = contours[index][:, 0]
            border_point_count = np.count_nonzero((contour == 0) | (contour == last_pixel))
            is_background = border_point_count > min(
                _MAX_BORDER_FRACTION * len(contour), 0.8 * last_pixel.min()
            )
            if (
                not is_background
                and _measure_contour_contrast(image, contour) > self.settings.edge_contrast / 2
            ):
                object_count += 1
                x, y, width, height = cv2.boundingRect(contour)
                mask = objects[_to_slices((x, y, width, height))].copy()
                cv2.floodFill(mask, None, (contour[0] - (x, y)).tolist(), 1, flags=8)
                yield (x, y, width, height), (mask == 1).view(np.uint8), bool(border_point_count)

    def _create_segment(
        self, image: Image, box: Box, mask: Array, is_truncated: bool, scale_xy: Array
    ) -> Segment:
        shape = Shape.from_mask(cv2.copyMakeBorder(mask, 1, 1, 1, 1, cv2.BORDER_CONSTANT))
        patch = cv2.copyMakeBorder(image[_to_slices(box)], 1, 1, 1, 1, cv2.BORDER_REPLICATE)
        row_count, column_count = image.shape[:2]
        row = (box[1] + shape.centroid[1] - 0.5) / row_count
        features = extract_features(
            patch, shape, math.sqrt(row_count * column_count), row, self.settings.feature_set
        )

        scale = float(scale_xy.mean())
        origin = np.subtract(box[:2], 0.5) * scale_xy - 0.5  # Of `shape`, in input pixels.
        extreme_points = shape.find_extreme_points(HULL_DIRECTIONS)
        circles = np.vstack(
            [shape.inscribed_circle, shape.fit_tangent_circles(extreme_points, HULL_DIRECTIONS)]
        ) * (*scale_xy, scale)
        circles[:, :2] += origin
        x, y = (shape.centroid * scale_xy + origin).tolist()
        core_x, core_y, radius = circles[0].tolist()
        left, top, width, height = (round(n * scale_xy[i % 2]) for i, n in enumerate(box))
        return Segment(
            box=(left, top, width, height),
            features=features,
            centroid=(x, y),
            angle=shape.angle,
            width=shape.extent[1] * scale,
            inscribed_circle=(core_x, core_y, radius),
            cut=is_truncated,
            hull_points=(extreme_points + HULL_DIRECTIONS / 2) * scale_xy + origin,
            tangent_circles=circles[1:],
        )


def preprocess_image(image: Image, max_side: int) -> Image:
    """Validate `image`, convert it to BGR and downscale it to at most `max_side` pixels."""
    if (
        image.dtype != np.uint8
        or image.ndim < 2
        or image.shape[2:] not in ((), (3,))
        or not image.size
    ):
        raise UserError(
            f"image must be BGR or grey uint8; got {image.dtype} of shape {image.shape}."
        )
    image = limit_image_size(image, max_side)
    return image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)


def _measure_contour_contrast(image: Image, contour: Array) -> float:
    """Return the mean colour difference across `contour`, which is low for stains or vignetting."""
    points = contour[:: 1 + len(contour) // 32] + _NEIGHBOUR_OFFSETS
    left, right, above, below = cv2.remap(
        image, points.astype(np.int16), None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE
    )
    differences = cv2.max(cv2.absdiff(left, right), cv2.absdiff(above, below))
    return float(differences.max(axis=1).mean())


def _to_slices(box: Box) -> tuple[slice, slice]:
    x, y, width, height = box
    return slice(y, y + height), slice(x, x + width)
