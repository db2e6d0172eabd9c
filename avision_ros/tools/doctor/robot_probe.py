"""Records a live robot's topics, and sends test trajectories, for `avision doctor`."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable
from typing import Any

from rclpy.event_handler import PublisherEventCallbacks, SubscriptionEventCallbacks
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, JointState
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory

from avision_ros import records
from avision_ros.errors import UserError
from avision_ros.head.checks.topics import TopicTiming
from avision_ros.head.kinematics import Positions
from avision_ros.ros.context import Connection
from avision_ros.ros.messages.conversion import create_trajectory_message, get_stamp, to_nanoseconds
from avision_ros.ros.names import validate_name
from avision_ros.ros.qos import LATCHED_QOS, LATEST_QOS, OUTPUT_QOS, QUEUED_QOS
from avision_ros.ros.topics.images import ImageMessage, decode_frame, resolve_camera_topics
from avision_ros.ros.topics.subscriptions import QosMatchedSubscription

_DISCOVERY_TIMEOUT = 5.0  # Seconds, as are the three below.
# Exceeds Fast DDS's 3 s announcement period, to discover every publisher.
_RECORDING_DURATION = 3.5
_SETTLING_TIME = 0.5
_RESPONSE_TIMEOUT = 2.0
_GOAL_TOLERANCE = math.radians(0.5)


class RobotProbe(Connection):
    """A connection that only subscribes until `connect_controller` is called."""

    def __init__(self, namespace: str, image: str, joint_states: str, trajectory: str) -> None:
        image, joint_states, trajectory = map(validate_name, (image, joint_states, trajectory))
        super().__init__(namespace)
        raw, compressed, self.info_topic = resolve_camera_topics(self.node, image)
        self.trajectory_topic = self.node.resolve_topic_name(trajectory)
        self.description_topic = self.node.resolve_topic_name("robot_description")
        self.joints = TopicTiming(self.node.resolve_topic_name(joint_states))
        self.states: deque[dict[str, float]] = deque(maxlen=2000)
        self.positions: dict[str, float] = {}
        self.image: ImageMessage | None = None
        self.info: CameraInfo | None = None
        self.description = ""
        self._streams: dict[type, TopicTiming] = {
            Image: TopicTiming(raw),
            CompressedImage: TopicTiming(compressed),
        }
        self._clock: int | None = None
        self._command_publisher: Publisher | None = None
        self._image_subscriptions = [
            QosMatchedSubscription(self.node, message_type, stream.topic, self._on_image, depth=5)
            for message_type, stream in self._streams.items()
        ]
        self._create_subscription(JointState, self.joints.topic, QUEUED_QOS, self._on_state)
        self._create_subscription(CameraInfo, self.info_topic, LATEST_QOS, self._on_info)
        self._create_subscription(String, self.description_topic, LATCHED_QOS, self._on_description)
        self._create_subscription(Clock, "/clock", LATEST_QOS, self._on_clock)

    @property
    def images(self) -> TopicTiming:
        """The raw image stream, unless only compressed images have been received."""
        return self._streams[type(self.image) if self.image else Image]

    def record_topics(self) -> None:
        """Wait for the first image and joint state, then record for `_RECORDING_DURATION`."""
        deadline = time.monotonic() + _DISCOVERY_TIMEOUT
        while time.monotonic() < deadline and not (self.image and self.states):
            self._spin_until(0.2)
            for subscription in self._image_subscriptions:
                subscription.match_publishers()
        if isinstance(self.image, Image):
            self._image_subscriptions[1].unsubscribe()
        self._spin_until(_RECORDING_DURATION)

    def get_competing_publishers(self) -> list[str]:
        """Return the names of the other nodes that publish on the trajectory topic."""
        publishers = self.node.get_publishers_info_by_topic(self.trajectory_topic)
        own_names = Counter([self.node.get_name()] if self._command_publisher else [])
        return sorted(Counter(publisher.node_name for publisher in publishers) - own_names)

    def connect_controller(self) -> None:
        """Create the trajectory publisher, and wait for a subscriber."""
        event_callbacks = PublisherEventCallbacks(use_default_callbacks=False)
        self._command_publisher = self.node.create_publisher(
            JointTrajectory, self.trajectory_topic, OUTPUT_QOS, event_callbacks=event_callbacks
        )
        if not self._spin_until(
            _DISCOVERY_TIMEOUT, until=self._command_publisher.get_subscription_count
        ):
            raise UserError(
                f"No subscriber on {self.trajectory_topic} within {_DISCOVERY_TIMEOUT:g} s; "
                "start the controller."
            )
        self._spin_until(_SETTLING_TIME)  # The controller's side of the match completes later.

    def move_joints(self, goal: Positions, seconds: float) -> None:
        """Send the joints to `goal` over `seconds`, and wait for them."""
        assert self._command_publisher is not None
        self.check_exclusive_control()
        self._command_publisher.publish(
            create_trajectory_message(list(goal), [(seconds, list(goal.values()))])
        )
        self._spin_until(seconds)
        self._spin_until(
            _RESPONSE_TIMEOUT,
            lambda: all(abs(self.positions[n] - goal[n]) < _GOAL_TOLERANCE for n in goal),
        )

    def capture_state(self) -> tuple[Positions, records.Image]:
        """Wait for the head to settle, then return the joint positions and a new image."""
        self._spin_until(_SETTLING_TIME)
        for stream in (self.joints, self.images):
            if not self._spin_until(_RESPONSE_TIMEOUT, until=_create_arrival_predicate(stream)):
                raise UserError(
                    f"Stopped: no message on {stream.topic} within {_RESPONSE_TIMEOUT:g} s; "
                    "check its publisher."
                )
        assert self.image is not None
        return dict(self.positions), decode_frame(self.image).image

    def check_exclusive_control(self) -> None:
        """Raise UserError if another node can command the head."""
        if competitors := self.get_competing_publishers():
            raise UserError(
                f"Not moving the head while {', '.join(competitors)} can command it on"
                f" {self.trajectory_topic}; stop that first, and leave only the drivers running."
            )

    def _spin_until(self, seconds: float, until: Callable[[], object] = lambda: False) -> bool:
        deadline = time.monotonic() + seconds
        while not until() and (remaining := deadline - time.monotonic()) > 0:
            self.executor.spin_once(min(remaining, 0.05))
        return bool(until())

    def _create_subscription(
        self, message_type: type, topic: str, qos: QoSProfile, callback: Callable[[Any], None]
    ) -> None:
        event_callbacks = SubscriptionEventCallbacks(
            use_default_callbacks=False
        )  # QoS mismatches are reported as findings.
        self.node.create_subscription(
            message_type, topic, callback, qos, event_callbacks=event_callbacks
        )

    def _record_arrival(self, stream: TopicTiming, message: Any) -> None:
        stream.arrivals.append(time.time_ns())
        stream.stamps.append(get_stamp(message.header))
        if self._clock is not None:
            stream.simulated_lags.append(self._clock - stream.stamps[-1])

    def _on_image(self, message: ImageMessage, _missed_count: int) -> None:
        self._record_arrival(self._streams[type(message)], message)
        if isinstance(message, Image) or not isinstance(self.image, Image):
            self.image = message

    def _on_state(self, state: JointState) -> None:
        self._record_arrival(self.joints, state)
        self.states.append(dict(zip(state.name, state.position, strict=False)))
        self.positions.update(self.states[-1])

    def _on_info(self, info: CameraInfo) -> None:
        self.info = info

    def _on_description(self, text: String) -> None:
        self.description = text.data

    def _on_clock(self, clock: Clock) -> None:
        self._clock = to_nanoseconds(clock.clock)


def _create_arrival_predicate(stream: TopicTiming) -> Callable[[], bool]:
    count = len(stream.stamps)
    return lambda: len(stream.stamps) > count
