"""Detection in one frame: top-down attention, segmentation and foveal verification."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from avision_ros.detection import weights
from avision_ros.detection.backbone import Backbone
from avision_ros.detection.evidence import measure_evidence, measure_map_agreement
from avision_ros.detection.gallery import Gallery
from avision_ros.detection.localization import segment_box
from avision_ros.detection.parallel import map_parallel
from avision_ros.detection.proposals import Proposals, propose_regions, select_distinct
from avision_ros.detection.regions import Region, compute_coverage
from avision_ros.detection.scoring import Candidate, select_mask, suppress_duplicates
from avision_ros.detection.segmenter import ImageEmbedding, Segmenter
from avision_ros.detection.settings import DetectorSettings
from avision_ros.detection.top_down import (
    TopDownMaps,
    compute_maps,
    match_patches,
    select_fixations,
)
from avision_ros.detection.verification import Verifier
from avision_ros.detection.weights import compute_logits
from avision_ros.records import Array, Box, Image

_MIN_PERIPHERY_LOGIT = -4.0  # A proposal below this is not verified.
_MIN_INSTANCE_SCORE = 0.25  # Of a candidate that counts as one of several instances.
_REJECTION_MARGIN = 4.0  # In logits of precedence.
_SMALL_OBJECT_SIZE = 32  # In the segmenter's input pixels: two of its cells.
_MIN_ZOOM = 1.5  # The frame's resolution over the segmenter's, from which refinement helps.
_MAX_REFINED_COUNT = 8


@dataclass(frozen=True)
class SearchModel:
    """The networks and one immutable gallery. Thread-safe."""

    backbone: Backbone
    segmenter: Segmenter
    gallery: Gallery

    def search_frame(
        self, image: Image, settings: DetectorSettings, exclude: Sequence[Box] = ()
    ) -> tuple[list[Candidate], ImageEmbedding, Array]:
        """Search a BGR `image`, with no fixation in the `exclude` boxes.

        Returns
        -------
        candidates : list of Candidate
            Distinct, by descending score.
        embedding : ImageEmbedding
        priority : ndarray, (rows, columns)
            The top-down map of all objects together.
        """
        passes: list[Any] = [
            lambda: compute_maps(self.backbone, self.gallery, image),
            lambda: self.segmenter.encode_frame(image),
        ]
        maps, embedding = map_parallel(lambda run: run(), passes)
        priority = maps.priority.max(axis=0)
        is_excluded = _rasterize_boxes(exclude, image, priority.shape)
        # An excluded object would have used about two fixations.
        count = max(settings.fixation_count - 2 * len(exclude), settings.fixation_count // 2, 1)
        points, boxes = select_fixations(maps, count, settings.min_peak_height, is_excluded)
        candidates = (
            self._verify_fixations(image, embedding, maps, points, boxes) if len(points) else []
        )
        return candidates, embedding, priority

    def _verify_fixations(
        self,
        image: Image,
        embedding: ImageEmbedding,
        maps: TopDownMaps,
        points: Array,
        boxes: Array,
    ) -> list[Candidate]:
        proposals = propose_regions(self.segmenter, embedding, image, points, boxes)
        if not proposals.regions:
            return []

        evidence = measure_evidence(proposals, maps, self.gallery, image)
        priors = compute_logits(evidence, weights.PERIPHERY)
        mask_logits = compute_logits(evidence, weights.MASK_SELECTION)
        ranking = np.argsort(-(priors + mask_logits).max(axis=1))
        ranking = ranking[priors.max(axis=1)[ranking] > _MIN_PERIPHERY_LOGIT]
        selected = select_distinct(proposals.overlaps, ranking, len(points))
        if not selected:
            return []

        coarse_regions = [proposals.regions[index] for index in selected]
        regions = self._refine_small_regions(image, embedding, coarse_regions)
        verifier = Verifier(self.backbone, self.gallery, image)
        ranked = dict(zip(selected, regions, strict=True))
        foveated = verifier.classify_proposals(ranked, evidence)
        patch_weights = _discount_instances(foveated, proposals, maps)
        if patch_weights.min() < 1:
            maps = match_patches(self.gallery, maps.patches, maps.colour, patch_weights)
            evidence |= measure_map_agreement(proposals, maps)
            foveated = verifier.classify_proposals(ranked, evidence)
        indices, candidates = np.array(list(foveated)), list(foveated.values())
        refined_candidates, precedences = (
            [],
            np.array([candidate.precedence for candidate in candidates]),
        )
        for index in suppress_duplicates(candidates):
            candidate, proposal = candidates[index], indices[index]
            if candidate.region is proposals.regions[proposal]:
                logits = mask_logits[:, self.gallery.labels.index(str(candidate.label))]
                rejected = indices[precedences < candidate.precedence - _REJECTION_MARGIN]
                region = select_mask(proposals, proposal, rejected, logits)
                candidate = replace(candidate, region=region)
            refined_candidates.append(candidate)
        distinct = [refined_candidates[index] for index in suppress_duplicates(refined_candidates)]
        return sorted(distinct, key=lambda candidate: -candidate.score)

    def verify_box(self, image: Image, box: Box) -> Candidate:
        """Segment and classify the object in `box`, which must lie inside `image`."""
        region = segment_box(self.segmenter, image, box)
        verifier = Verifier(self.backbone, self.gallery, image)
        return verifier.create_candidates([region], {}, weights.BOX)[0]

    def _refine_small_regions(
        self, image: Image, embedding: ImageEmbedding, regions: Sequence[Region]
    ) -> list[Region]:
        """Return `regions`, with the first few small ones re-segmented at a higher resolution."""
        zoom = np.sqrt(image.shape[0] * image.shape[1] / np.prod(embedding.size))
        small = [r for r in regions if max(r.box[2:]) < _SMALL_OBJECT_SIZE * zoom]
        small = small[:_MAX_REFINED_COUNT] if zoom >= _MIN_ZOOM else []
        refined = map_parallel(lambda region: segment_box(self.segmenter, image, region.box), small)
        replacements = dict(zip(small, refined, strict=True))
        return [replacements.get(region, region) for region in regions]


def _discount_instances(
    candidates: Mapping[int, Candidate], proposals: Proposals, maps: TopDownMaps
) -> Array:
    """Return the patch weights with which all instances of an object count as one.

    Otherwise a repeated object dominates the frame's covariance, and whitening removes it. The
    keys of `candidates` are indices in `proposals`.
    """
    indices, instances = list(candidates), defaultdict(list)
    for position in suppress_duplicates(list(candidates.values())):
        if (candidate := candidates[indices[position]]).score > _MIN_INSTANCE_SCORE:
            instances[candidate.label].append(indices[position])
    rows, columns = maps.priority.shape[1:]
    patch_weights = np.ones(rows * columns, np.float32)
    for members in instances.values():
        if len(members) > 1:
            is_covered = compute_coverage(proposals.masks[members], rows, columns).any(axis=0)
            patch_weights[is_covered] = 1 / len(members)
    return patch_weights


def _rasterize_boxes(boxes: Sequence[Box], image: Image, shape: tuple[int, ...]) -> Array:
    """Return whether the centre of each cell of a grid over `image` lies in one of `boxes`."""
    centres = (np.indices(shape).T + 0.5)[..., ::-1] * image.shape[1::-1] / shape[::-1]
    is_inside = np.zeros(shape[::-1], bool)
    for box in boxes:
        is_inside |= ((centres >= box[:2]) & (centres < np.add(box[:2], box[2:]))).all(axis=2)
    return is_inside.T
