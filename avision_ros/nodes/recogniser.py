"""The `recogniser` node: classifies feature vectors, and offers the teach services."""

import threading
import time
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from sensor_msgs.msg import PointCloud2

from avision_ros.io.configuration import Configuration
from avision_ros.nodes.base import StageNode
from avision_ros.outcomes import Outcome, RequestError, Status
from avision_ros.pipelines.region_classifier import (
    WHOLE_IMAGE_ID,
    RegionClassifier,
    load_recognition_settings,
    resolve_store_path,
    uses_detector,
)
from avision_ros.pipelines.teaching import Teacher
from avision_ros.pipelines.worker import create_background_executor
from avision_ros.recognition import FeatureSettings, Recogniser, RecogniserSettings
from avision_ros.records import Detection, Frame, Image, Point
from avision_ros.ros.diagnostics import STALE_TIMEOUT
from avision_ros.ros.explore.classification_services import ClassificationServices
from avision_ros.ros.messages.point_clouds import read_features
from avision_ros.ros.node_settings import RecogniserNodeSettings
from avision_ros.ros.qos import LATEST_QOS
from avision_ros.ros.services.library import LibraryServices
from avision_ros.ros.services.requests import (
    CancellableRequest,
    CorrectRequest,
    RejectRequest,
    TeachRequest,
)
from avision_ros.ros.services.server import ServiceServer
from avision_ros.ros.topics.detection_output import DetectionOutput
from avision_ros.ros.topics.images import FrameBuffer

if TYPE_CHECKING:
    from avision_ros.pipelines.scene_labeller import SceneLabeller

_OPTICAL_AXIS = np.array([0.0, 0.0, 1.0])


class TeachingFeatureSettings(FeatureSettings):
    """The feature settings for teaching, which must equal those of the `features` node."""

    section = "recogniser"


