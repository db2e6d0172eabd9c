"""Saccade control: converts fixations, requested points and moving targets to head commands."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from avision_ros.errors import UserError
from avision_ros.head.gaze_solver import GazeSolver
from avision_ros.head.image_clock import MAX_CLOCK_OFFSET, ImageClock
from avision_ros.head.joint_history import JointHistory
from avision_ros.head.kinematics import Head, Positions
from avision_ros.head.pursuit import TargetFilter, plan_pursuit
from avision_ros.head.settings import SaccadeSettings
from avision_ros.head.target_selection import (
    InhibitedRegion,
    Inhibition,
    RayObservation,
    SearchPlanner,
    TargetSelector,
)
from avision_ros.head.trajectories import Reason, Saccade, create_waypoints, plan_gaze_shift
from avision_ros.io.stamps import MAX_STAMP_REGRESSION
from avision_ros.records import SECOND, Array

__all__ = ["Saccade", "SaccadeSettings", "Saccades"]

_GOAL_TIMEOUT = SECOND  # after a command's end; then frames are used regardless of the goal
_MAX_JOINT_STATE_AGE = SECOND // 10  # older states do not locate a moving head
_PROBE_ANGLE = math.radians(3)
_PROBE_INTERVAL = 3 * SECOND
_MIN_TARGET_DISTANCE, _MAX_TARGET_DISTANCE = 0.1, 1e9  # metres
_DISTANCE_GAIN = 0.4  # the weight of one target's distance in the scene distance


@dataclass(slots=True)
class _ActiveCommand:
    """The last command, with its initial positions and stamp."""

    saccade: Saccade
    start: Positions
    start_stamp: int
    unverified_target: RayObservation | None = None  # matched in the first stationary frame

    @property
    def end_stamp(self) -> int:
        return self.start_stamp + round(self.saccade.duration * SECOND)

    def interpolate_positions(self, stamp: int) -> dict[str, float]:
        return self.saccade.interpolate_positions(self.start, (stamp - self.start_stamp) / SECOND)


class Saccades:
    """Selects gaze targets and plans joint trajectories to them.

    All stamps and `now` arguments are nanoseconds on one clock.

    Parameters
    ----------
    head : Head
    settings : SaccadeSettings
        May be replaced at any time, except for the values of frozen fields.

    Attributes
    ----------
    held : bool
        While True, no commands are produced except by `stop`.
    is_responsive : bool
        While False, `observe_fixations` produces no commands.

    Raises
    ------
    UserError
        If `settings.joints` is invalid for `head`.
    """

    def __init__(self, head: Head, settings: SaccadeSettings) -> None:
        self.head = head
        self.settings = settings
        self.held = settings.held
        self.is_responsive = True
        self._solver = GazeSolver(head, settings.joints)
        self._search_planner = SearchPlanner(self._solver)
        self._joints = JointHistory(head.joints)
        self._image_clock = ImageClock(head, self._joints)
        self._now = 0
        self._image_arrival: int | None = None
        self._image_stamp = 0
        self._active_command: _ActiveCommand | None = None
        self._reset_state()

    def set_held(self, held: bool) -> None:
        """Disable or enable commands. Call `stop` afterwards to end a movement in progress."""
        self.held = held

    def observe_joints(self, stamp: int, positions: Positions) -> None:
        """Record a joint state.

        Parameters
        ----------
        stamp : int
            Nanoseconds; 0 means the most recent `now`.
        positions : mapping of str to float
            Radians. It may omit joints of the head, and contain others.
        """
        self._joints.add_positions(stamp or self._now, positions)

    def observe_fixations(
        self, stamp: int, rays: ArrayLike, angular_radii: ArrayLike, saliencies: ArrayLike, now: int
    ) -> Saccade | None:
        """Process the fixations of one frame.

        Parameters
        ----------
        stamp : int
            The image's stamp, in nanoseconds.
        rays : array_like, shape (N, 3)
            Directions in the optical frame. Zero and non-finite rows are ignored.
        angular_radii : array_like, shape (N,)
            Radians.
        saliencies : array_like, shape (N,)
        now : int
            Nanoseconds.

        Returns
        -------
        Saccade or None
            A fixation, correction or search command. None while the head is blocked, moving or
            dwelling.
        """
        self._update_time(now)
        fixations = np.column_stack([np.reshape(rays, (-1, 3)), angular_radii, saliencies])
        fixations = fixations[np.isfinite(fixations).all(axis=1) & fixations[:, :3].any(axis=1)]
        fixations[:, :3] /= np.linalg.norm(fixations[:, :3], axis=1, keepdims=True)
        features = fixations[:, :3] if self.settings.estimate_clock_offset else np.empty((0, 3))
        arrival = max(now, self._joints.get_covered_stamp(self._solver.names))
        stamp = self._image_clock.observe_rays(stamp, arrival, features)
        self._image_arrival, self._image_stamp = now, self._image_clock.resolved_stamp
        if self.blocked(now) or not (self.is_responsive and self.is_frame_usable(stamp)):
            return None
        camera = self.head.pose(self._joints.get_positions(stamp))
        origin, directions = camera[:3, 3], fixations[:, :3] @ camera[:3, :3].T
        correction = self._check_landing(origin, directions, fixations[:, 3])
        if correction or stamp < self._get_dwell_end() or not self.settings.roam:
            return correction
        visible = [
            RayObservation(origin, direction, radius, saliency, stamp)
            for direction, (radius, saliency) in zip(
                directions, fixations[:, 3:].tolist(), strict=True
            )
        ]
        return self._select_next_target(visible, camera)

    def look_at(self, point: ArrayLike, frame: str, now: int) -> Saccade:
        """Point the head at a position, or as close to it as the joint limits allow.

        Parameters
        ----------
        point : array_like, shape (3,)
            Metres, in `frame`.
        frame : str
            Any link of the URDF.
        now : int
            Nanoseconds.

        Returns
        -------
        Saccade

        Raises
        ------
        UserError
            If the head is blocked, `frame` is unknown or lacks joint states, or `point` is not
            finite or is within 0.1 m of the camera.
        """
        if reason := self.blocked(now):
            raise UserError(reason)
        target = self._transform_target(point, frame, self._joints.get_latest_positions())
        self._target_filter = TargetFilter()
        return self._fixate_target(target, "click")

    def pursue(self, point: ArrayLike, frame: str, stamp: int, now: int) -> Saccade | None:
        """Follow a moving target. Each command replaces the previous one.

        Parameters
        ----------
        point : array_like, shape (3,)
            The target's position at `stamp`, in metres in `frame`.
        frame : str
            Any link of the URDF.
        stamp, now : int
            Nanoseconds. A `stamp` of 0 means `now`.

        Returns
        -------
        Saccade or None
            None if the head is blocked, or `stamp` precedes the last observation or `look_at`.

        Raises
        ------
        UserError
            If `stamp` is stale, or `point` or `frame` is invalid as for `look_at`.
        """
        if self.blocked(now):
            return None
        stamp, command = stamp or now, self._active_command
        if abs(now - stamp) > self.settings.stale_timeout * SECOND:
            raise UserError(
                "The target's stamp is stale (stale_timeout is "
                f"{self.settings.stale_timeout:g} s); check its source, its clock and "
                "use_sim_time."
            )
        click_stamp = command.start_stamp if command and command.saccade.reason == "click" else 0
        if stamp < click_stamp or stamp <= self._target_filter.latest_stamp:
            return None
        past_positions = self._joints.interpolate_positions(stamp)
        self._target_filter.add_observation(
            stamp,
            self._transform_target(point, frame, past_positions),
            self.head.pose(past_positions)[:3, 3],
            math.radians(self.settings.pursuit_noise_degrees),
        )
        start = self._predict_positions()
        waypoints, reason = plan_pursuit(
            self._solver, start, self._target_filter, now, self.settings
        )
        target = self._target_filter.predict_position(now)
        saccade = Saccade(self._solver.names, waypoints, tuple(target.tolist()), reason)
        self._active_command = _ActiveCommand(saccade, start, now)
        return saccade

    def blocked(self, now: int) -> str | None:
        """Return the reason why commands are disabled at `now`, or None if they are enabled."""
        self._update_time(now)
        if self.held:
            return "The head is held; call the hold service with false to release it."
        stamps = {name: self._joints.get_latest_stamp(name) for name in self._solver.names}
        if missing := [name for name, stamp in stamps.items() if stamp is None]:
            return f"No joint states for {', '.join(missing)}; check joint_states and the URDF."
        if self._image_arrival is None:
            return "No images yet; check that the camera and the attention node are running."
        timeout = self.settings.stale_timeout * SECOND
        if any(abs(now - (stamp or 0)) > timeout for stamp in stamps.values()):
            return "Joint states are stale; check their source, its clock and use_sim_time."
        if (
            now - self._image_arrival > timeout
            or abs(self._image_arrival - self._image_stamp) > timeout + MAX_CLOCK_OFFSET
        ):
            return "Images are stale; check their source, its clock and use_sim_time."
        return None

    def stop(self) -> Saccade | None:
        """Return a command that halts the head at the most recent `now`; None if it is at rest."""
        command, positions = self._active_command, self._joints.get_latest_positions()
        if command is None or command.saccade.reason == "stop":
            return None
        command.unverified_target = None
        if self._now >= command.end_stamp + _GOAL_TIMEOUT or self._is_at_goal(command, positions):
            return None
        stop_positions = positions
        if any(
            self._now - (self._joints.get_latest_stamp(n) or 0) > _MAX_JOINT_STATE_AGE
            for n in self._solver.names
        ):
            # The last reported position is outdated, and commanding it would reverse the head.
            stop_positions = command.interpolate_positions(self._now)
        return self._create_command([stop_positions], np.array(command.saccade.target), "stop")

    def probe_joints(self, names: Collection[str], now: int) -> Saccade | None:
        """Plan a small move of unresponsive joints, which shows whether they have recovered.

        Parameters
        ----------
        names : collection of str
            The joints to move, each towards its farther limit.
        now : int
            In nanoseconds.

        Returns
        -------
        Saccade or None
            None if `names` is empty, while `blocked`, and until 3 s after the last command has
            ended.
        """
        command = self._active_command
        if (
            not names
            or self.blocked(now)
            or (command and now < command.end_stamp + _PROBE_INTERVAL)
        ):
            return None
        posture = self._joints.get_latest_positions()
        for name in posture.keys() & names:
            joint, position = self.head.joints[name], posture[name]
            is_upper_farther = joint.upper - position >= position - joint.lower
            posture[name] += _PROBE_ANGLE if is_upper_farther else -_PROBE_ANGLE
        target = self.head.pose(posture) @ (0, 0, self.distance, 1)
        return self._create_command([posture], target[:3], "probe")

    def is_frame_usable(self, stamp: int) -> bool:
        """Return whether the head had settled and finished dwelling at `stamp` (ns)."""
        command, settle_duration = self._active_command, round(self.settings.settle_time * SECOND)
        if command is not None:
            settled_stamp = command.end_stamp + settle_duration
            if stamp < (settled_stamp if command.unverified_target else self._get_dwell_end()):
                return False
            has_timed_out = stamp >= command.end_stamp + _GOAL_TIMEOUT
            if not (has_timed_out or self._is_at_goal(command, self._joints.get_positions(stamp))):
                return False
        max_travel = math.radians(self.settings.still_degrees)
        chain = self.head.get_chain()
        return all(
            self._joints.compute_travel(j.name, stamp - settle_duration, stamp) < max_travel
            for j in chain
        )

    def get_inhibited_regions(self, now: int) -> list[InhibitedRegion]:
        """Return the regions under inhibition of return at `now` (ns), the oldest first."""
        self._update_time(now)
        return self._inhibition.get_regions(now, self.settings.inhibition_time)

    @property
    def distance(self) -> float:
        """The scene distance in metres: the parallax estimate, else `settings.distance`."""
        return self._measured_distance or self.settings.distance

    @property
    def clock_offset(self) -> int:
        """The estimated nanoseconds from an image's stamp to its capture."""
        return self._image_clock.offset

    @property
    def has_joint_states(self) -> bool:
        """Whether every commanded joint has reported at least once."""
        return self._joints.get_latest_positions().keys() >= set(self._solver.names)

    def _update_time(self, now: int) -> None:
        if now <= self._now - MAX_STAMP_REGRESSION:
            self._reset_state()
        self._now = now

    def _reset_state(self) -> None:
        self._inhibition = Inhibition()
        self._selector = TargetSelector()
        self._target_filter = TargetFilter()
        self._active_command = None
        self._image_arrival = None
        self._measured_distance: float | None = None

    def _transform_target(self, point: ArrayLike, frame: str, positions: Positions) -> Array:
        """Validate `point` and transform it from `frame` to the base frame."""
        frame = frame.removeprefix("/")
        for joint in set(self.head.get_chain(frame)) ^ set(self.head.get_chain()):
            if joint.name in self.head.joints and not joint.mimic and joint.name not in positions:
                raise UserError(
                    f"The pose of '{frame}' is unknown; publish the state of {joint.name}."
                )
        if not frame or not np.isfinite(np.asarray(point, float)).all():
            raise UserError("The point has no frame or is not finite; give a frame and x, y and z.")
        target = (self.head.pose(positions, frame) @ np.append(point, 1.0))[:3]
        distance = math.dist(target, self.head.pose(positions)[:3, 3])
        if not _MIN_TARGET_DISTANCE < distance < _MAX_TARGET_DISTANCE:
            raise UserError(
                "The point is inside the head or out of range; its distance from the camera "
                f"must be between {_MIN_TARGET_DISTANCE:g} and {_MAX_TARGET_DISTANCE:g} m."
            )
        return target

    def _predict_positions(self) -> Positions:
        """Return the latest joint positions plus the motion commanded since their stamp."""
        positions, command = self._joints.get_latest_positions(), self._active_command
        if command is None:
            return positions
        report_stamp = max(self._joints.get_latest_stamp(name) or 0 for name in self._solver.names)
        past_positions, current_positions = (
            command.interpolate_positions(stamp) for stamp in (report_stamp, self._now)
        )
        return positions | {
            name: positions[name] + current_positions[name] - past_positions[name]
            for name in current_positions
        }

    def _get_dwell_end(self) -> int:
        command, settings = self._active_command, self.settings
        if command is None:
            return 0
        dwell = settings.click_dwell if command.saccade.reason == "click" else settings.dwell
        return command.end_stamp + round(max(dwell, settings.settle_time) * SECOND)

    def _is_at_goal(self, command: _ActiveCommand, positions: Positions) -> bool:
        tolerance = math.radians(self.settings.goal_tolerance_degrees)
        return all(
            abs(math.remainder(positions[name] - goal, math.tau)) < tolerance
            for name, goal in command.saccade.goal.items()
        )

    def _check_landing(self, origin: Array, directions: Array, radii: Array) -> Saccade | None:
        """Match the target in the first stationary frame, update `distance`, correct the gaze."""
        command = self._active_command
        if command is None or (observation := command.unverified_target) is None:
            return None
        command.unverified_target = None
        match = observation.find_match(origin, directions, radii, self.distance)
        if match is None:
            return None
        index, distance = match
        self._measured_distance = 1 / (
            _DISTANCE_GAIN / distance + (1 - _DISTANCE_GAIN) / self.distance
        )
        target = origin + distance * directions[index]
        self._inhibition.update_last_region(target, float(radii[index]))
        start = self._joints.get_latest_positions()
        tolerance = math.radians(self.settings.correction_degrees)
        if self._solver.compute_gaze_error(start, target) <= tolerance:
            return None
        postures = plan_gaze_shift(self._solver, start, target, eye_range=math.pi)
        is_reachable = self._solver.compute_gaze_error(postures[-1], target) <= tolerance
        return self._create_command(postures, target, "correction") if is_reachable else None

    def _select_next_target(self, visible: list[RayObservation], camera: Array) -> Saccade:
        """Fixate the highest-scoring candidate, or else the least covered search direction."""
        settings, regions = self.settings, self.get_inhibited_regions(self._now)
        self._selector.prune_history(min_stamp=self._now - round(settings.inhibition_time * SECOND))
        if best := self._selector.select_target(visible, camera, self.distance, regions, settings):
            return self._fixate_target(best.compute_point(self.distance), "fixation", best)
        direction = self._search_planner.select_direction(
            regions, self._joints.get_latest_positions()
        )
        return self._fixate_target(camera[:3, 3] + self.distance * direction, "search")

    def _fixate_target(
        self, target: Array, reason: Reason, observation: RayObservation | None = None
    ) -> Saccade:
        settings = self.settings
        radius = max(
            math.radians(settings.inhibition_degrees), observation.radius if observation else 0
        )
        self._inhibition.add_region(target, radius, self._now, settings.inhibition_time)
        eye_range = math.radians(settings.eye_range_degrees)
        postures = plan_gaze_shift(
            self._solver, self._joints.get_latest_positions(), target, eye_range
        )
        return self._create_command(postures, target, reason, observation)

    def _create_command(
        self,
        postures: list[Positions],
        target: Array,
        reason: Reason,
        observation: RayObservation | None = None,
    ) -> Saccade:
        start = self._joints.get_latest_positions()
        waypoints = create_waypoints(self._solver, start, postures, self.settings.speed_scale)
        saccade = Saccade(self._solver.names, waypoints, tuple(target.tolist()), reason)
        self._active_command = _ActiveCommand(saccade, start, self._now, observation)
        return saccade
