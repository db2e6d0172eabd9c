"""The three feature extractors of the `features` node, each of which returns boxes and vectors.

A node uses only one, so each imports its dependencies lazily: Numba alone takes 0.25 s.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from avision_ros.io.configuration import Configuration
from avision_ros.pipelines.region_classifier import WHOLE_IMAGE_ID, load_recognition_settings
from avision_ros.recognition import FeatureSettings
from avision_ros.recognition.crops import get_image_box
from avision_ros.recognition.feature_extractor import FeatureExtractor
from avision_ros.records import Array, Box, Fixation, Image
from avision_ros.tabletop.segments import get_vector_length

RegionFeatures = tuple[dict[int, Box], Array]  # Boxes by region id, and a vector for each.


class Extractor(Protocol):
    """Computes region features. `descriptor` names the vector field of the `features` topic."""

    descriptor: str

    def configure(self, config: Configuration, /) -> None:
        """Apply changed settings."""

    def extract_features(self, image: Image, fixations: Sequence[Fixation], /) -> RegionFeatures:
        """Return the regions of a BGR `image`, and their vectors with shape (regions, length)."""


class ObjectExtractor:
    """CNN embeddings of the object regions at the fixations."""

    def __init__(self, config: Configuration, store: Path) -> None:
        self.extractor = FeatureExtractor(load_recognition_settings(config, store)[0])
        self.descriptor = self.extractor.descriptor
        self.configure(config)

    def configure(self, config: Configuration) -> None:
        self._max_region_count = config[FeatureSettings].regions

    def extract_features(self, image: Image, fixations: Sequence[Fixation]) -> RegionFeatures:
        from avision_ros.pipelines.recognition import find_object_regions

        boxes = find_object_regions(image, fixations, self._max_region_count)
        return boxes, self.extractor.encode_boxes(image, list(boxes.values()))


class SegmentExtractor:
    """Features of the segments on a table, with the segmentation and feature set of `model`."""

    def __init__(self, config: Configuration, model: Path | None) -> None:
        from avision_ros.pipelines.tabletop import create_stages

        self._segmenter, self._classifier = create_stages(config, model)
        self.descriptor = self._segmenter.descriptor

    def configure(self, config: Configuration) -> None:
        from avision_ros.pipelines.tabletop import create_segmenter

        self._segmenter = create_segmenter(config, self._classifier)

    def extract_features(self, image: Image, _fixations: Sequence[Fixation]) -> RegionFeatures:
        segments = self._segmenter.segments(image)
        length = get_vector_length(self._segmenter.settings.feature_set)
        vectors = np.reshape([segment.vector for segment in segments], (-1, length))
        return dict(enumerate(segment.box for segment in segments)), vectors


class WindowExtractor:
    """A gaze descriptor of the window at the first fixation, or of the whole image if none."""

    def __init__(self, descriptor: str) -> None:
        self.descriptor = descriptor

    def configure(self, _config: Configuration) -> None:
        """Do nothing: this extractor has no settings."""

    def extract_features(self, image: Image, fixations: Sequence[Fixation]) -> RegionFeatures:
        from avision_ros.gaze import describe

        if not fixations:
            return {WHOLE_IMAGE_ID: get_image_box(image)}, describe(image, self.descriptor)[None]
        window = fixations[0]
        side = round(2 * window.radius)
        box = (round(window.x - window.radius), round(window.y - window.radius), side, side)
        return {window.id: box}, describe(image, self.descriptor, window)[None]
