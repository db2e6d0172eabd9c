"""The frame source for one image topic of a bag."""

import logging
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

from avision_ros.errors import UserError
from avision_ros.io.bags.camera_info import TRANSPORT_SUFFIX, find_calibration, read_frame_id
from avision_ros.io.bags.depth import DepthReader, is_depth_topic, select_depth_topic
from avision_ros.io.bags.joints import JointStateReader
from avision_ros.io.bags.layout import list_bag_files
from avision_ros.io.bags.reader import Bag, deserialise_message, get_stamp
from avision_ros.io.bags.storage import Message, Topic
from avision_ros.io.bags.transforms import TransformReader
from avision_ros.io.calibration import Calibration
from avision_ros.io.encodings import (
    DepthImageError,
    decode_compressed,
    decode_image,
    find_video_codec,
    is_degraded_format,
)
from avision_ros.io.frames import NO_TOPIC, LazyFrame, Source
from avision_ros.io.intensity import IntensityScaler
from avision_ros.io.transforms import ODOMETRY_TOPICS
from avision_ros.records import SECOND, Frame, Image

_log = logging.getLogger(__name__)

_IMAGE_TYPES = (
    *("Image", "CompressedImage"),
    *("ffmpeg_image_transport_msgs/FFMPEGPacket", "foxglove_msgs/CompressedVideo"),
)

type _Decoder = Callable[[], tuple[int, str, Image]]  # Stamp, frame_id and image.


