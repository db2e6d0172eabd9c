"""Segments the one object that a user clicks on or draws a box around."""

import threading
from collections.abc import Sequence

import numpy as np

from avision_ros.detection.localization import segment_box
from avision_ros.detection.point_prompt import segment_point
from avision_ros.detection.regions import Region, compute_stability, remove_speckle
from avision_ros.detection.segmenter import BOX_PROMPT, ImageEmbedding, Segmenter
from avision_ros.records import Array, Box, Image, Point

_FOREGROUND, _BACKGROUND = 1, 0  # SAM's point labels.
_FALLBACK_SIDE = 16  # Pixels.


class InteractiveSegmenter:
    """Keeps the embedding of the last image, so that a refinement only runs the decoder."""

    def __init__(self, segmenter: Segmenter) -> None:
        self._segmenter, self._lock = segmenter, threading.Lock()
        self._cached: tuple[Image, ImageEmbedding] | None = None

    def segment_object(
        self, image: Image, points: Sequence[Point], background: Sequence[Point], box: Box | None
    ) -> Region:
        """Return the object at `points` or in `box`, without the `background` points."""
        if box and not (points or background):
            return segment_box(self._segmenter, image, box)
        is_first_click = len(points) == 1 and not (background or box)
        if is_first_click and (
            result := segment_point(self._segmenter, self._get_embedding(image), image, points[0])
        ):
            proposals, index = result
            return proposals.regions[index]
        return self._refine_region(image, points, background, box)

    def _refine_region(
        self, image: Image, points: Sequence[Point], background: Sequence[Point], box: Box | None
    ) -> Region:
        """Select the decoder's mask by its agreement with the points, and then by its quality."""
        height, width = image.shape[:2]
        corners = [box[:2], np.add(box[:2], box[2:])] if box else []
        prompts = (np.array([*corners, *points, *background]) + 0.5) / (width, height)
        labels = (_FOREGROUND,) * len(points) + (_BACKGROUND,) * len(background)
        (logits,), (quality,) = self._segmenter.predict_masks(
            self._get_embedding(image), prompts[None], (BOX_PROMPT if box else ()) + labels
        )
        cells: Array = (prompts[len(corners) :].clip(0, 0.9999) * logits.shape[:0:-1]).astype(int)
        agreement = ((logits[:, cells[:, 1], cells[:, 0]] > 0) == labels).sum(axis=1)
        stability = np.array([compute_stability(mask) for mask in logits])
        best = np.argmax(2 * agreement + quality + 0.3 * stability)
        region = Region.from_logits(remove_speckle(logits[best]), (0, 0, width, height))
        if region or box:
            return region or Region.from_box(box or (0, 0, 1, 1))
        x, y = (max(int(value) - _FALLBACK_SIDE // 2, 0) for value in points[0])
        return Region.from_box(
            (x, y, min(_FALLBACK_SIDE, width - x), min(_FALLBACK_SIDE, height - y))
        )

    def _get_embedding(self, image: Image) -> ImageEmbedding:
        with self._lock:
            if self._cached is None or not np.array_equal(self._cached[0], image):
                self._cached = image.copy(), self._segmenter.encode_frame(image)
            return self._cached[1]
