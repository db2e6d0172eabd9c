"""Top-down grasp planning from an object's point cloud. The fixed frame's z axis is up."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from avision_ros.errors import UserError
from avision_ros.records import Array

_MIN_POINT_COUNT = 20
_NEIGHBOUR_COUNT = 8
_MAX_SPARSITY = 3.0  # Of the median neighbour distance; sparser points are depth edge noise.
_SILHOUETTE_FRACTION = 0.02  # Of the object's lateral extent.
_EXTENT_PERCENTILES = (0.5, 99.5)
PLANE_TOLERANCE = 0.01  # Metres.
_MAX_HIDDEN_HEIGHT = 0.3  # Metres.


@dataclass(frozen=True)
class Grasp:
    """Metres in the fixed frame. The fingers close across the principal axis.

    Attributes
    ----------
    position : (x, y, z)
        On the supporting surface, under the object's centre.
    yaw : float
        Of the principal axis, from -π/2 to π/2.
    width, height : float
        The object's extent across that axis, and above `position`.
    """

    position: tuple[float, float, float]
    yaw: float
    width: float
    height: float


def compute_grasp(points: Array, viewpoint: Array, support_height: float | None = None) -> Grasp:
    """Fit a rectangle to the footprint of an object.

    The hidden side is completed by symmetry about a vertical axis.

    Parameters
    ----------
    points : ndarray, shape (N, 3)
        The visible surface, in metres in a frame whose z axis is up.
    viewpoint : ndarray, shape (3,)
        The camera's position in that frame.
    support_height : float, optional
        The z of the surface around the object. The lowest point is used if this is None, or if the
        object is too far above it to be resting on it.

    Returns
    -------
    Grasp
        In the frame of `points`, at the centre of the object's base, with a yaw in [-π/2, π/2).

    Raises
    ------
    UserError
        If there are too few points.
    """
    if len(points) < _MIN_POINT_COUNT:
        raise UserError(
            f"The object has {len(points)} depth points, and a grasp needs {_MIN_POINT_COUNT};"
            " check depth_topic, or move closer."
        )
    sparsity = KDTree(points).query(points, _NEIGHBOUR_COUNT + 1)[0][:, -1]
    points = points[sparsity <= _MAX_SPARSITY * np.median(sparsity)]
    bottom, top = np.percentile(points[:, 2], _EXTENT_PERCENTILES).tolist()
    max_gap = max(top - bottom, _compute_hidden_height(points, viewpoint), PLANE_TOLERANCE)
    if support_height is not None and -PLANE_TOLERANCE <= bottom - support_height <= max_gap:
        bottom = min(support_height, top)
    direction = _normalise_vector(points.mean(axis=0) - viewpoint)
    view_direction = _normalise_vector(direction[:2] + 1e-9)  # Defined for a vertical view.
    breadth = float(np.ptp(points[:, :2] @ (-view_direction[1], view_direction[0])))
    max_depth = min(top - bottom, breadth) / 2 * (1 - abs(float(direction[2])))
    footprint = _complete_footprint(points[:, :2], view_direction, max_depth)
    axes = _find_principal_axes(footprint, view_direction, max_depth)
    low, high = np.percentile(footprint @ axes.T, _EXTENT_PERCENTILES, axis=0)
    x, y = ((low + high) / 2 @ axes).tolist()
    yaw = (math.atan2(axes[0, 1], axes[0, 0]) + math.pi / 2) % math.pi - math.pi / 2
    return Grasp((x, y, bottom), yaw, float(high[1] - low[1]), top - bottom)


def _normalise_vector(vector: Array) -> Array:
    return vector / max(float(np.linalg.norm(vector)), 1e-12)


def _compute_hidden_height(points: Array, viewpoint: Array) -> float:
    """Return the height of an object's sides that its top can occlude from `viewpoint`."""
    x, y, z = viewpoint - points.mean(axis=0)
    radius = float(np.ptp(points[:, :2], axis=0).min()) / 2
    return min(radius * z / max(math.hypot(x, y), 1e-6), _MAX_HIDDEN_HEIGHT)


def _complete_footprint(visible: Array, view_direction: Array, max_depth: float) -> Array:
    """Add the reflected points that are hidden, up to `max_depth` behind the `visible` ones.

    The left and right silhouette points of a symmetric footprint are opposite each other.
    """
    lateral = visible @ (-view_direction[1], view_direction[0])
    band = _SILHOUETTE_FRACTION * np.ptp(lateral)
    sides = visible[lateral <= lateral.min() + band], visible[lateral >= lateral.max() - band]
    reflected = sum((side.min(axis=0) + side.max(axis=0)) / 2 for side in sides) - visible
    distances, indices = KDTree(visible).query(reflected)
    is_behind = (reflected - visible[indices]) @ view_direction > 0.7 * distances
    return np.concatenate([visible, reflected[is_behind & (distances < max_depth)]])


def _find_principal_axes(footprint: Array, view_direction: Array, max_depth: float) -> Array:
    """Return the directions (2, 2) along and across the narrowest strip containing `footprint`.

    The extent along `view_direction` may be underestimated by `max_depth`, so an observed width is
    preferred.
    """
    angles = np.radians(np.arange(180))
    normals = np.column_stack([np.cos(angles), np.sin(angles)])
    low, high = np.percentile(footprint @ normals.T, _EXTENT_PERCENTILES, axis=0)
    x, y = normals[(high - low + max_depth * np.abs(normals @ view_direction)).argmin()]
    return np.array([(y, -x), (x, y)])
