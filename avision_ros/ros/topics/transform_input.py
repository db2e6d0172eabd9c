"""A node's TF and odometry inputs."""

import math
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.subscription import Subscription
from rclpy.time import Time

from avision_ros.io.frames import NO_TOPIC
from avision_ros.io.transforms import ODOMETRY_TOPICS, parse_odometry, parse_tf, parse_transform
from avision_ros.records import Transform
from avision_ros.ros.monitored_node import MonitoredNode
from avision_ros.ros.names import validate_name
from avision_ros.ros.qos import QUEUED_QOS
from avision_ros.ros.topics.subscriptions import take_queued

STATIC_TF_INPUT = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_TOPOLOGY_PERIOD = 0.2  # Seconds for which the parents of the frames are cached.


def find_odometry_topic(node: Node, name: str) -> str:
    """Return the absolute topic for the `odometry_topic` setting if it has a publisher, or ""."""
    names = () if name == NO_TOPIC else (validate_name(name),) if name else ODOMETRY_TOPICS
    topics = map(node.resolve_topic_name, names)
    return next((topic for topic in topics if node.count_publishers(topic)), "")


class Tf2Lookup:
    """A `TransformLookup` on a tf2 buffer that listens to `/tf` and `/tf_static`."""

    def __init__(self, node: Node) -> None:
        from tf2_ros import Buffer, TransformException, TransformListener

        self.buffer = Buffer(node=node)  # Clears itself when the node's clock jumps back.
        self.listener = TransformListener(self.buffer, node, qos=QUEUED_QOS)
        self._error_type = TransformException
        self._parents: dict[str, str] = {}
        self._topology_time = -math.inf

    def get_transform(self, child: str, time: int) -> Transform | None:
        """See `TransformLookup`."""
        parent = self._get_parent(child)
        newest = self._look_up_transform(parent, child, 0) if parent else None
        if newest is None or not newest.stamp:
            return newest and replace(newest, is_static=True)
        return (
            newest
            if time >= newest.stamp
            else self._look_up_transform(parent, child, time) or newest
        )

    def _get_parent(self, child: str) -> str:
        if (now := time.monotonic()) - self._topology_time > _TOPOLOGY_PERIOD:
            text = self.buffer.all_frames_as_string()
            self._parents = dict(re.findall(r"Frame (.+) exists with parent (.+)\.", text))
            self._topology_time = now
        return self._parents.get(child, "")

    def _look_up_transform(self, parent: str, child: str, stamp: int) -> Transform | None:
        with suppress(self._error_type):
            message = self.buffer.lookup_transform_core(
                parent, child, Time(nanoseconds=max(stamp, 0))
            )
            return parse_transform(message, 0)
        return None


class TransformInput:
    """Subscribes to TF and odometry. Call `update_subscription` periodically.

    Parameters
    ----------
    odometry_topic : str
        The setting of that name.
    on_transforms : callable
        Receives the odometry, and TF unless `lookup` has it.

    Attributes
    ----------
    lookup : Tf2Lookup or None
        None where tf2 is not installed.
    """

    def __init__(
        self,
        node: MonitoredNode,
        odometry_topic: str,
        on_transforms: Callable[[list[Transform]], None],
    ) -> None:
        self._node, self._odometry_name, self._on_transforms = node, odometry_topic, on_transforms
        self._odometry: Subscription | None = None
        self._tf: Subscription | None = None
        self.lookup = Tf2Lookup(node) if find_spec("tf2_ros") else None
        if self.lookup:
            self._tf = self.lookup.listener.tf_sub
        elif find_spec("tf2_msgs"):
            from tf2_msgs.msg import TFMessage

            self._tf = node.create_subscription(TFMessage, "/tf", self._on_tf, QUEUED_QOS)
            node.create_subscription(TFMessage, "/tf_static", self._on_static, STATIC_TF_INPUT)
        self.update_subscription()

    @property
    def subscriptions(self) -> list[Subscription]:
        """The current TF and odometry subscriptions."""
        return [subscription for subscription in (self._tf, self._odometry) if subscription]

    def update_subscription(self) -> None:
        """Subscribe to the best odometry topic that is published now."""
        node, topic = self._node, find_odometry_topic(self._node, self._odometry_name)
        if topic and not (self._odometry and self._odometry.topic_name == topic):
            if self._odometry:
                node.destroy_subscription(self._odometry)
            self._odometry = node.create_subscription(
                Odometry, topic, self._on_odometry, QUEUED_QOS
            )
        if self._tf is None and node.count_publishers(node.resolve_topic_name("/tf")):
            node.log_warning(
                "Ignoring /tf, as tf2_msgs is not installed; use a ROS 2 install for TF."
            )

    def receive_queued(self) -> None:
        """Take the queued messages now; see `take_queued`."""
        for subscription in self.subscriptions:
            for message, _ in take_queued(subscription):
                subscription.callback(message)

    def _on_odometry(self, message: Odometry) -> None:
        self._on_transforms(parse_odometry(message, self._node.get_time_ns()))

    def _on_tf(self, message: Any) -> None:
        self._on_transforms(parse_tf(message, self._node.get_time_ns()))

    def _on_static(self, message: Any) -> None:
        self._on_transforms(parse_tf(message, self._node.get_time_ns(), is_static=True))
