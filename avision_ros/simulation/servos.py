"""Position servos that follow a joint trajectory within their limits."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from avision_ros.errors import UserError
from avision_ros.head.urdf import Joint
from avision_ros.settings import format_unknown_name

Waypoint = tuple[float, Sequence[float]]  # seconds from now, and a position for each named joint

CONTROL_PERIOD = 0.005  # seconds


class Servos:
    """Each joint tracks a set point that is interpolated linearly between the waypoints.

    Parameters
    ----------
    joints : mapping of str to Joint
    start : mapping of str to float
        The initial positions, clamped to the limits. Omitted joints start at zero.
    period : float
        The control period, in seconds.
    """

    def __init__(
        self,
        joints: Mapping[str, Joint],
        start: Mapping[str, float],
        period: float = CONTROL_PERIOD,
    ) -> None:
        self._joints, self._period = joints, period
        self.positions = {name: joint.clamp(start.get(name, 0.0)) for name, joint in joints.items()}
        self.velocities = dict.fromkeys(joints, 0.0)
        self._times = [0.0]
        self._set_points: dict[str, list[float]] = {}
        self._elapsed = 0.0

    def set_trajectory(
        self,
        names: Sequence[str],
        waypoints: Sequence[Waypoint],
        start: Mapping[str, float] | None = None,
    ) -> None:
        """Replace the trajectory.

        Parameters
        ----------
        names : sequence of str
            The commanded joints. The others stop.
        waypoints : sequence of (float, sequence of float)
            Seconds from now, and a position for each of `names`: radians, or metres for a prismatic
            joint. Positions are clamped to the limits.
        start : mapping of str to float, optional
            Positions to which the named joints are set first.

        Raises
        ------
        UserError
            If a name is unknown or repeated, a waypoint has the wrong length or a non-finite value,
            or the times are negative or decrease.
        """
        self._validate_trajectory(names, waypoints)
        if start:
            self.positions = self.positions | {name: start[name] for name in names}
        self._elapsed = 0.0
        self._times = [0.0, *(seconds for seconds, _ in waypoints)]
        self._set_points = {
            name: [self.positions[name]]
            + [self._joints[name].clamp(positions[column]) for _, positions in waypoints]
            for column, name in enumerate(names)
        }

    def step(self, seconds: float) -> None:
        """Advance by `seconds`, and set `velocities` to the means over the step.

        Raises
        ------
        UserError
            If `seconds` is negative or not finite.
        """
        if not 0 <= seconds < math.inf:
            raise UserError(f"Cannot step by {seconds} s; give a finite time of zero or more.")
        if seconds == 0:
            return
        before, self.positions = self.positions, dict(self.positions)
        trajectory_time = min(seconds, max(self._times[-1] - self._elapsed, 0.0))
        tick_count = math.ceil(trajectory_time / self._period)
        for _ in range(tick_count):
            self._track_set_points(trajectory_time / tick_count)
        if seconds > trajectory_time:  # the set point is now constant, so one tick is exact
            self._track_set_points(seconds - trajectory_time)
        self.velocities = {name: (self.positions[name] - before[name]) / seconds for name in before}

    def _track_set_points(self, seconds: float) -> None:
        self._elapsed += seconds
        for name, set_points in self._set_points.items():
            goal = float(np.interp(self._elapsed, self._times, set_points))
            position, max_step = self.positions[name], self._joints[name].velocity * seconds
            self.positions[name] = min(max(goal, position - max_step), position + max_step)

    def _validate_trajectory(self, names: Sequence[str], waypoints: Sequence[Waypoint]) -> None:
        for name in names:
            if name not in self._joints:
                raise UserError(format_unknown_name("joint", name, self._joints))
        if len(set(names)) < len(names):
            raise UserError("The trajectory names a joint twice; name each once.")
        previous_time = 0.0
        for seconds, positions in waypoints:
            if len(positions) != len(names):
                raise UserError(
                    f"A waypoint has {len(positions)} positions for {len(names)} joints;"
                    " give one for each."
                )
            if not np.isfinite([seconds, *positions]).all():
                raise UserError(
                    "A waypoint contains NaN or infinity; times and positions must be finite."
                )
            if seconds < previous_time:
                raise UserError(
                    f"Waypoint time {seconds:g} s precedes {previous_time:g} s; times must be "
                    "non-negative and in ascending order."
                )
            previous_time = seconds
