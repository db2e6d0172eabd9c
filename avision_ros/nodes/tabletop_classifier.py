"""The `tabletop_classifier` node: classifies segments, and computes a grasp pose on request."""

import math
import threading
import time
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from queue import Empty, Queue
from typing import Any

from geometry_msgs.msg import PointStamped, Pose, PoseStamped, Quaternion
from sensor_msgs.msg import PointCloud2

from avision_ros.errors import UserError
from avision_ros.head.head_state import HeadState
from avision_ros.head.kinematics import Head, Positions
from avision_ros.io.configuration import Configuration
from avision_ros.nodes.base import StageNode
from avision_ros.outcomes import Outcome, RequestError, Status
from avision_ros.pipelines.grasping import Position, View, find_grasp
from avision_ros.pipelines.lifting import Lifter
from avision_ros.pipelines.tabletop import create_stages
from avision_ros.records import SECOND, Fixation, Frame
from avision_ros.ros.messages.conversion import create_header, create_point_message
from avision_ros.ros.messages.point_clouds import create_fixations_message, read_features
from avision_ros.ros.node_settings import TabletopClassifierNodeSettings
from avision_ros.ros.qos import LATEST_QOS
from avision_ros.ros.services.requests import CancellableRequest, LabelRequest
from avision_ros.ros.services.server import ServiceServer
from avision_ros.ros.simulator.arm_commands import ArmCommandPublisher
from avision_ros.ros.topics.detection_output import DetectionOutput
from avision_ros.ros.topics.images import FrameBuffer
from avision_ros.ros.topics.joints import subscribe_head_description, subscribe_joint_states
from avision_ros.ros.topics.range_input import RangeInput
from avision_ros.settings import format_unknown_name
from avision_ros.tabletop.grasp import Grasp
from avision_ros.tabletop.model import TabletopClassifier
from avision_ros.tabletop.segments import Segment
from avision_ros.tabletop.settings import TabletopSettings

# A head that has not moved by then is already at its target, or is held.
_MAX_MOTION_LATENCY = SECOND // 2
_VIEW_TIMEOUT = 10.0  # Seconds.


class _GraspRequest(LabelRequest, CancellableRequest):
    """The arguments of `grasp`."""


