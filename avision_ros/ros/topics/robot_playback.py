"""Republishes the robot in a bag: its joint states, URDF, TF and odometry."""

from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from avision_ros.errors import UserError
from avision_ros.head.kinematics import Head
from avision_ros.head.robot_pose import RobotPoseSource
from avision_ros.head.settings import PoseSettings
from avision_ros.head.transform_buffer import TransformBuffer
from avision_ros.head.transform_chain import Coverage, get_edge
from avision_ros.io.calibration import Calibration
from avision_ros.io.playback import restamp_joints
from avision_ros.records import Frame, Transform
from avision_ros.ros.messages.conversion import create_header
from avision_ros.ros.messages.geometry import create_odometry_message, create_tf_message
from avision_ros.ros.monitored_node import MonitoredNode
from avision_ros.ros.names import UNKNOWN_NODE_NAME
from avision_ros.ros.qos import LATCHED_QOS

_PLAYBACK_QOS = QoSProfile(depth=100)
_STATE_PUBLISHER = "robot_state_publisher"


class RobotPlayback:
    """Creates each publisher once the bag has data for it, unless a live robot publishes it.

    Each transform is resampled at the frames' times, so the poses are exact at any playback rate.
    Without `tf2_msgs`, the pose in the bag's fixed frame is published as odometry.
    """

    def __init__(self, node: MonitoredNode, description: str | None) -> None:
        self._node, self._description = node, description
        self._publishers: dict[str, Publisher] = {}
        self._last_stamp = 0
        self._head: Head | None = None
        with suppress(UserError):  # The URDF has no camera.
            self._head = Head.from_urdf(description) if description else None
        self._pose_source = RobotPoseSource(self._head, PoseSettings(estimate_clock_offset=False))
        self._pose_source.warn = node.log_warning
        self._tf, self._odometry = TransformBuffer(), TransformBuffer()
        self._static_count = 0
        self._has_tf_messages = find_spec("tf2_msgs") is not None

    def publish_state(self, frame: Frame, calibration: Calibration, stamp: int) -> bool:
        """Publish the robot's state at `frame`, which is played at `stamp`.

        Returns
        -------
        bool
            Whether transforms were published, so that the image needs its recorded frame_id.
        """
        for transform in frame.transforms:
            (self._odometry if transform.is_odometry else self._tf).add_transform(transform)
        has_transforms = bool(self._tf.children or self._odometry.children)
        if not (frame.joints or has_transforms) or self._detect_live_robot(["joint_states"]):
            return False
        if frame.joints:
            self._publish_joints(frame, stamp)
        if not has_transforms or self._detect_live_robot(["odom", "/tf"]):
            return False
        if self._has_tf_messages:
            self._publish_transforms(frame, stamp)
        else:
            self._publish_pose(frame, calibration, stamp)
        return True

    def _detect_live_robot(self, topics: list[str]) -> bool:
        node = self._node
        for topic in topics:
            others = node.get_publishers_info_by_topic(node.resolve_topic_name(topic))
            if topic == "/tf":  # The launch file starts one for the bag's URDF.
                others = [
                    o for o in others if o.node_name not in (_STATE_PUBLISHER, UNKNOWN_NODE_NAME)
                ]
            if len(others) > (topic in self._publishers):
                node.log_warning(f"Not playing the bag's robot, as another node publishes {topic}.")
                return True
        return False

    def _publish_message(self, topic: str, message: Any, qos: QoSProfile = _PLAYBACK_QOS) -> None:
        if topic not in self._publishers:
            self._publishers[topic] = self._node.create_output(type(message), topic, qos)
        self._publishers[topic].publish(message)

    def _publish_joints(self, frame: Frame, stamp: int) -> None:
        if self._description and "robot_description" not in self._publishers:
            self._publish_message("robot_description", String(data=self._description), LATCHED_QOS)
        for time, positions in restamp_joints(frame, stamp, self._last_stamp):
            names, values = list(positions), list(positions.values())
            state = JointState(header=create_header(time), name=names, position=values)
            self._publish_message("joint_states", state)
        self._last_stamp = stamp

    def _publish_transforms(self, frame: Frame, stamp: int) -> None:
        transforms = _resample_transforms(self._tf, frame.stamp, stamp)
        publishers = self._node.get_publishers_info_by_topic(self._node.resolve_topic_name("/tf"))
        if self._head and any(other.node_name == _STATE_PUBLISHER for other in publishers):
            links = self._head.links
            transforms = [t for t in transforms if not (t.child in links and t.parent in links)]
        static = [transform for transform in transforms if transform.is_static]
        if len(static) != self._static_count or any(t.is_static for t in frame.transforms):
            self._static_count = len(static)
            self._publish_message("/tf_static", create_tf_message(static), LATCHED_QOS)
        if dynamic := [transform for transform in transforms if not transform.is_static]:
            self._publish_message("/tf", create_tf_message(dynamic))
        for transform in _resample_transforms(self._odometry, frame.stamp, stamp):
            self._publish_message("odom", create_odometry_message(transform))

    def _publish_pose(self, frame: Frame, calibration: Calibration, stamp: int) -> None:
        pose = self._pose_source.get_pose(frame, calibration)
        if pose is None or pose.is_estimated:
            return
        transform = Transform(stamp, pose.frame, frame.frame_id, pose.camera)
        if pose.head and pose.base is not None:
            transform = Transform(stamp, pose.frame, pose.head.base_frame, pose.base)
        if pose.frame != transform.child:
            self._publish_message("odom", create_odometry_message(transform))


def _resample_transforms(buffer: TransformBuffer, time: int, stamp: int) -> list[Transform]:
    """Return each transform that is known at `time`, with the new `stamp`."""
    edges = ((child, get_edge(buffer, child, time)) for child in buffer.children)
    return [
        Transform(stamp, edge[0], child, edge[1].matrix, edge[1].is_static)
        for child, edge in edges
        if edge and edge[1].coverage is not Coverage.MISSING
    ]
