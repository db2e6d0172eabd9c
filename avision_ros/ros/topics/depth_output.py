"""Publishes a camera's depth images."""

from collections.abc import Callable

from sensor_msgs.msg import Image
from std_msgs.msg import Header

from avision_ros.records import Array
from avision_ros.ros.messages.geometry import create_depth_message
from avision_ros.ros.monitored_node import MonitoredNode
from avision_ros.ros.topics.images import resolve_camera_topics
from avision_ros.ros.topics.publishing import publish_if_subscribed


class DepthOutput:
    """Publishes aligned depth as 16UC1, on `depth/image_raw` in the image's namespace."""

    def __init__(self, node: MonitoredNode) -> None:
        namespace = resolve_camera_topics(node)[0].rpartition("/")[0]
        self._publisher = node.create_output(Image, f"{namespace}/depth/image_raw")

    def publish(self, header: Header, get_depth: Callable[[], Array]) -> None:
        """Publish the metres that `get_depth` returns; it is called only while subscribed."""
        publish_if_subscribed(self._publisher, lambda: create_depth_message(header, get_depth()))
