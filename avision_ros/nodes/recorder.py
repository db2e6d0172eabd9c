"""The `recorder` node: records a pipeline's inputs and results to a bag."""

import time
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message, serialize_message
from rclpy.subscription import Subscription
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import String

from avision_ros.io.bags.recording import QueuedMessage, Recording, RecordingSettings
from avision_ros.io.bags.writer import create_offered_qos, get_writer_typestore
from avision_ros.io.configuration import Configuration
from avision_ros.io.encodings import is_degraded_format
from avision_ros.nodes.base import StageNode
from avision_ros.resources import find_resource
from avision_ros.ros.names import validate_name
from avision_ros.ros.node_settings import RecorderNodeSettings
from avision_ros.ros.topics.depth_input import find_depth_topic, get_depth_info_topic
from avision_ros.ros.topics.images import resolve_camera_topics
from avision_ros.ros.topics.transform_input import find_odometry_topic

TOPICS = (
    *("joint_states", "robot_description", "/tf", "/tf_static"),
    *("results", "detections", "scene", "head_controller/joint_trajectory"),
    *("ground_truth", "ground_truth/boxes"),
)
_COMMAND_TYPES = (
    "trajectory_msgs/msg/JointTrajectory",
    "trajectory_msgs/msg/MultiDOFJointTrajectory",
)
_DISCOVERY_PERIOD = 0.2
_DESCRIPTION_POLL_COUNT = 10  # Polls for a robot_description publisher, after the first message.
_QUEUE_DEPTH = 100


class RecorderNode(StageNode):
    """Writes a new MCAP bag that `ros2 bag`, Foxglove and `avision run` read.

    If the disk is too slow, messages are dropped and counted. If it is full, the recording stops
    and the pipeline continues.

    - Subscribes, where they are published: `image` or `image/compressed`, `camera_info`, the
      depth and its `camera_info`, `joint_states`, `robot_description`, `/tf`, `/tf_static`, the
      odometry, `results`, `detections`, `scene`, `head_controller/joint_trajectory`,
      `ground_truth`, `ground_truth/boxes`.

    Trajectories are stored below `recorded_commands/`, so that playing the bag moves no robot.
    """

    OWN_SETTINGS = RecorderNodeSettings
    STAGE_SETTINGS = (RecordingSettings,)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        settings = self.config[RecordingSettings]
        raw, compressed, info = resolve_camera_topics(self)
        self._image_topics = [raw, compressed] if settings.images == "raw" else [compressed, raw]
        self._is_fallback_discovered = False
        self._raw_topic, self._compressed_topic = raw, compressed
        self._is_format_checked = False
        self._depth_topic = ""
        extra = map(validate_name, settings.extra_topics)
        self._topics = {info, *map(self.resolve_topic_name, (*TOPICS, *extra))}
        self._description_topic = self.resolve_topic_name("robot_description")
        self._urdf = settings.urdf and find_resource("urdf", settings.urdf, ".urdf").read_text(
            encoding="utf-8-sig"
        )
        self._recorders: dict[str, _TopicRecorder] = {}
        self._start_stamp = self._poll_count = 0
        get_writer_typestore()  # Preloaded, since loading it later would drop messages.
        self._recording = Recording(settings)
        self.get_logger().info(f"Recording to {self._recording.path}")
        self._discovery_timer = self.create_steady_timer(
            _DISCOVERY_PERIOD, self._update_subscriptions
        )

    @classmethod
    def get_implied_settings(cls, config: Configuration, /) -> dict[str, Any]:
        simulator = config.to_sections().get("head_sim")
        return {"recorder.urdf": simulator["urdf"]} if simulator else {}

    def close(self) -> None:
        self._record_description()
        recording = self._recording
        recording.close()
        self._report_fault()
        dropped_count = self.health.dropped_count
        summary = f"{recording.written_count} messages in {recording.path}, dropped {dropped_count}"
        self.get_logger().info(f"Recorded {summary if recording.written_count else 'nothing'}.")

    def record_entry(self, entry: QueuedMessage, missed_count: int = 0) -> None:
        """Queue `entry` for writing; `missed_count` messages were lost before it."""
        if entry.topic == self._compressed_topic and not self._accept_compressed(entry.data):
            return
        if entry.type_name in _COMMAND_TYPES:
            entry = entry._replace(topic=self._rename_command_topic(entry.topic))
        self._start_stamp = self._start_stamp or entry.time
        self.health.dropped_count += missed_count
        if self._recording.add_message(entry):
            self.health.record_input(time.monotonic())
        elif not self._recording.error_message:
            self.health.dropped_count += 1
            self.log_warning(
                "Dropping messages, as the disk cannot keep up; record to a faster one."
            )

    def _accept_compressed(self, data: bytes) -> bool:
        """Return whether to store this frame. Switch to raw images if it is degraded."""
        if not self._is_format_checked:
            format_name = deserialize_message(data, CompressedImage).format
            if is_degraded_format(format_name):
                if not self.count_publishers(self._raw_topic):
                    self.log_warning(
                        f"'{format_name}' images have lost colour or bit depth, and nothing "
                        f"publishes {self._raw_topic}."
                    )
                    return True
                self.get_logger().info(f"Recording raw images, since '{format_name}' is degraded.")
                self._topics = self._topics - {self._compressed_topic} | {self._raw_topic}
            self._is_format_checked = True
        return self._compressed_topic in self._topics

    def _rename_command_topic(self, topic: str) -> str:
        """Return a name that no controller subscribes to, since a zero stamp executes at once."""
        namespace = self.get_namespace().rstrip("/")
        name = topic.removeprefix(f"{namespace}/").strip("/").replace("/", "_")
        return f"{namespace}/recorded_commands/{name}"

    def _update_subscriptions(self) -> None:
        if self._recording.error_message:
            self._report_fault()
            self._discovery_timer.cancel()
            for recorder in self._recorders.values():
                recorder.close()
            return
        if not self.get_time_ns():  # Simulated time has not started.
            return
        self._select_image_transport()
        self._add_geometry_topics()
        for topic in self._recorders.keys() - self._topics:
            self._recorders.pop(topic).close()
        for topic in self._topics:
            if publishers := self.get_publishers_info_by_topic(topic):
                self._recorders.setdefault(topic, _TopicRecorder(self, topic)).match_publishers(
                    publishers
                )
        self._poll_count += bool(self._start_stamp)
        if self._poll_count == _DESCRIPTION_POLL_COUNT:
            self._record_description()

    def _select_image_transport(self) -> None:
        """Use the fallback only after two polls, since the preferred topic may be found later."""
        if self._topics.isdisjoint(self._image_topics):
            preferred, fallback = self._image_topics
            if self.count_publishers(preferred):
                self._topics.add(preferred)
            elif self._is_fallback_discovered:
                self._topics.add(fallback)
            self._is_fallback_discovered = self.count_publishers(fallback) > 0

    def _add_geometry_topics(self) -> None:
        """Add depth only when two polls agree, since its transports are discovered separately."""
        settings = self.config[RecorderNodeSettings]
        if odometry := find_odometry_topic(self, settings.odometry_topic):
            self._topics.add(odometry)
        if self._depth_topic in self._topics:
            return
        prefers_compressed = self.config[RecordingSettings].images == "compressed"
        topic = find_depth_topic(self, self._raw_topic, settings.depth_topic, prefers_compressed)
        if topic and topic == self._depth_topic:
            self._topics |= {topic, get_depth_info_topic(topic)}
        self._depth_topic = topic

    def _record_description(self) -> None:
        if self._urdf and self._start_stamp and self._description_topic not in self._recorders:
            data, qos = (
                serialize_message(String(data=self._urdf)),
                [create_offered_qos(latched=True)],
            )
            self.record_entry(
                QueuedMessage(
                    self._description_topic, "std_msgs/msg/String", self._start_stamp, data, qos
                )
            )
            self._urdf = ""

    def _report_fault(self) -> None:
        if self._recording.error_message != self.health.problem:
            self.health.problem = self._recording.error_message
            self.get_logger().error(self._recording.error_message)


