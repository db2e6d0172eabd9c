"""The explore pipeline offline: bottom-up attention and `ExplorePipeline`, frame by frame."""

import logging
from pathlib import Path
from typing import Any, override

from avision_ros.attention import NlookSettings
from avision_ros.attention.stage import Attention, AttentionSettings
from avision_ros.detection import Detector, DetectorSettings
from avision_ros.errors import UserError
from avision_ros.explore import (
    DetectorBackend,
    ExplorePipeline,
    ExploreSettings,
    RegionBackend,
    Step,
)
from avision_ros.explore.recogniser_backend import RecogniserBackend
from avision_ros.head.kinematics import Head
from avision_ros.head.robot_pose import RobotPoseSource
from avision_ros.head.settings import HeadSettings, get_inherited_values
from avision_ros.io.annotations.data_set import DataSet
from avision_ros.io.calibration import Calibration
from avision_ros.io.configuration import Configuration, read_parameter_file
from avision_ros.io.frames import Source
from avision_ros.pipelines import recognition
from avision_ros.pipelines.calibration import create_default_calibration
from avision_ros.pipelines.detection import apply_detector_settings, load_detector, train_detector
from avision_ros.pipelines.protocol import FrameProcessor, ImageClassifier, Pipeline
from avision_ros.pipelines.region_classifier import uses_detector
from avision_ros.recognition import FeatureSettings, Recogniser, RecogniserSettings
from avision_ros.recognition.crops import extract_crop, get_image_box
from avision_ros.records import SECOND, Box, Detection, Frame, Image, Result, compute_box_centre
from avision_ros.resources import find_resource
from avision_ros.retina.stage import RetinaSettings, RetinaStage

SETTINGS = (
    NlookSettings,
    AttentionSettings,
    ExploreSettings,
    HeadSettings,  # The `saccade` section, which `scene_memory` inherits.
    RetinaSettings,
    FeatureSettings,
    RecogniserSettings,
    DetectorSettings,
)

_ATTENTION_PERIOD = SECOND // 5  # The `attention` node's period in this pipeline.

_log = logging.getLogger(__name__)


class OfflineExplorer(FrameProcessor):
    """Feeds an `ExplorePipeline` as the nodes do, with its jobs run inline.

    Parameters
    ----------
    config : Configuration
    model : Detector, Recogniser or None
        With None, objects are still found and tracked, and all are unknown.
    head : Head, optional

    Attributes
    ----------
    pipeline : ExplorePipeline
    has_still_images : bool
        Whether each frame is processed on its own. `start` sets it.
    """

    has_object_map = True

    def __init__(
        self, config: Configuration, model: Detector | Recogniser | None, head: Head | None = None
    ) -> None:
        self.config, self._backend = config, create_backend(config, model)
        self.calibration: Calibration | None = None
        self.has_still_images = True
        self._attention = Attention(config[NlookSettings], config[AttentionSettings])
        self._attention_stamp = 0
        self._create_pipeline(head)

    @override
    def start(self, source: Source) -> None:
        """Begin a new map, with the camera, head, depth and poses of `source`."""
        settings, urdf = self.config[ExploreSettings], source.robot_description
        if urdf is None or self.config.is_given("scene_memory", "urdf"):
            head = Head.load(settings.urdf, settings.camera_frame)
        else:
            head = Head.from_urdf(urdf, settings.camera_frame)
        source.enable_geometry(settings.depth_topic, settings.odometry_topic)
        self.calibration, self.has_still_images = source.calibration, source.has_still_images
        self._create_pipeline(head)

    @override
    def __call__(self, frame: Frame) -> Result:
        if self.has_still_images:
            fixations = self._attention.step(frame)
            step = self.pipeline.process_still_image(frame, self._get_calibration(frame), fixations)
        else:
            step = self.step(frame)
        return Result(frame.source, frame.stamp, step.fixations, step.detections)

    def step(self, frame: Frame) -> Step:
        """Process the next frame of a stream."""
        fixations, age = None, frame.stamp - self._attention_stamp
        if not (frame.continues and 0 < age < 0.99 * _ATTENTION_PERIOD):
            fixations, self._attention_stamp = self._attention.step(frame), frame.stamp
        return self.pipeline.step(frame, self._get_calibration(frame), fixations)

    @override
    def create_scene_record(self) -> dict[str, Any]:
        """Return the map after the last frame, which `avision run` writes to `scene.json`."""
        return self.pipeline.create_scene_record()

    def _create_pipeline(self, head: Head | None) -> None:
        settings = self.config[ExploreSettings]
        self.pose_source = RobotPoseSource(head, settings)
        self.pipeline = ExplorePipeline(settings, self._backend, self.pose_source)

    def _get_calibration(self, frame: Frame) -> Calibration:
        height, width = frame.image.shape[:2]
        if self.calibration:
            try:
                return self.calibration.scale_to_size(width, height)
            except UserError as error:
                _log.warning("The calibration is not used: %s", error)
                self.calibration = None
        return create_default_calibration(frame.image)


