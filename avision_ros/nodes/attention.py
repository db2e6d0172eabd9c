"""The `attention` node: computes fixations from images."""

import time
from typing import Any

import numpy as np
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import Header, String
from visualization_msgs.msg import MarkerArray

from avision_ros.attention import NlookSettings
from avision_ros.attention.nlook import CHANNELS
from avision_ros.attention.stage import Attention, AttentionSettings
from avision_ros.dashboard.image_stream import RateLimiter
from avision_ros.head.camera import compute_angular_radii, rays
from avision_ros.io.calibration import Calibration
from avision_ros.nodes.base import StageNode
from avision_ros.records import Fixation, Frame, Result
from avision_ros.ros.messages import markers
from avision_ros.ros.messages.conversion import create_map_message
from avision_ros.ros.messages.point_clouds import create_fixations_message
from avision_ros.ros.node_settings import AttentionNodeSettings
from avision_ros.ros.topics.images import ImageInput, ImageMessage, publish_image
from avision_ros.ros.topics.publishing import publish_if_subscribed
from avision_ros.visualization.drawing import draw_fixations


class AttentionNode(StageNode):
    """Computes the most salient locations of each image.

    - Subscribes: `image` or `image/compressed`, `camera_info`.
    - Publishes: `fixations`, `results`, `markers`, `attention/debug_image`, `saliency`,
      `saliency/intensity`, `saliency/colour`, `saliency/orientation`.
    """

    OWN_SETTINGS = AttentionNodeSettings
    STAGE_SETTINGS = (NlookSettings, AttentionSettings)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._stage = Attention(self.config[NlookSettings], self.config[AttentionSettings])
        # Load the kernels now, so that the first frames are not dropped.
        self._stage.step(Frame(np.random.default_rng(0).integers(0, 256, (240, 320, 3), np.uint8)))
        self._fixation_publisher = self.create_output(PointCloud2, "fixations")
        is_last_node = self.config[AttentionNodeSettings].last_node
        self._result_publisher = self.create_output(
            String, "results" if is_last_node else "attention/results"
        )
        self._marker_publisher = self.create_output(MarkerArray, "markers")
        self._debug_publisher = self.create_output(Image, "attention/debug_image")
        self._saliency_publisher = self.create_output(Image, "saliency")
        self._channel_publishers = {
            name: self.create_output(Image, f"saliency/{name}") for name in CHANNELS
        }
        self._saliency_limiter, self._input_limiter = RateLimiter(), RateLimiter()
        self._image_input = ImageInput(self, self._on_image)

    def configure(self) -> None:
        self._stage.configure(self.config[NlookSettings], self.config[AttentionSettings])

    def _on_image(self, message: ImageMessage) -> None:
        header, max_rate = message.header, self.config[AttentionNodeSettings].max_rate
        if not self._input_limiter.try_acquire(time.monotonic(), max_rate):
            return
        with self.processing(header):
            frame = self._image_input.decode(message)
            fixations = self._stage.step(frame)
            calibration = self._image_input.get_calibration(frame)
            self._fixation_publisher.publish(
                create_fixations_message(header, fixations, calibration)
            )
            result = Result(self._image_input.topic, frame.stamp, fixations)
            publish_if_subscribed(self._result_publisher, lambda: String(data=result.to_json()))
            publish_if_subscribed(
                self._marker_publisher, lambda: _create_markers(header, fixations, calibration)
            )
            self._publish_debug_images(header, frame, fixations)

    def _publish_debug_images(
        self, header: Header, frame: Frame, fixations: list[Fixation]
    ) -> None:
        stage, image = self._stage, frame.image
        publish_image(self._debug_publisher, header, lambda: draw_fixations(image, fixations))
        if self._saliency_limiter.try_acquire(
            time.monotonic(), self.config[AttentionNodeSettings].saliency_rate
        ):
            saliency = stage.method.saliency
            publish_if_subscribed(
                self._saliency_publisher, lambda: create_map_message(header, saliency(image))
            )
        subscribed = {
            name: publisher
            for name, publisher in self._channel_publishers.items()
            if publisher.get_subscription_count()
        }
        maps = stage.nlook.channels(image) if subscribed else {}
        for name, publisher in subscribed.items():
            publisher.publish(create_map_message(header, maps[name]))


def _create_markers(
    header: Header, fixations: list[Fixation], calibration: Calibration
) -> MarkerArray:
    points = [(fixation.x, fixation.y) for fixation in fixations]
    positions = markers.DEFAULT_DISTANCE * rays(calibration, points)
    radii = markers.DEFAULT_DISTANCE * compute_angular_radii(
        calibration, points, [f.radius for f in fixations]
    )
    return MarkerArray(
        markers=[
            markers.create_sphere(
                header, "fixations", fixation.id, position, radius, markers.YELLOW
            )
            for fixation, position, radius in zip(fixations, positions, radii, strict=True)
        ]
    )
