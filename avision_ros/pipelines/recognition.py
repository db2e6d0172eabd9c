"""The recognition pipeline: the detector labels objects in scenes, and the recogniser close-ups."""

import logging
import math
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from statistics import mean
from typing import override

import numpy as np

from avision_ros.attention import Nlook, NlookSettings
from avision_ros.attention.regions import grow_region
from avision_ros.attention.stage import Attention, AttentionSettings
from avision_ros.detection import Detector, DetectorSettings
from avision_ros.errors import UserError
from avision_ros.io.annotations.data_set import DataSet
from avision_ros.io.configuration import Configuration
from avision_ros.io.datasets import list_class_images
from avision_ros.io.images import read_valid_images
from avision_ros.pipelines.box_training import teach_data_set
from avision_ros.pipelines.detection import apply_detector_settings, load_detector, train_detector
from avision_ros.pipelines.protocol import FrameProcessor, ImageClassifier, Pipeline
from avision_ros.pipelines.region_classifier import (
    RegionClassifier,
    RegionLabeller,
    apply_recogniser_settings,
    load_recognition_settings,
    uses_detector,
)
from avision_ros.pipelines.scene_labeller import SceneLabeller
from avision_ros.recognition import (
    FeatureExtractor,
    FeatureSettings,
    Recogniser,
    RecogniserSettings,
)
from avision_ros.recognition.augmentation import augment_samples
from avision_ros.recognition.crops import extract_crop, get_image_box
from avision_ros.recognition.samples import Sample
from avision_ros.records import (
    Array,
    Box,
    Detection,
    Fixation,
    Frame,
    Image,
    Result,
    contains_point,
)
from avision_ros.visualization.progress import show_progress

SETTINGS = (NlookSettings, AttentionSettings, FeatureSettings, RecogniserSettings, DetectorSettings)

_MIN_RELATIVE_SALIENCY = 0.1  # Fraction of the frame's maximum saliency.
_MAX_DISTRACTOR_SALIENCY = 0.4  # Fraction of the object's saliency, for a scene.
_MAX_OBJECT_AREA = 0.12  # Fraction of the image's area, for a scene.
# To decide between scenes and close-ups.
_MAX_SAMPLED_CLASS_COUNT, _MAX_SAMPLED_IMAGE_COUNT = 12, 8


class RecognitionProcessor(FrameProcessor):
    """Labels the regions at each frame's fixations, and the whole image if it is a close-up."""

    def __init__(self, config: Configuration, model: Path | None) -> None:
        recogniser = load_recogniser(config, model)
        self._attention = Attention(config[NlookSettings], config[AttentionSettings])
        self._extractor = recogniser.extractor
        self._classifier = RegionClassifier(
            recogniser, label_regions=_create_labeller(config, model)
        )

    @override
    def __call__(self, frame: Frame) -> Result:
        fixations = self._attention.step(frame)
        boxes = find_object_regions(frame.image, fixations, self._extractor.settings.regions)
        vectors = self._extractor.encode_boxes(frame.image, list(boxes.values()))
        detections = self._classifier.step(frame, boxes, vectors)
        return Result(frame.source, frame.stamp, fixations, list(detections.values()))


class RecognitionPipeline(Pipeline):
    """Open-set recognition of the objects in a store. Training adds to the store."""

    name = "recognition"
    settings_classes = SETTINGS
    is_trainable = True
    accepts_boxes = True

    @override
    def create_processor(self, config: Configuration, model: Path | None) -> RecognitionProcessor:
        return RecognitionProcessor(config, model)

    @override
    def apply_model_settings(self, config: Configuration, model: Path) -> Configuration:
        return apply_detector_settings(apply_recogniser_settings(config, model), model)

    @override
    def train(self, data: Path, model: Path, config: Configuration) -> str:
        return teach_class_directories(data, model, config)

    @override
    def train_boxes(self, data_set: DataSet, model: Path, config: Configuration) -> str:
        return teach_labelled_boxes(data_set, model, config)

    @override
    def create_classifier(self, config: Configuration, model: Path) -> ImageClassifier:
        """Label an image with the framing, scene or close-up, of the model's samples."""
        recogniser, nlook = load_recogniser(config, model), Nlook(config[NlookSettings])
        classifier = RegionClassifier(recogniser)
        if classifier.has_scene_samples:
            classifier.label_regions = _create_labeller(config, model)

        def classify_image(image: Image) -> Detection:
            boxes = [find_salient_box(image, nlook)] if classifier.has_scene_samples else []
            vectors = recogniser.extractor.encode_boxes(image, boxes)
            classifier.step(Frame(image), dict(enumerate(boxes)), vectors)
            assert classifier.focus  # Either a region or the whole image is classified.
            return classifier.focus

        return classify_image


