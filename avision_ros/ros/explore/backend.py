"""The interface between `scene_memory` and the component that labels its objects."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

from sensor_msgs.msg import PointCloud2

from avision_ros.explore import RegionBackend
from avision_ros.io.calibration import Calibration
from avision_ros.records import Box, Frame
from avision_ros.ros.messages.conversion import create_header
from avision_ros.ros.messages.point_clouds import create_boxes_message
from avision_ros.ros.monitored_node import MonitoredNode
from avision_ros.ros.services.server import ServiceServer

type LabelCallback = Callable[[Mapping[str, str | None]], object]


class SceneBackend(RegionBackend, ABC):
    """A `RegionBackend` with ROS topics and services, which becomes ready asynchronously.

    Attributes
    ----------
    needs_request_topic : bool
        Whether its jobs use the `looks` topic, where another request could displace theirs.
    calibration : Calibration or None
        The newest frame's calibration, for the rays in `looks`.
    """

    needs_request_topic = False

    def __init__(self, node: MonitoredNode) -> None:
        self.calibration: Calibration | None = None
        self._node, self._request_publisher = node, node.create_output(PointCloud2, "looks")
        self._ready, self._closing = threading.Event(), threading.Event()

    @property
    def is_ready(self) -> bool:
        """Whether the store is open and requests can be served."""
        return self._ready.is_set()

    @abstractmethod
    def wait_until_ready(self) -> None:
        """Block until requests can be served. Raises UserError if they cannot."""

    @abstractmethod
    def offer_library(self, services: ServiceServer, on_change: LabelCallback) -> None:
        """Offer the services of `LibraryServices`, with the same `on_change`."""

    def publish_request(self, frame: Frame, object_id: int, box: Box) -> None:
        """Publish a classification request for one box of `frame` on `looks`."""
        if self.calibration and self._request_publisher.get_subscription_count():
            header = create_header(frame.stamp, frame.frame_id)
            self._request_publisher.publish(
                create_boxes_message(header, {object_id: box}, self.calibration)
            )

    def configure(self) -> None:
        """Apply the node's settings, after a live change."""

    def stop_waiting(self) -> None:
        """Abort all waits for other nodes. Called when this node stops receiving messages."""
        self._closing.set()

    def close(self) -> None:
        """Release the store, once no job is running."""
