"""The nominal kinematics of the simulator's arm."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import least_squares

from avision_ros.head.kinematics import Head, Positions
from avision_ros.outcomes import RequestError, Status
from avision_ros.resources import find_resource

# In the simulator's namespace, so that no physical arm's controller subscribes to it.
TRAJECTORY_TOPIC = "head_sim/arm_controller/joint_trajectory"
GRIPPER_JOINT = "gripper"  # Its position is half the opening.
TIP_LINK, MARKER_LINK = "tool_tip", "tool_marker"
MARKER_RADIUS = 0.018  # metres, as in the URDF
FINGER_LENGTH = 0.1  # metres
HOME_POSITIONS = {  # Beside the head, out of its view.
    "arm_lift": 0.3,
    "arm_shoulder": -2.3,
    "arm_elbow": 1.9,
    "arm_wrist": 0.0,
    GRIPPER_JOINT: 0.0,
}
_ARM_JOINTS = tuple(name for name in HOME_POSITIONS if name != GRIPPER_JOINT)
_MAX_RESIDUAL = 1e-3  # metres


class Arm:
    """A SCARA arm whose root link coincides with the head's.

    Attributes
    ----------
    urdf : Path
    tree : Head
        The kinematic tree; `tree.pose(positions)` is the pose of the tool's tip.
    max_opening : float
        Between the fingers, in metres.
    """

    def __init__(self) -> None:
        self.urdf = find_resource("urdf", "scara_arm", ".urdf")
        self.tree = Head.load(self.urdf, TIP_LINK)
        self.max_opening = 2 * self.tree.joints[GRIPPER_JOINT].upper

    def solve_positions(self, tip: ArrayLike, yaw: float, start: Positions) -> dict[str, float]:
        """Return the joint positions, except the gripper's, that put the tool at a pose.

        Parameters
        ----------
        tip : array_like, shape (3,)
            In the base frame, in metres.
        yaw : float
            Of the tool's x axis, modulo pi.
        start : mapping
            The positions from which the solver starts.

        Raises
        ------
        RequestError
            With OUT_OF_REACH, if the joint limits do not allow the pose.
        """
        *joints, wrist = (self.tree.joints[name] for name in _ARM_JOINTS)
        names = [joint.name for joint in joints]

        def compute_pose(values: np.ndarray) -> np.ndarray:
            return self.tree.pose({**dict(zip(names, values, strict=True)), wrist.name: 0.0})

        solution = least_squares(
            lambda values: compute_pose(values)[:3, 3] - tip,
            [joint.clamp(start[joint.name]) for joint in joints],
            bounds=np.transpose([(joint.lower, joint.upper) for joint in joints]),
            method="dogbox",
        )
        if np.linalg.norm(solution.fun) > _MAX_RESIDUAL:
            position = np.asarray(tip).round(3).tolist()
            raise RequestError(Status.OUT_OF_REACH, f"The arm cannot reach {position}.")
        x, y = compute_pose(solution.x)[:2, 0]
        angle = start[wrist.name]
        angle += math.remainder(yaw - math.atan2(y, x) - angle, math.pi)
        if angle != wrist.clamp(angle):
            angle = math.remainder(angle, math.pi)
        return {**dict(zip(names, solution.x.tolist(), strict=True)), wrist.name: angle}

    def compute_duration(self, start: Positions, goal: Positions) -> float:
        """Return the seconds that the slowest joint needs from `start` to `goal`."""
        joints = self.tree.joints
        return max(abs(goal[name] - start[name]) / joints[name].velocity for name in goal)
