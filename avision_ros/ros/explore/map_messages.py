"""Converts the objects of the map to 3D detections, transforms and markers."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from geometry_msgs.msg import Vector3
from std_msgs.msg import Header
from visualization_msgs.msg import Marker, MarkerArray

from avision_ros.explore import MapObject
from avision_ros.explore.view import View
from avision_ros.records import Array, Transform
from avision_ros.ros.messages import markers
from avision_ros.ros.messages.conversion import create_header, get_stamp
from avision_ros.ros.messages.geometry import create_pose_message

_MAX_SLUG_LENGTH = 40
_MIN_MARKER_SIZE = 0.005  # Metres; rviz warns of a scale of 0.
_TEXT_OFFSET = 0.03  # Metres above an object.
_UNKNOWN_VARIANCE = 1e6  # Of an orientation, which is not estimated.


@dataclass(frozen=True, eq=False)
class OutputFrame:
    """The frame of the 3D messages, and the pose (4, 4) of the map's fixed frame in it."""

    header: Header
    matrix: Array

    @classmethod
    def from_view(cls, view: View) -> Self:
        """Use the fixed frame, or the image's frame if the pose is estimated and so not in TF."""
        stamp = view.pose.capture_time or view.frame.stamp
        if view.pose.is_estimated:
            return cls(create_header(stamp, view.frame.frame_id), np.linalg.inv(view.pose.camera))
        return cls(create_header(stamp, view.pose.frame), np.eye(4))

    def transform_points(self, points: Array) -> Array:
        """Return `points` (..., 3) of the fixed frame in this frame."""
        return points @ self.matrix[:3, :3].T + self.matrix[:3, 3]

    def compute_pose(self, point: Array) -> Array:
        """Return the pose (4, 4) at `point` (3,) that has the fixed frame's axes."""
        pose = self.matrix.copy()
        pose[:3, 3] = self.transform_points(point)
        return pose


def get_frame_name(namespace: str, label: str, object_id: int) -> str:
    """Return an object's TF frame, such as `objects/coffee_mug_3`.

    The id makes it unique, and the prefix keeps it apart from a robot's links.
    """
    letters = unicodedata.normalize("NFKD", label).encode("ascii", "ignore").decode()
    slug = "_".join(re.findall("[a-z0-9]+", letters.lower()))[:_MAX_SLUG_LENGTH].rstrip("_")
    return f"{namespace.rstrip('/')}/objects/{slug or 'object'}_{object_id}".lstrip("/")


def create_object_transforms(
    frame: OutputFrame, entries: Sequence[MapObject], namespace: str
) -> list[Transform]:
    """Return a transform for each present, labelled object."""
    stamp, parent = get_stamp(frame.header), frame.header.frame_id
    return [
        Transform(
            stamp,
            parent,
            get_frame_name(namespace, label, entry.id),
            frame.compute_pose(entry.position),
        )
        for entry in entries
        if parent and entry.is_present and (label := entry.label)
    ]


def create_detections_message(frame: OutputFrame, entries: Sequence[MapObject]) -> Any:
    """Return a Detection3DArray of the present objects. An unknown one has no hypothesis."""
    from vision_msgs.msg import Detection3D, Detection3DArray, ObjectHypothesisWithPose

    array, rotation = Detection3DArray(header=frame.header), frame.matrix[:3, :3]
    for entry in filter(lambda entry: entry.is_present, entries):
        detection = Detection3D(header=frame.header, id=str(entry.id))
        detection.bbox.center = create_pose_message(frame.compute_pose(_compute_box_centre(entry)))
        detection.bbox.size = Vector3(**dict(zip("xyz", entry.size.tolist(), strict=True)))
        if label := entry.label:
            covariance = _UNKNOWN_VARIANCE * np.eye(6)
            covariance[:3, :3] = rotation @ entry.covariance @ rotation.T
            result = ObjectHypothesisWithPose()
            result.hypothesis.class_id, result.hypothesis.score = label, float(entry.score)
            result.pose.pose = create_pose_message(frame.compute_pose(entry.position))
            result.pose.covariance = covariance.ravel()
            detection.results = [result]
        array.detections.append(detection)
    return array


def create_markers_message(frame: OutputFrame, entries: Sequence[MapObject]) -> MarkerArray:
    """Return a box for each object with depth, a sphere for each other one, and their labels."""
    header, array = create_header(0, frame.header.frame_id), MarkerArray()
    for entry in entries:
        centre, size = _compute_box_centre(entry), np.maximum(entry.size, _MIN_MARKER_SIZE)
        is_confirmed = entry.is_present and entry.is_verified and entry.label
        colour = markers.YELLOW if is_confirmed else markers.GREY
        shape = Marker.CUBE if entry.has_depth else Marker.SPHERE
        body = markers.create_marker(header, "objects", entry.id, shape, size, colour)
        body.pose = create_pose_message(frame.compute_pose(centre))
        above = frame.transform_points(np.add(centre, (0, 0, size[2] / 2 + _TEXT_OFFSET)))
        text = markers.create_text(header, "object_names", entry.id, above, _create_caption(entry))
        array.markers += [body, text]
    return array


def _compute_box_centre(entry: MapObject) -> Array:
    """Return the bounding box's centre; `position` is the median of the visible surface."""
    offsets = entry.surface.offsets
    if not len(offsets):
        return entry.position
    return entry.position + np.percentile(offsets, (2, 98), axis=0).mean(axis=0)


def _create_caption(entry: MapObject) -> str:
    name = entry.label or "unknown"
    if not entry.is_present:
        return f"{name} (gone)"
    if not entry.is_verified:
        return f"{name} (unverified)"
    return f"{name}?" if entry.label and not entry.is_certain else name