class OfflineExplorePipeline(Pipeline):
    """Detection, tracking and mapping of the objects in a store. Training adds to the store."""

    name = "explore"
    settings_classes = SETTINGS
    is_trainable = True
    accepts_boxes = True

    @override
    def create_processor(self, config: Configuration, model: Path | None) -> OfflineExplorer:
        return create_processor(config, model)

    @override
    def apply_defaults(self, config: Configuration) -> Configuration:
        return apply_node_defaults(config)

    @override
    def apply_model_settings(self, config: Configuration, model: Path) -> Configuration:
        if _uses_detector(config):
            return apply_detector_settings(config, model)
        return recognition.PIPELINE.apply_model_settings(config, model)

    @override
    def train(self, data: Path, model: Path, config: Configuration) -> str:
        return train(data, model, config)

    @override
    def train_boxes(self, data_set: DataSet, model: Path, config: Configuration) -> str:
        return recognition.teach_labelled_boxes(data_set, model, config, has_vectors=False)

    @override
    def create_classifier(self, config: Configuration, model: Path) -> ImageClassifier:
        """Label an image by its first labelled detection."""
        explorer = create_processor(config, model)

        def classify_image(image: Image) -> Detection:
            unknown = Detection(None, 0.0, get_image_box(image))
            detections = explorer(Frame(image)).detections or [unknown]
            return max(detections, key=lambda detection: detection.label is not None)

        return classify_image


PIPELINE = OfflineExplorePipeline()


def create_backend(config: Configuration, model: Detector | Recogniser | None) -> RegionBackend:
    """Return the backend that labels objects with `model`."""
    if isinstance(model, Recogniser):
        return RecogniserBackend(model, config[RetinaSettings])
    return DetectorBackend(model) if model else RegionBackend()


def create_model(config: Configuration) -> Detector | Recogniser:
    """Create the detector or recogniser that `config` selects, with nothing taught."""
    if _uses_detector(config):
        return Detector(config[DetectorSettings])
    return Recogniser(config[FeatureSettings], config[RecogniserSettings])


def apply_node_defaults(config: Configuration) -> Configuration:
    """Return `config` with the values of `config/explore.yaml` for the settings not given."""
    node_parameters = read_parameter_file(find_resource("config", "explore", ".yaml"))
    return config.with_fallbacks(get_inherited_values(config)).with_fallbacks(
        {
            f"{cls.section}.{key}": value
            for cls in config.classes
            for key, value in node_parameters.get(cls.section, {}).items()
            if key in cls.model_fields
        }
    )


def create_processor(config: Configuration, model: Path | None) -> OfflineExplorer:
    """Create an explorer for the store at `model`. With None, it tracks every object as unknown."""
    config = apply_node_defaults(config)
    if model:
        config = PIPELINE.apply_model_settings(config, model)
    load_model = load_detector if _uses_detector(config) else recognition.load_recogniser
    return OfflineExplorer(config, load_model(config, model) if model else None)


def train(
    data: Path, model: Path, config: Configuration, max_image_count: int | None = None
) -> str:
    """Add a directory of labelled images to an object store.

    For the recogniser, the images are sampled through the retina, as its frames will be.

    Parameters
    ----------
    data : Path
        Contains one subdirectory per class.
    model : Path
        The store.
    config : Configuration
    max_image_count : int, optional
        The maximum number of images used from each class.

    Returns
    -------
    str
        A summary for the user.
    """
    if _uses_detector(config):
        return train_detector(data, model, config, max_image_count)
    retina_stage = RetinaStage(apply_node_defaults(config)[RetinaSettings])

    def crop_through_retina(image: Image, box: Box) -> Image:
        retina_stage.step(Frame(image), compute_box_centre(box))
        return extract_crop(retina_stage.render_gaze_view(), box)

    return recognition.teach_class_directories(
        data,
        model,
        config,
        config[ExploreSettings].teach_views,
        max_image_count,
        crop_through_retina,
    )


def _uses_detector(config: Configuration) -> bool:
    return uses_detector(config[FeatureSettings], config[RecogniserSettings])
