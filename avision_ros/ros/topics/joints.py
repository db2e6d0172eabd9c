"""The head's topics: robot_description, joint_states and the trajectory controller."""

from collections.abc import Callable, Sequence
from typing import Any

from rclpy.node import Node
from rclpy.subscription import Subscription
from sensor_msgs.msg import JointState
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory

from avision_ros.errors import UserError
from avision_ros.head.kinematics import Head, Positions
from avision_ros.head.response_monitor import MIN_COMMANDED_TRAVEL, ResponseMonitor
from avision_ros.head.settings import UrdfSettings
from avision_ros.ros.messages.conversion import Waypoints, create_trajectory_message, get_stamp
from avision_ros.ros.monitored_node import MonitoredNode
from avision_ros.ros.names import UNKNOWN_NODE_NAME
from avision_ros.ros.qos import LATCHED_QOS, QUEUED_QOS

TRAJECTORY_TOPIC = "head_controller/joint_trajectory"
# Substrings of the names of nodes that subscribe to commands without executing them.
_MONITORING_NODE_NAMES = (
    "recorder",
    "rosbag",
    "ros2cli",
    "foxglove",
    "rqt",
    "plotjuggler",
)
_DISCOVERY_PENDING = "It is not yet known which node publishes joint_states."


def list_controllers(node: Node, topic: str = TRAJECTORY_TOPIC) -> list[Any]:
    """Return the subscribers to a trajectory topic, excluding recorders and viewers.

    Each is a TopicEndpointInfo, whose module differs between ROS distributions.
    """
    return [
        subscriber
        for subscriber in node.get_subscriptions_info_by_topic(topic)
        if not any(name in subscriber.node_name for name in _MONITORING_NODE_NAMES)
    ]


class HeadCommandPublisher:
    """Publishes trajectories to the head's controller, and monitors the joints' response.

    Parameters
    ----------
    node : MonitoredNode
    only_simulator : bool
        Send nothing while a node other than `head_sim` publishes joint_states.
    min_travel : float
        Radians; smaller commands are not monitored.
    """

    def __init__(
        self, node: MonitoredNode, only_simulator: bool, min_travel: float = MIN_COMMANDED_TRAVEL
    ) -> None:
        self.monitor = ResponseMonitor(min_travel)  # The node passes it the joint states.
        self._node, self._only_simulator = node, only_simulator
        self._publisher = node.create_output(JointTrajectory, TRAJECTORY_TOPIC)

    def get_block_reason(self) -> str:
        """Return why commands must not be sent now, or "" if they may."""
        if self._only_simulator:
            for publisher in self._node.get_publishers_info_by_topic("joint_states"):
                if publisher.node_name == UNKNOWN_NODE_NAME:
                    return _DISCOVERY_PENDING
                if publisher.node_name != "head_sim":
                    return (
                        f"{publisher.node_name} publishes joint_states, so a real head may be"
                        " listening; give the simulator a namespace or a ROS_DOMAIN_ID of its own."
                    )
        return ""

    def has_controller(self) -> bool:
        """Whether a controller is connected."""
        publisher = self._publisher
        return bool(
            publisher.get_subscription_count()
            and list_controllers(self._node, publisher.topic_name)
        )

    def describe_fault(self) -> str:
        """Return why commands do not move the head; empty if they do."""
        if reason := self.get_block_reason():
            return reason
        if not self.has_controller():
            return f"No controller listens on {TRAJECTORY_TOPIC}; start it, or remap the topic."
        if names := self.monitor.unresponsive_joints:
            return (
                f"The controller ignores commands: {', '.join(names)} did not move. Check that it"
                " is active and that its joints are the commanded ones."
            )
        return ""

    def send_trajectory(self, names: Sequence[str], waypoints: Waypoints) -> None:
        """Publish `waypoints` for the joints `names`, unless `get_block_reason` forbids it."""
        reason = self.get_block_reason()
        if not reason:
            self._publisher.publish(create_trajectory_message(names, waypoints))
            if self.has_controller():
                duration, goal = waypoints[-1]
                self.monitor.observe_command(names, goal, duration, self._node.get_time_ns())
        elif reason != _DISCOVERY_PENDING:  # Normal while a node starts or stops.
            self._node.log_warning(reason)


def subscribe_joint_states(
    node: MonitoredNode, on_positions: Callable[[int, Positions], None]
) -> Subscription:
    """Call `on_positions` with the stamp (nanoseconds) and positions of each joint state."""

    def on_state(state: JointState) -> None:
        positions = dict(zip(state.name, state.position, strict=False))  # `position` may be empty.
        on_positions(get_stamp(state.header) or node.get_time_ns(), positions)

    return node.create_subscription(JointState, "joint_states", on_state, QUEUED_QOS)


def subscribe_head_description(
    node: MonitoredNode,
    settings: UrdfSettings,
    on_head: Callable[[Head], None],
    on_error: Callable[[str], None],
    assume_default: bool = True,
) -> None:
    """Load the head from `settings.urdf` if the user set it, or else from robot_description.

    Parameters
    ----------
    on_head : callable
        Receives each `Head` that is loaded.
    on_error : callable
        Receives the reason if a URDF has no head that matches `settings`.
    assume_default : bool
        Whether to load the default URDF until robot_description arrives.
    """
    urdf, camera_frame = settings.urdf, settings.camera_frame
    if node.config.is_given(node.node_settings.section, "urdf"):
        on_head(Head.load(urdf, camera_frame))
        return

    def load_head(read: Callable[[str, str], Head], source: str, error_prefix: str) -> None:
        try:
            on_head(read(source, camera_frame))
        except UserError as error:
            on_error(f"{error_prefix}: {error}")

    def on_description(text: String) -> None:
        load_head(Head.from_urdf, text.data, "robot_description gives no head to move")

    if assume_default:
        error_prefix = f"Waiting for robot_description, as the settings do not match {urdf}"
        load_head(Head.load, urdf, error_prefix)
    node.create_subscription(String, "robot_description", on_description, LATCHED_QOS)