class BagSource(Source):
    """Frames of a bag, stamped with their header stamp or, if that is zero, the recording time.

    Parameters
    ----------
    path : Path
        A bag file or directory.
    topic : str or None
        The image topic. None selects the only one that is not depth.

    Raises
    ------
    UserError
        If the bag is unreadable, or `topic` does not select exactly one image topic.
    """

    def __init__(self, path: Path, topic: str | None) -> None:
        super().__init__(str(path))
        self._bag = Bag(list_bag_files(path))
        self._image_topics = [t for t in self._bag.topics if _get_type_name(t) in _IMAGE_TYPES]
        self._topic = self._select_image_topic(topic)
        self.topic = self._topic.name
        self.frame_count = self._bag.topics[self._topic]
        self._depth: Topic | None = None
        self._transform_topics: list[Topic] = []

    def enable_geometry(self, depth_topic: str = "", odometry_topic: str = "") -> None:
        self._depth = select_depth_topic(self._bag, self._topic, self._image_topics, depth_topic)
        self.depth_topic = self._depth.name if self._depth else None
        topics = [
            self._find_sibling_topic(name, "tf2_msgs/TFMessage") for name in ("tf", "tf_static")
        ]
        topics.append(self._select_odometry_topic(odometry_topic))
        self._transform_topics = [topic for topic in topics if topic]

    @property
    def rate(self) -> float | None:
        times = [message.time for message in islice(self._bag.read_messages(self._topic), 16)]
        span = times[-1] - times[0] if times else 0
        return (len(times) - 1) * SECOND / span if span > 0 else None

    @property
    def calibration(self) -> Calibration | None:
        """From the image topic's CameraInfo; `find_calibration` warns if that is unusable."""
        return self._calibration

    @cached_property
    def _calibration(self) -> Calibration | None:
        return find_calibration(self._bag, self._topic, self._image_topics)

    @property
    def robot_description(self) -> str | None:
        return next(self.read_strings("robot_description"), None)

    def read_strings(self, name: str) -> Iterator[str]:
        return (
            deserialise_message(message).data
            for message in self._read_sibling_messages(name, "std_msgs/String")
        )

    def _iterate_lazy_frames(self, _start: float) -> Iterator[LazyFrame]:
        joints = JointStateReader(self._read_sibling_messages("joint_states", "JointState"))
        depth = DepthReader(self._bag.read_messages(self._depth)) if self._depth else None
        transforms = TransformReader(self._bag, self._transform_topics)

        def read_frame(decode: _Decoder, time: int, frame_number: int) -> Frame:
            stamp, frame_id, image = self._decode_frame(decode, frame_number)
            arrival = joints.estimate_arrival(stamp, time)
            return Frame(
                image,
                stamp,
                self.name,
                joints=joints.read_until(arrival, time),
                arrival=arrival,
                depth=depth.read_depth(stamp, time, image) if depth else None,
                frame_id=frame_id,
                transforms=transforms.read_transforms(arrival, time),
            )

        first_time = None
        for frame_number, (time, decode) in enumerate(self._list_images(), 1):
            first_time = time if first_time is None else first_time
            yield LazyFrame(
                (time - first_time) / SECOND, partial(read_frame, decode, time, frame_number)
            )

    def _list_images(self) -> Iterator[tuple[int, _Decoder]]:
        """Yield each frame's recording time, and a function that gives its stamp and image."""
        messages, scaler = self._bag.read_messages(self._topic), IntensityScaler()
        if (codec := self._find_codec()) is None:
            for message in messages:
                yield message.time, partial(_decode_image_message, message, scaler)
            return
        from avision_ros.io.bags.video_packets import decode_packets  # PyAV is slow to import.
        from avision_ros.io.videos import FrameConverter

        converter, frame_id = FrameConverter(), read_frame_id(self._bag, self._topic)
        for packet in decode_packets(messages, codec):
            yield (
                packet.time,
                partial(_convert_video_frame, packet, frame_id, converter.convert_frame),
            )

    def _find_codec(self) -> str | None:
        """Return the topic's video decoder, or None if each message is a complete image."""
        if _get_type_name(self._topic) == "Image":
            return None
        for message in self._bag.read_messages(self._topic):
            try:
                content = deserialise_message(message)
            except UserError:
                continue
            format_name = content.format if hasattr(content, "format") else content.encoding
            codec = find_video_codec(format_name)
            if codec is None and _get_type_name(self._topic) != "CompressedImage":
                raise UserError(
                    f"{self.topic} in {self.name} is '{format_name}' video; only H.264, H.265, "
                    "VP8, VP9 and AV1 are read, so republish it as raw images."
                )
            if is_degraded_format(format_name):
                _log.warning(
                    "%s holds '%s', which has lost the camera's colour or bit depth; "
                    "record the raw topic.",
                    *(self.topic, format_name),
                )
            return codec
        return None

    def _decode_frame(self, decode: _Decoder, frame_number: int) -> tuple[int, str, Image]:
        try:
            return decode()
        except DepthImageError as error:
            raise DepthImageError(f"{self.topic}: {error} {self._describe_topics()}") from None
        except UserError as error:
            raise UserError(
                f"Frame {frame_number} of {self.topic} in {self.name}: {error}"
            ) from None

    def _select_odometry_topic(self, name: str) -> Topic | None:
        if name == NO_TOPIC:
            return None
        if not name:
            candidates = (
                self._find_sibling_topic(default_name, "nav_msgs/Odometry")
                for default_name in ODOMETRY_TOPICS
            )
            return next(filter(None, candidates), None)
        topics = [
            topic for topic in self._bag.topics if _get_type_name(topic) == "nav_msgs/Odometry"
        ]
        if topic := next((topic for topic in topics if _is_same_topic(topic.name, name)), None):
            return topic
        names = ", ".join(sorted(topic.name for topic in topics)) or "none"
        raise UserError(f"{self.name} has no odometry_topic {name}. Its odometry topics: {names}.")

    def _read_sibling_messages(self, name: str, type_name: str) -> Iterator[Message]:
        topic = self._find_sibling_topic(name, type_name)
        return self._bag.read_messages(topic) if topic else iter(())

    def _find_sibling_topic(self, name: str, type_name: str) -> Topic | None:
        """Return the topic `name` in the nearest namespace that holds the images.

        Failing that, the bag's only such topic, unless it belongs to another camera.
        """
        topics_by_namespace = {
            _get_topic_path(topic).parents[name.count("/")]: topic
            for topic in self._bag.topics
            if _get_type_name(topic) == type_name and _get_topic_path(topic).match(name)
        }
        candidates = [
            topics_by_namespace[namespace]
            for namespace in _get_topic_path(self._topic).parents
            if namespace in topics_by_namespace
        ]
        cameras = [_get_topic_path(topic) for topic in self._image_topics]
        if len(topics_by_namespace) == 1 and not any(
            topics_by_namespace.keys() & camera.parents for camera in cameras
        ):
            candidates += topics_by_namespace.values()
        return candidates[0] if candidates else None

    def _select_image_topic(self, name: str | None) -> Topic:
        images = self._image_topics
        if not images:
            raise UserError(
                f"{self.name} has no images; give another bag. {self._describe_topics()}"
            )
        if name:
            exact_matches = [topic for topic in images if _is_same_topic(topic.name, name)]
            images = exact_matches or [
                t for t in images if _is_same_topic(TRANSPORT_SUFFIX.sub("", t.name), name)
            ]
        elif len(images) > 1:
            images = [topic for topic in images if not is_depth_topic(self._bag, topic)] or images
        if len(images) != 1:
            cause = f"no images on {name}" if name else "several image topics"
            hint = "choose one with --topic (image_topic:= in a launch)"
            raise UserError(f"{self.name} has {cause}; {hint}. {self._describe_topics()}")
        return images[0]

    def _describe_topics(self) -> str:
        """Return a sentence that lists the image topics, or all topics if there are none."""
        topics = sorted(self._bag.topics, key=lambda topic: topic.name)
        images = [topic for topic in topics if _get_type_name(topic) in _IMAGE_TYPES]
        descriptions = [
            f"{t.name} ({self._bag.topics[t]} × {_get_type_name(t)})" for t in images or topics
        ]
        return f"Its {'image ' if images else ''}topics: {', '.join(descriptions) or 'none'}."


def _decode_image_message(message: Message, scaler: IntensityScaler) -> tuple[int, str, Image]:
    content = deserialise_message(message)
    decode = decode_image if _get_type_name(message.topic) == "Image" else decode_compressed
    return get_stamp(content, message), content.header.frame_id.lstrip("/"), decode(content, scaler)


def _convert_video_frame(
    packet: Any, frame_id: str, convert: Callable[[Any], Image]
) -> tuple[int, str, Image]:
    if packet.frame is None:
        raise UserError("The video packet is corrupt or follows no intact key frame.")
    return packet.stamp, frame_id, convert(packet.frame)


def _get_type_name(topic: Topic) -> str:
    return topic.type.replace("/msg/", "/").removeprefix("sensor_msgs/")


def _get_topic_path(topic: Topic) -> PurePosixPath:
    return PurePosixPath("/", topic.name)


def _is_same_topic(name: str, other: str) -> bool:
    return name.strip("/") == other.strip("/")
