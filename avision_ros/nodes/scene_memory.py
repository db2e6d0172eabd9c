"""The `scene_memory` node: runs the explore pipeline on each frame."""

import time
from collections import deque
from importlib.util import find_spec
from typing import Any

import numpy as np
from geometry_msgs.msg import PointStamped
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Bool, Header

from avision_ros.dashboard.image_stream import RateLimiter
from avision_ros.detection import DetectorSettings
from avision_ros.errors import UserError
from avision_ros.explore import ExplorePipeline, ExploreSettings, HeadCommand
from avision_ros.head.pose_source import CameraPose
from avision_ros.io.calibration import Calibration
from avision_ros.io.configuration import Configuration
from avision_ros.nodes.base import StageNode
from avision_ros.pipelines.region_classifier import resolve_store_path, uses_detector
from avision_ros.pipelines.worker import create_background_executor
from avision_ros.recognition import FeatureSettings, RecogniserSettings
from avision_ros.records import Array, Fixation, Frame
from avision_ros.ros.explore.backend import SceneBackend
from avision_ros.ros.explore.local_backend import LocalBackend
from avision_ros.ros.explore.map_output import MapOutput
from avision_ros.ros.explore.pause_service import PauseService
from avision_ros.ros.explore.remote_backend import RemoteBackend
from avision_ros.ros.explore.services import SceneServices
from avision_ros.ros.messages.conversion import create_header, create_point_message
from avision_ros.ros.messages.point_clouds import read_fixations
from avision_ros.ros.node_settings import SceneMemoryNodeSettings
from avision_ros.ros.qos import LATCHED_QOS, LATEST_QOS
from avision_ros.ros.services.server import ServiceServer
from avision_ros.ros.topics.detection_output import DetectionOutput
from avision_ros.ros.topics.posed_frame_input import PosedFrameInput
from avision_ros.threads import limit_blas_to_one_thread

_STORE_NODES = ("scene_memory", "recogniser", "features")