class TabletopClassifierNode(StageNode):
    """Classifies each object on the table. `grasp` searches for one, and publishes its grasp pose.

    The pose lies on the table under the object, with x along its principal axis. It is in the
    head's base frame, and the reply gives the width across that axis. If the simulator has an arm
    and depth or stereo, the arm then lifts the object. No other arm is commanded.

    - Subscribes: `features`, `image` or `image/compressed`, `camera_info`, `joint_states`,
      `robot_description`, `right/camera_info`; during a `grasp`, depth and `right/image`.
    - Publishes: `results`, `detections`, `markers`, `tabletop_classifier/debug_image`,
      `fixations` (one per object), `gaze_target`, `grasp_pose`,
      `head_sim/arm_controller/joint_trajectory`.
    - Services: `grasp`, `cancel`.
    """

    OWN_SETTINGS = TabletopClassifierNodeSettings
    STAGE_SETTINGS = (TabletopSettings,)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        node_settings = self.config[TabletopClassifierNodeSettings]
        self._model = create_stages(
            self.config, Path(node_settings.model) if node_settings.model else None
        )[1]
        self._view_request: tuple[int, Queue[View]] | None = (
            None  # The earliest capture time of a requested view, and the queue that receives it.
        )
        self._grasp_lock = threading.Lock()
        self._cancel_event = threading.Event()  # Cancels the running grasp.
        self._request_id: str | None = None
        self._is_closing = False
        self._set_head(Head.load(TabletopClassifierNodeSettings.preset().urdf))
        subscribe_head_description(self, node_settings, self._set_head, self._on_head_error)
        self._arm = ArmCommandPublisher(self, self._cancel_event)
        self._lifter = Lifter(self._acquire_view, self._arm)
        subscribe_joint_states(self, self._on_joints)
        self._frames = FrameBuffer(self)
        self._range = RangeInput(
            self, self._frames.input, node_settings.depth_topic, node_settings.stereo_topic
        )
        self._output = DetectionOutput(self)
        self._fixation_publisher = self.create_output(PointCloud2, "fixations")
        self._gaze_target_publisher = self.create_output(PointStamped, "gaze_target")
        self._grasp_publisher = self.create_output(PoseStamped, "grasp_pose")
        self.create_subscription(PointCloud2, "features", self._on_features, LATEST_QOS)
        self._service_server = ServiceServer(self)
        self._service_server.offer_command("grasp", _GraspRequest, self._on_grasp)
        self._service_server.offer_command("cancel", CancellableRequest, self._on_cancel)

    @classmethod
    def get_implied_settings(cls, config: Configuration) -> dict[str, Any]:
        path = config[TabletopClassifierNodeSettings].model
        trained_settings = TabletopClassifier.load(path).segmentation if path else ()
        return {f"features.{key}": value for key, value in trained_settings}

    def configure(self) -> None:
        self._body.settings = self.config[TabletopClassifierNodeSettings]

    def close(self) -> None:
        self._is_closing = True
        self._cancel_event.set()
        self._service_server.close()

    def _set_head(self, head: Head) -> None:
        self._head, self._head_error = head, ""
        self._body = HeadState(head, self.config[TabletopClassifierNodeSettings])

    def _on_head_error(self, reason: str) -> None:
        """Keep classifying, since only `grasp` needs a head."""
        self._head_error = reason
        self.log_warning(reason)

    def _on_joints(self, stamp: int, positions: Positions) -> None:
        self._body.observe_joints(stamp, positions)
        self._arm.observe_joints(stamp, positions)

    def _on_features(self, cloud: PointCloud2) -> None:
        self._frames.request_frame(cloud.header, partial(self._classify_segments, cloud))

    def _classify_segments(self, cloud: PointCloud2, frame: Frame) -> None:
        features = read_features(cloud, self._model.descriptor)
        segments = list(map(Segment.from_vector, features.boxes.values(), features.vectors))
        detections, calibration = (
            self._model.detect(segments),
            self._frames.input.get_calibration(frame),
        )
        detections_by_id = dict(zip(features.boxes, detections, strict=True))
        self._output.publish(cloud.header, detections_by_id, features.rays, lambda: frame.image)
        fixations = [
            Fixation(*segment.centroid, max(segment.box[2:]) / 2, detection.score, key)
            for segment, (key, detection) in zip(segments, detections_by_id.items(), strict=True)
        ]
        self._fixation_publisher.publish(
            create_fixations_message(cloud.header, fixations, calibration)
        )
        body, request = self._body, self._view_request
        capture_time = body.observe_frame(replace(frame, arrival=self.get_time_ns()), calibration)
        camera, is_still = body.get_camera_pose(capture_time)
        if request and capture_time >= request[0] and is_still and body.has_geometry:
            positions = body.joints.interpolate_positions(capture_time)
            ranges = self._range.get_range(
                replace(frame, frame_id=frame.source.lstrip("/")), self._head, positions
            )
            if ranges:
                request[1].put(
                    View(segments, detections, calibration, camera, frame.image, *ranges)
                )

    def _on_cancel(self, request: CancellableRequest) -> str:
        if not self._grasp_lock.locked() or request.request_id not in (None, self._request_id):
            raise UserError("No such grasp is running.")
        self._cancel_event.set()
        return "Cancelled the grasp."

    def _on_grasp(self, request: _GraspRequest) -> Outcome:
        if request.label not in self._model.labels:
            message = format_unknown_name("object", request.label, self._model.labels)
            raise RequestError(Status.UNKNOWN_LABEL, message)
        if self._head_error:
            raise UserError(self._head_error)
        with self._grasp_lock:
            self._request_id = request.request_id
            if not self._is_closing:
                self._cancel_event.clear()
            self._range.enable_subscriptions()
            try:
                return self._find_and_lift(request.label)
            finally:
                self._range.disable_subscriptions()

    def _find_and_lift(self, label: str) -> Outcome:
        settings, has_arm = self.config[TabletopSettings], self._arm.is_available
        if has_arm:
            self._lifter.move_to_home()
        grasp = find_grasp(label, self._acquire_view, settings.search_places, settings)
        self._publish_grasp(grasp)
        values = dict(zip("xyz", grasp.position, strict=True), yaw=grasp.yaw, width=grasp.width)
        message = " ".join(f"{name}={value:.3f}" for name, value in values.items())
        status, is_lifted = Status.SUCCEEDED, False
        if has_arm and grasp.height is not None:
            try:
                self._lifter.lift_object(label, grasp, settings)
                is_lifted = True
            except RequestError as error:
                status, message = error.status, f"{error} It was found at {message}"
        details = asdict(grasp) | {"lifted": is_lifted}
        return Outcome(status, message, frame=self._head.base_frame, details=details)

    def _publish_grasp(self, grasp: Grasp) -> None:
        orientation = Quaternion(z=math.sin(grasp.yaw / 2), w=math.cos(grasp.yaw / 2))
        pose = Pose(position=create_point_message(grasp.position), orientation=orientation)
        frame = self._head.base_frame
        self._grasp_publisher.publish(
            PoseStamped(header=create_header(self.get_time_ns(), frame), pose=pose)
        )

    def _acquire_view(self, target: Position | None) -> View:
        if target:
            header = create_header(self.get_time_ns(), self._head.base_frame)
            self._gaze_target_publisher.publish(
                PointStamped(header=header, point=create_point_message(target))
            )
        views: Queue[View] = Queue()
        self._view_request = self.get_time_ns() + (_MAX_MOTION_LATENCY if target else 0), views
        try:
            deadline = time.monotonic() + _VIEW_TIMEOUT
            while time.monotonic() < deadline:
                if self._cancel_event.is_set():
                    raise RequestError(Status.CANCELLED, "The grasp was cancelled.")
                with suppress(Empty):
                    return views.get(timeout=0.1)
            raise RequestError(
                Status.NO_FRAMES,
                f"No frame from a stationary head within {_VIEW_TIMEOUT:g} s; check "
                "image_topic, joint_states and the URDF.",
            )
        finally:
            self._view_request = None
