"""Synchronises images with their calibration, depth and camera pose."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from sensor_msgs.msg import CompressedImage
from std_msgs.msg import Header

from avision_ros.head.kinematics import Positions
from avision_ros.head.robot_pose import RobotPoseSource
from avision_ros.head.settings import PoseSettings
from avision_ros.io.calibration import Calibration
from avision_ros.io.stamps import MAX_STAMP_REGRESSION
from avision_ros.records import Frame, Transform
from avision_ros.ros.messages.conversion import get_stamp
from avision_ros.ros.monitored_node import MonitoredNode
from avision_ros.ros.topics.depth_input import DepthInput
from avision_ros.ros.topics.images import ImageInput, ImageMessage
from avision_ros.ros.topics.joints import subscribe_head_description, subscribe_joint_states
from avision_ros.ros.topics.subscriptions import take_queued
from avision_ros.ros.topics.transform_input import TransformInput

_POLL_PERIOD = 0.01  # While an image waits; tf2 has no callback for new transforms.
_MAX_PENDING_COUNT = 32
_MAX_UNMATCHED_COUNT = 30  # Consecutive frames without joint states; a few are normal at start-up.


class _PendingImage(NamedTuple):
    message: ImageMessage
    arrival: int  # On the node's clock.
    deadline: float  # On the steady clock.


class PosedFrameInput:
    """Subscribes to the image, camera_info, depth, joints, robot_description, TF and odometry.

    During a pause, it unsubscribes from the image and the depth.

    Parameters
    ----------
    node : MonitoredNode
        Its own settings are `ImageInputSettings`.
    settings : PoseSettings
    on_frame : callable
        Receives an image's header, frame and calibration once its depth and pose have arrived, or
        after `sync_timeout`. Older images that are still waiting are dropped. It runs on the node's
        executor, inside `node.processing`.
    sync_timeout : float
        The maximum seconds for which an image waits for its depth and pose.

    Attributes
    ----------
    pose_source : RobotPoseSource
        Holds the joint states and transforms. `on_frame` calls its `get_pose`.
    images : ImageInput
    """

    def __init__(
        self,
        node: MonitoredNode,
        settings: PoseSettings,
        on_frame: Callable[[Header, Frame, Calibration], None],
        sync_timeout: float,
    ) -> None:
        self.sync_timeout = sync_timeout
        self._node, self._on_frame = node, on_frame
        self._pending: deque[_PendingImage] = deque()
        self._is_compressed = self._is_receiving = False
        self._last_stamp = self._unmatched_count = 0
        self._transforms = TransformInput(node, settings.odometry_topic, self._on_transforms)
        self.pose_source = RobotPoseSource(None, settings, self._transforms.lookup)
        self.pose_source.warn = node.log_warning
        subscribe_head_description(node, settings, self.pose_source.set_head, node.log_warning)
        self._joints = subscribe_joint_states(node, self._on_joints)
        self.images = ImageInput(node, self._on_image, depth=2)
        self._depth = DepthInput(node, self.images.topic, settings.depth_topic, self._deliver_frame)
        self._poll_timer = node.create_steady_timer(_POLL_PERIOD, self._deliver_frame)
        self._poll_timer.cancel()
        node.create_steady_timer(0.5, self._update_subscriptions)
        self._update_subscriptions()

    def _update_subscriptions(self) -> None:
        self._transforms.update_subscription()
        if self.images.pause_listener.is_paused:
            self._depth.unsubscribe()
            for subscription in (self._joints, *self._transforms.subscriptions):
                self.images.pause_listener.suspend_while_paused(subscription)
        else:
            self._depth.update_subscription(self._is_compressed)

    def _on_transforms(self, transforms: list[Transform]) -> None:
        self.pose_source.observe_transforms(transforms)

    def _on_joints(self, stamp: int, positions: Positions) -> None:
        self.pose_source.head_state.observe_joints(stamp, positions)
        self._deliver_frame()

    def _on_image(self, message: ImageMessage) -> None:
        stamp, self._is_compressed = get_stamp(message.header), isinstance(message, CompressedImage)
        if self._transforms.lookup and 0 < stamp <= self._last_stamp - MAX_STAMP_REGRESSION:
            self._transforms.lookup.buffer.clear()  # tf2 would reject a looped bag's transforms.
        self._last_stamp = stamp
        if len(self._pending) == _MAX_PENDING_COUNT:
            self._pending[0] = self._pending[0]._replace(deadline=0.0)
        self._pending.append(
            _PendingImage(message, self._node.get_time_ns(), time.monotonic() + self.sync_timeout)
        )
        self._deliver_frame()

    def _deliver_frame(self) -> None:
        """Deliver the newest image that is ready, if any."""
        if self._is_receiving:
            return
        if self.images.pause_listener.is_paused:
            self._pending.clear()
        if self._pending:
            self._receive_queued()
        ready = next((image for image in reversed(self._pending) if self._is_ready(image)), None)
        while ready and self._pending.popleft() is not ready:
            self._node.health.dropped_count += 1
        if not self._pending:
            self._poll_timer.cancel()
        elif self._poll_timer.is_canceled():
            self._poll_timer.reset()
        if ready:
            with self._node.processing(ready.message.header):
                self._process_image(ready)

    def _receive_queued(self) -> None:
        self._is_receiving = True
        try:
            self._transforms.receive_queued()
            self._depth.receive_queued()
            for message, _ in take_queued(self._joints):
                self._joints.callback(message)
        finally:
            self._is_receiving = False

    def _is_ready(self, image: _PendingImage) -> bool:
        header = image.message.header
        stamp, frame_id = get_stamp(header), header.frame_id.lstrip("/")
        return time.monotonic() >= image.deadline or not (
            self._depth.is_pending(stamp)
            or self.pose_source.is_pose_pending(frame_id, stamp, image.arrival)
        )

    def _process_image(self, image: _PendingImage) -> None:
        header, frame = image.message.header, self.images.decode(image.message)
        frame = replace(frame, arrival=image.arrival, frame_id=header.frame_id.lstrip("/"))
        calibration = self.images.get_calibration(frame)
        measured = calibration if self.images.is_calibrated else None
        self._check_joint_clock(frame)
        frame = replace(frame, depth=self._depth.get_depth(frame, measured))
        self._on_frame(header, frame, calibration)

    def _check_joint_clock(self, frame: Frame) -> None:
        body = self.pose_source.head_state
        self._node.health.clock_offset = body.clock_offset if body.has_neck else None
        is_unmatched = body.is_outside_history(body.get_capture_time(frame.stamp, frame.arrival))
        self._unmatched_count = self._unmatched_count + 1 if is_unmatched else 0
        if self._unmatched_count > _MAX_UNMATCHED_COUNT:
            self._node.log_warning(
                "No joint states match the images' stamps; check their rates and clocks."
            )
