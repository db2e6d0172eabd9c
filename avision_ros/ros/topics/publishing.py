"""Lazy publishing: a message is computed only if its topic has a subscriber."""

from collections.abc import Callable
from typing import Any

from rclpy.publisher import Publisher


def publish_if_subscribed(publisher: Publisher, create_message: Callable[[], Any]) -> None:
    """Publish the result of `create_message`, which is not called if there is no subscriber."""
    if publisher.get_subscription_count():
        publisher.publish(create_message())