class RecogniserNode(StageNode):
    """Labels each region, and learns new labels. Every change is saved before its reply.

    Once an object has been taught from a scene, the detector searches the frames and labels the
    regions, with the settings saved in the store; see `naming`.

    With `on_looks`, it is the backend of `scene_memory`: each request is classified independently,
    and `results` and every service move under `recogniser/`. It then also publishes
    `recogniser/answers`, and offers the services `start_session`, `finish_session`,
    `cancel_session`, `correct_look` and `reject_look`.

    - Subscribes: `features`, `image` or `image/compressed`.
    - Publishes: `results`, `detections`, `markers`, `recogniser/debug_image`.
    - Services: `teach`, `correct`, `reject`, `cancel`, `forget`, `rename`, `list`, `ask`,
      `views`, `history`, `remove_view`, `undo`, `purge`.
    """

    OWN_SETTINGS = RecogniserNodeSettings
    STAGE_SETTINGS = (RecogniserSettings, TeachingFeatureSettings)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._store = resolve_store_path(
            self.config[RecogniserNodeSettings].model, self.get_namespace()
        )
        self._recogniser = Recogniser.open(self._store, *self._get_settings())
        self.get_logger().info(f"{self._store} holds {len(self._recogniser.labels)} objects.")
        self._is_on_request = self.config[RecogniserNodeSettings].on_looks
        self._classifier = RegionClassifier(self._recogniser, regions_only=self._is_on_request)
        self._labeller: SceneLabeller | None = None
        self._search_worker, self._detector_lock = create_background_executor(), threading.Lock()
        self._update_detector()
        has_detector = not self._is_on_request and uses_detector(*self._get_settings())
        segment = self._segment_point if has_detector else None
        self._teacher = Teacher(self._recogniser, self._classifier, segment, self._update_detector)
        self._frames = FrameBuffer(self, on_request=self._is_on_request)
        prefix = "recogniser/" if self._is_on_request else ""
        self._output = DetectionOutput(self, prefix)
        self.create_subscription(PointCloud2, "features", self._on_features, LATEST_QOS)
        self._service_server = ServiceServer(self)
        self._service_server.offer_command(f"{prefix}teach", TeachRequest, self._on_teach)
        self._service_server.offer_command(f"{prefix}correct", CorrectRequest, self._on_correct)
        self._service_server.offer_command(f"{prefix}reject", RejectRequest, self._on_reject)
        self._service_server.offer_command(f"{prefix}cancel", CancellableRequest, self._on_cancel)
        self._service_server.offer_trigger(f"{prefix}ask", self._on_ask)
        LibraryServices(
            self._service_server, self._recogniser, prefix, lambda _: self._update_detector()
        )
        self._classification_services = (
            ClassificationServices(self, self._service_server, self._recogniser)
            if self._is_on_request
            else None
        )

    @classmethod
    def get_implied_settings(cls, config: Configuration) -> dict[str, Any]:
        values = config.values.get("features", {})
        return {
            f"recogniser.{key}": values[key]
            for key in FeatureSettings.model_fields
            if key in values
        }

    def configure(self) -> None:
        self._recogniser.settings = self._get_settings()[1]

    def close(self) -> None:
        self._teacher.close()
        self._service_server.close()
        self._search_worker.shutdown()
        self._recogniser.close()

    def _get_settings(self) -> tuple[FeatureSettings, RecogniserSettings]:
        values = self.config.values.get("recogniser", {})
        config = replace(self.config, values={"features": values, "recogniser": values})
        return load_recognition_settings(config, self._store)

    def _update_detector(self) -> None:
        """Copy the taught objects to the detector, if it is used. It is loaded on first use."""
        is_used = not self._is_on_request and uses_detector(*self._get_settings())
        if is_used and (self._classifier.label_regions or self._classifier.has_scene_samples):
            with self._detector_lock:
                labeller = self._load_labeller()
                labeller.update_objects(self._recogniser)
                self._classifier.label_regions = labeller.label_frame
                self._classifier.verify_box = labeller.detector.verify
                self._classifier.invalidate_labels()

    def _load_labeller(self) -> "SceneLabeller":
        if self._labeller is None:
            from avision_ros.pipelines.scene_labeller import SceneLabeller  # Imports Numba.

            self._labeller = SceneLabeller.load(self._store, self._search_worker)
        return self._labeller

    def _segment_point(self, image: Image, point: Point) -> Detection:
        with self._detector_lock:
            detector = self._load_labeller().detector
        return detector.segment(image, [point])

    def _on_features(self, cloud: PointCloud2) -> None:
        self._frames.request_frame(cloud.header, partial(self._classify_regions, cloud))

    def _classify_regions(self, cloud: PointCloud2, frame: Frame) -> None:
        features = read_features(cloud, self._recogniser.extractor.descriptor)
        frame = replace(frame, continues=not self._is_on_request)
        detections = self._classifier.step(frame, features.boxes, features.vectors)
        self._teacher.add_frame(frame, features.boxes)
        if self._classification_services:
            self._classification_services.publish_results(cloud.header, frame, detections)
        rays = {**features.rays, WHOLE_IMAGE_ID: _OPTICAL_AXIS}
        self._output.publish(cloud.header, detections, rays, lambda: frame.image)

    def _on_teach(self, request: TeachRequest) -> Outcome:
        target = request.box or request.where if request.region is None else request.region
        limits = request.seconds, request.views
        return self._teacher.teach(request.label, target, *limits, request.request_id)

    def _on_correct(self, request: CorrectRequest) -> Outcome:
        self._check_frames()
        return self._teacher.correct(request.label, request.region)

    def _on_reject(self, request: RejectRequest) -> str:
        self._check_frames()
        return self._teacher.reject(request.region)

    def _on_cancel(self, request: CancellableRequest) -> str:
        return self._teacher.cancel(request.request_id)

    def _check_frames(self) -> None:
        if self.health.is_stale(time.monotonic()):
            message = (
                f"No frames processed in the last {STALE_TIMEOUT:g} s; check image_topic and "
                "the `features` node."
            )
            raise RequestError(Status.NO_FRAMES, message)

    def _on_ask(self) -> tuple[bool, str]:
        if self._recogniser.labels and self.health.is_stale(time.monotonic()):
            return False, "no region"
        return self._teacher.ask()
