"""Image input and output: raw or compressed, with the camera calibration."""

import math
import time
from collections import deque
from collections.abc import Callable
from typing import cast

from rclpy.node import Node
from rclpy.publisher import Publisher
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header

from avision_ros.io.calibration import Calibration, read_calibration
from avision_ros.io.encodings import decode_compressed, decode_image, is_degraded_format
from avision_ros.io.intensity import IntensityScaler
from avision_ros.records import Array, Frame
from avision_ros.ros.messages.conversion import (
    create_camera_info_message,
    create_image_message,
    create_jpeg_message,
    get_stamp,
)
from avision_ros.ros.monitored_node import MonitoredNode
from avision_ros.ros.node_settings import ImageInputSettings, ImageNodeSettings
from avision_ros.ros.qos import LATEST_QOS
from avision_ros.ros.topics.pause_listener import PauseListener
from avision_ros.ros.topics.publishing import publish_if_subscribed
from avision_ros.ros.topics.subscriptions import QosMatchedSubscription

type ImageMessage = Image | CompressedImage

_MAX_BUFFER_DURATION = 3.0
_MAX_BUFFER_BYTES = 128 * 2**20
_MIN_BUFFER_LENGTH = 8  # Takes precedence over _MAX_BUFFER_BYTES.


def resolve_camera_topics(node: Node, image: str = "image") -> tuple[str, str, str]:
    """Return the absolute raw, compressed and camera_info topics of the remapped `image`."""
    raw = node.resolve_topic_name(image).removesuffix("/compressed")
    info = node.resolve_topic_name(f"{raw.rpartition('/')[0]}/camera_info")
    return raw, f"{raw}/compressed", info


def get_second_camera_topic(image_topic: str) -> str:
    """Return the right camera's topic for the absolute `image_topic` of the left one."""
    namespace, _, name = image_topic.rpartition("/")
    before, left, after = image_topic.rpartition("/left/")
    return f"{before}/right/{after}" if left else f"{namespace}/right/{name}"


def decode_frame(message: ImageMessage, scaler: IntensityScaler | None = None) -> Frame:
    """Decode a raw or compressed message to a BGR frame; raise UserError if it is malformed."""
    image = (decode_image if isinstance(message, Image) else decode_compressed)(message, scaler)
    return Frame(image, get_stamp(message.header), message.header.frame_id, continues=True)


def resolve_calibration(
    node: MonitoredNode,
    source_calibration: Calibration | None,
    frame: Frame,
    settings: ImageNodeSettings,
) -> Calibration:
    """Return `source_calibration` at the frame's size, or a pinhole model of `field_of_view`."""
    height, width = frame.image.shape[:2]
    if source_calibration:
        try:
            return source_calibration.scale_to_size(width, height)
        except ValueError as error:
            if settings.calibration:  # An explicit calibration file is never ignored.
                raise
            node.log_warning(f"Using field_of_view instead of the calibration: {error}")
    return Calibration.from_field_of_view(width, height, settings.field_of_view)


def publish_image(publisher: Publisher, header: Header, draw: Callable[[], Array]) -> None:
    """Publish the image that `draw` returns; it is not called if there is no subscriber."""
    publish_if_subscribed(publisher, lambda: create_image_message(header, draw()))


