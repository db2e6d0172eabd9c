"""On-demand range input: aligned depth, or the second camera of a stereo pair."""

import time
from collections import deque
from contextlib import suppress

from sensor_msgs.msg import CameraInfo, Image

from avision_ros.errors import UserError
from avision_ros.head.kinematics import Head, Positions
from avision_ros.io.calibration import Calibration
from avision_ros.io.depth_alignment import MAX_DEPTH_SKEW
from avision_ros.io.frames import NO_TOPIC
from avision_ros.records import Array, Frame
from avision_ros.ros.messages.conversion import get_stamp
from avision_ros.ros.monitored_node import MonitoredNode
from avision_ros.ros.names import validate_name
from avision_ros.ros.qos import LATEST_QOS
from avision_ros.ros.topics.depth_input import DepthInput
from avision_ros.ros.topics.images import (
    ImageInput,
    decode_frame,
    get_second_camera_topic,
    resolve_camera_topics,
)
from avision_ros.ros.topics.subscriptions import QosMatchedSubscription
from avision_ros.tabletop.stereo import CameraImage

_BUFFER_SIZE = 32
_SYNC_TIMEOUT = 5.0  # Seconds for which frames wait for a range topic that has a publisher.


class RangeInput:
    """Subscribes only while enabled. Any thread may enable or disable it.

    Parameters
    ----------
    images : ImageInput
        The first camera.
    depth_topic, stereo_topic : str
        Empty to derive them from the first camera's topic, or "none".
    """

    def __init__(
        self, node: MonitoredNode, images: ImageInput, depth_topic: str, stereo_topic: str
    ) -> None:
        self._node, self._images = node, images
        self._depth = DepthInput(node, images.topic, depth_topic, lambda: None)
        self._is_active = self._is_subscribed = False
        self._wait_start: float | None = None
        self._messages: deque[Image] = deque(maxlen=_BUFFER_SIZE)
        self._calibration: Calibration | None = None
        self._subscription: QosMatchedSubscription | None = None
        self._topic = ""
        if stereo_topic != NO_TOPIC:
            name = validate_name(stereo_topic) or get_second_camera_topic(images.topic)
            self._topic, _, info_topic = resolve_camera_topics(node, name)
            node.create_subscription(CameraInfo, info_topic, self._on_info, LATEST_QOS)
        node.create_steady_timer(0.1, self._update_subscriptions)

    def enable_subscriptions(self) -> None:
        self._is_active, self._wait_start = True, None

    def disable_subscriptions(self) -> None:
        self._is_active = False

    def get_range(
        self, frame: Frame, head: Head, positions: Positions
    ) -> tuple[Array | None, CameraImage | None] | None:
        """Return the depth and the second image of `frame`; at most one of them is not None.

        Returns None while a topic that has a publisher has no message for `frame`, for up to 5 s.
        """
        if not self._is_subscribed:
            return None
        calibration = self._images.get_calibration(frame) if self._images.is_calibrated else None
        depth = self._depth.get_depth(frame, calibration) if self._depth.topic else None
        second = None if self._depth.topic else self._get_second_image(frame, head, positions)
        is_published = self._depth.topic or self._has_second_camera(head)
        if depth is not None or second or not is_published:
            self._wait_start = None
            return depth, second
        self._wait_start = self._wait_start or time.monotonic()
        if time.monotonic() - self._wait_start < _SYNC_TIMEOUT:
            return None
        self._node.log_warning(
            f"No message on {self._depth.topic or self._topic} matches the images' stamps, so "
            "table_plane is used. A second camera also needs camera_info."
        )
        return None, None

    def _has_second_camera(self, head: Head) -> bool:
        if self._messages:
            frame_id = self._messages[-1].header.frame_id.lstrip("/")
            if frame_id not in head.links or frame_id == head.camera_frame:
                self._node.log_warning(
                    f"Ignoring {self._topic}: its frame_id '{frame_id}' is not a second camera's"
                    " link in the URDF."
                )
                return False
        return bool(self._topic and self._node.count_publishers(self._topic))

    def _get_second_image(
        self, frame: Frame, head: Head, positions: Positions
    ) -> CameraImage | None:
        def get_skew(message: Image) -> int:
            return abs(get_stamp(message.header) - frame.stamp)

        message = min(self._messages, key=get_skew, default=None)
        is_paired = message is not None and get_skew(message) <= MAX_DEPTH_SKEW
        if not (message and is_paired and self._calibration and self._has_second_camera(head)):
            return None
        calibration = self._calibration.scale_to_size(message.width, message.height)
        pose = head.pose(positions, message.header.frame_id.lstrip("/"))
        return CameraImage(decode_frame(message).image, calibration, pose)

    def _update_subscriptions(self) -> None:
        if self._is_active:
            self._depth.update_subscription(prefers_compressed=False)
            if self._subscription:
                self._subscription.match_publishers()
            elif self._topic:
                self._subscription = QosMatchedSubscription(
                    self._node, Image, self._topic, self._on_image, depth=4
                )
            self._is_subscribed = True
        elif self._is_subscribed:
            self._is_subscribed = False
            self._depth.unsubscribe()
            self._messages.clear()
            if self._subscription:
                self._subscription.unsubscribe()

    def _on_image(self, message: Image, _missed_count: int) -> None:
        self._messages.append(message)

    def _on_info(self, info: CameraInfo) -> None:
        with suppress(UserError):
            self._calibration = Calibration.from_message(info)
