"""The retina pipeline: attention selects the fixations, and a CNN classifies the glimpses."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, override

import numpy as np

from avision_ros.attention import NlookSettings
from avision_ros.attention.stage import Attention, AttentionSettings
from avision_ros.errors import UserError
from avision_ros.io.configuration import Configuration
from avision_ros.io.model_files import back_up_model
from avision_ros.pipelines.protocol import FrameProcessor, ImageClassifier, Pipeline
from avision_ros.records import Array, Detection, Fixation, Frame, Image, Result
from avision_ros.retina import Glimpse
from avision_ros.retina.backbone import Backbone
from avision_ros.retina.classifier import Classifier, ClassifierSettings, RetinaModel
from avision_ros.retina.datasets import (
    LabelledImage,
    ScanPath,
    balance_fixation_counts,
    compute_network_inputs,
    find_labelled_images,
    resize_shorter_side,
    select_held_out,
)
from avision_ros.retina.glimpse import create_fovea_fixation
from avision_ros.retina.stage import GEOMETRY_SETTINGS, RetinaSettings, RetinaStage
from avision_ros.retina.training_settings import TrainingSettings
from avision_ros.retina.view_renderer import ViewRenderer
from avision_ros.settings import PRESETS
from avision_ros.visualization.progress import show_progress

if TYPE_CHECKING:
    from avision_ros.retina.training import TrainingResult


class RetinaAttentionSettings(AttentionSettings):
    """The retina's attention settings, in which `method` defaults to SIFT."""

    presets: ClassVar = {preset: {"method": "sift"} for preset in PRESETS}


SETTINGS = (
    RetinaSettings,
    NlookSettings,
    RetinaAttentionSettings,
    ClassifierSettings,
    TrainingSettings,
)


class FixationLoop:
    """Alternates between sampling with the retina and selecting the next fixation by attention."""

    def __init__(self, config: Configuration) -> None:
        self.retina_stage = RetinaStage(config[RetinaSettings])
        self._attention = Attention(config[NlookSettings], config[RetinaAttentionSettings])
        settings = self.retina_stage.settings
        # Resizing each image to the retina is faster than fitting a retina to each image.
        self.shorter_side = (
            settings.create_retina().field if settings.fit and not settings.field else 0
        )

    def generate_glimpses(
        self, frame: Frame, fixation_count: int
    ) -> Iterator[tuple[Glimpse, float]]:
        """Yield `fixation_count` glimpses of `frame`, each with the saliency of its fixation."""
        for index in range(fixation_count):
            frame = replace(frame, continues=True) if index else frame
            if frame.continues and self.retina_stage.needs_fixations():
                self.retina_stage.select_gaze(
                    self._attention.step(Frame(self.retina_stage.render_gaze_view()))
                )
            yield self.retina_stage.step(frame), self.retina_stage.saliency

    def scan_images(self, images: Sequence[LabelledImage], counts: Sequence[int]) -> list[ScanPath]:
        """Return the scan path of each image, with the corresponding number of fixations."""
        scans = []
        for image, fixation_count in zip(show_progress(images, "Scanning"), counts, strict=True):
            glimpses = self.generate_glimpses(
                Frame(image.read_cropped(self.shorter_side)), fixation_count
            )
            points = [glimpse.fixation for glimpse, _ in glimpses]
            scans.append(ScanPath(image, self.shorter_side, points))
        return scans


class RetinaProcessor(FrameProcessor):
    """Makes several fixations on a still image, and one on each later video frame."""

    def __init__(self, config: Configuration, model: Path | None) -> None:
        self._settings = config[ClassifierSettings]
        self._classifier: Classifier | None
        self._loop, self._classifier = (
            _create_stages(config, model) if model else (FixationLoop(config), None)
        )

    @override
    def __call__(self, frame: Frame) -> Result:
        stage = self._loop.retina_stage
        fixations: list[Fixation] = []
        detections = None
        is_scan = stage.settings.follow and not frame.continues
        glimpses = self._loop.generate_glimpses(frame, self._settings.fixations if is_scan else 1)
        for index, (glimpse, saliency) in enumerate(glimpses):
            fixations.append(
                create_fovea_fixation(glimpse.fixation, glimpse.retina.field, saliency, index)
            )
            if self._classifier:
                continues = frame.continues or index > 0
                detections = [self._classifier.step(glimpse, frame.stamp, continues)]
        views = {
            "back-projection": glimpse.backprojection(),
            "cortical": glimpse.cortical(),
            stage.settings.ganglion_cell: stage.render_ganglion_view(),
        }
        return Result(frame.source, frame.stamp, fixations, detections, views)


