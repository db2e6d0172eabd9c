"""Classifies the regions of one image by their foveal embeddings, with few network passes."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from avision_ros.detection.backbone import Backbone
from avision_ros.detection.colour import compute_region_histograms
from avision_ros.detection.fovea import embed_region
from avision_ros.detection.gallery import Gallery
from avision_ros.detection.parallel import map_parallel
from avision_ros.detection.regions import Region
from avision_ros.detection.scoring import Candidate, classify_regions, is_same_area
from avision_ros.detection.weights import FRAME, Classifier, Evidence
from avision_ros.records import Array, Image

_CERTAIN_SCORE = 0.98  # The alternative masks of a candidate above this are not foveated.


class Verifier:
    """Classifies regions of a BGR `image`, and embeds each region only once."""

    def __init__(self, backbone: Backbone, gallery: Gallery, image: Image) -> None:
        self._backbone, self._gallery, self._image = backbone, gallery, image
        self._embeddings: dict[Region, Array] = {}

    def classify_proposals(
        self, regions: Mapping[int, Region], evidence: Evidence
    ) -> dict[int, Candidate]:
        """Classify each object's first mask, then the other masks of the uncertain objects.

        `regions` has the most likely first. Its keys, and the result's, are rows of `evidence`.
        """

        def classify_indices(indices: list[int]) -> dict[int, Candidate]:
            rows = {name: values[indices] for name, values in evidence.items()}
            candidates = self.create_candidates([regions[i] for i in indices], rows, FRAME)
            return dict(zip(indices, candidates, strict=True))

        first: list[int] = []
        for index, region in regions.items():
            if not any(is_same_area(region, regions[other]) for other in first):
                first.append(index)
        classified = classify_indices(first)
        certain = [
            candidate.region
            for candidate in classified.values()
            if candidate.score > _CERTAIN_SCORE
        ]
        second = [
            index
            for index, region in regions.items()
            if index not in classified and not any(is_same_area(region, r) for r in certain)
        ]
        return classified | classify_indices(second) if second else classified

    def create_candidates(
        self, regions: Sequence[Region], evidence: Evidence, classifier: Classifier
    ) -> list[Candidate]:
        """Return the best match of each of `regions`, from `evidence` and the foveal evidence."""
        gallery, image = self._gallery, self._image
        pending = [region for region in regions if region not in self._embeddings]
        computed = map_parallel(partial(embed_region, self._backbone, image), pending)
        self._embeddings.update(zip(pending, computed, strict=True))
        embeddings = np.array([self._embeddings[region] for region in regions])
        histograms = compute_region_histograms(image, regions)
        foveal, background = gallery.match_regions(embeddings, histograms)
        classified = classify_regions(
            classifier,
            evidence | foveal,
            background,
            partial(gallery.score_competitors, embeddings),
        )
        return [
            Candidate(region, gallery.labels[index], float(score), float(precedence))
            for region, index, score, precedence in zip(regions, *classified, strict=True)
        ]
