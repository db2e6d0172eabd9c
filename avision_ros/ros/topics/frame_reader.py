"""Reads a live image topic as an iterator of frames."""

import logging
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from sensor_msgs.msg import CompressedImage, Image

from avision_ros.errors import UserError
from avision_ros.io.intensity import IntensityScaler
from avision_ros.records import Frame
from avision_ros.ros.context import Connection
from avision_ros.ros.topics.images import ImageMessage, decode_frame
from avision_ros.ros.topics.subscriptions import QosMatchedSubscription

_IMAGE_TYPES = {"sensor_msgs/msg/Image": Image, "sensor_msgs/msg/CompressedImage": CompressedImage}


def read_topic_frames(topic: str, timeout: float = 10.0) -> Iterator[Frame]:
    """Yield the newest frames of `topic`; raise UserError after `timeout` seconds without one."""
    with Connection() as connection:
        node, topic = connection.node, "/" + topic.lstrip("/")
        newest: deque[ImageMessage] = deque(maxlen=1)
        scaler = IntensityScaler()
        subscription, deadline = None, time.monotonic() + timeout
        while time.monotonic() < deadline:
            image_topics = {
                name: _IMAGE_TYPES[type_names[0]]
                for name, type_names in node.get_topic_names_and_types()
                if type_names[0] in _IMAGE_TYPES
            }
            if subscription:
                subscription.match_publishers()
            elif topic in image_topics:
                subscription = QosMatchedSubscription(
                    node,
                    image_topics[topic],
                    topic,
                    lambda message, _: newest.append(message),
                    depth=1,
                )
            connection.executor.spin_once(0.2)
            if newest:
                try:
                    frame = decode_frame(newest.pop(), scaler)
                except UserError as error:
                    logging.warning("Skipped a frame: %s", error)
                    continue
                yield replace(frame, source=topic)
                deadline = time.monotonic() + timeout
        raise UserError(
            f"No image received on {topic} within {timeout:g} s; the image topics are: "
            f"{', '.join(image_topics) or 'none'}."
        )
