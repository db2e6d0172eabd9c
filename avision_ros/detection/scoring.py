"""Turns evidence into a label and a calibrated probability, and removes duplicate detections."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from avision_ros.detection.proposals import SAME_OBJECT_IOU, Proposals
from avision_ros.detection.regions import Region, compute_box_overlaps
from avision_ros.detection.weights import (
    DISCRIMINANT,
    OVERLAP_PRECEDENCE,
    Classifier,
    Evidence,
    compute_logits,
)
from avision_ros.records import Array, compute_iou

# Two candidates are duplicates above these overlaps.
_MAX_IOU, _MAX_CONTAINMENT = 0.5, 0.8
_MAX_SAME_LABEL_BOX_IOU, _MAX_SAME_LABEL_CONTAINMENT = 0.3, 0.5


@dataclass(frozen=True)
class Candidate:
    """A region, its best-matching object and the probability that it is that object."""

    region: Region
    label: str | None
    score: float
    precedence: float = 0.0  # Of overlapping candidates, the highest is kept.


def classify_regions(
    classifier: Classifier,
    evidence: Evidence,
    background: Evidence,
    score_competitors: Callable[[Array], Array],
) -> tuple[Array, Array, Array]:
    """Choose the best object for each region, then estimate whether it is that object at all.

    `background` holds the foveal similarities (regions, negatives) to the regions of taught
    backgrounds. The closest of those competes for the region as one more object.
    `score_competitors` maps the identity logits to the pairwise discriminants' outputs.

    Returns
    -------
    indices, probabilities, precedences : ndarray, (regions,)
    """
    logits = compute_logits(evidence, classifier.identity)
    logits += DISCRIMINANT * score_competitors(logits)
    best = np.arange(len(logits)), logits.argmax(axis=1)
    foveal_weights = {name: classifier.identity[name] for name in background}
    background_margin = (
        compute_logits(background, foveal_weights).max(axis=1, initial=-np.inf)
        - compute_logits(evidence, foveal_weights)[best]
    )
    margins = np.column_stack([logits - logits[best][:, None], background_margin])
    identity = -np.logaddexp.reduce(margins, axis=1, keepdims=True)
    presence = compute_logits(evidence | {"identity": identity}, classifier.presence)[best]
    precedences = presence + compute_logits(evidence, OVERLAP_PRECEDENCE)[best]
    return best[1], np.exp(-np.logaddexp(0, -presence)), precedences


def select_mask(proposals: Proposals, index: int, rejected: Array, mask_logits: Array) -> Region:
    """Return the alternative mask for proposal `index` whose box has the best expected IoU.

    Masks closer to one of the `rejected` proposals, which verification scored much lower, are
    excluded.
    """
    overlap_with_rejected = proposals.overlaps[rejected].max(axis=0, initial=0)
    is_member = proposals.overlaps[index] > np.maximum(overlap_with_rejected, SAME_OBJECT_IOU)
    members = np.flatnonzero(is_member)
    regions = [proposals.regions[member] for member in members]
    return regions[select_consensus(regions, 2 * mask_logits[members])]


def select_consensus(regions: Sequence[Region], logits: Array) -> int:
    """Return the index whose box has the highest expected IoU³ under the softmax of `logits`."""
    return int(np.argmax(compute_box_overlaps(regions) ** 3 @ np.exp(logits - logits.max())))


def suppress_duplicates(candidates: Sequence[Candidate]) -> list[int]:
    """Non-maximum suppression: the indices that remain, by descending precedence.

    One region has one label, and a part of an object is not a second instance of it.
    """
    kept: list[int] = []
    for index in sorted(range(len(candidates)), key=lambda index: -candidates[index].precedence):
        if not any(_is_duplicate(candidates[index], candidates[other]) for other in kept):
            kept.append(index)
    return kept


def is_same_area(first: Region, second: Region) -> bool:
    """Return whether two regions overlap too much to be different objects of any labels."""
    shared = first.count_shared_pixels(second)
    iou = shared / (first.area + second.area - shared)
    return iou > _MAX_IOU or shared / min(first.area, second.area) > _MAX_CONTAINMENT


def _is_duplicate(first: Candidate, second: Candidate) -> bool:
    if is_same_area(first.region, second.region):
        return True
    return first.label == second.label and (
        first.region.compute_containment(second.region) > _MAX_SAME_LABEL_CONTAINMENT
        or compute_iou(first.region.box, second.region.box) > _MAX_SAME_LABEL_BOX_IOU
    )