PIPELINE = RecognitionPipeline()


def find_object_regions(
    image: Image, fixations: Sequence[Fixation], max_count: int
) -> dict[int, Box]:
    """Grow a region from each fixation that is salient enough and not in an earlier region.

    Parameters
    ----------
    image : ndarray of uint8, shape (height, width, 3)
        BGR.
    fixations : sequence of Fixation
    max_count : int

    Returns
    -------
    dict of int to (x, y, width, height)
        Up to `max_count` boxes in pixels, by the id of their fixation.
    """
    regions: dict[int, Box] = {}
    max_saliency = max((fixation.saliency for fixation in fixations), default=0.0)
    for fixation in fixations:
        if len(regions) == max_count:
            break
        is_weak = fixation.saliency < _MIN_RELATIVE_SALIENCY * max_saliency
        if is_weak or any(
            contains_point(box, (fixation.x, fixation.y)) for box in regions.values()
        ):
            continue
        region = grow_region(image, fixation)
        if not any(contains_point(box, region.centre) for box in regions.values()):
            regions.setdefault(fixation.id, region.box)
    return regions


def is_scene(image: Image, nlook: Nlook) -> bool:
    """Return whether `image` has one small salient object and no strong distractor."""
    fixations = nlook.fixations(image, 10)
    if not fixations:
        return False
    box = grow_region(image, fixations[0]).box
    distractors = [
        other.saliency
        for other in fixations[1:]
        if not contains_point(box, (other.x, other.y), 0.3)
    ]
    is_small = box[2] * box[3] < _MAX_OBJECT_AREA * image.shape[0] * image.shape[1]
    return (
        is_small
        and max(distractors, default=0.0) < _MAX_DISTRACTOR_SALIENCY * fixations[0].saliency
    )


def find_salient_box(image: Image, nlook: Nlook) -> Box:
    """Return the box of the most salient region, or of the whole image if there is none."""
    boxes = find_object_regions(image, nlook.fixations(image, 1), 1).values()
    return next(iter(boxes), get_image_box(image))


def teach_class_directories(
    data: Path,
    model: Path,
    config: Configuration,
    min_view_count: int = 0,
    max_image_count: int | None = None,
    crop_object: Callable[[Image, Box], Image] = extract_crop,
) -> str:
    """Add the class directories in `data` to the store at `model`, as one atomic change.

    Parameters
    ----------
    data, model : Path
    config : Configuration
    min_view_count : int
        A class with fewer images is augmented to this count.
    max_image_count : int, optional
        A class with more images is subsampled evenly.
    crop_object : callable
        Crops a box from a scene.

    Returns
    -------
    str
        A summary for the user.

    Raises
    ------
    UserError
        If a class has no readable image.
    """
    classes, nlook = list_class_images(data), Nlook(config[NlookSettings])
    features, settings = load_recognition_settings(config, model)
    are_scenes = settings.framing == "scene"
    if settings.framing == "auto":
        are_scenes = _are_scenes(list(classes.values()), nlook, FeatureExtractor(features))
    if are_scenes and uses_detector(features, settings):
        summary = train_detector(data, model, config, max_image_count, are_scenes=True)
        Recogniser.open(model, features, settings).close()  # Encodes and saves the new crops.
        return summary
    with Recogniser.open(model, features, settings) as recogniser:

        def create_sample(image: Image) -> Sample:
            crop = (
                crop_object(image, find_salient_box(image, nlook))
                if are_scenes
                else extract_crop(image, get_image_box(image))
            )
            return Sample.from_crop(crop, from_scene=are_scenes)

        samples = {}
        for name, paths in show_progress(classes.items(), "Reading"):
            selected = paths[:: math.ceil(len(paths) / (max_image_count or len(paths)))]
            samples[name] = [create_sample(image) for _, image in read_valid_images(selected)]
            if not samples[name]:
                raise UserError(f"No image in {paths[0].parent} can be read; fix or remove it.")
            samples[name] = augment_samples(samples[name], min_view_count)
        results = recogniser.teach_samples(samples, is_data_set=True)
        return (
            f"Taught {len(results)} objects from {sum(t.kept for t in results)} new views of "
            f"{'regions cropped from scenes' if are_scenes else 'whole images'} "
            f"(dropped {sum(t.blurred for t in results)} blurred and "
            f"{sum(t.duplicates for t in results)} near-duplicate); "
            f"{model} now has {len(recogniser.labels)}."
        )


