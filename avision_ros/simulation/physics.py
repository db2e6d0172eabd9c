"""Rigid-body dynamics of the arm and of the objects near its gripper, in PyBullet."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from avision_ros.head.arm import TIP_LINK, Arm
from avision_ros.head.kinematics import Positions
from avision_ros.records import Array
from avision_ros.simulation.meshes import Mesh, concatenate_vertices
from avision_ros.simulation.poses import create_pose, to_quaternion
from avision_ros.simulation.renderer import import_pybullet
from avision_ros.simulation.world import Table

TIME_STEP = 1 / 60  # seconds between set points
_SUBSTEP_COUNT, _SOLVER_ITERATION_COUNT = 4, 25
_DENSITY = 800.0  # kg/m³ of an object's collision hulls
_MIN_MASS = 0.03  # kg
# PyBullet multiplies the friction coefficients of the two bodies in a contact.
_OBJECT_FRICTION, _FINGER_FRICTION, _TABLE_FRICTION = 0.8, 1.0, 0.5
_TORSIONAL_FRICTION, _ROLLING_FRICTION = 0.005, 0.0005  # metres; the size of the contact patch
_MAX_REST_SPEED = 0.002  # m/s
_HULL_LENGTH = 0.06  # metres of an object along its x axis, for each convex hull
_ACTIVATION_DISTANCE = 0.12  # metres from the tool's tip to an object's bounding box


class Physics:
    """The arm, the table and the objects. An object is added once the gripper comes near it.

    Parameters
    ----------
    arm : Arm
    positions : mapping
        The arm's initial joint positions.
    table : Table or None
    objects : sequence of (sequence of Mesh, ndarray)
        Each object's meshes in the world, and the 4x4 pose of its bounding box.
    """

    def __init__(
        self,
        arm: Arm,
        positions: Positions,
        table: Table | None,
        objects: Sequence[tuple[Sequence[Mesh], Array]],
    ) -> None:
        bullet = self._bullet = import_pybullet()
        self._client = bullet.connect(bullet.DIRECT)
        self._call_pybullet(
            "setPhysicsEngineParameter",
            fixedTimeStep=TIME_STEP,
            numSubSteps=_SUBSTEP_COUNT,
            numSolverIterations=_SOLVER_ITERATION_COUNT,
            enableFileCaching=0,
        )
        self._call_pybullet("setGravity", 0, 0, -9.81)
        self._create_body(
            self._call_pybullet("createCollisionShape", bullet.GEOM_PLANE), create_pose(), 0
        )
        if table:
            half_extents = np.divide((*table.size, table.height), 2).tolist()
            shape = self._call_pybullet(
                "createCollisionShape", bullet.GEOM_BOX, halfExtents=half_extents
            )
            self._create_body(shape, create_pose((*table.centre, table.height / 2)), 0)
        self._objects = objects
        vertices = [concatenate_vertices(meshes) for meshes, _ in objects]
        self._bounds = np.reshape([(v.min(axis=0), v.max(axis=0)) for v in vertices], (-1, 2, 3))
        self._bodies: dict[int, int] = {}
        self._load_arm(arm, positions)

    def set_base_pose(self, pose: Array) -> None:
        """Put the arm's root link at the 4x4 `pose` in the world."""
        self._call_pybullet(
            "resetBasePositionAndOrientation", self._arm, pose[:3, 3], to_quaternion(pose)
        )

    def step(self, targets: Positions) -> None:
        """Advance by `TIME_STEP`, with the motors driving to `targets` within their efforts."""
        tip = self._call_pybullet("getLinkState", self._arm, self._tip, computeForwardKinematics=1)[
            0
        ]
        gaps = np.maximum(self._bounds[:, 0] - tip, tip - self._bounds[:, 1]).max(axis=1)
        for index in np.flatnonzero(gaps < _ACTIVATION_DISTANCE).tolist():
            if index not in self._bodies:
                self._bodies[index] = self._create_object(*self._objects[index])
        self._call_pybullet(
            "setJointMotorControlArray",
            self._arm,
            self._joint_indices,
            self._bullet.POSITION_CONTROL,
            targetPositions=[targets[name] for name in self._leaders],
            forces=self._efforts,
            positionGains=[0.3] * len(self._leaders),
        )
        self._call_pybullet("stepSimulation")

    def get_joint_states(self) -> dict[str, tuple[float, float]]:
        """Return the position and velocity of each driven joint."""
        states = self._call_pybullet("getJointStates", self._arm, self._joint_indices)
        joint_states: dict[str, tuple[float, float]] = {}
        for name, state in zip(self._leaders, states, strict=True):
            joint_states.setdefault(name, state[:2])  # A mimic joint follows its leader.
        return joint_states

    def has_moving_object(self) -> bool:
        """Return whether an object is falling, sliding or rolling."""
        velocities = (
            self._call_pybullet("getBaseVelocity", body)[0] for body in self._bodies.values()
        )
        return any(np.linalg.norm(velocity) > _MAX_REST_SPEED for velocity in velocities)

    def get_displacements(self) -> dict[int, Array]:
        """Return the 4x4 transform of each dynamic object from its initial pose, by index."""
        displacements = {}
        for index, body in self._bodies.items():
            position, orientation = self._call_pybullet("getBasePositionAndOrientation", body)
            pose = np.eye(4)
            pose[:3, :3], pose[:3, 3] = Rotation.from_quat(orientation).as_matrix(), position
            displacements[index] = pose @ np.linalg.inv(self._objects[index][1])
        return displacements

    def close(self) -> None:
        """Free the PyBullet client."""
        if self._client >= 0:
            self._bullet.disconnect(self._client)
            self._client = -1

    def _call_pybullet(self, function: str, *arguments: object, **options: object) -> Any:
        return getattr(self._bullet, function)(*arguments, **options, physicsClientId=self._client)

    def _load_arm(self, arm: Arm, positions: Positions) -> None:
        flags = self._bullet.URDF_USE_INERTIA_FROM_FILE | self._bullet.URDF_IGNORE_VISUAL_SHAPES
        self._arm = self._call_pybullet("loadURDF", str(arm.urdf), useFixedBase=True, flags=flags)
        count = self._call_pybullet("getNumJoints", self._arm)
        infos = [self._call_pybullet("getJointInfo", self._arm, index) for index in range(count)]
        indices = {info[1].decode(): info[0] for info in infos}
        self._tip = next(info[0] for info in infos if info[12].decode() == TIP_LINK)
        joints = arm.tree.joints.values()
        self._leaders = [joint.mimic[0] if joint.mimic else joint.name for joint in joints]
        self._joint_indices = [indices[joint.name] for joint in joints]
        self._efforts = [infos[index][10] for index in self._joint_indices]
        for leader, index in zip(self._leaders, self._joint_indices, strict=True):
            self._call_pybullet("resetJointState", self._arm, index, positions[leader])
            self._call_pybullet(
                "changeDynamics", self._arm, index, lateralFriction=_FINGER_FRICTION
            )
            if index != indices[leader]:
                links = (self._arm, indices[leader], self._arm, index)
                frames = ((1, 0, 0), (0, 0, 0), (0, 0, 0))
                gear = self._call_pybullet(
                    "createConstraint", *links, self._bullet.JOINT_GEAR, *frames
                )
                self._call_pybullet("changeConstraint", gear, gearRatio=-1, erp=0.1, maxForce=100)

    def _create_object(self, meshes: Sequence[Mesh], pose: Array) -> int:
        hulls = _decompose_meshes([mesh.apply_transform(np.linalg.inv(pose)) for mesh in meshes])
        mass = max(_DENSITY * sum(hull.volume for hull in hulls), _MIN_MASS)
        # PyBullet makes a compound of convex hulls only from the groups of an OBJ file.
        with TemporaryDirectory() as directory:
            path = Path(directory, "hulls.obj")
            path.write_text(_format_hulls(hulls))
            shape = self._call_pybullet(
                "createCollisionShape", self._bullet.GEOM_MESH, fileName=str(path)
            )
            body = self._create_body(shape, pose, mass)
        self._call_pybullet(
            "changeDynamics",
            body,
            -1,
            lateralFriction=_OBJECT_FRICTION,
            spinningFriction=_TORSIONAL_FRICTION,
            rollingFriction=_ROLLING_FRICTION,
        )
        return body

    def _create_body(self, shape: int, pose: Array, mass: float) -> int:
        body = self._call_pybullet(
            "createMultiBody", mass, shape, -1, pose[:3, 3], to_quaternion(pose)
        )
        self._call_pybullet("changeDynamics", body, -1, lateralFriction=_TABLE_FRICTION)
        return int(body)