class ImageInput:
    """Subscribes to the raw and compressed images and to camera_info, except during a pause.

    Parameters
    ----------
    node : MonitoredNode
        Its own settings must be `ImageInputSettings`.
    on_message : callable
        Receives each image undecoded, and only once if both transports carry it.
    depth : int
        The QoS history depth.

    Attributes
    ----------
    topic : str
        The absolute name of the raw image topic.
    pause_listener : PauseListener
    """

    def __init__(
        self, node: MonitoredNode, on_message: Callable[[ImageMessage], None], depth: int = 1
    ) -> None:
        self._node, self._on_message = node, on_message
        self.topic, compressed, info = resolve_camera_topics(node, self._settings.input)
        self._raw = QosMatchedSubscription(node, Image, self.topic, self._on_image, depth)
        self._compressed = QosMatchedSubscription(
            node, CompressedImage, compressed, self._on_image, depth
        )
        self._recent_keys: deque[tuple[type, int]] = deque(maxlen=16)
        self._last_raw_time = -math.inf
        self._is_duplicated = False
        self._scaler = IntensityScaler()
        self._calibration: Calibration | None = None
        if path := self._settings.calibration:
            self._calibration = read_calibration(path)
        else:
            node.create_subscription(CameraInfo, info, self._on_info, LATEST_QOS)
        self.pause_listener = PauseListener(node, self._update_subscriptions)
        node.create_steady_timer(0.5, self._update_subscriptions)
        node.describe_missing_input = lambda: (
            ""
            if any(map(node.count_publishers, (self.topic, compressed)))
            else f"nothing publishes {self.topic}"
        )

    @property
    def _settings(self) -> ImageInputSettings:
        return cast(ImageInputSettings, self._node.node_settings)

    @property
    def is_calibrated(self) -> bool:
        """Whether a calibration file or a camera_info has been read."""
        return self._calibration is not None

    def decode(self, message: ImageMessage) -> Frame:
        """Decode a message of this input. 16-bit intensities are scaled consistently over time."""
        return decode_frame(message, self._scaler)

    def get_calibration(self, frame: Frame) -> Calibration:
        """Return the calibration at the size of `frame`; see `resolve_calibration`."""
        source_calibration = self._calibration
        if (
            source_calibration and "image_rect" in self.topic
        ):  # image_proc's name for undistorted images.
            source_calibration = source_calibration.to_rectified()
        return resolve_calibration(self._node, source_calibration, frame, self._settings)

    def _on_info(self, info: CameraInfo) -> None:
        try:
            self._calibration = Calibration.from_message(info)
        except ValueError as error:
            self._node.log_warning(f"Ignoring camera_info: {error}")

    def _on_image(self, message: ImageMessage, missed_count: int) -> None:
        message_type, stamp = type(message), get_stamp(message.header)
        if isinstance(message, Image):
            self._last_raw_time = time.monotonic()
        elif is_degraded_format(message.format) and self._node.count_publishers(self.topic):
            self._is_duplicated = True
            return
        duplicate_key = (CompressedImage if message_type is Image else Image, stamp)
        if duplicate_key in self._recent_keys:
            self._recent_keys.remove(
                duplicate_key
                # Otherwise it would match every later frame if all stamps are zero.
            )
            self._is_duplicated = True
            return
        self._recent_keys.append((message_type, stamp))
        self._node.health.dropped_count += missed_count
        self._on_message(message)

    def _update_subscriptions(self) -> None:
        if self.pause_listener.is_paused:
            self._raw.unsubscribe()
            self._compressed.unsubscribe()
            return
        self._raw.match_publishers()
        self._is_duplicated &= time.monotonic() - self._last_raw_time < 1.0
        if self._is_duplicated:
            self._compressed.unsubscribe()  # Saves the publisher the compression.
        else:
            self._compressed.match_publishers()


class FrameBuffer:
    """Buffers recent images, for a node whose trigger message refers to an image by its stamp.

    Triggers arrive in image order, so using an image evicts all older ones.

    Parameters
    ----------
    node : MonitoredNode
    on_request : bool
        Whether triggers are sporadic, so that their absence is not reported as stale input.
    """

    def __init__(self, node: MonitoredNode, on_request: bool = False) -> None:
        self._node, self._on_request = node, on_request
        self._messages: deque[tuple[float, ImageMessage]] = deque()
        self._byte_count = 0
        self._pending_request: tuple[Header, Callable[[Frame], None]] | None = None
        self.input = ImageInput(node, self._on_image, depth=10)
        self._set_idle_if_on_request()

    def request_frame(self, header: Header, callback: Callable[[Frame], None]) -> None:
        """Call `callback` with the frame of `header`'s stamp, now or when it arrives.

        A zero stamp selects the newest frame. An earlier pending request is counted as dropped.
        """
        if self._pending_request:
            self._node.health.dropped_count += 1
        self._pending_request = header, callback
        self._node.health.expect_input(time.monotonic())
        self._dispatch_request()

    def _on_image(self, message: ImageMessage) -> None:
        now = time.monotonic()
        self._messages.append((now, message))
        if not self._pending_request:
            self._set_idle_if_on_request()  # A pause may have ended.
        self._byte_count += len(message.data)
        while now - self._messages[0][0] > _MAX_BUFFER_DURATION or (
            self._byte_count > _MAX_BUFFER_BYTES and len(self._messages) > _MIN_BUFFER_LENGTH
        ):
            self._evict_oldest()
        self._dispatch_request()

    def _evict_oldest(self) -> None:
        self._byte_count -= len(self._messages.popleft()[1].data)

    def _dispatch_request(self) -> None:
        if not self._pending_request:
            return
        header, callback = self._pending_request
        for _, message in reversed(self._messages):
            if get_stamp(header) in (0, get_stamp(message.header)):
                self._pending_request = None
                while self._messages[0][1] is not message:
                    self._evict_oldest()
                with self._node.processing(header):
                    callback(self.input.decode(message))
                    self._set_idle_if_on_request()
                return

    def _set_idle_if_on_request(self) -> None:
        if self._on_request:
            self._node.health.set_idle()


class ImageOutput:
    """Publishes a camera's raw image, JPEG and camera_info. Images are encoded on demand."""

    def __init__(self, node: MonitoredNode) -> None:
        raw, compressed, info = resolve_camera_topics(node)
        self._raw = node.create_output(Image, raw)
        self._compressed = node.create_output(CompressedImage, compressed)
        self._info = node.create_output(CameraInfo, info)

    def publish(self, header: Header, image: Array, calibration: Calibration) -> None:
        self._info.publish(create_camera_info_message(header, calibration))
        publish_image(self._raw, header, lambda: image)
        publish_if_subscribed(self._compressed, lambda: create_jpeg_message(header, image))
