"""The `retina_classifier` node: classifies the retina's image vectors."""

from functools import partial
from typing import Any

from sensor_msgs.msg import CompressedImage

from avision_ros.io.configuration import Configuration
from avision_ros.nodes.base import StageNode
from avision_ros.retina import link
from avision_ros.retina.classifier import Classifier, ClassifierSettings, RetinaModel
from avision_ros.ros.messages.conversion import get_stamp
from avision_ros.ros.node_settings import RetinaClassifierNodeSettings
from avision_ros.ros.qos import LATEST_QOS
from avision_ros.ros.topics.detection_output import DetectionOutput


class RetinaClassifierNode(StageNode):
    """Classifies each image vector. Without a model, it reports only the gaze point.

    - Subscribes: `retina/vector`.
    - Publishes: `results`, `detections`, `retina_classifier/debug_image`.
    """

    OWN_SETTINGS = RetinaClassifierNodeSettings
    STAGE_SETTINGS = (ClassifierSettings,)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        path = self.config[RetinaClassifierNodeSettings].model
        self._stage = (
            Classifier(RetinaModel.load(path), self.config[ClassifierSettings]) if path else None
        )
        tessellations = [self._stage.model.renderer.retina.tessellation] if self._stage else []
        self._receiver = link.Receiver(*tessellations)
        if not path:
            self.get_logger().info("No model is set; create one with `avision train retina`.")
        self._output = DetectionOutput(self)
        self.create_subscription(CompressedImage, "retina/vector", self._on_vector, LATEST_QOS)

    @classmethod
    def get_implied_settings(cls, config: Configuration) -> dict[str, Any]:
        path = config[RetinaClassifierNodeSettings].model
        trained_settings = RetinaModel.load(path).get_retina_settings(path) if path else {}
        return {f"retina.{key}": value for key, value in trained_settings.items()}

    def configure(self) -> None:
        if self._stage:
            self._stage.settings = self.config[ClassifierSettings]

    def _on_vector(self, message: CompressedImage) -> None:
        header = message.header
        with self.processing(header):
            packet = bytes(message.data)
            # Unpacked only if needed: with no model, the sender's tessellation may be unknown.
            unpack_sample = partial(self._receiver.unpack, packet)
            detections = (
                {0: self._stage.step(unpack_sample(), get_stamp(header))} if self._stage else {}
            )
            gaze = link.read_fixation(packet)
            self._output.publish(
                header, detections, {}, lambda: unpack_sample().backprojection(), [gaze]
            )
