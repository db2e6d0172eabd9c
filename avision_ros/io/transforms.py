"""Converts TF and odometry messages, from topics and bags alike. Messages are duck-typed."""

import math
from typing import Any

import numpy as np

from avision_ros.records import SECOND, Array, Transform

ODOMETRY_TOPICS = ("odometry/filtered", "odom")  # In order of preference.


def parse_tf(message: Any, receive_time: int, is_static: bool = False) -> list[Transform]:
    """Convert a TF message, omitting transforms whose frames or numbers are invalid.

    Parameters
    ----------
    message : tf2_msgs/TFMessage
    receive_time : int
        In nanoseconds. It replaces a zero stamp.
    is_static : bool
        Whether the message is from `tf_static`.

    Returns
    -------
    list of Transform
    """
    parsed = (parse_transform(item, receive_time, is_static) for item in message.transforms)
    return [transform for transform in parsed if transform]


def parse_transform(message: Any, receive_time: int, is_static: bool = False) -> Transform | None:
    """Convert a geometry_msgs/TransformStamped; None if its frames or numbers are invalid."""
    matrix = _create_matrix(message.transform.translation, message.transform.rotation)
    return _create_transform(message, matrix, receive_time, is_static=is_static)


def parse_odometry(message: Any, receive_time: int) -> list[Transform]:
    """Return the pose in a nav_msgs/Odometry as one transform, or none if it is invalid."""
    matrix = _create_matrix(message.pose.pose.position, message.pose.pose.orientation)
    transform = _create_transform(message, matrix, receive_time, is_odometry=True)
    return [transform] if transform else []


def _create_transform(
    message: Any, matrix: Array | None, receive_time: int, **flags: bool
) -> Transform | None:
    parent, child = message.header.frame_id.lstrip("/"), message.child_frame_id.lstrip("/")
    if matrix is None or not parent or not child or parent == child:
        return None
    stamp = message.header.stamp.sec * SECOND + message.header.stamp.nanosec
    return Transform(stamp or receive_time, parent, child, matrix, **flags)


def _create_matrix(position: Any, quaternion: Any) -> Array | None:
    """Return the 4×4 pose, or None if invalid. Scalar code is 10 times as fast as SciPy here."""
    x, y, z, w = quaternion.x, quaternion.y, quaternion.z, quaternion.w
    norm = x * x + y * y + z * z + w * w
    if not (0.5 < norm < 2 and math.isfinite(position.x + position.y + position.z)):
        return None
    s = 2 / norm
    return np.array(
        [
            (1 - s * (y * y + z * z), s * (x * y - z * w), s * (x * z + y * w), position.x),
            (s * (x * y + z * w), 1 - s * (x * x + z * z), s * (y * z - x * w), position.y),
            (s * (x * z - y * w), s * (y * z + x * w), 1 - s * (x * x + y * y), position.z),
            (0.0, 0.0, 0.0, 1.0),
        ]
    )
