"""Segments the whole object at a point, resolving SAM's ambiguity between part and group."""

import numpy as np

from avision_ros.detection.proposals import Proposals, propose_regions
from avision_ros.detection.regions import compute_box_overlaps
from avision_ros.detection.scoring import select_consensus
from avision_ros.detection.segmenter import ImageEmbedding, Segmenter
from avision_ros.detection.weights import CLICK, Evidence, compute_logits
from avision_ros.records import Image, Point, contains_point

_BOX_SIDES = (0.07, 0.12, 0.2, 0.35)  # Of the box prompts, in image diagonals.
_WHOLE_OBJECT_OUTPUT = 1  # The decoder output that is usually the largest mask of a point prompt.


def segment_point(
    segmenter: Segmenter, embedding: ImageEmbedding, image: Image, point: Point
) -> tuple[Proposals, int] | None:
    """Decode `point` (x, y), in pixels, and box prompts of several sizes that are centred on it.

    Returns
    -------
    proposals : Proposals
    index : int
        Of the whole object in `proposals`. The result is None if no mask is at `point`.
    """
    size = np.array(image.shape[1::-1])
    centre = (np.array(point) + 0.5) / size
    half_sides = np.outer(_BOX_SIDES, np.hypot(*size) / size / 2)
    boxes = np.stack([centre - half_sides, centre + half_sides], axis=1).clip(0, 1)
    proposals = propose_regions(segmenter, embedding, image, centre[None], boxes)
    # The test is on the box, because the centre of a ring or a handle is outside its mask.
    indices = [i for i, region in enumerate(proposals.regions) if contains_point(region.box, point)]
    if not indices:
        return None
    logits = compute_logits(_measure_objectness(proposals), CLICK)[indices, 0]
    return proposals, indices[select_consensus([proposals.regions[i] for i in indices], logits)]


def _measure_objectness(proposals: Proposals) -> Evidence:
    """Return the evidence, as (regions, 1), for the `CLICK` model."""
    areas = np.count_nonzero(proposals.masks, axis=(1, 2))
    overlaps = compute_box_overlaps(proposals.regions)
    reliability = (proposals.quality * proposals.stability) ** 2
    features = {
        "log_area": np.log(areas / proposals.masks[0].size),
        "border": np.sqrt(proposals.measure_border_contact()),
        "log_votes": np.log(overlaps**3 @ reliability + 0.05),
        "log_confidence": np.log(proposals.logits.clip(0).sum(axis=(1, 2)) / areas + 0.1),
        "is_whole_output": proposals.output_indices == _WHOLE_OBJECT_OUTPUT,
        "is_first_output": proposals.output_indices % 4 == 0,
    }
    return {name: values[:, None] for name, values in features.items()}
