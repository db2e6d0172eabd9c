"""Subscribes to the depth that is aligned with a node's images, and pairs them by stamp."""

import math
import time
from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress

from rclpy.node import Node
from rclpy.subscription import Subscription
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from avision_ros.errors import UserError
from avision_ros.io.calibration import Calibration
from avision_ros.io.depth import decode_depth, resize_depth
from avision_ros.io.depth_alignment import (
    ALIGNMENT_HINT,
    MAX_DEPTH_SKEW,
    Stream,
    describe_misalignment,
    list_depth_topics,
)
from avision_ros.io.frames import NO_TOPIC
from avision_ros.records import SECOND, Array, Frame
from avision_ros.ros.messages.conversion import get_stamp
from avision_ros.ros.monitored_node import MonitoredNode
from avision_ros.ros.names import validate_name
from avision_ros.ros.qos import LATEST_QOS
from avision_ros.ros.topics.images import ImageMessage
from avision_ros.ros.topics.subscriptions import QosMatchedSubscription

_COMPRESSED_SUFFIX = "/compressedDepth"
_BUFFER_SIZE = 16
_MAX_UNPAIRED_COUNT = 100  # Consecutive images without depth, before a warning.
_STALE_TIMEOUT = 1.0  # Seconds, after which images no longer wait for depth.


def find_depth_topic(
    node: Node,
    image_topic: str,
    name: str,
    prefers_compressed: bool,
    excluded: Collection[str] = (),
) -> str:
    """Return the best depth topic that has a publisher, or "".

    Parameters
    ----------
    image_topic : str
        The absolute name of the raw colour topic.
    name : str
        The `depth_topic` setting.
    prefers_compressed : bool
        Whether to take compressedDepth where both forms are published.
    excluded : collection of str
        Topics that are not to be returned in either form.
    """
    if name == NO_TOPIC:
        return ""
    if name:
        bases = [node.resolve_topic_name(validate_name(name)).removesuffix(_COMPRESSED_SUFFIX)]
        prefers_compressed |= name.endswith(_COMPRESSED_SUFFIX)
    else:  # A camera in the node's namespace never takes another namespace's depth.
        namespace = node.get_namespace().rstrip("/") + "/"
        prefix = namespace if image_topic.startswith(namespace) else "/"
        bases = [topic for topic in list_depth_topics(image_topic) if topic.startswith(prefix)]
    suffixes = (_COMPRESSED_SUFFIX, "") if prefers_compressed else ("", _COMPRESSED_SUFFIX)
    skipped = {topic.removesuffix(_COMPRESSED_SUFFIX) for topic in excluded}
    topics = (base + suffix for base in bases if base not in skipped for suffix in suffixes)
    return next((topic for topic in topics if node.count_publishers(topic)), "")


def get_depth_info_topic(depth_topic: str) -> str:
    """Return the camera_info topic of an absolute depth topic."""
    return depth_topic.removesuffix(_COMPRESSED_SUFFIX).rpartition("/")[0] + "/camera_info"


