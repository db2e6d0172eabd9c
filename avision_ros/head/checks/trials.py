"""Moves each joint by a small angle at low speed, and measures the image rotation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from avision_ros.errors import UserError
from avision_ros.head.checks.image_rotation import estimate_rotation
from avision_ros.head.checks.topics import compute_field_of_view
from avision_ros.head.gaze_solver import GazeSolver
from avision_ros.head.kinematics import Positions
from avision_ros.head.trajectories import get_speed_limit
from avision_ros.io.calibration import Calibration
from avision_ros.records import Array, Image

_BACKLASH_ANGLE = math.radians(1.5)  # travelled before the measurement starts
_MAX_TRIAL_ANGLE = math.radians(5)
_MAX_TRIAL_SPEED = math.radians(10)  # per second
_MAX_UNCOMMANDED_TRAVEL = math.radians(3)


class HeadDriver(Protocol):
    """Commands a head's joints and reads its camera."""

    def move_joints(self, goal: Positions, seconds: float) -> None:
        """Move the joints to `goal` in `seconds`, and block until then."""

    def capture_state(self) -> tuple[Positions, Image]:
        """Return the joint positions and an image, after the head has settled."""


@dataclass(frozen=True)
class Trial:
    """The commanded and measured motion of one joint."""

    joint: str
    commanded_angle: float  # radians
    before: Positions
    after: Positions
    rotation: Array | None  # from `estimate_rotation`


def run_axis_trials(
    driver: HeadDriver, solver: GazeSolver, start: Positions, calibration: Calibration
) -> Iterator[Trial]:
    """Yield a trial for each joint that rotates the camera.

    The head is commanded back to `start` after each trial, also after an exception.

    Raises
    ------
    UserError
        If a joint moves more than 3° beyond its command.
    """
    head = solver.head
    home = {name: head.joints[name].clamp(start[name]) for name in solver.names}
    max_angle = _BACKLASH_ANGLE + min(_MAX_TRIAL_ANGLE, compute_field_of_view(calibration) / 10)
    for joint in (joint for joint in head.get_chain() if joint.name in home):
        name = joint.name
        available_travel = max(joint.upper - home[name], joint.lower - home[name], key=abs)
        total_angle = math.copysign(min(abs(available_travel), max_angle), available_travel)
        backlash_angle = math.copysign(min(_BACKLASH_ANGLE, abs(total_angle) / 3), available_travel)
        seconds = max(abs(total_angle) / min(_MAX_TRIAL_SPEED, get_speed_limit(joint) / 2), 0.1)
        samples = []
        try:
            for offset in (backlash_angle, total_angle):
                driver.move_joints(home | {name: joint.clamp(home[name] + offset)}, seconds)
                samples.append(driver.capture_state())
                _validate_travel(home, samples[-1][0], name, offset)
        finally:
            driver.move_joints(home, seconds)
        (before, first), (after, second) = samples
        rotation = estimate_rotation(first, second, calibration)
        yield Trial(name, total_angle - backlash_angle, before, after, rotation)


def _validate_travel(
    home: Positions, readings: Positions, commanded_joint: str, offset: float
) -> None:
    for name, position in home.items():
        travel = math.remainder(readings[name] - position, math.tau)
        if abs(travel) > _MAX_UNCOMMANDED_TRAVEL + abs(offset) * (name == commanded_joint):
            raise UserError(
                f"Stopped: {name} moved by {readings[name] - position:.2f} when {commanded_joint}"
                f" was commanded {offset:.2f} rad; check its units and name, and that nothing else"
                " moves it."
            )
