"""The `retina` node: samples images at the gaze point, and publishes the image vector."""

from functools import partial
from typing import Any

from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from std_msgs.msg import Header

from avision_ros.errors import UserError
from avision_ros.nodes.base import StageNode
from avision_ros.records import Frame, Point, compute_box_centre
from avision_ros.retina import Glimpse, link
from avision_ros.retina.stage import RetinaSettings, RetinaStage
from avision_ros.ros.messages.conversion import create_camera_info_message, get_stamp, to_byte_array
from avision_ros.ros.messages.point_clouds import read_boxes, read_fixations
from avision_ros.ros.node_settings import RetinaNodeSettings
from avision_ros.ros.qos import LATEST_QOS
from avision_ros.ros.topics.images import FrameBuffer, ImageInput, ImageMessage, publish_image
from avision_ros.ros.topics.publishing import publish_if_subscribed


class RetinaNode(StageNode):
    """Samples each image at the gaze point, which follows the fixations or stays at the centre.

    - Subscribes: `image` or `image/compressed`, `camera_info`, `fixations`. With `on_looks`, it
      subscribes to `looks` instead of `fixations`, and samples only the centre of each request.
    - Publishes: `retina/vector` (the packed image vector), `retina/cortical`,
      `retina/backprojection`, `retina/ganglion`, `retina/camera_info`, `retina/gaze_view` (the
      input of `attention`; not published during a dwell).
    """

    OWN_SETTINGS = RetinaNodeSettings
    STAGE_SETTINGS = (RetinaSettings,)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._stage = stage = RetinaStage(self.config[RetinaSettings])
        self._vector_publisher = self.create_output(CompressedImage, "retina/vector")
        self._info_publisher = self.create_output(CameraInfo, "retina/camera_info")
        self._gaze_view_publisher = self.create_output(Image, "retina/gaze_view")
        self._view_renderers = {
            self.create_output(Image, "retina/cortical"): lambda: stage.glimpse.cortical(),
            self.create_output(Image, "retina/backprojection"): lambda: (
                stage.glimpse.backprojection()
            ),
            self.create_output(Image, "retina/ganglion"): stage.render_ganglion_view,
        }
        self._is_on_request = self.config[RetinaNodeSettings].on_looks
        if self._is_on_request:
            self._frames = FrameBuffer(self, on_request=True)
            self._image_input = self._frames.input
            self.create_subscription(PointCloud2, "looks", self._on_request, LATEST_QOS)
        else:
            self._image_input = ImageInput(self, self._on_image)
            self.create_subscription(PointCloud2, "fixations", self._on_fixations, LATEST_QOS)

    def configure(self) -> None:
        self._stage.configure(self.config[RetinaSettings])

    def _on_image(self, message: ImageMessage) -> None:
        with self.processing(message.header):
            self._sample_frame(message.header, self._image_input.decode(message))

    def _on_request(self, cloud: PointCloud2) -> None:
        if self._has_subscribers():
            self._frames.request_frame(cloud.header, partial(self._sample_request, cloud))
        else:
            self.health.set_idle()

    def _has_subscribers(self) -> bool:
        publishers = (
            self._vector_publisher,
            self._info_publisher,
            self._gaze_view_publisher,
            *self._view_renderers,
        )
        return any(publisher.get_subscription_count() for publisher in publishers)

    def _sample_request(self, cloud: PointCloud2, frame: Frame) -> None:
        for box in list(read_boxes(cloud).values())[:1]:
            self._sample_frame(cloud.header, frame, compute_box_centre(box))

    def _sample_frame(self, header: Header, frame: Frame, gaze_point: Point | None = None) -> None:
        sample = self._stage.step(frame, gaze_point)
        publish_if_subscribed(
            self._vector_publisher, lambda: self._create_packet_message(header, sample)
        )
        publish_if_subscribed(
            self._info_publisher,
            lambda: create_camera_info_message(header, self._image_input.get_calibration(frame)),
        )
        for publisher, draw in self._view_renderers.items():
            publish_image(publisher, header, draw)
        # In request mode, `features` needs every sampled frame.
        if self._is_on_request or not self._stage.is_dwelling:
            publish_image(self._gaze_view_publisher, header, self._stage.render_gaze_view)

    def _create_packet_message(self, header: Header, sample: Glimpse) -> CompressedImage:
        packet = link.pack(sample, self._stage.settings.link_quality, self._stage.saliency)
        return CompressedImage(header=header, format=link.FORMAT, data=to_byte_array(packet))

    def _on_fixations(self, cloud: PointCloud2) -> None:
        try:
            self._stage.select_gaze(read_fixations(cloud)[0], get_stamp(cloud.header))
        except UserError as error:
            self.log_warning(f"Skipped a message on fixations: {error}")
