"""Publishes the object map. Every topic except `scene` is computed only while subscribed."""

import json
from contextlib import suppress
from importlib.util import find_spec

import cv2
import numpy as np
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import Header, String
from visualization_msgs.msg import MarkerArray

from avision_ros.errors import UserError
from avision_ros.explore import ExplorePipeline
from avision_ros.explore.view import View
from avision_ros.records import Array
from avision_ros.ros.explore.map_messages import (
    OutputFrame,
    create_detections_message,
    create_markers_message,
    create_object_transforms,
)
from avision_ros.ros.messages.conversion import create_header, create_map_message, to_byte_array
from avision_ros.ros.messages.geometry import create_tf_message
from avision_ros.ros.messages.point_clouds import create_colour_cloud_message
from avision_ros.ros.monitored_node import MonitoredNode
from avision_ros.ros.qos import LATCHED_QOS
from avision_ros.ros.topics.detection_output import HAS_VISION_MSGS
from avision_ros.ros.topics.publishing import publish_if_subscribed

_PUBLISH_PERIOD = 0.2  # Seconds between publications of the map.


class MapOutput:
    """Publishes the map five times a second, and `instance_mask` for each frame.

    Attributes
    ----------
    cloud_id : int or None
        The object of `object_cloud`.
    grasp_publisher : Publisher
    """

    def __init__(self, node: MonitoredNode, pipeline: ExplorePipeline) -> None:
        self.cloud_id: int | None = None
        self.grasp_publisher = node.create_output(PoseStamped, "grasp_pose")
        self._pipeline, self._namespace = pipeline, node.get_namespace()
        self._scene = node.create_output(String, "scene", LATCHED_QOS)
        self._markers = node.create_output(MarkerArray, "markers")
        self._mask = node.create_output(Image, "instance_mask")
        self._top_down = node.create_output(Image, "top_down")
        self._cloud = node.create_output(PointCloud2, "object_cloud")
        self._detections = self._tf = None
        if HAS_VISION_MSGS:
            from vision_msgs.msg import Detection3DArray

            self._detections = node.create_output(Detection3DArray, "detections_3d")
        if find_spec("tf2_msgs"):
            from tf2_msgs.msg import TFMessage

            self._tf = node.create_output(TFMessage, "/tf")
        self._published_view: View | None = None
        node.create_steady_timer(_PUBLISH_PERIOD, self._publish_map)

    def publish_mask(self, header: Header) -> None:
        """Publish the instance mask of the frame that the pipeline has just processed."""
        publish_if_subscribed(
            self._mask, lambda: _create_mask_message(header, self._pipeline.create_instance_mask())
        )

    def _publish_map(self) -> None:
        pipeline = self._pipeline
        self._scene.publish(String(data=json.dumps(pipeline.create_scene_record())))
        if (view := pipeline.view) is None:
            return
        frame, entries = OutputFrame.from_view(view), pipeline.objects
        publish_if_subscribed(self._markers, lambda: create_markers_message(frame, entries))
        if (cloud_id := self.cloud_id) is not None:
            publish_if_subscribed(self._cloud, lambda: self._create_cloud_message(frame, cloud_id))
        if view is self._published_view:  # tf2 warns of a repeated stamp.
            return
        self._published_view = view
        if self._detections:
            publish_if_subscribed(
                self._detections, lambda: create_detections_message(frame, entries)
            )
        is_tf_subscribed = self._tf and self._tf.get_subscription_count()
        transforms = is_tf_subscribed and create_object_transforms(frame, entries, self._namespace)
        if self._tf and transforms:
            self._tf.publish(create_tf_message(transforms))
        if self._top_down.get_subscription_count():
            self._publish_top_down(view)

    def _publish_top_down(self, view: View) -> None:
        """Publish the top-down map of the last search, which may be from an earlier frame."""
        if (values := self._pipeline.backend.top_down_map) is not None:
            header = create_header(view.frame.stamp, view.frame.frame_id)
            self._top_down.publish(
                create_map_message(header, cv2.resize(values, view.size.tolist()))
            )

    def _create_cloud_message(self, frame: OutputFrame, object_id: int) -> PointCloud2:
        points = colours = np.empty((0, 3))
        with suppress(UserError):  # A removed object has an empty cloud.
            points, colours = self._pipeline.get_cloud(object_id)
        return create_colour_cloud_message(frame.header, frame.transform_points(points), colours)


def _create_mask_message(header: Header, ids: Array) -> Image:
    height, width = ids.shape
    data = to_byte_array(ids.astype("<i4", copy=False).tobytes())
    return Image(
        header=header, height=height, width=width, encoding="32SC1", step=4 * width, data=data
    )
