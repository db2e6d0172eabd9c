"""The sequence of the paper's Figure 7: position, align, verify, open, grasp and lift."""

import math
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from avision_ros.head.arm import FINGER_LENGTH, GRIPPER_JOINT, HOME_POSITIONS, MARKER_LINK, Arm
from avision_ros.head.kinematics import Positions
from avision_ros.outcomes import RequestError, Status
from avision_ros.pipelines.grasping import Position, View
from avision_ros.records import Array
from avision_ros.tabletop import Grasp, TabletopSettings
from avision_ros.tabletop.tool_marker import locate_marker

# Lengths are in metres.
_MIN_HOVER_HEIGHT = 0.18  # above the table; lower, the fingers merge with the target in the image
_HOVER_CLEARANCE = 0.1  # above the object
_ALIGNMENT_TOLERANCE = 0.004
_MAX_ALIGNMENT_COUNT = 4
_MAX_TARGET_SHIFT = 0.04  # between finding the target and verifying it
_OPENING_MARGIN = 0.036  # added to the object's width
_MIN_OPENING_MARGIN = 0.01
_TIP_CLEARANCE = 0.002  # above the table
_PALM_CLEARANCE = 0.01  # above the object
_MIN_HELD_OPENING = 0.0005
_MIN_DURATION = 0.1  # seconds of a waypoint


class ArmController(Protocol):
    """The arm's trajectory controller."""

    def get_positions(self) -> Positions:
        """Return the measured joint positions."""

    def follow_trajectory(
        self, names: Sequence[str], waypoints: Sequence[tuple[float, Sequence[float]]]
    ) -> None:
        """Follow (seconds from now, positions) waypoints, and return once the arm is at rest."""


class Lifter:
    """Picks objects up, and puts them back.

    Parameters
    ----------
    capture_view : callable
        Turns the head to a point in the base frame, and returns a view with range.
    controller : ArmController
    on_step : callable, optional
        Receives the name of each step once it is complete.
    """

    def __init__(
        self,
        capture_view: Callable[[Position], View],
        controller: ArmController,
        on_step: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._capture_view, self._controller = capture_view, controller
        self._on_step, self._arm = on_step, Arm()
        self._pick_positions: Positions | None = None
        self._opening = self._arm.max_opening

    def lift_object(
        self, label: str, grasp: Grasp, settings: TabletopSettings, align: bool = True
    ) -> Grasp:
        """Lift the object at `grasp`, and hold it.

        Parameters
        ----------
        label : str
        grasp : Grasp
            With a measured height.
        settings : TabletopSettings
        align : bool
            Whether to correct the tool's position from the images. False trusts the kinematics.

        Returns
        -------
        Grasp
            As measured again just before the descent.

        Raises
        ------
        RequestError
            If the object is too wide or out of reach, the marker is not seen, the target is not
            verified, or the gripper is empty after the lift.
        """
        if grasp.width + _MIN_OPENING_MARGIN > self._arm.max_opening:
            raise RequestError(
                Status.OUT_OF_REACH,
                f"The {label} is {grasp.width:.3f} m wide, and the gripper opens to"
                f" {self._arm.max_opening:.3f} m.",
            )
        hover_height = max(_MIN_HOVER_HEIGHT, (grasp.height or 0) + _HOVER_CLEARANCE)
        hover = np.add(grasp.position, (0, 0, hover_height))
        goal = self._solve_positions(hover, grasp.yaw)
        self._move_joints({**goal, "arm_lift": HOME_POSITIONS["arm_lift"]}, goal)
        self._on_step("position")
        correction = self._align_tool(hover, grasp.yaw) if align else np.zeros(3)
        self._on_step("align")
        grasp = self._verify_target(label, grasp, settings)
        self._on_step("verify")

        self._opening = min(grasp.width + _OPENING_MARGIN, self._arm.max_opening)
        tip_height = max(_TIP_CLEARANCE, (grasp.height or 0) + _PALM_CLEARANCE - FINGER_LENGTH)
        position = grasp.position + correction
        above = self._solve_positions(np.add(position, (0, 0, hover_height)), grasp.yaw)
        self._move_joints({**above, GRIPPER_JOINT: self._opening / 2})
        self._on_step("open")
        self._move_joints({"arm_lift": above["arm_lift"] - hover_height + tip_height})
        # If the fingers have met the table, friction would keep them from closing.
        height = self._controller.get_positions()["arm_lift"] + _TIP_CLEARANCE / 2
        self._pick_positions = {"arm_lift": height}
        self._move_joints(self._pick_positions, {GRIPPER_JOINT: 0.0})
        self._on_step("grasp")
        self._move_joints({"arm_lift": above["arm_lift"]})
        self._on_step("lift")
        if 2 * self._controller.get_positions()[GRIPPER_JOINT] < _MIN_HELD_OPENING:
            self._pick_positions = None
            raise RequestError(Status.FAILED, f"The gripper is empty after lifting the {label}.")
        return grasp

    def move_to_home(self) -> None:
        """Put any held object back where it was, and move the arm out of the head's view."""
        positions = self._controller.get_positions()
        if self._arm.compute_duration(positions, HOME_POSITIONS) < _MIN_DURATION:
            self._pick_positions = None
            return
        if self._pick_positions:
            self._move_joints(self._pick_positions)  # Naming the gripper would release its force.
            self._move_joints({GRIPPER_JOINT: self._opening / 2})
            self._pick_positions = None
        self._move_joints({"arm_lift": HOME_POSITIONS["arm_lift"]}, HOME_POSITIONS)

    def _align_tool(self, target: Array, yaw: float) -> Array:
        """Servo the tip to `target`; return the commanded position minus the observed one."""
        correction = np.zeros(3)
        for _ in range(_MAX_ALIGNMENT_COUNT):
            positions = self._controller.get_positions()
            nominal = self._arm.tree.pose(positions, MARKER_LINK)[:3, 3]
            expected = nominal - correction
            view = self._capture_view(tuple(expected.tolist()))
            observed = locate_marker(expected, view.camera_image, view.second, view.depth)
            if observed is None:
                raise RequestError(Status.FAILED, "The gripper's marker is not visible.")
            correction = nominal - observed
            if np.linalg.norm(observed - expected) < _ALIGNMENT_TOLERANCE:
                return correction
            self._move_joints(self._solve_positions(target + correction, yaw))
        raise RequestError(
            Status.FAILED,
            f"The gripper is not aligned within {_ALIGNMENT_TOLERANCE} m after"
            f" {_MAX_ALIGNMENT_COUNT} corrections.",
        )

    def _verify_target(self, label: str, grasp: Grasp, settings: TabletopSettings) -> Grasp:
        for current in self._capture_view(grasp.position).compute_grasps(
            label, settings, confident_only=True
        ):
            if math.dist(current.position, grasp.position) < _MAX_TARGET_SHIFT:
                return current
        raise RequestError(Status.TARGET_LOST, f"The {label} is no longer below the gripper.")

    def _solve_positions(self, tip: Array, yaw: float) -> dict[str, float]:
        return self._arm.solve_positions(tip, yaw, self._controller.get_positions())

    def _move_joints(self, *goals: Positions) -> None:
        """Pass through `goals`. A joint that one of them omits keeps its previous position."""
        names = list(dict.fromkeys(name for goal in goals for name in goal))
        positions, elapsed, waypoints = dict(self._controller.get_positions()), 0.0, []
        for goal in goals:
            elapsed += max(self._arm.compute_duration(positions, goal), _MIN_DURATION)
            positions |= goal
            waypoints.append((elapsed, [positions[name] for name in names]))
        self._controller.follow_trajectory(names, waypoints)