class DepthInput:
    """Buffers the recent depth messages undecoded. Call `update_subscription` periodically.

    Parameters
    ----------
    image_topic, name : str
        As for `find_depth_topic`.
    on_message : callable
        Called after each depth message.
    """

    def __init__(
        self, node: MonitoredNode, image_topic: str, name: str, on_message: Callable[[], None]
    ) -> None:
        self.topic = ""
        self._node, self._image_topic, self._topic_setting = node, image_topic, name
        self._on_message = on_message
        self._subscription: QosMatchedSubscription | None = None
        self._info_subscription: Subscription | None = None
        self._calibration: Calibration | None = None
        self._messages: deque[ImageMessage] = deque(maxlen=_BUFFER_SIZE)
        self._unaligned_topics: set[str] = set()
        self._receive_time = -math.inf
        self._unpaired_count = 0

    def update_subscription(self, prefers_compressed: bool) -> None:
        """Subscribe to the best topic that is published now."""
        node, excluded = self._node, self._unaligned_topics
        topic = find_depth_topic(
            node, self._image_topic, self._topic_setting, prefers_compressed, excluded
        )
        if self._subscription and topic == self.topic:
            self._subscription.match_publishers()
        elif self._subscription:
            self.unsubscribe()  # The next call subscribes, once the old reader has drained.
        elif topic:
            message_type = CompressedImage if topic.endswith(_COMPRESSED_SUFFIX) else Image
            self.topic = topic
            self._subscription = QosMatchedSubscription(
                node, message_type, topic, self._on_depth, 4
            )
            self._info_subscription = node.create_subscription(
                CameraInfo, get_depth_info_topic(topic), self._on_info, LATEST_QOS
            )

    def unsubscribe(self) -> None:
        """Receive no depth until the next `update_subscription`."""
        if self._subscription:
            self._subscription.unsubscribe()
        self._unsubscribe_info()
        self.topic, self._subscription, self._calibration = "", None, None
        self._messages.clear()

    def receive_queued(self) -> None:
        """Take the queued messages now; see `take_queued`."""
        if self._subscription:
            self._subscription.receive_queued()

    def is_pending(self, stamp: int) -> bool:
        """Return whether the depth for the image at `stamp` is expected but has not arrived."""
        if not self._messages or time.monotonic() - self._receive_time > _STALE_TIMEOUT:
            return False
        return MAX_DEPTH_SKEW // 2 < stamp - get_stamp(self._messages[-1].header) < SECOND

    def get_depth(self, frame: Frame, calibration: Calibration | None) -> Array | None:
        """Return the depth of `frame` at its size, or None if it has none that is aligned."""

        def get_skew(message: ImageMessage) -> int:
            return abs(get_stamp(message.header) - frame.stamp)

        message = min(reversed(self._messages), key=get_skew, default=None)
        is_current = time.monotonic() - self._receive_time <= _STALE_TIMEOUT
        if message is None or not is_current or get_skew(message) > MAX_DEPTH_SKEW:
            self._report_unpaired()
            return None
        self._unpaired_count = 0
        colour = Stream(self._image_topic, frame.frame_id, calibration)
        depth = Stream(self.topic, message.header.frame_id, self._calibration)
        if reason := describe_misalignment(colour, depth, is_requested=bool(self._topic_setting)):
            self._node.log_warning(
                f"The depth on {self.topic} is not aligned. {reason} {ALIGNMENT_HINT}"
            )
            self._unaligned_topics.add(self.topic)
            self.unsubscribe()
            return None
        try:
            return resize_depth(decode_depth(message), frame.image)
        except UserError as error:
            self._node.log_warning(f"Skipped depth on {self.topic}: {error}")
            return None

    def _report_unpaired(self) -> None:
        is_expected = self.topic or (
            self._topic_setting not in ("", NO_TOPIC) and not self._unaligned_topics
        )
        self._unpaired_count = self._unpaired_count + 1 if is_expected else 0
        if self._unpaired_count > _MAX_UNPAIRED_COUNT:
            self._node.log_warning(
                f"No depth on {self.topic or self._topic_setting} is within "
                f"{MAX_DEPTH_SKEW / 1e6:g} ms of the images' stamps; check depth_topic and "
                "the driver's synchronisation."
            )

    def _on_depth(self, message: ImageMessage, _missed_count: int) -> None:
        self._messages.append(message)
        self._receive_time = time.monotonic()
        self._on_message()

    def _on_info(self, info: CameraInfo) -> None:
        with suppress(UserError):
            self._calibration = Calibration.from_message(info)
        if self._calibration:
            self._unsubscribe_info()

    def _unsubscribe_info(self) -> None:
        if self._info_subscription:
            self._node.destroy_subscription(self._info_subscription)
            self._info_subscription = None
