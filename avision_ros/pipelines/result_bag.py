"""A run's results as a bag, on the topics and in the types that the nodes would publish."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np

from avision_ros.errors import UserError
from avision_ros.head.camera import rays
from avision_ros.io.bags.clouds import build_cloud_layout, build_fixation_rows
from avision_ros.io.bags.writer import BagWriter, create_message
from avision_ros.io.calibration import Calibration
from avision_ros.pipelines.calibration import create_default_calibration
from avision_ros.records import SECOND, Detection, Fixation, Frame, Image, Result

_log = logging.getLogger(__name__)
_FRAME_ID = "avision_camera_optical_frame"


class ResultBag:
    """Writes each frame's results. Headers have the frame's stamp; log times always increase."""

    def __init__(
        self, bag: BagWriter, calibration: Calibration | None, has_still_images: bool
    ) -> None:
        self._bag, self._source_calibration = bag, calibration
        self._default_interval = SECOND if has_still_images else SECOND // 30
        self._calibrations: dict[tuple[int, int], Calibration] = {}
        self._last: tuple[int, int] | None = None  # The previous stamp and log time.

    def add_frame(self, frame: Frame, result: Result, annotated: Image) -> None:
        """Write the messages of `result`, and the BGR `annotated` image as a JPEG."""
        time = frame.stamp
        if self._last:
            time = self._last[1] + (max(0, frame.stamp - self._last[0]) or self._default_interval)
        self._last = frame.stamp, time
        stamp = create_message("builtin_interfaces/Time", *divmod(frame.stamp, SECOND))
        header = create_message("std_msgs/Header", stamp, _FRAME_ID)
        self._bag.write_message(
            "/results", time, create_message("std_msgs/String", result.to_json())
        )
        if result.detections is not None:
            self._bag.write_message(
                "/detections", time, _create_detection_array(header, result.detections)
            )
        if result.fixations is not None:
            cloud = _create_fixation_cloud(
                header, result.fixations, self._get_calibration(frame.image)
            )
            self._bag.write_message("/fixations", time, cloud)
        jpeg = cv2.imencode(".jpg", annotated)[1].ravel()
        compressed = create_message(
            "sensor_msgs/CompressedImage", header, "bgr8; jpeg compressed bgr8", jpeg
        )
        self._bag.write_message("/annotated/compressed", time, compressed)

    def _get_calibration(self, image: Image) -> Calibration:
        size = image.shape[1], image.shape[0]
        if size not in self._calibrations:
            self._calibrations[size] = create_default_calibration(image)
            try:
                if self._source_calibration:
                    self._calibrations[size] = self._source_calibration.scale_to_size(*size)
            except UserError as error:
                _log.warning("The rays in the bag assume a view of 60°. %s", error)
        return self._calibrations[size]


def _create_fixation_cloud(
    header: Any, fixations: Sequence[Fixation], calibration: Calibration
) -> Any:
    rows = build_fixation_rows(fixations, partial(rays, calibration))
    layout = build_cloud_layout(rows, partial(create_message, "sensor_msgs/PointField"))
    return create_message(
        "sensor_msgs/PointCloud2", header=header, data=rows.view(np.uint8), **layout
    )


def _create_detection_array(header: Any, detections: Sequence[Detection]) -> Any:
    """Return a `Detection2DArray`, in which an unknown object has no hypothesis."""
    origin = create_message("geometry_msgs/Point", 0, 0, 0)
    pose = create_message(
        "geometry_msgs/Pose", origin, create_message("geometry_msgs/Quaternion", 0, 0, 0, 1)
    )
    identity_pose = create_message("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
    entries = []
    for detection in detections:
        x, y, width, height = map(float, detection.box)
        centre_point = create_message("vision_msgs/Point2D", x + width / 2, y + height / 2)
        centre = create_message("vision_msgs/Pose2D", centre_point, 0)
        box = create_message("vision_msgs/BoundingBox2D", centre, width, height)
        hypotheses = []
        if detection.label is not None:
            hypothesis = create_message(
                "vision_msgs/ObjectHypothesis", detection.label, detection.score
            )
            hypotheses.append(
                create_message("vision_msgs/ObjectHypothesisWithPose", hypothesis, identity_pose)
            )
        entries.append(create_message("vision_msgs/Detection2D", header, hypotheses, box, ""))
    return create_message("vision_msgs/Detection2DArray", header, entries)
