"""Publishes prepared RGB-D frames in real time, and collects a pipeline's results."""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from nav_msgs.msg import Odometry
from rclpy.publisher import Publisher
from sensor_msgs.msg import Image
from std_msgs.msg import Header, String
from std_srvs.srv import Trigger

from avision_ros.errors import UserError
from avision_ros.io.calibration import Calibration
from avision_ros.records import SECOND, Array, Detection, Transform
from avision_ros.records import Image as ImageArray
from avision_ros.ros.context import Connection
from avision_ros.ros.messages.conversion import (
    create_camera_info_message,
    create_header,
    create_image_message,
)
from avision_ros.ros.messages.geometry import create_depth_message, create_odometry_message
from avision_ros.ros.qos import LATCHED_QOS, OUTPUT_QOS, QUEUED_QOS

_FRAME_ID = "bench_optical_frame"
_START_TIMEOUT = 180.0  # Seconds; the first start compiles the kernels.
_WARM_UP_TIME = 3.0
_DRAIN_TIME = 1.0  # For the results of the last frames.


@dataclass(frozen=True, eq=False)
class PreparedFrame:
    """A frame's messages, converted beforehand so that publishing takes little CPU time."""

    image: Image
    depth: Image | None
    odometry: Odometry

    @classmethod
    def create(cls, image: ImageArray, depth: Array | None, pose: Array) -> "PreparedFrame":
        """Convert a BGR image, its depth in metres and the camera's 4x4 pose in `map`."""
        return cls(
            create_image_message(Header(), image),
            None if depth is None else create_depth_message(Header(), depth),
            create_odometry_message(Transform(0, "map", _FRAME_ID, pose)),
        )


@dataclass
class FrameResult:
    """The result of one frame. `latency` is in seconds, and None if the frame was dropped."""

    stamp: int
    latency: float | None = None
    detections: list[Detection] = field(default_factory=list)


class FramePublisher(Connection):
    """A camera with odometry, in a ROS context of its own.

    Attributes
    ----------
    scene : dict
        The newest scene record.
    """

    def __init__(self, calibration: Calibration) -> None:
        super().__init__()
        node, self._calibration = self.node, calibration
        self._info = create_camera_info_message(Header(), calibration)
        self._scene = "{}"
        self._results: dict[int, FrameResult] = {}
        self._publishers: dict[str, Publisher] = {}
        node.create_subscription(String, "results", self._on_result, QUEUED_QOS)
        node.create_subscription(String, "scene", self._on_scene, LATCHED_QOS)

    @property
    def scene(self) -> dict[str, Any]:
        return json.loads(self._scene)

    def warm_up(self, first: PreparedFrame) -> float:
        """Publish blank frames at the pose of `first` until the pipeline runs; return the delay."""
        shape = self._calibration.height, self._calibration.width
        depth = None if first.depth is None else np.zeros(shape)
        blank = PreparedFrame.create(np.full((*shape, 3), 128, np.uint8), depth, np.eye(4))
        blank, start_time = replace(blank, odometry=first.odometry), time.monotonic()
        list_client = self.node.create_client(
            Trigger, "list"
        )  # Offered once the networks are loaded.
        while not (
            list_client.service_is_ready() and any(a.latency for a in self._results.values())
        ):
            if time.monotonic() - start_time > _START_TIMEOUT:
                raise UserError(f"The pipeline was not ready within {_START_TIMEOUT:g} s.")
            self._publish_frame(blank)
            self._spin_until(time.monotonic() + 0.1)
        delay = time.monotonic() - start_time
        self.play_frames((index / 10, blank) for index in range(round(10 * _WARM_UP_TIME)))
        return delay

    def play_frames(self, frames: Iterable[tuple[float, PreparedFrame]]) -> list[FrameResult]:
        """Publish each frame at its time, in seconds from now, and return the results in order."""
        start_time, results = time.monotonic(), []
        for seconds, frame in frames:
            self._spin_until(start_time + seconds)
            results.append(self._publish_frame(frame))
        self._spin_until(time.monotonic() + _DRAIN_TIME)
        return results

    def _publish_frame(self, frame: PreparedFrame) -> FrameResult:
        stamp = self.node.get_clock().now().nanoseconds
        result = self._results[stamp] = FrameResult(stamp)
        messages = {"odom": frame.odometry, "camera_info": self._info}
        messages |= {"depth/image_raw": frame.depth} if frame.depth else {}
        for topic, message in (messages | {"image": frame.image}).items():
            if topic not in self._publishers:
                self._publishers[topic] = self.node.create_publisher(
                    type(message), topic, OUTPUT_QOS
                )
            message.header = create_header(stamp, "map" if topic == "odom" else _FRAME_ID)
            self._publishers[topic].publish(message)
        return result

    def _spin_until(self, deadline: float) -> None:
        while (remaining := deadline - time.monotonic()) > 0:
            self.executor.spin_once(remaining)

    def _on_result(self, message: String) -> None:
        now, record = self.node.get_clock().now().nanoseconds, json.loads(message.data)
        if result := self._results.get(record["stamp"]):
            result.latency = (now - result.stamp) / SECOND
            result.detections = [Detection(**detection) for detection in record["detections"]]

    def _on_scene(self, message: String) -> None:
        self._scene = message.data
