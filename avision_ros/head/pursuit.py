"""Smooth pursuit: target motion estimation, and waypoints that keep the target centred."""

import math

import numpy as np

from avision_ros.head.camera import compute_angle
from avision_ros.head.gaze_solver import GazeSolver
from avision_ros.head.kinematics import Positions
from avision_ros.head.settings import SaccadeSettings
from avision_ros.head.trajectories import Reason, Waypoint, create_waypoints, get_speed_limit
from avision_ros.records import SECOND, Array

_PROCESS_NOISE = math.radians(20)  # deviation of the change in angular speed over 1 s
_INITIAL_SPEED_DEVIATION = math.radians(30)  # per second, after one observation
_OUTLIER_GATE = 5.0  # standard deviations; beyond it, an outlier or the start of a new track
_TRACK_TIMEOUT = SECOND // 2  # without an observation
_RANGE_GAIN = 0.2  # ranges are noisier than directions, and affect the gaze less

_BLEND_DURATION = 0.1  # seconds to correct a small error
_EXTRAPOLATION_DURATION = 0.15  # seconds at full speed, which cover a late observation
_DECELERATION_DURATION = 0.2  # seconds at half speed, before stopping
_NECK_TIME_CONSTANT = 0.25  # seconds


class TargetFilter:
    """A constant-velocity Kalman filter. Its variances are angular, and shared by x, y and z."""

    def __init__(self) -> None:
        self.latest_stamp = -_TRACK_TIMEOUT  # of the last observation, including outliers
        self._stamp = -_TRACK_TIMEOUT
        self._outlier: tuple[int, Array, Array] | None = None

    def add_observation(
        self, stamp: int, point: Array, camera_position: Array, noise: float
    ) -> None:
        """Update the state with `point`, observed from `camera_position`. Stamps must increase.

        `noise` is the standard deviation of the observed direction per axis, in radians.
        """
        self.latest_stamp, self._measurement_variance = stamp, noise**2
        if stamp - self._stamp >= _TRACK_TIMEOUT:
            self._initialise_state(stamp, point, camera_position)
        elif self._update_state(stamp, point, camera_position):
            self._outlier = None
        elif self._outlier:  # two consecutive outliers: the target jumped or changed direction
            self._initialise_state(*self._outlier)
            self.add_observation(stamp, point, camera_position, noise)
        else:
            self._outlier = stamp, point, camera_position

    def predict_position(self, stamp: int, horizon: float = 0.0) -> Array:
        """Return the target's predicted position `horizon` seconds after `stamp`."""
        point, velocity = self._state
        # Attenuates a velocity within the noise, so that a stationary target causes no motion.
        velocity_variance = 2 * self._covariance[1, 1] * self._range**2
        velocity_weight = 1 / (1 + (velocity_variance / max(velocity @ velocity, 1e-12)) ** 2)
        return point + velocity_weight * velocity * ((stamp - self._stamp) / SECOND + horizon)

    def _initialise_state(self, stamp: int, point: Array, camera_position: Array) -> None:
        self._stamp, self._outlier, self._range = stamp, None, math.dist(point, camera_position)
        self._state = np.array([point, np.zeros(3)])
        self._covariance = np.diag([self._measurement_variance, _INITIAL_SPEED_DEVIATION**2])

    def _update_state(self, stamp: int, point: Array, camera_position: Array) -> bool:
        interval = (stamp - self._stamp) / SECOND
        transition = np.array([[1, interval], [0, 1]])
        process_covariance = (
            _PROCESS_NOISE**2
            * interval
            * np.array([[interval**2 / 3, interval / 2], [interval / 2, 1]])
        )
        state = transition @ self._state
        covariance = transition @ self._covariance @ transition.T + process_covariance
        innovation_variance = covariance[0, 0] + self._measurement_variance
        innovation = compute_angle(point - camera_position, state[0] - camera_position)
        if innovation > _OUTLIER_GATE * math.sqrt(innovation_variance):
            return False
        distance, gain = math.dist(point, camera_position), covariance[0] / innovation_variance
        self._range += _RANGE_GAIN * (distance - self._range)
        measurement = camera_position + (point - camera_position) * self._range / distance
        self._stamp, self._state = stamp, state + np.outer(gain, measurement - state[0])
        self._covariance = covariance - np.outer(gain, covariance[0])
        return True


def plan_pursuit(
    solver: GazeSolver,
    start: Positions,
    target_filter: TargetFilter,
    now: int,
    settings: SaccadeSettings,
) -> tuple[list[Waypoint], Reason]:
    """Plan waypoints that converge on the predicted target path, follow it and stop.

    Parameters
    ----------
    solver : GazeSolver
    start : mapping of str to float
        The joint positions at `now`.
    target_filter : TargetFilter
    now : int
        Nanoseconds.
    settings : SaccadeSettings

    Returns
    -------
    waypoints : list of Waypoint
    reason : {"catch_up", "pursuit"}
        "catch_up" if the gaze must shift by more than `settings.catch_up_degrees`.
    """
    target = target_filter.predict_position(now)
    centred = (solver.solve_eyes if solver.has_eyes else solver.solve_neck)(start, target)
    gaze_directions = (solver.head.pose(posture)[:3, 2] for posture in (start, centred))
    needs_catch_up = compute_angle(*gaze_directions) > math.radians(settings.catch_up_degrees)
    blend_duration = (
        create_waypoints(solver, start, [centred], settings.speed_scale)[0][0]
        if needs_catch_up
        else _BLEND_DURATION
    )
    waypoints, posture, elapsed, horizon = [], start, 0.0, 0.0
    for seconds, speed_factor in (
        (blend_duration, 1.0),
        (_EXTRAPOLATION_DURATION, 1.0),
        (_DECELERATION_DURATION, 0.5),
    ):
        elapsed += seconds
        horizon = min(horizon + speed_factor * seconds, _TRACK_TIMEOUT / SECOND)
        posture = _step_posture(
            solver, posture, target_filter.predict_position(now, horizon), seconds, settings
        )
        waypoints.append((elapsed, tuple(posture[name] for name in solver.names)))
    return waypoints, "catch_up" if needs_catch_up else "pursuit"


def _step_posture(
    solver: GazeSolver, start: Positions, target: Array, seconds: float, settings: SaccadeSettings
) -> Positions:
    """Return the posture after `seconds`. The eyes compensate for the neck's first-order lag."""

    def limit_step(goal: Positions, fraction: float = 1.0) -> Positions:
        posture = dict(start)
        for joint in map(solver.head.joints.__getitem__, solver.names):
            max_step = settings.speed_scale * get_speed_limit(joint) * seconds
            step = min(max(fraction * (goal[joint.name] - start[joint.name]), -max_step), max_step)
            posture[joint.name] = joint.clamp(start[joint.name] + step)
        return posture

    if not solver.has_eyes:
        return limit_step(solver.solve_neck(start, target))
    eyes_only = solver.solve_eyes(start, target)
    eye_range = math.radians(settings.eye_range_degrees)
    if not solver.needs_neck(eyes_only, target, eye_range):
        return limit_step(eyes_only)
    # The neck's gain rises with the eccentricity beyond eye_range, and is 1 at the eye limits.
    range_ratio = eye_range / max(solver.compute_eccentricity(start, target), 1e-9)
    fraction = 1 - range_ratio if solver.compute_gaze_error(eyes_only, target) <= 1e-2 else 1.0
    neck_posture = limit_step(
        solver.solve_neck(start, target), fraction * -math.expm1(-seconds / _NECK_TIME_CONSTANT)
    )
    return limit_step(solver.solve_eyes(neck_posture, target))