class RetinaPipeline(Pipeline):
    """The software retina, with an optional classifier of cortical images."""

    name = "retina"
    settings_classes = SETTINGS
    is_trainable = True

    @override
    def create_processor(self, config: Configuration, model: Path | None) -> RetinaProcessor:
        return RetinaProcessor(config, model)

    @override
    def apply_model_settings(self, config: Configuration, model: Path) -> Configuration:
        saved = RetinaModel.load(model).get_retina_settings(model).items()
        return config.with_fallbacks({f"retina.{key}": value for key, value in saved})

    @override
    def create_classifier(self, config: Configuration, model: Path) -> ImageClassifier:
        """Label an image by the evidence accumulated over its fixations."""
        loop, classifier = _create_stages(config, model)

        def classify_image(image: Image) -> Detection:
            frame = Frame(resize_shorter_side(image, loop.shorter_side))
            glimpses = loop.generate_glimpses(frame, classifier.settings.fixations)
            for index, (glimpse, _) in enumerate(glimpses):
                detection = classifier.step(glimpse, continues=index > 0)
            return replace(detection, box=(0, 0, image.shape[1], image.shape[0]))

        return classify_image

    @override
    def train(self, data: Path, model: Path, config: Configuration) -> str:
        """Train the CNN. If interrupted, it saves the best epoch as `MODEL.unfinished`."""
        RetinaModel.check_savable(model)
        from avision_ros.retina.training import TrainingInterrupt  # Fails early without torch.

        images, renderer = find_labelled_images(data), create_view_renderer(config)
        scans, labels = create_training_scans(images, config), list_labels(images)
        geometry = config[RetinaSettings].model_dump(include=GEOMETRY_SETTINGS)
        try:
            inputs = compute_network_inputs(scans, renderer, "cortical")
            result = train_on_scans(scans, inputs, config)
        except TrainingInterrupt as interrupt:
            checkpoint_path = model.with_name(f"{model.name}.unfinished")
            RetinaModel(interrupt.best.network, labels, renderer, geometry).save(checkpoint_path)
            message = f"The best epoch so far is saved as {checkpoint_path}."
            raise KeyboardInterrupt(message) from None
        back_up_model(model)
        RetinaModel(result.network, labels, renderer, geometry).save(model)
        return (
            f"Trained on {len(scans)} images of {len(labels)} classes. After epoch "
            f"{result.epochs}, the accuracy on held-out fixations is {result.accuracy:.1%}."
        )


PIPELINE = RetinaPipeline()


def _create_stages(config: Configuration, model: Path) -> tuple[FixationLoop, Classifier]:
    classifier = Classifier(RetinaModel.load(model), config[ClassifierSettings])
    return FixationLoop(PIPELINE.apply_model_settings(config, model)), classifier


def create_training_scans(images: Sequence[LabelledImage], config: Configuration) -> list[ScanPath]:
    """Return the images' scan paths, with fixation counts that balance the classes."""
    labels, settings = [image.label for image in images], config[TrainingSettings]
    # Raises UserError for a class with too few images, before the slow scan.
    select_held_out(labels, settings.validation, config.seed)
    return FixationLoop(config).scan_images(
        images, balance_fixation_counts(labels, settings.training_fixations)
    )


def list_labels(images: Sequence[LabelledImage]) -> list[str]:
    """Return the distinct labels in the order of the network's outputs."""
    return sorted({image.label for image in images})


def train_on_scans(
    scans: Sequence[ScanPath], inputs: Array, config: Configuration
) -> "TrainingResult":
    """Train the classification network. Validation holds out whole images.

    Parameters
    ----------
    scans : sequence of ScanPath
    inputs : ndarray, shape (fixations, ...)
        From `compute_network_inputs` for `scans`.
    config : Configuration

    Returns
    -------
    TrainingResult

    Raises
    ------
    UserError
        If there is only one class, or every class has only one image.
    """
    from avision_ros.retina.training import train_network

    settings, labels = config[TrainingSettings], [scan.labelled_image.label for scan in scans]
    counts = [len(scan.fixations) for scan in scans]
    classes = np.unique(labels, return_inverse=True)[1].repeat(counts)
    is_validation = select_held_out(labels, settings.validation, config.seed).repeat(counts)
    return train_network(inputs, classes, is_validation, settings, config.seed)


def create_view_renderer(config: Configuration) -> ViewRenderer:
    """Create the renderer of the network's inputs, with the backbone that `trunk` names."""
    retina, settings = config[RetinaSettings].create_retina(), config[TrainingSettings]
    if settings.input_side:
        retina = replace(retina, cortex_pixels=settings.input_side**2)
    if not settings.trunk:
        return ViewRenderer(retina, settings.sharpen)
    from avision_ros.recognition import FeatureSettings, networks  # Exports and caches the graph.

    encoder = {
        "encoder": settings.trunk,
        "layer": settings.layer,
        "weights": settings.weights,
        "input_size": settings.input_side,
    }
    source = networks.Network(FeatureSettings.from_values(encoder))
    if not source.is_torch_model:
        raise UserError(f"The trunk cannot be {settings.trunk}; give a timm model's name.")
    return ViewRenderer(
        retina, settings.sharpen, Backbone(Path(str(source.load_graph())).read_bytes())
    )
