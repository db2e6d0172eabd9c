"""Detects joints that do not respond to trajectory commands."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from avision_ros.head.kinematics import Positions
from avision_ros.records import SECOND

MIN_COMMANDED_TRAVEL = math.radians(2)  # Above a hobby servo's dead band.
_RESPONSE_TIMEOUT = SECOND  # After the end of the trajectory.
_MIN_STATE_COUNT = 10  # Distinguishes an inactive controller from a stalled driver.


@dataclass(slots=True)
class _Expectation:
    start_position: float
    deadline: int
    state_count: int = 0
    is_expired: bool = False


class ResponseMonitor:
    """Compares the commands sent to a controller with the joint states that follow.

    Parameters
    ----------
    min_travel : float
        Radians. A joint commanded at least this far must move a third of it.
    """

    def __init__(self, min_travel: float = MIN_COMMANDED_TRAVEL) -> None:
        self._min_travel = min_travel
        self._positions: dict[str, float] = {}
        self._expectations: dict[str, _Expectation] = {}

    @property
    def unresponsive_joints(self) -> list[str]:
        """The joints that ignored a command and have not moved since."""
        return [name for name, expected in self._expectations.items() if expected.is_expired]

    def observe_command(
        self, names: Sequence[str], goal: Sequence[float], duration: float, now: int
    ) -> None:
        """Record a trajectory command.

        Parameters
        ----------
        names : sequence of str
            The commanded joints.
        goal : sequence of float
            The final position of each, in radians.
        duration : float
            In seconds.
        now : int
            The command's start time, in nanoseconds.
        """
        deadline = now + round(duration * SECOND) + _RESPONSE_TIMEOUT
        for name, goal_position in zip(names, goal, strict=True):
            position = self._positions.get(name, goal_position)
            if _get_distance(position, goal_position) >= self._min_travel:
                self._expectations.setdefault(name, _Expectation(position, deadline))
            elif name not in self.unresponsive_joints:
                self._expectations.pop(name, None)

    def observe_joints(self, stamp: int, positions: Positions) -> None:
        """Record a joint state, which may name only some joints."""
        for name, position in positions.items():
            if not math.isfinite(position):
                continue
            self._positions[name] = position
            if (expected := self._expectations.get(name)) is None:
                continue
            if _get_distance(position, expected.start_position) >= self._min_travel / 3:
                del self._expectations[name]
                continue
            expected.state_count += 1
            if stamp > expected.deadline and expected.state_count >= _MIN_STATE_COUNT:
                expected.is_expired = True


def _get_distance(first_angle: float, second_angle: float) -> float:
    return abs(math.remainder(first_angle - second_angle, math.tau))
