"""The tabletop pipeline: segmentation and classification of the objects on a plain table."""

from pathlib import Path
from typing import override

import numpy as np

from avision_ros.errors import UserError
from avision_ros.io.configuration import Configuration
from avision_ros.io.datasets import list_class_images
from avision_ros.io.model_files import back_up_model
from avision_ros.pipelines.protocol import FrameProcessor, ImageClassifier, Pipeline
from avision_ros.records import Detection, Frame, Image, Result
from avision_ros.resources import get_share_directory
from avision_ros.tabletop import Segmenter, SegmenterSettings, TabletopClassifier
from avision_ros.tabletop.feature_tables import read_samples
from avision_ros.tabletop.features import FEATURE_NAMES
from avision_ros.tabletop.model import check_model_path
from avision_ros.tabletop.reports import draw_scene_views, report_tuning
from avision_ros.tabletop.samples import Sample, extract_samples, get_labels, to_arrays
from avision_ros.tabletop.settings import PoseSettings, TabletopSettings, TunerSettings
from avision_ros.tabletop.tuning import tune_ensemble
from avision_ros.visualization.progress import show_progress
from avision_ros.visualization.report import Report

# The default `max_distance` for a world, whose samples cover all its variation, unlike real images.
_SIMULATED_MAX_DISTANCE = 6.0

SETTINGS = (SegmenterSettings, TabletopSettings, TunerSettings, PoseSettings)


class TabletopProcessor(FrameProcessor):
    """Segments each frame and classifies its segments."""

    def __init__(self, config: Configuration, model: Path | None) -> None:
        self._segmenter, self._classifier = create_stages(config, model)

    @override
    def __call__(self, frame: Frame) -> Result:
        scene = self._segmenter.segment_image(frame.image)
        detections, views = self._classifier.detect(scene.segments), draw_scene_views(scene)
        return Result(frame.source, frame.stamp, detections=detections, views=views)


class TabletopPipeline(Pipeline):
    """Segmentation, hand-crafted features and a neuro-fuzzy classifier."""

    name = "tabletop"
    settings_classes = SETTINGS
    is_trainable = True

    @override
    def create_processor(self, config: Configuration, model: Path | None) -> TabletopProcessor:
        return TabletopProcessor(config, model)

    @override
    def apply_model_settings(self, config: Configuration, model: Path) -> Configuration:
        saved = TabletopClassifier.load(model).segmentation
        return config.with_fallbacks({f"features.{key}": value for key, value in saved})

    @override
    def create_classifier(self, config: Configuration, model: Path) -> ImageClassifier:
        """Label an image by its main segment."""
        segmenter, classifier = create_stages(config, model)

        def classify_image(image: Image) -> Detection:
            if segment := segmenter.find_main_segment(image):
                return classifier.detect([segment])[0]
            return Detection(None, 0.0, (0, 0, image.shape[1], image.shape[0]))

        return classify_image

    @override
    def train(self, data: Path, model: Path, config: Configuration) -> str:
        """Tune a classifier ensemble on `data`, in any form that `load_samples` accepts."""
        check_model_path(model)
        samples = load_samples(data, config)
        if len(labels := get_labels(samples)) < 2:
            raise UserError(f"{data} has objects of fewer than 2 labels; add another class.")
        settings = config[TunerSettings]
        if (
            _is_world(data)
            and settings.max_distance
            and not config.is_given("tuner", "max_distance")
        ):
            settings = settings.changed(max_distance=_SIMULATED_MAX_DISTANCE)
        tuning = tune_ensemble(
            to_arrays(samples, labels), settings, np.random.default_rng(config.seed)
        )
        back_up_model(model)
        TabletopClassifier(labels, config[SegmenterSettings], tuning.ensemble).save(model)
        report = Report(f"Tuning {model.name} on {data}", model.with_name(f"{model.name}.report"))
        report_tuning(report, samples, tuning)
        return (
            f"Saved {model}: {len(labels)} classes, from {tuning.kept.sum()} of {len(samples)} "
            f"samples. Report on the dropped samples: {report.save()}"
        )


PIPELINE = TabletopPipeline()


def create_stages(
    config: Configuration, model: Path | None
) -> tuple[Segmenter, TabletopClassifier]:
    """Load the classifier at `model`, or the shipped one for None, and its segmenter."""
    settings = config[SegmenterSettings]
    classifier = (
        TabletopClassifier.load(model)
        if model
        else TabletopClassifier.shipped(settings.feature_set)
    )
    return create_segmenter(config, classifier), classifier


def create_segmenter(config: Configuration, classifier: TabletopClassifier) -> Segmenter:
    """Create the segmenter that `classifier` was trained with, overridden by the given settings."""
    settings = config[SegmenterSettings]
    given = {key: value for key, value in settings if config.is_given(settings.section, key)}
    return Segmenter(
        classifier.segmentation.changed(**given | {"feature_set": classifier.feature_set})
    )


def load_samples(data: Path, config: Configuration) -> list[Sample]:
    """Load the feature samples of labelled objects.

    Parameters
    ----------
    data : Path
        Class directories, a CSV of features, or a world: a YAML file or a shipped world's name.
    config : Configuration

    Raises
    ------
    UserError
        If `data` does not exist, or no object is segmented in any image of a class.
    """
    segmenter = Segmenter(config[SegmenterSettings])
    if data.is_dir():
        classes = list_class_images(data)
        samples = list(extract_samples(classes, segmenter))
        if missing_labels := sorted(classes.keys() - set(get_labels(samples))):
            raise UserError(
                f"No object was found in any image of '{missing_labels[0]}'; show each on a plain"
                " table, or fit the segmenter with 'avision tune'."
            )
        return samples
    if not _is_world(data):
        return read_samples(data, FEATURE_NAMES[segmenter.settings.feature_set])
    if not (data.is_file() or (get_share_directory() / "worlds" / f"{data.name}.yaml").is_file()):
        raise UserError(
            f"{data} does not exist; give class directories, a features CSV or a world."
        )
    from avision_ros.tabletop.simulated_data import generate_samples  # Needs the `sim` extra.

    poses = generate_samples(str(data), segmenter, config[PoseSettings], config.seed)
    return list(show_progress(poses, "simulate"))


def _is_world(data: Path) -> bool:
    return not data.exists() or (data.is_file() and data.suffix.lower() in (".yaml", ".yml"))
