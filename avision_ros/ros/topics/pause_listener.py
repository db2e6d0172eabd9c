"""Tracks the pause state that `scene_memory` publishes to the other nodes of its pipeline."""

import time
from collections.abc import Callable

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.subscription import Subscription
from std_msgs.msg import Bool

from avision_ros.ros.monitored_node import MonitoredNode
from avision_ros.ros.qos import LATCHED_QOS

PAUSED_TOPIC = "scene_memory/paused"


class PauseListener:
    """Subscribes to the pause state. A pause also ends if its publisher exits.

    Parameters
    ----------
    on_change : callable, optional
        Called on the node's thread after `is_paused` has changed.
    """

    def __init__(self, node: MonitoredNode, on_change: Callable[[], None] = lambda: None) -> None:
        self.is_paused = False
        self._node, self._on_change = node, on_change
        subscription = node.create_subscription(Bool, PAUSED_TOPIC, self._on_message, LATCHED_QOS)
        self._topic = subscription.topic_name
        self._watchdog = node.create_steady_timer(1.0, self._check_publisher)
        self._watchdog.cancel()

    def suspend_while_paused(self, subscription: Subscription) -> None:
        """Leave the messages of `subscription` in its queue during a pause, which costs no CPU."""
        subscription.callback_group = _PausableGroup(self)

    def _on_message(self, message: Bool) -> None:
        if message.data == self.is_paused:
            return
        self.is_paused = message.data
        if self.is_paused:
            self._node.health.set_idle()
            self._watchdog.reset()
        else:
            self._node.health.expect_input(time.monotonic())
            self._watchdog.cancel()
        self._on_change()

    def _check_publisher(self) -> None:
        if not self._node.count_publishers(self._topic):
            self._on_message(Bool(data=False))


class _PausableGroup(ReentrantCallbackGroup):
    """An executor does not wait on an entity that cannot execute."""

    def __init__(self, listener: PauseListener) -> None:
        super().__init__()
        self._listener = listener

    def can_execute(self, _entity: object) -> bool:
        return not self._listener.is_paused
