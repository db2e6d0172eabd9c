"""A subscription for large messages, whose reliability matches that of its publishers."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription

_DRAIN_TIME = 0.4  # Seconds after unsubscribing during which fragments may still arrive.
_MAX_QUEUE_LENGTH = 100


def take_queued(subscription: Subscription) -> Iterator[tuple[Any, Mapping[str, Any]]]:
    """Yield each queued message with its info, bypassing the executor and the callback.

    The executor takes one message from each subscription in turn, so a slow callback makes a
    faster topic lag by its whole queue.
    """
    for _ in range(_MAX_QUEUE_LENGTH):
        with subscription.handle:
            taken = subscription.handle.take_message(subscription.msg_type, False)
        if taken is None:
            return
        yield taken


class QosMatchedSubscription:
    """Reliable unless a publisher is best-effort. Call `match_publishers` periodically.

    A camera driver without this package's Fast DDS profile loses fragments of most frames, and
    only a reliable reader requests them again.

    Create at most one per topic in a ROS context. A reliable reader that receives fragments
    addressed to another reader is then instructed to skip that sample, and Fast DDS 2.14 enters an
    infinite loop.

    Parameters
    ----------
    callback : callable
        Receives each message, and the number of messages lost since the previous one.
    depth : int
        The QoS history depth.
    """

    def __init__(
        self,
        node: Node,
        message_type: type,
        topic: str,
        callback: Callable[[Any, int], None],
        depth: int,
    ) -> None:
        self._node, self._type, self._topic = node, message_type, topic
        self._callback, self._depth = callback, depth
        self._subscription: Subscription | None = None
        self._sequence_number = 0
        self._drain_deadline = 0.0
        self.match_publishers()

    def match_publishers(self) -> None:
        """Subscribe, or resubscribe if the publishers' reliability has changed."""
        offered = {
            publisher.qos_profile.reliability
            for publisher in self._node.get_publishers_info_by_topic(self._topic)
        }
        is_reliable = offered <= {ReliabilityPolicy.RELIABLE}
        reliability = ReliabilityPolicy.RELIABLE if is_reliable else ReliabilityPolicy.BEST_EFFORT
        if self._subscription and self._subscription.qos_profile.reliability != reliability:
            self.unsubscribe()
        if self._subscription is None and not (
            is_reliable and time.monotonic() < self._drain_deadline
        ):
            qos = QoSProfile(depth=self._depth, reliability=reliability)
            # rclpy's QoS warning is disabled, since the next call corrects a mismatch.
            event_callbacks = SubscriptionEventCallbacks(use_default_callbacks=False)
            self._subscription = self._node.create_subscription(
                self._type, self._topic, self._on_message, qos, event_callbacks=event_callbacks
            )

    def unsubscribe(self) -> None:
        """Unsubscribe until the next `match_publishers`."""
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
            self._subscription, self._drain_deadline = None, time.monotonic() + _DRAIN_TIME
            self._sequence_number = 0  # Messages published while unsubscribed do not count as lost.

    def receive_queued(self) -> None:
        """Pass the queued messages to the callback now."""
        for message, info in take_queued(self._subscription) if self._subscription else ():
            self._on_message(message, info)

    def _on_message(self, message: Any, info: Mapping[str, Any]) -> None:
        sequence_number = (
            info["publication_sequence_number"] or 0
        )  # Not every middleware provides sequence numbers.
        missed_count = (
            max(0, sequence_number - self._sequence_number - 1) if self._sequence_number else 0
        )
        self._sequence_number = sequence_number
        self._callback(message, missed_count)
