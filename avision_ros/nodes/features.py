"""The `features` node: extracts a feature vector for each image region."""

from functools import partial
from pathlib import Path
from typing import Any

from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from avision_ros.errors import UserError
from avision_ros.nodes.base import StageNode
from avision_ros.pipelines.features import (
    Extractor,
    ObjectExtractor,
    SegmentExtractor,
    WindowExtractor,
)
from avision_ros.pipelines.region_classifier import resolve_store_path
from avision_ros.recognition import FeatureSettings
from avision_ros.records import Frame
from avision_ros.ros.messages.point_clouds import (
    create_features_message,
    read_boxes,
    read_fixations,
)
from avision_ros.ros.node_settings import FeaturesNodeSettings
from avision_ros.ros.qos import LATEST_QOS
from avision_ros.ros.topics.images import FrameBuffer, ImageInput, ImageMessage
from avision_ros.tabletop import SegmenterSettings


class FeaturesNode(StageNode):
    """Extracts features from regions of each image, with the method that `descriptor` selects.

    `cnn` uses the objects at each message's fixations. `segments` uses the objects on a table.
    `grey`, `ulbp` and `hog` use the square window around the newest fixation, or the whole frame
    if there is none. With `on_looks`, `cnn` uses the boxes on `looks` instead of fixations.

    - Subscribes: `fixations`, `image` or `image/compressed`, `camera_info`.
    - Publishes: `features`.
    """

    OWN_SETTINGS = FeaturesNodeSettings
    STAGE_SETTINGS = (FeatureSettings, SegmenterSettings)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._extractor = self._create_extractor()
        self._feature_publisher = self.create_output(PointCloud2, "features")
        self._fixations: PointCloud2 | None = None
        self._is_on_request = self.config[FeaturesNodeSettings].on_looks
        is_triggered = isinstance(self._extractor, ObjectExtractor)
        self._frames = FrameBuffer(self, on_request=self._is_on_request) if is_triggered else None
        self._image_input = self._frames.input if self._frames else ImageInput(self, self._on_image)
        topic = "looks" if self._is_on_request else "fixations"
        self.create_subscription(PointCloud2, topic, self._on_fixations, LATEST_QOS)

    def configure(self) -> None:
        self._extractor.configure(self.config)

    def _create_extractor(self) -> Extractor:
        settings = self.config[FeaturesNodeSettings]
        if settings.descriptor == "cnn":
            return ObjectExtractor(
                self.config, resolve_store_path(settings.model, self.get_namespace())
            )
        if settings.descriptor == "segments":
            return SegmentExtractor(self.config, Path(settings.model) if settings.model else None)
        return WindowExtractor(settings.descriptor)

    def _on_fixations(self, cloud: PointCloud2) -> None:
        self._fixations = cloud
        if self._frames:
            self._frames.request_frame(cloud.header, partial(self._publish_features, cloud.header))

    def _on_image(self, message: ImageMessage) -> None:
        with self.processing(message.header):
            try:
                self._publish_features(message.header, self._image_input.decode(message))
            except UserError:
                # Discard the window: a new one is sent only in response to features.
                self._fixations = None
                raise

    def _publish_features(self, header: Header, frame: Frame) -> None:
        cloud, extractor = self._fixations, self._extractor
        if self._is_on_request and cloud and isinstance(extractor, ObjectExtractor):
            boxes = read_boxes(cloud)
            vectors = extractor.extractor.encode_boxes(frame.image, list(boxes.values()))
        else:
            boxes, vectors = extractor.extract_features(
                frame.image, read_fixations(cloud)[0] if cloud else []
            )
        descriptor, calibration = extractor.descriptor, self._image_input.get_calibration(frame)
        self._feature_publisher.publish(
            create_features_message(header, boxes, descriptor, vectors, calibration)
        )
