"""Inverse kinematics that points the cameras of a head at a 3D target."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from avision_ros.errors import UserError
from avision_ros.head.camera import compute_angle
from avision_ros.head.kinematics import Head, Positions
from avision_ros.head.urdf import ROTARY_TYPES
from avision_ros.records import Array
from avision_ros.settings import format_unknown_name

_MAX_HEAD_RADIUS = 0.25  # metres from the camera to any inferred head joint
_MAX_HEAD_JOINT_COUNT = 5  # a three-joint neck and a two-joint eye
_ROLL_WEIGHT = 3.0  # at the joint limits, zero roll takes priority over the gaze direction
_DAMPING = 1e-3
_MAX_STEP = 0.7  # radians per iteration
_MAX_ITERATION_COUNT = 12


class GazeSolver:
    """Classifies joints as neck or eye by their axes, and solves their positions for a target.

    The last two joints before the camera are eye joints if they pan and tilt it and at least one
    other joint precedes them. A pan-tilt head has only neck joints. Targets have shape (3,) and are
    in metres in the base frame.

    Parameters
    ----------
    head : Head
    joints : sequence of str, optional
        The joints that may be commanded. By default all, if the URDF contains only a head.

    Attributes
    ----------
    names : tuple of str
        The commanded joints.
    neck_joints : list of str
    has_eyes : bool
    rest_positions : dict
        Zero for each joint, clamped to its limits.

    Raises
    ------
    UserError
        If `joints` has an unknown, prismatic or mimic joint, does not rotate the camera, or is
        empty and cannot be inferred.
    """

    def __init__(self, head: Head, joints: Sequence[str] = ()) -> None:
        self.head = head
        self.names = _validate_joints(head, joints) if joints else _infer_head_joints(head)
        camera_joints = self._get_chain_joints(head.camera_frame)
        if not camera_joints:
            raise UserError(
                f"None of the joints rotates '{head.camera_frame}'; check joints and camera_frame."
            )
        self.has_eyes = len(camera_joints) > 2 and _is_pan_tilt_pair(head, camera_joints[-2:])
        eye_joints = camera_joints[-2:] if self.has_eyes else []
        self.neck_joints = [name for name in camera_joints if name not in eye_joints]
        self._eye_joints = {head.camera_frame: eye_joints} if eye_joints else {}
        for frame in head.optical_frames:
            assigned = {*self.neck_joints}.union(*self._eye_joints.values())
            unassigned = [name for name in self._get_chain_joints(frame) if name not in assigned]
            if unassigned:
                self._eye_joints[frame] = unassigned
        self.rest_positions = {name: head.joints[name].clamp(0.0) for name in self.names}
        self._eye_rest_positions = {name: self.rest_positions[name] for name in eye_joints}
        camera = head.pose(self.rest_positions)[:3, :3]
        # The horizontal lateral axis in the optical frame. The camera may be mounted rolled.
        self._lateral_axis = camera.T @ np.cross((0, 0, 1), camera[:, 2])

    def solve_neck(self, positions: Positions, target: Array) -> dict[str, float]:
        """Point the neck at a target, with the eyes at rest.

        A neck with three or more joints also keeps the roll at zero.

        Parameters
        ----------
        positions : mapping of str to float
            The initial joint positions, in radians.
        target : ndarray, shape (3,)
            Metres in the base frame.

        Returns
        -------
        dict of str to float
            `positions` with the neck joints replaced, within their limits.
        """
        frame, keep_level = self.head.camera_frame, len(self.neck_joints) > 2
        solution = self._solve_joints(
            {**positions, **self._eye_rest_positions}, self.neck_joints, frame, target, keep_level
        )
        if not self.has_eyes and self.compute_gaze_error(solution, target) > math.pi / 18:
            # The shorter rotation may end at a pan limit; retry from the rest positions.
            alternative = self._solve_joints(
                {**positions, **self.rest_positions}, self.neck_joints, frame, target, keep_level
            )
            solution = min(
                solution,
                alternative,
                key=lambda candidate: round(self.compute_gaze_error(candidate, target), 1),
            )
        return {**positions, **{name: solution[name] for name in self.neck_joints}}

    def solve_eyes(self, positions: Positions, target: Array) -> dict[str, float]:
        """Point every eye at a target, without moving the neck.

        Parameters
        ----------
        positions : mapping of str to float
            The initial joint positions, in radians.
        target : ndarray, shape (3,)
            Metres in the base frame.

        Returns
        -------
        dict of str to float
            `positions` with the eye joints replaced, within their limits.
        """
        for frame, joints in self._eye_joints.items():
            positions = self._solve_joints(positions, joints, frame, target, keep_level=False)
        return dict(positions)

    def compute_gaze_error(self, positions: Positions, target: Array) -> float:
        """Return the angle in radians between the optical axis and `target`."""
        camera = self.head.pose(positions)
        return float(compute_angle(camera[:3, 2], target - camera[:3, 3]))

    def compute_eccentricity(self, positions: Positions, target: Array) -> float:
        """Return the gaze error in radians with the eye joints at their rest positions."""
        return self.compute_gaze_error({**positions, **self._eye_rest_positions}, target)

    def needs_neck(self, positions: Positions, target: Array, eye_range: float) -> bool:
        """Return whether `target` requires a neck movement.

        `positions` is a result of `solve_eyes`; `eye_range` is the maximum eccentricity in radians.
        """
        return (
            not self.has_eyes
            or self.compute_gaze_error(positions, target) > 1e-2
            or self.compute_eccentricity(positions, target) > eye_range
        )

    def _get_chain_joints(self, frame: str) -> list[str]:
        return [joint.name for joint in self.head.get_chain(frame) if joint.name in self.names]

    def _solve_joints(
        self, start: Positions, names: Sequence[str], frame: str, target: Array, keep_level: bool
    ) -> dict[str, float]:
        """Run damped Gauss-Newton on the joints `names`, within their limits."""
        joints = [self.head.joints[name] for name in names]
        pose_indices = [self.head.get_chain(frame).index(joint) + 1 for joint in joints]
        lower, upper = np.array([(joint.lower, joint.upper) for joint in joints]).T
        local_axes = np.array([joint.axis for joint in joints])[..., None]
        damping = _DAMPING * np.eye(len(names))
        values = np.clip([start[name] for name in names], lower, upper)
        for _ in range(_MAX_ITERATION_COUNT):
            poses = self.head.compute_chain_poses(
                {**start, **dict(zip(names, values, strict=True))}, frame
            )
            links = np.array([poses[index] for index in pose_indices])
            axes = (links[:, :3, :3] @ local_axes)[..., 0]
            error, jacobian = _linearise_gaze_error(poses[-1], axes, links[:, :3, 3], target)
            if keep_level:
                x, y, z = _ROLL_WEIGHT * poses[-1][:3, :3] @ self._lateral_axis
                error = np.append(error, z)
                jacobian = np.column_stack([jacobian, axes @ (y, -x, 0)])
            descent = -jacobian @ error
            jacobian[((values <= lower) & (descent < 0)) | ((values >= upper) & (descent > 0))] = 0
            step = np.linalg.solve(jacobian @ jacobian.T + damping, -jacobian @ error)
            step_size = np.abs(step).max()
            values = np.clip(values + step / max(1.0, step_size / _MAX_STEP), lower, upper)
            if step_size < 1e-2:  # the remaining error is about step_size squared
                break
        return {**start, **dict(zip(names, values.tolist(), strict=True))}


def _linearise_gaze_error(
    camera: Array, axes: Array, pivots: Array, target: Array
) -> tuple[Array, Array]:
    """Return the horizontal and vertical gaze error (2,) and its transposed Jacobian (N, 2)."""
    rotation = camera[:3, :3]
    x, y, z = ((target - camera[:3, 3]) @ rotation).tolist()
    radial_distance = max(math.hypot(x, y), 1e-9)
    angle, squared_distance = math.atan2(radial_distance, z), radial_distance**2 + z**2
    u, v, gain = x / radial_distance, y / radial_distance, angle / radial_distance
    radial_term = z / squared_distance - gain
    gradient = (
        (gain + radial_term * u * u, radial_term * u * v),
        (radial_term * u * v, gain + radial_term * v * v),
        (-x / squared_distance, -y / squared_distance),
    )
    lever_arms = target - pivots
    # Expanded cross product; np.cross would take a third of the solver's time.
    target_velocities = (
        lever_arms[:, [1, 2, 0]] * axes[:, [2, 0, 1]]
        - lever_arms[:, [2, 0, 1]] * axes[:, [1, 2, 0]]
    )
    return np.array([angle * u, angle * v]), target_velocities @ rotation @ gradient


def _validate_joints(head: Head, joints: Sequence[str]) -> tuple[str, ...]:
    for name in joints:
        if name not in head.joints:
            raise UserError(f"joints: {format_unknown_name('joint', name, head.joints)}")
        if head.joints[name].kind not in ROTARY_TYPES or head.joints[name].mimic:
            raise UserError(f"'{name}' is a prismatic or mimic joint; remove it from joints.")
    for joint in head.get_chain():
        if joint.mimic and joint.mimic[0] in joints:
            raise UserError(
                f"'{head.camera_frame}' is rotated by the mimic joint '{joint.name}', which "
                "cannot be commanded; set camera_frame to a camera on the joint that it "
                "mimics."
            )
    return tuple(dict.fromkeys(joints))


def _infer_head_joints(head: Head) -> tuple[str, ...]:
    """Return all driven joints; raise UserError if the URDF may contain more than a head."""
    driven = [joint for joint in head.joints.values() if not joint.mimic]
    frames = (head.camera_frame, *head.optical_frames)
    chain_joints = {joint for frame in frames for joint in head.get_chain(frame)}
    axes = _compute_joint_axes(head)
    is_head = (
        all(joint.kind in ROTARY_TYPES and joint in chain_joints for joint in driven)
        and len(axes) <= _MAX_HEAD_JOINT_COUNT
        and all(abs(a @ b) < 0.9 for a, b in pairwise(axes.values()))  # parallel axes: an elbow
        and all(_compute_camera_distance(head, joint.child) < _MAX_HEAD_RADIUS for joint in driven)
    )
    if not is_head:
        raise UserError(
            "The URDF may contain more than a head; set joints to those of the head's "
            f"controller. Joints in the camera's chain: {', '.join(axes) or 'none'}."
        )
    return _validate_joints(head, [joint.name for joint in driven])


def _compute_joint_axes(head: Head) -> dict[str, Array]:
    """Return the axis of each movable joint of the camera's chain, in the optical frame."""
    camera = head.pose({})[:3, :3]
    return {
        joint.name: camera.T @ head.pose({}, joint.child)[:3, :3] @ joint.axis
        for joint in head.get_chain()
        if joint.name in head.joints
    }


def _compute_camera_distance(head: Head, link: str) -> float:
    return math.dist(head.pose({}, link)[:3, 3], head.pose({})[:3, 3])


def _is_pan_tilt_pair(head: Head, pair: Sequence[str]) -> bool:
    axes = _compute_joint_axes(head)
    return bool(abs(np.cross(axes[pair[0]], axes[pair[1]])[2]) > 0.5)
