"""Rigid poses, as 4x4 matrices."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from avision_ros.head.urdf import create_origin_matrix
from avision_ros.records import Array
from avision_ros.simulation.meshes import normalise_vectors


def create_pose(position: ArrayLike = (0, 0, 0), orientation: ArrayLike = (0, 0, 0)) -> Array:
    """Create a homogeneous transform, as a URDF <origin> defines it.

    Parameters
    ----------
    position : array_like, shape (3,)
        In metres.
    orientation : array_like, shape (3,)
        Fixed-axis roll, pitch and yaw, in radians.

    Returns
    -------
    ndarray, shape (4, 4)
    """
    return create_origin_matrix(np.asarray(position, float), np.asarray(orientation, float))


def create_look_at_pose(position: Array, target: Array) -> Array:
    """Return the pose of an optical frame at `position` that points at `target` with zero roll."""
    forward = normalise_vectors(target - position)
    right = normalise_vectors(np.cross(forward, (0, 0, 1)))
    return np.r_[np.c_[right, np.cross(forward, right), forward, position], [(0, 0, 0, 1)]]


def to_quaternion(pose: Array) -> tuple[float, ...]:
    """Return the rotation of `pose` as x, y, z, w."""
    rotation_vector = cv2.Rodrigues(pose[:3, :3])[0].ravel()
    half_angle = np.linalg.norm(rotation_vector) / 2
    return tuple(
        np.append(
            normalise_vectors(rotation_vector) * np.sin(half_angle), np.cos(half_angle)
        ).tolist()
    )