def teach_labelled_boxes(
    data_set: DataSet, model: Path, config: Configuration, has_vectors: bool = True
) -> str:
    """Add the labelled boxes of `data_set` to the store at `model`, as one atomic change.

    If the detector is taught, the recogniser's vectors are computed too only with `has_vectors`.
    """
    features, settings = load_recognition_settings(config, model)
    detector_settings = apply_detector_settings(config, model)[DetectorSettings]
    max_views = detector_settings.max_views
    if uses_detector(features, settings):
        with Detector.open(model, detector_settings) as detector:
            summary = teach_data_set(detector, data_set, max_views, Detector.detect)
        if has_vectors:
            Recogniser.open(model, features, settings).close()  # Encodes and saves the new crops.
        return summary
    nlook = Nlook(config[NlookSettings])

    def classify_regions(recogniser: Recogniser, image: Image) -> list[Detection]:
        boxes = list(find_object_regions(image, nlook.fixations(image, 20), 10).values())
        predictions = recogniser.classify_vectors(recogniser.extractor.encode_boxes(image, boxes))
        return [Detection(a.label, a.score, box) for a, box in zip(predictions, boxes, strict=True)]

    with Recogniser.open(model, features, settings) as recogniser:
        return teach_data_set(recogniser, data_set, max_views, classify_regions)


def load_recogniser(config: Configuration, model: Path | None) -> Recogniser:
    """Load the store at `model`. Raises UserError if it is None, unreadable or has no objects."""
    if model is None:
        raise UserError("Recognition needs --model; make one with 'avision train recognition'.")
    recogniser = Recogniser.load(model, *load_recognition_settings(config, model))
    if not recogniser.labels:
        raise UserError(f"Nothing is taught in {model}; teach it with 'avision train recognition'.")
    return recogniser


def _create_labeller(config: Configuration, model: Path | None) -> RegionLabeller | None:
    """Return a labeller that loads the detector on first use; None if the recogniser labels
    scenes.
    """
    if model is None or not uses_detector(*load_recognition_settings(config, model)):
        return None
    get_labeller = cache(lambda: SceneLabeller(load_detector(config, model)))
    return lambda frame, regions: get_labeller().label_frame(frame, regions)


def _are_scenes(
    classes: Sequence[Sequence[Path]], nlook: Nlook, extractor: FeatureExtractor
) -> bool:
    """Return whether most images are scenes, or salient crops separate the classes better.

    It is one decision for the whole data set, so that the framing cannot leak the label.
    """
    scene_flags, labels, vectors = [], [], []
    for label, paths in enumerate(classes[:: math.ceil(len(classes) / _MAX_SAMPLED_CLASS_COUNT)]):
        for _, image in read_valid_images(
            paths[:: math.ceil(len(paths) / _MAX_SAMPLED_IMAGE_COUNT)], logging.DEBUG
        ):
            scene_flags.append(is_scene(image, nlook))
            labels.append(label)
            vectors.append(
                extractor.encode_boxes(
                    image, [find_salient_box(image, nlook), get_image_box(image)]
                )
            )
    if not scene_flags or mean(scene_flags) > 0.5:
        return True
    part, whole = (
        _match_nearest_labels(rows, np.array(labels)) for rows in np.swapaxes(vectors, 0, 1)
    )
    return bool(part.sum() - whole.sum() > 2 * np.sqrt((part != whole).sum()))  # A sign test.


def _match_nearest_labels(vectors: Array, labels: Array) -> Array:
    """Return, for each vector, whether its nearest neighbour has the same label."""
    similarity = vectors @ vectors.T
    np.fill_diagonal(similarity, -1)
    return labels[similarity.argmax(axis=1)] == labels
