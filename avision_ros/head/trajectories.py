"""Joint waypoints for a gaze shift: the eyes move first, then counter-rotate with the neck."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from avision_ros.head.gaze_solver import GazeSolver
from avision_ros.head.kinematics import Positions
from avision_ros.head.urdf import Joint
from avision_ros.records import Array

Waypoint = tuple[float, tuple[float, ...]]  # seconds from the start, and a position for each joint
Reason = Literal[
    "fixation", "correction", "search", "click", "pursuit", "catch_up", "stop", "probe"
]

_MAX_NECK_STEP = math.radians(15)  # between waypoints; keeps the gaze error below 0.5°
_MIN_WAYPOINT_INTERVAL = 0.02  # seconds
_DEFAULT_SPEED_LIMIT = 1.0  # rad/s, for a joint whose URDF gives no limit
_MAX_SPEED_LIMIT = 2 * math.pi  # rad/s; many URDFs contain a placeholder such as 1000


@dataclass(frozen=True, slots=True)
class Saccade:
    """A trajectory command. Linear interpolation between its waypoints is within all limits.

    Attributes
    ----------
    names : tuple of str
        The commanded joints.
    waypoints : list of (float, tuple of float)
        Seconds from the start, and a position in radians for each of `names`.
    target : (x, y, z)
        Metres in the base frame.
    reason : Reason
        What triggered the command.
    """

    names: tuple[str, ...]
    waypoints: list[Waypoint]
    target: tuple[float, float, float]
    reason: Reason

    @property
    def duration(self) -> float:
        """The time of the last waypoint, in seconds."""
        return self.waypoints[-1][0]

    @property
    def goal(self) -> dict[str, float]:
        """The positions of the last waypoint, by joint name."""
        return dict(zip(self.names, self.waypoints[-1][1], strict=True))

    def interpolate_positions(self, start: Positions, seconds: float) -> dict[str, float]:
        """Return the commanded positions `seconds` after starting from the positions `start`."""
        times, rows = zip(*self.waypoints, strict=True)
        return {
            name: float(np.interp(seconds, (0, *times), (start[name], *column)))
            for name, column in zip(self.names, zip(*rows, strict=True), strict=True)
        }


def plan_gaze_shift(
    solver: GazeSolver, start: Positions, target: Array, eye_range: float
) -> list[Positions]:
    """Plan the sequence of postures that shifts the gaze to a target.

    Parameters
    ----------
    solver : GazeSolver
    start : mapping of str to float
        The current joint positions.
    target : ndarray, shape (3,)
        Metres in the base frame.
    eye_range : float
        The eccentricity in radians up to which only the eyes move.

    Returns
    -------
    list of mapping of str to float
    """
    postures: list[Positions] = [solver.solve_eyes(start, target)]
    if solver.needs_neck(postures[0], target, eye_range):
        end = solver.solve_neck(start, target)
        first, last = ([posture[name] for name in solver.neck_joints] for posture in (start, end))
        step_count = max(1, math.ceil(math.dist(first, last) / _MAX_NECK_STEP))
        for neck in np.linspace(first, last, step_count + 1)[1:].tolist():
            neck_posture = {**postures[-1], **dict(zip(solver.neck_joints, neck, strict=True))}
            postures.append(solver.solve_eyes(neck_posture, target))
    # Without eye joints the first posture equals start, which would reverse a moving head.
    return postures if solver.has_eyes else postures[1:]


def create_waypoints(
    solver: GazeSolver, start: Positions, postures: list[Positions], speed_scale: float
) -> list[Waypoint]:
    """Clamp `postures` to the position limits, and time them at `speed_scale` of maximum speed."""
    joints = [solver.head.joints[name] for name in solver.names]
    speeds = speed_scale * np.array([get_speed_limit(joint) for joint in joints])
    rows = [tuple(joint.clamp(posture[joint.name]) for joint in joints) for posture in postures]
    steps = np.abs(np.diff([[start[name] for name in solver.names], *rows], axis=0))
    times = np.maximum((steps / speeds).max(axis=1), _MIN_WAYPOINT_INTERVAL).cumsum()
    return list(zip(times.tolist(), rows, strict=True))


def get_speed_limit(joint: Joint) -> float:
    """Return the URDF's velocity limit in rad/s, at most 2π; 1 if it is unspecified."""
    return (
        min(joint.velocity, _MAX_SPEED_LIMIT)
        if math.isfinite(joint.velocity)
        else _DEFAULT_SPEED_LIMIT
    )
