"""Writes a ROS 2 bag in MCAP, without ROS."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Self

import yaml
from mcap.writer import Writer
from rosbags.interfaces import (
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.rosbag2.metadata import dump_qos_v9
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from avision_ros.io.files import replace_atomically

_INFINITE_DURATION = QosTime(9223372036, 854775807)  # RMW_DURATION_INFINITE
_VISION_MSGS = {  # Version 4, which rosbags does not ship.
    "Point2D": ["float64 x", "float64 y"],
    "Pose2D": ["Point2D position", "float64 theta"],
    "BoundingBox2D": ["Pose2D center", "float64 size_x", "float64 size_y"],
    "ObjectHypothesis": ["string class_id", "float64 score"],
    "ObjectHypothesisWithPose": [
        "ObjectHypothesis hypothesis",
        "geometry_msgs/PoseWithCovariance pose",
    ],
    "Detection2D": [
        "std_msgs/Header header",
        "ObjectHypothesisWithPose[] results",
        "BoundingBox2D bbox",
        "string id",
    ],
    "Detection2DArray": ["std_msgs/Header header", "Detection2D[] detections"],
}


@cache
def get_writer_typestore() -> Typestore:
    """Return the writable message types: Jazzy's standard ones and vision_msgs' 2D detections."""
    store = get_typestore(Stores.ROS2_JAZZY)
    for name, fields in _VISION_MSGS.items():
        store.register(get_types_from_msg("\n".join(fields), f"vision_msgs/msg/{name}"))
    return store


def create_message(type_name: str, *values: Any, **fields: Any) -> Any:
    """Create a message of a type such as "std_msgs/String". Every field must be given."""
    return get_writer_typestore().types[type_name.replace("/", "/msg/")](*values, **fields)


def create_offered_qos(*, reliable: bool = True, latched: bool = False) -> Qos:
    """Return the QoS profile that `ros2 bag play` offers on a topic."""
    return Qos(
        QosHistory.KEEP_LAST,
        10,
        QosReliability.RELIABLE if reliable else QosReliability.BEST_EFFORT,
        QosDurability.TRANSIENT_LOCAL if latched else QosDurability.VOLATILE,
        _INFINITE_DURATION,
        _INFINITE_DURATION,
        QosLiveliness.AUTOMATIC,
        _INFINITE_DURATION,
        avoid_ros_namespace_conventions=False,
    )


class BagWriter:
    """Writes a rosbag2 directory in MCAP, with a CRC on every chunk. A context manager.

    A topic is registered by its first message.

    Parameters
    ----------
    path : Path
        The bag's directory.
    exist_ok : bool
        Accept an existing directory that contains no bag.

    Raises
    ------
    FileExistsError
        If `path` exists and is not accepted.
    """

    def __init__(self, path: Path, *, exist_ok: bool = False) -> None:
        self.path = path
        try:
            path.mkdir(parents=True, exist_ok=exist_ok and not (path / "metadata.yaml").exists())
        except FileExistsError:
            raise FileExistsError(f"{path} exists already; move it, or write elsewhere.") from None
        self._file_name = f"{path.name}_0.mcap"  # `ros2 bag reindex` requires the split number.
        self._file = (path / self._file_name).open("xb")
        self._writer = Writer(self._file)
        self._writer.start(profile="ros2")
        self._schema_ids: dict[str, int] = {}
        self._channel_ids: dict[str, int] = {}
        self._topic_metadata: dict[str, dict[str, Any]] = {}
        self._message_counts: Counter[str] = Counter()
        self._time_range: tuple[int, int] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def write_message(self, topic: str, time: int, content: Any, qos: Sequence[Qos] = ()) -> None:
        """Serialise and write one message.

        Parameters
        ----------
        topic : str
        time : int
            The recording time, in nanoseconds.
        content : object
            A message from `create_message`.
        qos : sequence of Qos, optional
            The offered profiles. Only those of a topic's first message are stored.
        """
        type_name = content.__msgtype__
        self.write_bytes(
            topic, type_name, time, get_writer_typestore().serialize_cdr(content, type_name), qos
        )

    def write_bytes(
        self,
        topic: str,
        type_name: str,
        time: int,
        data: bytes | memoryview,
        qos: Sequence[Qos] = (),
    ) -> None:
        """Write one serialised message.

        Parameters
        ----------
        topic : str
        type_name : str
            Such as "sensor_msgs/msg/Image".
        time : int
            The recording time, in nanoseconds.
        data : bytes or memoryview
            In CDR encoding.
        qos : sequence of Qos, optional
            The offered profiles. Only those of a topic's first message are stored.
        """
        if topic not in self._channel_ids:
            self._register_topic(topic, type_name, qos or [create_offered_qos()])
        self._writer.add_message(self._channel_ids[topic], time, bytes(data), publish_time=time)
        self._message_counts[topic] += 1
        start, end = self._time_range or (time, time)
        self._time_range = min(start, time), max(end, time)

    def flush(self) -> None:
        """Pass buffered messages to the operating system, so that they survive a process kill."""
        self._writer.flush()

    def close(self) -> None:
        """Write the index and metadata.yaml."""
        metadata = self._build_metadata()
        with self._file:
            self._writer.add_metadata("rosbag2", {"serialized_metadata": yaml.safe_dump(metadata)})
            self._writer.finish()
        text = yaml.safe_dump({"rosbag2_bagfile_information": metadata})
        with replace_atomically(self.path / "metadata.yaml") as temporary_path:
            temporary_path.write_text(text, encoding="utf-8")

    def _register_topic(self, topic: str, type_name: str, qos: Sequence[Qos]) -> None:
        if type_name not in self._schema_ids:
            definition = (
                get_writer_typestore().generate_msgdef(type_name, ros_version=2)[0].encode()
            )
            schema_id = self._writer.register_schema(type_name, "ros2msg", definition)
            self._schema_ids[type_name] = schema_id
        profiles, type_hash = dump_qos_v9(list(qos)), get_writer_typestore().hash_rihs01(type_name)
        self._channel_ids[topic] = self._writer.register_channel(
            topic,
            "cdr",
            self._schema_ids[type_name],
            {"offered_qos_profiles": yaml.safe_dump(profiles), "topic_type_hash": type_hash},
        )
        self._topic_metadata[topic] = {
            "name": topic,
            "type": type_name,
            "serialization_format": "cdr",
            "offered_qos_profiles": profiles,
            "type_description_hash": type_hash,
        }

    def _build_metadata(self) -> dict[str, Any]:
        """Return rosbag2's metadata in version 9, which Jazzy writes."""
        start, end = self._time_range or (0, 0)

        def describe_extent() -> dict[str, Any]:  # A shared dictionary would become a YAML alias.
            return {
                "starting_time": {"nanoseconds_since_epoch": start},
                "duration": {"nanoseconds": end - start},
                "message_count": self._message_counts.total(),
            }

        return {
            "version": 9,
            "storage_identifier": "mcap",
            "relative_file_paths": [self._file_name],
            "files": [{"path": self._file_name, **describe_extent()}],
            **describe_extent(),
            "topics_with_message_count": [
                {"topic_metadata": metadata, "message_count": self._message_counts[topic]}
                for topic, metadata in self._topic_metadata.items()
            ],
            "compression_format": "",
            "compression_mode": "",
            "custom_data": None,
            "ros_distro": "jazzy",
        }
