"""An omnidirectional base that carries the head. A planar pose is (x, y, yaw) in the world."""

import math

import numpy as np
from numpy.typing import ArrayLike

from avision_ros.errors import UserError
from avision_ros.records import Array
from avision_ros.simulation.world import Table, World

COMMAND_TIMEOUT = 0.5  # seconds
_ANGULAR_SPEED_RATIO = 2.5  # the angular speed limit over the linear one, in radians per metre
_PATH_SAMPLE_COUNT = 65
_MIN_CLEARANCE = 0.2  # metres from the table's edge, for generated poses


class MobileBase:
    """Follows the most recent command: a path to a goal, or a velocity."""

    def __init__(self, pose: ArrayLike, table: Table | None) -> None:
        self._table = table
        self.reset(pose)

    @property
    def is_driving(self) -> bool:
        """Whether a goal or a non-zero velocity command is active."""
        return self._distance < self._distances[-1] or bool(self._timeout and self._command.any())

    def reset(self, pose: ArrayLike) -> None:
        """Stop at the planar `pose` immediately."""
        self.pose, self.velocity = _validate_vector(pose, "pose"), np.zeros(3)
        self._path, self._distances, self._distance = self.pose[None], np.zeros(1), 0.0
        self._command, self._timeout = np.zeros(3), 0.0

    def set_goal(self, goal: ArrayLike) -> None:
        """Start to drive to the planar pose `goal`, round the table."""
        path = _plan_path(self.pose, _validate_vector(goal, "goal"), self._table)
        steps = np.diff(path, axis=0)
        lengths = np.maximum(np.hypot(*steps.T[:2]), np.abs(steps[:, 2]) / _ANGULAR_SPEED_RATIO)
        self.reset(self.pose)
        self._path, self._distances = path, np.r_[0, np.cumsum(lengths)]

    def set_velocity(self, velocity: ArrayLike) -> None:
        """Drive at the forward, leftward and angular `velocity` for `COMMAND_TIMEOUT`."""
        command = _validate_vector(velocity, "velocity")
        self.reset(self.pose)
        self._command, self._timeout = command, COMMAND_TIMEOUT

    def step(self, seconds: float, max_speed: float) -> None:
        """Advance by `seconds`, at no more than `max_speed` metres per second."""
        if not seconds:
            return
        start = self.pose
        if self._timeout:
            duration = min(seconds, self._timeout)
            self._timeout -= duration
            forward, left, yaw_change = self._command
            speed = max(
                math.hypot(forward, left), abs(yaw_change) / _ANGULAR_SPEED_RATIO, max_speed
            )
            forward, left, yaw_change = self._command * duration * max_speed / speed
            chord = complex(forward, left) * np.sinc(yaw_change / (2 * np.pi))
            chord *= np.exp(1j * (start[2] + yaw_change / 2))
            self.pose = start + np.array([chord.real, chord.imag, yaw_change])
        elif self.is_driving:
            self._distance += max_speed * seconds
            self.pose = np.array(
                [np.interp(self._distance, self._distances, values) for values in self._path.T]
            )
        x, y, yaw_change = (self.pose - start) / seconds
        local = complex(x, y) * np.exp(-0.5j * (start[2] + self.pose[2]))
        self.velocity = np.array([local.real, local.imag, yaw_change])


def generate_base_poses(
    world: World, count: int, seed: int | None = 0, arc: float = 2 * math.pi
) -> list[tuple[float, float, float]]:
    """Generate planar poses round the table that face its centre, anticlockwise.

    Parameters
    ----------
    world : World
    count : int
    seed : int or None
        Seeds the perturbation of each bearing, distance and yaw. None gives unperturbed poses.
    arc : float
        The range of bearings in radians, centred on the bearing of `world.head.position`.

    Raises
    ------
    UserError
        If `world` has no table.
    """
    if world.table is None:
        raise UserError("The world has no 'table', so no base poses can be generated round it.")
    bearing, clearance = _to_polar(np.array(world.head.position), world.table)
    jitter = np.zeros((3, count))
    if seed is not None:
        jitter = np.random.default_rng(seed).uniform(-1, 1, (3, count))
    bearings = bearing + arc * ((np.arange(count) + 0.5 + 0.4 * jitter[0]) / count - 0.5)
    clearances = max(clearance, _MIN_CLEARANCE) + 0.05 * jitter[1]
    positions = _from_polar(bearings, clearances, world.table)
    yaws = _wrap_angle(bearings + np.pi + 0.15 * jitter[2])
    return [(x, y, yaw) for x, y, yaw in np.c_[positions, yaws].tolist()]


def _plan_path(start: Array, goal: Array, table: Table | None) -> Array:
    """Interpolate the bearing from the table, the clearance and the yaw relative to the bearing."""
    fractions = np.linspace(0, 1, _PATH_SAMPLE_COUNT)
    positions, orbit = np.linspace(start[:2], goal[:2], _PATH_SAMPLE_COUNT), 0.0
    if table:
        (bearing, clearance), (last_bearing, last_clearance) = (
            _to_polar(pose, table) for pose in (start, goal)
        )
        orbit = _wrap_angle(last_bearing - bearing)
        clearances = clearance + fractions * (last_clearance - clearance)
        positions = _from_polar(bearing + fractions * orbit, clearances, table)
        positions[0], positions[-1] = start[:2], goal[:2]
    yaw_change = orbit + _wrap_angle(goal[2] - start[2] - orbit)
    return np.c_[positions, start[2] + fractions * yaw_change]


def _get_edge_distances(bearings: ArrayLike, table: Table) -> Array:
    depth, width = table.size
    return 0.5 / np.maximum(np.abs(np.cos(bearings)) / depth, np.abs(np.sin(bearings)) / width)


def _to_polar(position: Array, table: Table) -> tuple[float, float]:
    x, y = position[:2] - table.centre
    bearing = math.atan2(y, x)
    return bearing, math.hypot(x, y) - float(_get_edge_distances(bearing, table))


def _from_polar(bearings: Array, clearances: Array, table: Table) -> Array:
    radii = _get_edge_distances(bearings, table) + clearances
    return table.centre + radii[:, None] * np.c_[np.cos(bearings), np.sin(bearings)]


def _wrap_angle[T: (float, Array)](angle: T) -> T:
    return (angle + math.pi) % math.tau - math.pi


def _validate_vector(values: ArrayLike, name: str) -> Array:
    vector = np.array(values, float)
    if vector.shape != (3,) or not np.isfinite(vector).all():
        raise UserError(f"The base's {name} must be three finite numbers, not {vector.tolist()}.")
    return vector
