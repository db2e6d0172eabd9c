"""Binary masks stored within their bounding boxes, and their extraction from mask logits."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from avision_ros.detection.resampling import resize_image
from avision_ros.records import Array, Box, Image, compute_intersection_area

_MIN_COMPONENT_AREA = 0.1  # As a fraction of the largest component's; smaller ones are speckle.


@dataclass(frozen=True, eq=False)
class Region:
    """A non-empty mask, stored within its tight box."""

    box: Box
    mask: Array  # bool, (box height, box width)

    @classmethod
    def from_box(cls, box: Box) -> "Region":
        return cls(box, np.ones((box[3], box[2]), bool))

    @classmethod
    def from_mask(cls, mask: Array, left: int = 0, top: int = 0) -> "Region | None":
        """Crop a bool `mask` whose origin is at (`left`, `top`). Returns None if it is empty."""
        x, y, width, height = cv2.boundingRect(np.ascontiguousarray(mask).view(np.uint8))
        if not width:
            return None
        return cls((left + x, top + y, width, height), mask[y : y + height, x : x + width].copy())

    @classmethod
    def from_logits(cls, logits: Array, window: Box) -> "Region | None":
        """Upsample `logits`, which cover the box `window` of an image; None if none is positive."""
        x, y, width, height = cv2.boundingRect((logits > 0).view(np.uint8))
        if not width:
            return None
        scale = np.divide(window[2:], logits.shape[::-1])
        start = np.maximum(np.floor(np.array([x - 1, y - 1]) * scale), 0).astype(int)
        stop = np.minimum(np.ceil(np.array([x + width + 1, y + height + 1]) * scale), window[2:])
        upsampled = cv2.warpAffine(
            logits,
            np.column_stack([np.diag(1 / scale), (start + 0.5) / scale - 0.5]),
            (stop - start).astype(int).tolist(),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return cls.from_mask(upsampled > 0, *(start + window[:2]).tolist())

    @cached_property
    def area(self) -> int:
        return int(np.count_nonzero(self.mask))

    def crop_image(self, image: Image) -> Image:
        """Return a view of the part of `image` inside `box`."""
        x, y, width, height = self.box
        return image[y : y + height, x : x + width]

    def expand_mask(self, shape: tuple[int, ...]) -> Array:
        """Return the mask at the size of an image of `shape`."""
        mask = np.zeros(shape[:2], bool)
        self.crop_image(mask)[:] = self.mask
        return mask

    def compute_containment(self, other: "Region") -> float:
        """Return the intersection's area divided by that of the smaller region."""
        return self.count_shared_pixels(other) / min(self.area, other.area)

    def count_shared_pixels(self, other: "Region") -> int:
        if not compute_intersection_area(self.box, other.box):
            return 0
        start = np.maximum(self.box[:2], other.box[:2])
        stop = np.minimum(np.add(self.box[:2], self.box[2:]), np.add(other.box[:2], other.box[2:]))
        first, second = (
            region.mask[start[1] - y : stop[1] - y, start[0] - x : stop[0] - x]
            for region in (self, other)
            for x, y in [region.box[:2]]
        )
        return int(np.count_nonzero(first & second))


def remove_speckle(logits: Array) -> Array:
    """Return one mask's `logits`, with its small disconnected components set negative."""
    mask = (logits > 0).view(np.uint8)
    x, y, width, height = cv2.boundingRect(mask)
    window = np.s_[y : y + max(height, 1), x : x + max(width, 1)]
    count, labels = cv2.connectedComponents(mask[window])
    if count <= 2:
        return logits
    components = np.asarray(labels, int)
    areas = np.bincount(components.ravel())[1:]
    is_speckle = np.concatenate([[False], areas < _MIN_COMPONENT_AREA * areas.max()])
    cleaned = logits.copy()
    cleaned[window][is_speckle[components]] = -1
    return cleaned


def compute_stability(logits: Array) -> float:
    """Return the IoU of `logits` thresholded at +1 and at -1; low for an uncertain contour."""
    return np.count_nonzero(logits > 1) / (np.count_nonzero(logits > -1) + 1)


def compute_coverage(masks: Array, rows: int, columns: int) -> Array:
    """Return the fraction (masks, rows * columns) of each grid cell that each mask covers."""
    count, height, width = masks.shape
    vertical = resize_image(np.eye(height, dtype=np.float32), height, rows)
    horizontal = resize_image(np.eye(width, dtype=np.float32), columns, width)
    return (vertical @ masks.astype(np.float32) @ horizontal).reshape(count, -1).clip(0, 1)


def compute_box_overlaps(regions: Sequence[Region]) -> Array:
    """Return the IoU (regions, regions) of the boxes of each pair of `regions`."""
    starts, sizes = np.reshape([region.box for region in regions], (-1, 2, 2)).swapaxes(0, 1)
    stops, areas = starts + sizes, sizes.prod(axis=1)
    extents = np.minimum(stops[:, None], stops) - np.maximum(starts[:, None], starts)
    shared = extents.clip(0).prod(axis=2)
    return shared / (areas[:, None] + areas - shared)
