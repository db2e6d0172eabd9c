"""Converts times, points, images, calibrations and trajectories to and from ROS messages."""

import array
from collections.abc import Sequence

import cv2
import numpy as np
from builtin_interfaces.msg import Duration, Time
from geometry_msgs.msg import Point
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from avision_ros import records
from avision_ros.io.calibration import Calibration
from avision_ros.io.encodings import encode_image
from avision_ros.records import SECOND

Waypoints = Sequence[tuple[float, Sequence[float]]]  # (seconds from now, joint positions)


def to_nanoseconds(time: Time | Duration) -> int:
    return time.sec * SECOND + time.nanosec


def get_stamp(header: Header) -> int:
    """Return the stamp of `header` in nanoseconds."""
    return to_nanoseconds(header.stamp)


def create_header(stamp: int, frame_id: str = "") -> Header:
    """Return a header with `stamp`, in nanoseconds."""
    return Header(stamp=Time(sec=stamp // SECOND, nanosec=stamp % SECOND), frame_id=frame_id)


def create_duration(seconds: float) -> Duration:
    whole_seconds, remainder = divmod(round(seconds * SECOND), SECOND)
    return Duration(sec=whole_seconds, nanosec=remainder)


def create_point_message(xyz: Sequence[float] | records.Array) -> Point:
    return Point(x=float(xyz[0]), y=float(xyz[1]), z=float(xyz[2]))


def to_byte_array(data: bytes) -> "array.array[int]":
    """Convert to the only type that a uint8[] field accepts without validating each element."""
    return array.array("B", data)


def create_image_message(header: Header, image: records.Image) -> Image:
    """Convert a uint8 image of shape (H, W) to mono8, or of shape (H, W, 3) to bgr8."""
    encoding = "mono8" if image.ndim == 2 else "bgr8"
    data, step = encode_image(image, encoding)
    height, width = image.shape[:2]
    return Image(
        header=header,
        height=height,
        width=width,
        encoding=encoding,
        step=step,
        data=to_byte_array(data),
    )


def create_map_message(header: Header, values: records.Array) -> Image:
    """Convert `values` of shape (H, W) to a mono8 image, with min-max normalisation."""
    return create_image_message(
        header, cv2.normalize(values, np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    )


def create_jpeg_message(header: Header, image: records.Image) -> CompressedImage:
    data = to_byte_array(cv2.imencode(".jpg", image)[1].tobytes())
    return CompressedImage(header=header, format="bgr8; jpeg compressed bgr8", data=data)


def create_camera_info_message(header: Header, calibration: Calibration) -> CameraInfo:
    return CameraInfo(
        header=header,
        width=calibration.width,
        height=calibration.height,
        distortion_model=calibration.model,
        d=calibration.distortion.ravel().tolist(),
        k=calibration.matrix.ravel(),
        r=calibration.rectification.ravel(),
        p=calibration.projection.ravel(),
    )


def create_trajectory_message(names: Sequence[str], waypoints: Waypoints) -> JointTrajectory:
    """Return a trajectory with a zero stamp, which a controller starts immediately."""
    points = [
        JointTrajectoryPoint(
            positions=list(map(float, positions)), time_from_start=create_duration(seconds)
        )
        for seconds, positions in waypoints
    ]
    return JointTrajectory(joint_names=list(names), points=points)


def read_waypoints(trajectory: JointTrajectory, now: int) -> Waypoints:
    """Return the waypoints of `trajectory`, with times relative to `now` (nanoseconds)."""
    delay = get_stamp(trajectory.header) - now if get_stamp(trajectory.header) else 0
    return [
        (max(0.0, (delay + to_nanoseconds(point.time_from_start)) / SECOND), list(point.positions))
        for point in trajectory.points
    ]
