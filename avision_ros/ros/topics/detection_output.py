"""Publishes the detections of a pipeline's last node."""

from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import Any

from sensor_msgs.msg import Image
from std_msgs.msg import Header, String
from visualization_msgs.msg import MarkerArray

from avision_ros import records
from avision_ros.records import Array, Detection, Fixation, Result
from avision_ros.ros.messages import markers
from avision_ros.ros.messages.conversion import get_stamp
from avision_ros.ros.monitored_node import MonitoredNode
from avision_ros.ros.topics.images import publish_image, resolve_camera_topics
from avision_ros.ros.topics.publishing import publish_if_subscribed
from avision_ros.visualization.drawing import draw_result

HAS_VISION_MSGS = find_spec("vision_msgs") is not None
if HAS_VISION_MSGS:
    from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose


class DetectionOutput:
    """Publishes `results`, `detections` and `markers` under `prefix`, and a `debug_image`."""

    def __init__(self, node: MonitoredNode, prefix: str = "") -> None:
        self._source = resolve_camera_topics(node)[0]
        self._result_publisher = node.create_output(String, f"{prefix}results")
        self._detection_publisher = (
            node.create_output(Detection2DArray, f"{prefix}detections") if HAS_VISION_MSGS else None
        )
        self._marker_publisher = node.create_output(MarkerArray, f"{prefix}markers")
        self._debug_publisher = node.create_output(Image, f"{node.get_name()}/debug_image")

    def publish(
        self,
        header: Header,
        detections: Mapping[int, Detection],
        rays: Mapping[int, Array],
        get_image: Callable[[], records.Image],
        fixations: list[Fixation] | None = None,
    ) -> None:
        """Publish the detections of one frame.

        Parameters
        ----------
        header : Header
            That of the input image.
        detections : mapping of int to Detection
            By id.
        rays : mapping of int to ndarray, shape (3,)
            Directions in the optical frame, by id. A detection without one gets no marker.
        get_image : callable
            Returns the BGR image to draw on; called only if `debug_image` has a subscriber.
        fixations : list of Fixation, optional
        """
        result = Result(self._source, get_stamp(header), fixations, list(detections.values()))
        self._result_publisher.publish(String(data=result.to_json()))
        if self._detection_publisher:
            publish_if_subscribed(
                self._detection_publisher, lambda: _create_detection_array(header, detections)
            )
        publish_if_subscribed(
            self._marker_publisher, lambda: _create_label_markers(header, detections, rays)
        )
        publish_image(self._debug_publisher, header, lambda: draw_result(get_image(), result))


def _create_label_markers(
    header: Header, detections: Mapping[int, Detection], rays: Mapping[int, Array]
) -> MarkerArray:
    return MarkerArray(
        markers=[
            markers.create_text(
                header,
                "names",
                key,
                markers.DEFAULT_DISTANCE * rays[key],
                detection.label or "unknown",
            )
            for key, detection in detections.items()
            if key in rays
        ]
    )


def _create_detection_array(header: Header, detections: Mapping[int, Detection]) -> Any:
    """Return a Detection2DArray, in which an unlabelled detection has no hypothesis."""
    array = Detection2DArray(header=header)
    for key, detection in detections.items():
        x, y, width, height = map(float, detection.box)
        message = Detection2D(header=header, id=str(key))
        box = message.bbox
        box.center.position.x, box.center.position.y = x + width / 2, y + height / 2
        box.size_x, box.size_y = width, height
        if detection.label is not None:
            hypothesis = ObjectHypothesisWithPose()
            hypothesis.hypothesis.class_id, hypothesis.hypothesis.score = (
                detection.label,
                float(detection.score),
            )
            message.results = [hypothesis]
        array.detections.append(message)
    return array
