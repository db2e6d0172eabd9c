"""Monocular grasp estimation from an object's silhouette and the table plane.

A silhouette determines a cone of rays but no depth. The depth follows from assuming that the object
rests on the table: upright on a circular base, or with its centre at a height proportional to its
thickness.
"""

import math
from dataclasses import dataclass

import numpy as np

from avision_ros.errors import UserError
from avision_ros.head.camera import compute_angular_radii, rays
from avision_ros.io.calibration import Calibration
from avision_ros.records import Array
from avision_ros.tabletop.segments import Segment
from avision_ros.tabletop.settings import TabletopSettings

_MAX_FLAT_STATURE = 0.5  # Below this, an object is modelled with sharp edges, not rounded sides.
_SAG_FACTOR = 0.2  # How far thin ends drop from the centre's height towards the table.
_MIN_DEPRESSION_SINE = 0.02  # Shallower rays are treated as not intersecting the table.
_ANGLES = np.radians(np.arange(360))
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


@dataclass(frozen=True)
class Grasp:
    """A top-down grasp in the head's base frame. The fingers close across the principal axis.

    Attributes
    ----------
    position : tuple of float
        The point on the table below the object's centre, in metres.
    yaw : float
        The direction of the principal axis, from -π/2 to π/2 radians.
    width : float
        The extent across the principal axis, in metres.
    height : float or None
        The height of the object's top above the table, in metres. None without range data.
    """

    position: tuple[float, float, float]
    yaw: float
    width: float
    height: float | None = None


def grasp_of(
    segment: Segment,
    label: str | None,
    calibration: Calibration,
    camera_pose: Array,
    settings: TabletopSettings,
) -> Grasp:
    """Estimate the grasp of a segment from one image, assuming that it rests on the table.

    Parameters
    ----------
    segment : Segment
    label : str or None
        Selects the shape model, through `settings.upright_objects` and `settings.statures`.
    calibration : Calibration
    camera_pose : ndarray, shape (4, 4)
        The optical frame in the head's base frame.
    settings : TabletopSettings
        Provides `table_plane`.

    Returns
    -------
    Grasp

    Raises
    ------
    UserError
        If the segment's rays do not intersect `settings.table_plane` from above.
    """
    axes, height = _compute_table_axes(settings.table_plane, camera_pose[:3, 3])

    def project_circles(circles: Array) -> tuple[Array, Array]:
        """Return each circle's position on the table and radius, per metre below the camera."""
        directions = rays(calibration, circles[:, :2]) @ camera_pose[:3, :3].T @ axes.T
        if height <= 0 or directions[:, 2].max() > -_MIN_DEPRESSION_SINE:
            raise UserError(
                "The object's rays do not intersect the table; check "
                f"table_plane={settings.table_plane}."
            )
        radius_sines = np.sin(compute_angular_radii(calibration, circles[:, :2], circles[:, 2]))
        return directions[:, :2] / -directions[:, 2:], radius_sines / -directions[:, 2]

    (core_position,), (core_radius,) = project_circles(np.array([segment.inscribed_circle]))
    hull_circles = project_circles(np.pad(segment.hull_points, ((0, 0), (0, 1))))
    if label in settings.upright_objects and math.hypot(*core_position) > 2 * core_radius:
        centre, principal_axis, width = _fit_upright_cylinder(
            height * hull_circles[0], core_position, core_radius
        )
    else:
        stature = settings.get_stature(label)
        positions, radii = (
            hull_circles
            if stature < _MAX_FLAT_STATURE
            else project_circles(segment.tangent_circles)
        )
        sag = _SAG_FACTOR if stature >= _MAX_FLAT_STATURE else 0
        depths = height / (1 + stature * (core_radius + sag * (radii - core_radius)))
        centre, principal_axis, width = _fit_footprint(depths[:, None] * positions, depths * radii)
    x, y, z = (camera_pose[:3, 3] + np.append(centre, -height) @ axes).tolist()
    base_axis = principal_axis @ axes[:2]
    yaw = (math.atan2(base_axis[1], base_axis[0]) + math.pi / 2) % math.pi - math.pi / 2
    return Grasp((x, y, z), yaw, float(width))


def _compute_table_axes(plane: tuple[float, ...], camera_position: Array) -> tuple[Array, float]:
    """Return two tangents and the upward normal of `plane` as rows, and the camera's height."""
    unit_plane = np.divide(plane, math.copysign(math.hypot(*plane[:3]), plane[2]))
    tangents = np.linalg.svd(unit_plane[None, :3])[2][1:]
    return np.vstack([tangents, unit_plane[:3]]), float(
        unit_plane[:3] @ camera_position + unit_plane[3]
    )


def _fit_footprint(positions: Array, radii: Array) -> tuple[Array, Array, float]:
    """Return the centre, principal axis and width of the bounding rectangle of circles."""
    supports = (_DIRECTIONS @ positions.T + radii).max(axis=1)
    widths = supports[:180] + supports[180:]
    major_index = round(np.angle(widths @ np.exp(2j * _ANGLES[:180]), deg=True) / 2) % 180
    minor_index = (major_index + 90) % 180
    centre = sum(
        _DIRECTIONS[i] * (supports[i] - supports[i + 180]) / 2 for i in (minor_index, major_index)
    )
    return np.asarray(centre), _DIRECTIONS[major_index], widths[minor_index]


def _fit_upright_cylinder(
    hull_points: Array, core_position: Array, core_radius: float
) -> tuple[Array, Array, float]:
    """Return a cylinder's centre, radial direction and diameter.

    Of the silhouette projected onto the table, the point nearest to the camera lies on the base.
    """
    core_distance = math.hypot(*core_position)
    radial_direction = core_position / core_distance
    min_distance = (hull_points @ radial_direction).min()
    radius = core_radius * min_distance / (core_distance - core_radius)
    return radial_direction * (min_distance + radius), radial_direction, 2 * radius
