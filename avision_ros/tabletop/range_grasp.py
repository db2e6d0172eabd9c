"""A grasp from the depth of a segment, whatever the object's shape and the table's height."""

import math

import numpy as np

from avision_ros.head.camera import compute_angular_radii
from avision_ros.head.cloud_grasp import compute_grasp
from avision_ros.io.calibration import Calibration
from avision_ros.records import Array
from avision_ros.tabletop.grasp import Grasp
from avision_ros.tabletop.plane import create_hull_mask
from avision_ros.tabletop.segments import Segment
from avision_ros.tabletop.stereo import get_pixel_rays

_TOP_PERCENTILE = 95
_MIN_RAISED_HEIGHT = 0.025  # metres; a lower object has no measurable height in the depth image
_TABLE_FRACTION = 0.25  # of a raised object's height, below which points are the table's


def measure_grasp(
    segment: Segment,
    depth: Array,
    calibration: Calibration,
    camera_pose: Array,
    plane: tuple[float, ...] | None,
) -> Grasp:
    """Return the grasp of the points inside the convex hull of `segment`.

    Parameters
    ----------
    segment : Segment
    depth : ndarray, shape (H, W)
        Metres along the optical axis; NaN where unknown.
    calibration : Calibration
    camera_pose : ndarray, shape (4, 4)
        The optical frame in the base frame.
    plane : tuple of float, or None
        As from `fit_table_plane`. With None, the object rests on its lowest point.

    Raises
    ------
    UserError
        If `depth` has too few points on the segment.
    """
    mask = create_hull_mask([segment], depth.shape).view(bool) & (depth > 0)
    points = get_pixel_rays(calibration)[mask] * depth[mask][:, None]
    points = points @ camera_pose[:3, :3].T + camera_pose[:3, 3]
    support_height = None
    if plane and len(points):
        heights = points @ plane[:3] + plane[3]
        if (top := np.percentile(heights, _TOP_PERCENTILE)) > _MIN_RAISED_HEIGHT:
            points = points[heights > _TABLE_FRACTION * top]
        support_height = _get_plane_height(plane, *np.median(points[:, :2], axis=0))
    grasp = compute_grasp(points, camera_pose[:3, 3], support_height)
    x, y, bottom = grasp.position
    z = _get_plane_height(plane, x, y) if plane else bottom
    # The visible surface can be narrower than the object, but its silhouette cannot.
    (core_angle,) = compute_angular_radii(
        calibration, segment.inscribed_circle[:2], segment.inscribed_circle[2]
    )
    core_width = 2 * math.tan(core_angle) * math.dist(np.median(points, axis=0), camera_pose[:3, 3])
    return Grasp(
        (x, y, z), grasp.yaw, max(grasp.width, core_width), max(bottom + grasp.height - z, 0.0)
    )


def _get_plane_height(plane: tuple[float, ...], x: float, y: float) -> float:
    a, b, c, d = plane
    return float(-(a * x + b * y + d) / c)
