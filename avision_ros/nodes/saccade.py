"""The `saccade` node: converts fixations, gaze targets and pursuit targets to head commands."""

from collections import deque
from typing import Any

import numpy as np
from geometry_msgs.msg import PointStamped
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Bool
from std_srvs.srv import SetBool
from visualization_msgs.msg import Marker, MarkerArray

from avision_ros.errors import UserError
from avision_ros.head.kinematics import Head, Positions
from avision_ros.head.response_monitor import ResponseMonitor
from avision_ros.head.saccades import Saccade, Saccades, SaccadeSettings
from avision_ros.head.settings import get_inherited_values
from avision_ros.io.configuration import Configuration
from avision_ros.nodes.base import StageNode
from avision_ros.records import Array
from avision_ros.ros.messages import markers
from avision_ros.ros.messages.conversion import create_header, create_point_message, get_stamp
from avision_ros.ros.messages.point_clouds import estimate_angular_radii, read_fixations
from avision_ros.ros.node_settings import SaccadeNodeSettings
from avision_ros.ros.qos import LATCHED_QOS, LATEST_QOS
from avision_ros.ros.services.hold_state import HoldState
from avision_ros.ros.topics.joints import (
    HeadCommandPublisher,
    subscribe_head_description,
    subscribe_joint_states,
)
from avision_ros.ros.topics.point_transformer import PointTransformer
from avision_ros.ros.topics.publishing import publish_if_subscribed


