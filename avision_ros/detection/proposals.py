"""Generates mask proposals from point and box prompts, and measures their objectness."""

from dataclasses import dataclass

import cv2
import numpy as np

from avision_ros.detection.regions import Region, compute_stability, remove_speckle
from avision_ros.detection.resampling import resize_image
from avision_ros.detection.segmenter import BOX_PROMPT, POINT_PROMPT, ImageEmbedding, Segmenter
from avision_ros.detection.weights import Evidence
from avision_ros.records import Array, Image
from avision_ros.threads import limit_blas_to_one_thread

SAME_MASK_IOU = 0.8
SAME_OBJECT_IOU = 0.35  # Masks that overlap more are alternatives for one object.

_MIN_MASK_CELLS = 4
# Area is evidence because tiny regions match by chance. It is counted in a 640×480 frame's pixels.
_REFERENCE_PIXEL_COUNT, _MAX_FRAME_SCALE, _MAX_AREA = 640 * 480, 7, 0.05
_DUPLICATE_IOU, _OVERLAP_IOU, _MAX_OVERLAP_COUNT = 0.75, 0.3, 3


@dataclass(frozen=True)
class Proposals:
    """Candidate objects in one frame."""

    regions: list[Region]
    logits: Array  # (regions, rows, columns), at the segmenter's resolution
    masks: Array  # bool, where `logits` is positive
    quality: Array  # (regions,), the segmenter's predicted IoU
    stability: Array  # (regions,)
    overlaps: Array  # (regions, regions), mask IoU
    output_indices: Array  # (regions,), in the decoder's outputs: four for each point, then box

    def measure_border_contact(self) -> Array:
        """Return the fraction of the image's border that each mask covers."""
        masks = self.masks
        return np.hstack([masks[:, 0], masks[:, -1], masks[:, :, 0], masks[:, :, -1]]).mean(axis=1)


def propose_regions(
    segmenter: Segmenter, embedding: ImageEmbedding, image: Image, points: Array, boxes: Array
) -> Proposals:
    """Decode four masks for each of `points` (count, 2) and `boxes` (count, 2, 2)."""
    outputs = [
        output
        for prompts, kind in ((points[:, None], POINT_PROMPT), (boxes, BOX_PROMPT))
        if len(prompts)
        for masks, qualities in zip(*segmenter.predict_masks(embedding, prompts, kind), strict=True)
        for output in zip(masks, qualities, strict=True)
    ]
    regions, kept_logits, measures = [], [], []
    for index, (raw, quality) in enumerate(outputs):
        cleaned = remove_speckle(raw)
        region = Region.from_logits(cleaned, (0, 0, image.shape[1], image.shape[0]))
        if region and np.count_nonzero(cleaned > 0) >= _MIN_MASK_CELLS:
            regions.append(region)
            kept_logits.append(cleaned)
            measures.append((quality, compute_stability(raw), index))
    stacked_logits = np.array(kept_logits)
    masks = stacked_logits > 0
    rows = masks.astype(np.float32).reshape(len(masks), outputs[0][0].size)
    with limit_blas_to_one_thread():
        shared, areas = rows @ rows.T, rows.sum(axis=1)
    overlaps = shared / (areas[:, None] + areas - shared)
    quality, stability, indices = np.reshape(measures, (-1, 3)).T
    return Proposals(regions, stacked_logits, masks, quality, stability, overlaps, indices)


def measure_shapes(proposals: Proposals, image: Image) -> Evidence:
    """Return the class-agnostic objectness features of each proposal, as (regions, 1)."""
    masks = proposals.masks
    pixels = np.sqrt(resize_image(image, *masks.shape[:0:-1]).astype(np.float32))
    kernel = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    edges = np.log(cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, kernel).max(axis=2) + 0.3)
    contours = [cv2.morphologyEx(m.view(np.uint8), cv2.MORPH_GRADIENT, kernel) > 0 for m in masks]
    areas = np.array([np.count_nonzero(mask) for mask in masks])
    perimeters = np.array([np.count_nonzero(contour) for contour in contours]) + 1
    frame_scale = np.clip(
        image.shape[0] * image.shape[1] / _REFERENCE_PIXEL_COUNT, 1, _MAX_FRAME_SCALE
    )
    is_same_object = proposals.overlaps > SAME_OBJECT_IOU
    features = {
        "quality": proposals.quality,
        "stability": proposals.stability,
        "log_area": np.log(np.minimum(areas / masks[0].size * frame_scale, _MAX_AREA)),
        "log_votes": np.log((proposals.overlaps > SAME_MASK_IOU).sum(axis=1)),
        "centrality": (proposals.overlaps * is_same_object).sum(axis=1)
        / is_same_object.sum(axis=1),
        "fill": np.array([region.area / region.mask.size for region in proposals.regions]),
        "raggedness": np.log(perimeters / np.sqrt(areas)),
        "edge": np.array([edges[contour].sum() for contour in contours]) / perimeters,
    }
    return {name: values[:, None] for name, values in features.items()}


def select_distinct(overlaps: Array, ranking: Array, count: int) -> list[int]:
    """Return the first `count` indices of `ranking`, skipping duplicate and crowded masks."""
    selected: list[int] = []
    for index in ranking.tolist():
        others = overlaps[index, selected]
        if (others < _DUPLICATE_IOU).all() and (others > _OVERLAP_IOU).sum() < _MAX_OVERLAP_COUNT:
            selected.append(index)
    return selected[:count]
