"""Locates the magenta sphere on the gripper, for visual servoing."""

import cv2
import numpy as np

from avision_ros.head.arm import MARKER_RADIUS
from avision_ros.head.camera import rays
from avision_ros.records import Array
from avision_ros.tabletop.stereo import CameraImage

MAX_MARKER_ERROR = 0.12  # metres from the expected position
_HSV_RANGE = ((140, 150, 50), (165, 255, 255))
_MIN_AREA = 12  # pixels
_MEDIAN_SURFACE_OFFSET = 0.7  # from a sphere's median visible depth to its centre, in radii


def locate_marker(
    expected: Array, first: CameraImage, second: CameraImage | None, depth: Array | None
) -> Array | None:
    """Return the centre of the marker, shape (3,), or None if it is not seen near `expected`.

    Parameters
    ----------
    expected : ndarray, shape (3,)
        The position that the arm's kinematics give, in the frame of the cameras' poses.
    first : CameraImage
    second : CameraImage or None
        The marker's centroids in both images are triangulated if there is no `depth`.
    depth : ndarray, shape (H, W), or None
        Aligned with `first`, in metres.
    """
    if (detection := _detect_marker(first, expected)) is None:
        return None
    (direction, mask), origin = detection, first.pose[:3, 3]
    if depth is not None and len(samples := depth[mask & np.isfinite(depth)]):
        distance = np.median(samples) / (direction @ first.pose[:3, 2])
        distance += _MEDIAN_SURFACE_OFFSET * MARKER_RADIUS
    elif second and (other := _detect_marker(second, expected)):
        directions = np.column_stack([direction, -other[0]])
        distance = np.linalg.lstsq(directions, second.pose[:3, 3] - origin, rcond=None)[0][0]
    else:
        return None
    position = origin + distance * direction
    return position if np.linalg.norm(position - expected) < MAX_MARKER_ERROR else None


def _detect_marker(camera: CameraImage, expected: Array) -> tuple[Array, Array] | None:
    """Return the direction and the mask of the magenta region nearest to `expected`."""
    mask = cv2.inRange(cv2.cvtColor(camera.image, cv2.COLOR_BGR2HSV), *np.array(_HSV_RANGE))
    _, labels, statistics, centroids = cv2.connectedComponentsWithStats(mask)
    candidates = 1 + np.flatnonzero(statistics[1:, cv2.CC_STAT_AREA] >= _MIN_AREA)
    if not len(candidates):
        return None
    directions = rays(camera.calibration, centroids[candidates]) @ camera.pose[:3, :3].T
    nearest = np.argmax(directions @ (expected - camera.pose[:3, 3]))
    return directions[nearest], labels == candidates[nearest]
