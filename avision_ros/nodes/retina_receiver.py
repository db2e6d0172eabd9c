"""The `retina_receiver` node: the decoder of the foveated video link."""

from typing import Any

from sensor_msgs.msg import CompressedImage, Image

from avision_ros.nodes.base import StageNode
from avision_ros.retina.link import Receiver
from avision_ros.retina.tessellation import Tessellation
from avision_ros.ros.node_settings import RetinaReceiverNodeSettings
from avision_ros.ros.qos import LATEST_QOS
from avision_ros.ros.topics.images import publish_image


class RetinaReceiverNode(StageNode):
    """Reconstructs the image from the packed image vector.

    - Subscribes: `retina/vector`.
    - Publishes: `retina_receiver/image`.
    """

    OWN_SETTINGS = RetinaReceiverNodeSettings

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        path = self.config[RetinaReceiverNodeSettings].tessellation
        self._receiver = Receiver(*([Tessellation.load(path)] if path else []))
        self._image_publisher = self.create_output(Image, "retina_receiver/image")
        self.create_subscription(CompressedImage, "retina/vector", self._on_vector, LATEST_QOS)

    def _on_vector(self, message: CompressedImage) -> None:
        with self.processing(message.header):
            sample = self._receiver.unpack(bytes(message.data))
            publish_image(self._image_publisher, message.header, sample.backprojection)