class _TopicRecorder:
    """Records one topic's serialised messages, with the QoS of its publishers."""

    def __init__(self, node: RecorderNode, topic: str) -> None:
        self._node, self._topic = node, topic
        self._subscription: Subscription | None = None
        self._matched_qos: tuple[bool, bool] | None = None
        self._type_name = ""
        self._has_single_publisher = True
        self._sequence_number = 0

    def match_publishers(self, publishers: Sequence[Any]) -> None:
        profiles = [publisher.qos_profile for publisher in publishers]
        is_reliable = all(qos.reliability == ReliabilityPolicy.RELIABLE for qos in profiles)
        is_latched = all(qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in profiles)
        self._has_single_publisher &= len(publishers) == 1
        if self._matched_qos == (is_reliable, is_latched):
            return
        self._matched_qos = is_reliable, is_latched
        self._type_name = self._type_name or publishers[0].topic_type
        self._offered_qos = [create_offered_qos(reliable=is_reliable, latched=is_latched)]
        qos = QoSProfile(
            depth=_QUEUE_DEPTH,
            reliability=ReliabilityPolicy.RELIABLE
            if is_reliable
            else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL
            if is_latched
            else DurabilityPolicy.VOLATILE,
        )
        self.close()
        if message_type := self._load_message_type():
            event_callbacks = SubscriptionEventCallbacks(use_default_callbacks=False)
            self._subscription = self._node.create_subscription(
                message_type,
                self._topic,
                self._on_message,
                qos,
                event_callbacks=event_callbacks,
                raw=True,
            )

    def close(self) -> None:
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
            self._subscription = None

    def _load_message_type(self) -> type | None:
        package, *_, name = self._type_name.split("/")
        is_known = self._type_name in get_writer_typestore().types
        if is_known and find_spec(package):
            return getattr(import_module(f"{package}.msg"), name)
        reason = "is not installed" if is_known else "is not a standard type; use ros2 bag record"
        self._node.get_logger().warning(f"Not recording {self._topic}: {self._type_name} {reason}.")
        return None

    def _on_message(self, data: bytes, info: Mapping[str, Any]) -> None:
        # Sequence numbers are per publisher, so a gap means a loss only with a single publisher.
        sequence_number = (
            (info["publication_sequence_number"] or 0) if self._has_single_publisher else 0
        )
        missed_count = (
            max(0, sequence_number - self._sequence_number - 1) if self._sequence_number else 0
        )
        self._sequence_number = sequence_number
        entry = QueuedMessage(
            self._topic, self._type_name, self._node.get_time_ns(), data, self._offered_qos
        )
        self._node.record_entry(entry, missed_count)