def _decompose_meshes(meshes: Sequence[Mesh]) -> list[ConvexHull]:
    """Return the convex hull of each slice of each mesh along x."""
    hulls = []
    for mesh in meshes:
        triangles = mesh.vertices[mesh.faces]
        x = triangles[..., 0].mean(axis=1)
        count = max(round(np.ptp(x) / _HULL_LENGTH), 1)
        slices = np.digitize(x, np.linspace(x.min(), x.max(), count + 1)[1:-1])
        for index in np.unique(slices):
            points = np.unique(triangles[slices == index].reshape(-1, 3), axis=0)
            if len(points) > 3:
                hulls.append(ConvexHull(points, qhull_options="QJ"))  # QJ admits flat slices.
    return hulls


def _format_hulls(hulls: Sequence[ConvexHull]) -> str:
    lines, first_vertex = [], 1
    for index, hull in enumerate(hulls):
        faces = np.searchsorted(hull.vertices, hull.simplices) + first_vertex
        lines.append(f"o hull_{index}")
        lines += [f"v {x:.6f} {y:.6f} {z:.6f}" for x, y, z in hull.points[hull.vertices].tolist()]
        lines += [f"f {a} {b} {c}" for a, b, c in faces.tolist()]
        first_vertex += len(hull.vertices)
    return "\n".join(lines) + "\n"
