"""One fixation of one target: the saccade to it, its corrections, and smooth pursuit."""

import math
from dataclasses import dataclass
from typing import Literal

from avision_ros.explore.map_object import MapObject
from avision_ros.explore.tracker import TrackState
from avision_ros.explore.view import View
from avision_ros.head.camera import compute_angle
from avision_ros.records import Array

type Reason = Literal["new", "moving", "unsure", "unseen", "revisit", "search", "found", "asked"]

MAX_CENTRED_ANGLE = math.radians(3)
_MAX_SACCADE_COUNT = 3  # Including corrective saccades.
_RESPONSE_TIMEOUT = 0.8  # Seconds; a head that has not moved by then is at its limit.


@dataclass(frozen=True, eq=False)
class HeadCommand:
    """A saccade to `point` (3,) in the head's base frame, or one step of a smooth pursuit."""

    point: Array
    is_smooth: bool = False


@dataclass(eq=False)
class Gaze:
    """On `target`, or else on `fixed_point`, for at least `dwell` seconds after `landing_time`."""

    reason: Reason
    target: MapObject | None
    fixed_point: Array
    start_time: float
    dwell: float = 0.0
    landing_time: float | None = None
    is_pursuing: bool = False
    _commanded_point: Array | None = None
    _saccade_count: int = 0
    _command_time: float = 0.0
    _has_responded: bool = False

    @property
    def point(self) -> Array:
        """The target's position in the fixed frame."""
        if self.target is None:
            return self.fixed_point
        return self.target.track.centre if self.target.track.is_visible else self.target.position

    def compute_command(self, view: View, can_turn: bool) -> HeadCommand | None:
        """Return the command that is due, and set `landing_time` once none will be."""
        track = self.target.track if self.target else None
        self.is_pursuing = can_turn and track is not None and track.is_moving
        error = float(view.compute_eccentricity(self.point))
        if track and self.is_pursuing:
            self._commanded_point, self._saccade_count = None, 0
            if error < 2 * MAX_CENTRED_ANGLE:
                self._mark_landed(view)
            is_tracked = track.state is TrackState.TRACKED
            return self._create_command(view, is_smooth=True) if is_tracked else None
        self._has_responded |= not view.pose.is_still
        if not view.pose.is_still:
            return None
        if can_turn and error > MAX_CENTRED_ANGLE:
            is_pending = self._commanded_point is not None and not self._has_responded
            if is_pending and view.time - self._command_time < _RESPONSE_TIMEOUT:
                return None
            command = self._create_command(view, is_smooth=False)
            if self._is_saccade_useful(view, command.point):
                self._commanded_point, self._command_time = command.point, view.time
                self._saccade_count += 1
                self._has_responded, self.landing_time = False, None
                return command
        self._mark_landed(view)
        return None

    def _create_command(self, view: View, is_smooth: bool) -> HeadCommand:
        return HeadCommand(_to_base_frame(view, self.point), is_smooth)

    def _is_saccade_useful(self, view: View, point: Array) -> bool:
        """Return whether the target's estimated position has changed enough for another saccade."""
        if self._commanded_point is None:
            return True
        origin = _to_base_frame(view, view.origin)
        shift = compute_angle(self._commanded_point - origin, point - origin)
        is_tracking = math.isinf(self.dwell)  # As the base drives past, for instance.
        is_allowed = is_tracking or self._saccade_count < _MAX_SACCADE_COUNT
        return bool(shift > MAX_CENTRED_ANGLE / 2) and is_allowed

    def _mark_landed(self, view: View) -> None:
        if self.landing_time is None:
            self.landing_time = view.time


def _to_base_frame(view: View, point: Array) -> Array:
    base = view.pose.base
    return point if base is None else (point - base[:3, 3]) @ base[:3, :3]
