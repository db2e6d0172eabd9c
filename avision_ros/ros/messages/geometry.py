"""Converts depth images, poses and transforms to ROS messages."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from geometry_msgs.msg import Pose, Quaternion, TransformStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from avision_ros.records import Array, Transform
from avision_ros.ros.messages.conversion import create_header, create_point_message, to_byte_array


def create_depth_message(header: Header, depth: Array) -> Image:
    """Convert metres, shape (height, width), to a 16UC1 image in millimetres."""
    height, width = depth.shape
    millimetres = np.where((depth > 0) & (depth < 65.5), depth * 1000 + 0.5, 0)
    data = to_byte_array(millimetres.astype("<u2").tobytes())
    return Image(
        header=header, height=height, width=width, encoding="16UC1", step=2 * width, data=data
    )


def create_pose_message(matrix: Array) -> Pose:
    """Convert a 4x4 pose."""
    return Pose(
        position=create_point_message(matrix[:3, 3]), orientation=_create_quaternion(matrix)
    )


def create_odometry_message(transform: Transform) -> Odometry:
    """Convert a transform to odometry with no twist."""
    header = create_header(transform.stamp, transform.parent)
    message = Odometry(header=header, child_frame_id=transform.child)
    message.pose.pose = create_pose_message(transform.matrix)
    return message


def create_tf_message(transforms: Iterable[Transform]) -> Any:
    """Convert transforms to a TFMessage. This needs `tf2_msgs`, which the ROS wheels lack."""
    from tf2_msgs.msg import TFMessage

    return TFMessage(transforms=[_create_transform_message(t) for t in transforms])


def _create_transform_message(transform: Transform) -> TransformStamped:
    header = create_header(transform.stamp, transform.parent)
    message = TransformStamped(header=header, child_frame_id=transform.child)
    translation = message.transform.translation
    translation.x, translation.y, translation.z = transform.matrix[:3, 3].tolist()
    message.transform.rotation = _create_quaternion(transform.matrix)
    return message


def _create_quaternion(matrix: Array) -> Quaternion:
    from scipy.spatial.transform import Rotation  # Slow to import.

    values = Rotation.from_matrix(matrix[:3, :3]).as_quat().tolist()
    return Quaternion(**dict(zip("xyzw", values, strict=True)))