class SaccadeNode(StageNode):
    """Turns the head from one fixation to the next, or to a target point.

    While it is held, or images or joint states are stale, it stops the current motion and sends no
    commands; `/diagnostics` gives the reason. If the controller ignores a command, the node is not
    ready until the joints move again. Unless `urdf` is set, the `robot_description` topic
    overrides the default URDF.

    - Subscribes: `fixations`, `joint_states`, `gaze_target` and rviz's `clicked_point` (a point to
      look at), `pursuit_target` (the positions of a moving object), `robot_description`.
    - Publishes: `head_controller/joint_trajectory`, `saccade/target` (the current saccade's goal),
      `saccade/ready` (latched; whether a gaze target would move the head), `markers`.
    - Services: `hold`.
    """

    OWN_SETTINGS = SaccadeNodeSettings
    STAGE_SETTINGS = (SaccadeSettings,)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        settings = self.config[SaccadeSettings]
        self._hold, self._head_error = HoldState(self.get_namespace(), settings.held), ""
        default_settings = SaccadeSettings.preset()
        self._stage = Saccades(
            Head.load(default_settings.urdf), default_settings
        )  # Stays held until a valid head is loaded.
        self._commands = HeadCommandPublisher(self, self.config[SaccadeNodeSettings].only_simulator)
        subscribe_head_description(self, settings, self._set_head, self._on_head_error)
        self._point_transformer = PointTransformer(self)
        self._scan_path: deque[Array] = deque(maxlen=12)
        self._target_publisher = self.create_output(PointStamped, "saccade/target")
        self._ready_publisher, self._is_ready = (
            self.create_output(Bool, "saccade/ready", LATCHED_QOS),
            False,
        )
        self._ready_publisher.publish(Bool(data=False))
        self._marker_publisher = self.create_output(MarkerArray, "markers")
        subscribe_joint_states(self, self._on_joints)
        self.create_subscription(PointCloud2, "fixations", self._on_fixations, LATEST_QOS)
        for topic in ("gaze_target", "clicked_point"):
            self.create_subscription(PointStamped, topic, self._on_gaze_target, LATEST_QOS)
        self.create_subscription(
            PointStamped, "pursuit_target", self._on_pursuit_target, LATEST_QOS
        )
        self.create_service(SetBool, "hold", self._on_hold)
        self.create_steady_timer(0.1, self._update_readiness)
        if self._hold.is_held:
            self.get_logger().info("The head is held; `avision release` lets it move.")

    @classmethod
    def get_implied_settings(cls, config: Configuration) -> dict[str, Any]:
        return get_inherited_values(config)

    def configure(self) -> None:
        self._stage.settings = self.config[SaccadeSettings]

    def close(self) -> None:
        self._stage.blocked(self.get_time_ns())
        self._send_saccade(self._stage.stop())
        self._publish_ready(is_ready=False)

    def _set_head(self, head: Head) -> None:
        self._stage = Saccades(head, self.config[SaccadeSettings].changed(held=self._hold.is_held))
        self._head_error, self._commands.monitor = "", ResponseMonitor()

    def _on_head_error(self, reason: str) -> None:
        """Hold the head but keep running, since the other nodes work without a head."""
        self._head_error = reason
        self._stage.set_held(True)
        self.get_logger().warning(reason)

    def _on_joints(self, stamp: int, positions: Positions) -> None:
        self._stage.observe_joints(stamp, positions)
        self._commands.monitor.observe_joints(stamp, positions)

    def _on_fixations(self, cloud: PointCloud2) -> None:
        with self.processing(cloud.header):
            head, frame = self._stage.head, cloud.header.frame_id
            if frame in head.optical_frames and frame != head.camera_frame:
                raise UserError(
                    f"The fixations are in {frame}, not {head.camera_frame}; set camera_frame."
                )
            fixations, rays = read_fixations(cloud)
            radii, saliencies = (
                estimate_angular_radii(fixations, rays),
                [f.saliency for f in fixations],
            )
            stamp = get_stamp(cloud.header)
            self._send_saccade(
                self._stage.observe_fixations(stamp, rays, radii, saliencies, self.get_time_ns())
            )
            self.health.clock_offset = self._stage.clock_offset

    def _on_gaze_target(self, point: PointStamped) -> None:
        try:
            position, frame = self._point_transformer.transform_to_head(self._stage.head, point)
            self._send_saccade(self._stage.look_at(position, frame, self.get_time_ns()))
        except UserError as error:
            self.log_warning(f"Rejected a gaze target: {error}")

    def _on_pursuit_target(self, point: PointStamped) -> None:
        try:
            position, frame = self._point_transformer.transform_to_head(self._stage.head, point)
            self._send_saccade(
                self._stage.pursue(position, frame, get_stamp(point.header), self.get_time_ns())
            )
        except UserError as error:
            self.log_warning(f"Rejected a pursuit target: {error}")

    def _on_hold(self, request: SetBool.Request, _: SetBool.Response) -> SetBool.Response:
        if self._head_error and not request.data:
            return SetBool.Response(success=False, message=self._head_error)
        self._stage.set_held(request.data)
        self._update_readiness()
        warning = self._hold.set_held(request.data)
        state = "The head is held." if request.data else f"Released. {self.health.problem}".strip()
        return SetBool.Response(success=True, message=f"{state} {warning}".strip())

    def _update_readiness(self) -> None:
        block_reason = self._stage.blocked(self.get_time_ns())
        fault = self._commands.describe_fault()
        unresponsive_joints = self._commands.monitor.unresponsive_joints
        if unresponsive_joints and self._stage.is_responsive:
            self.get_logger().warning(fault)
        self._stage.is_responsive = not unresponsive_joints
        self._send_saccade(self._stage.probe_joints(unresponsive_joints, self.get_time_ns()))
        self.health.problem = self._head_error or block_reason or fault
        self._publish_ready(is_ready=not self.health.problem)
        if block_reason:
            self._send_saccade(self._stage.stop())
        publish_if_subscribed(self._marker_publisher, self._create_gaze_markers)

    def _publish_ready(self, is_ready: bool) -> None:
        if is_ready != self._is_ready:
            self._is_ready = is_ready
            self._ready_publisher.publish(Bool(data=is_ready))

    def _send_saccade(self, saccade: Saccade | None) -> None:
        if saccade is None:
            return
        self._commands.send_trajectory(saccade.names, saccade.waypoints)
        if saccade.reason not in ("stop", "pursuit", "catch_up", "probe"):
            self._scan_path.append(np.array(saccade.target))
            header = create_header(self.get_time_ns(), self._stage.head.base_frame)
            self._target_publisher.publish(
                PointStamped(header=header, point=create_point_message(saccade.target))
            )

    def _create_gaze_markers(self) -> MarkerArray:
        head, distance = self._stage.head, self._stage.distance
        camera_header, base_header = (
            create_header(0, frame) for frame in (head.camera_frame, head.base_frame)
        )
        if not self._stage.has_joint_states:  # The head's frames may not exist.
            return MarkerArray()
        ray = markers.create_line_strip(
            camera_header, "gaze", np.array([(0, 0, 0), (0, 0, distance)]), markers.RED
        )
        ray.frame_locked = True
        gaze_markers: list[Marker] = [ray]
        if len(self._scan_path) > 1:
            gaze_markers.append(
                markers.create_line_strip(base_header, "scan_path", self._scan_path, markers.YELLOW)
            )
        for index, region in enumerate(self._stage.get_inhibited_regions(self.get_time_ns())):
            colour = (*markers.GREY[:3], markers.GREY[3] * region.strength)
            radius = distance * region.radius
            gaze_markers.append(
                markers.create_sphere(
                    base_header, "inhibition", index, region.point, radius, colour
                )
            )
        return MarkerArray(markers=gaze_markers)