class SceneMemoryNode(StageNode):
    """Tracks objects in every frame, maintains the object map, selects the gaze, and learns labels.

    The detector runs on a background thread. With `backend: recogniser`, the `retina`, `features`
    and `recogniser` nodes label the objects instead. The map is saved beside the store, as
    `<store>.map.npz`. While `saccade/ready` is false, or no joint states arrive, the gaze moves
    within the image.

    - Subscribes: `image` or `image/compressed`, `camera_info`, depth, `joint_states`,
      `robot_description`, TF, odometry, `fixations`, `saccade/ready`, `saccade/target`,
      `recogniser/answers`.
    - Publishes, for each frame: `results`, `detections`, `instance_mask`,
      `scene_memory/debug_image`, `gaze_target`, `pursuit_target`, `looks`.
    - Publishes, five times a second: `scene`, `detections_3d`, `/tf`, `markers`, `object_cloud`,
      `top_down`. On request: `grasp_pose`, `scene_memory/paused`.
    - Services: `find`, `cloud`, `grasp`, `look`, `follow`, `select`, `deselect`, `teach`,
      `correct`, `reject`, `cancel`, `ask`, `scene`, `pause`, `list`, `views`, `history`, `forget`,
      `rename`, `remove_view`, `undo`, `purge`.
    - Actions, where `avision_ros_interfaces` is installed: `find`, `teach`.
    """

    OWN_SETTINGS = SceneMemoryNodeSettings
    STAGE_SETTINGS = (ExploreSettings, DetectorSettings)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        node_settings, settings = self.config[SceneMemoryNodeSettings], self.config[ExploreSettings]
        store = resolve_store_path(node_settings.model, self.get_namespace())
        self._fixations: list[Fixation] | None = None  # Not yet passed to the pipeline.
        self._sent_points: deque[Array] = deque(maxlen=64)  # A pursuit sends one for each frame.
        self._rate_limiter, self._worker = RateLimiter(), create_background_executor()
        self._input = PosedFrameInput(
            self, settings, self._process_frame, node_settings.sync_timeout
        )
        self._backend: SceneBackend = (
            LocalBackend(self, store, self._worker)
            if node_settings.backend == "detector"
            else RemoteBackend(self)
        )
        map_path = store.with_name(f"{store.name}.map.npz")
        self._pipeline = pipeline = ExplorePipeline(
            settings, self._backend, self._input.pose_source, self._worker, map_path
        )
        self._frame_output, self._map_output = DetectionOutput(self), MapOutput(self, pipeline)
        self._gaze_targets = self.create_output(PointStamped, "gaze_target")
        self._pursuit_targets = self.create_output(PointStamped, "pursuit_target")
        self.create_subscription(PointCloud2, "fixations", self._on_fixations, LATEST_QOS)
        self.create_subscription(PointStamped, "saccade/target", self._on_saccade, LATEST_QOS)
        ready = self.create_subscription(Bool, "saccade/ready", self._on_ready, LATCHED_QOS)
        self.create_steady_timer(0.5, lambda: self._check_saccade_node(ready.topic_name))
        self._service_server = ServiceServer(self)
        self._scene_services = SceneServices(
            self, self._service_server, pipeline, self._backend, self._map_output
        )
        self._pause = PauseService(self, self._service_server, pipeline)
        self._actions = None
        if find_spec("avision_ros_interfaces"):
            from avision_ros.ros.explore.actions import SceneActions

            self._actions = SceneActions(self, self._service_server, self._scene_services)

    @classmethod
    def get_implied_settings(cls, config: Configuration) -> dict[str, Any]:
        """Derive `backend` from the recogniser's `naming`, and give all nodes the same store."""
        is_detector = uses_detector(config[FeatureSettings], config[RecogniserSettings])
        values = {"scene_memory.backend": "detector" if is_detector else "recogniser"}
        stores = (config.values.get(node, {}).get("model") for node in _STORE_NODES)
        store = next(filter(None, stores), None)
        return values | {f"{node}.model": store for node in _STORE_NODES if store}

    @classmethod
    def get_unused_nodes(cls, config: Configuration) -> set[str]:
        is_detector = config[SceneMemoryNodeSettings].backend == "detector"
        return {"features", "recogniser"} if is_detector else set()

    def configure(self) -> None:
        self._pipeline.settings = self._input.pose_source.settings = self.config[ExploreSettings]
        self._input.sync_timeout = self.config[SceneMemoryNodeSettings].sync_timeout
        self._backend.configure()

    def close(self) -> None:
        self._pause.close()  # Cancels the running requests, and rejects new ones.
        self._backend.stop_waiting()
        self._service_server.close()
        self._worker.shutdown()
        if self._actions:
            self._actions.close()
        if self._backend.is_ready:  # Otherwise the store, and so the map, may be another node's.
            self._pipeline.close()
        self._backend.close()

    @limit_blas_to_one_thread()
    def _process_frame(self, header: Header, frame: Frame, calibration: Calibration) -> None:
        pipeline, previous_view = self._pipeline, self._pipeline.view
        rate = self.config[SceneMemoryNodeSettings].rate
        if not self._rate_limiter.try_acquire(time.monotonic(), rate):
            return
        self._backend.calibration, fixations, self._fixations = calibration, self._fixations, None
        step, view = pipeline.step(frame, calibration, fixations), pipeline.view
        if pipeline.paused:
            return
        if view and step.command:
            self._publish_command(step.command, view.pose)
        detections = {detection.id or 0: detection for detection in step.detections}
        self._frame_output.publish(header, detections, {}, lambda: frame.image, step.fixations)
        if view is not previous_view:  # A frame without a pose is not processed.
            self._map_output.publish_mask(header)
        if step.classification_request and (
            pipeline.scene.scheduler.is_idle or not self._backend.needs_request_topic
        ):
            self._backend.publish_request(frame, *step.classification_request)

    def _publish_command(self, command: HeadCommand, pose: CameraPose) -> None:
        if pose.head:
            header = create_header(pose.capture_time, pose.head.base_frame)
            publisher = self._pursuit_targets if command.is_smooth else self._gaze_targets
            self._sent_points.append(command.point)
            publisher.publish(
                PointStamped(header=header, point=create_point_message(command.point))
            )

    def _on_fixations(self, cloud: PointCloud2) -> None:
        try:
            self._fixations = read_fixations(cloud)[0]
        except UserError as error:
            self.log_warning(f"Skipped a message on fixations: {error}")

    def _on_saccade(self, target: PointStamped) -> None:
        """Dwell on the target of an external saccade, such as a click in rviz."""
        point = np.array([target.point.x, target.point.y, target.point.z])
        is_own = any(np.allclose(point, sent) for sent in self._sent_points)
        if not (is_own or self._pipeline.paused):
            self._pipeline.look_at_point(point)

    def _on_ready(self, ready: Bool) -> None:
        self._pipeline.can_command_head = ready.data

    def _check_saccade_node(self, topic: str) -> None:
        if not self.count_publishers(topic):
            self._pipeline.can_command_head = False
