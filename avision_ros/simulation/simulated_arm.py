"""The simulator's arm: trajectory following, dynamics and an error in its mounting."""

from collections.abc import Sequence

import numpy as np

from avision_ros.head.arm import HOME_POSITIONS, Arm
from avision_ros.records import Array
from avision_ros.simulation.mesh_files import read_visuals
from avision_ros.simulation.physics import TIME_STEP, Physics
from avision_ros.simulation.poses import create_pose
from avision_ros.simulation.scene import Scene
from avision_ros.simulation.servos import Servos, Waypoint

_SETTLING_TIME = 0.5  # seconds of dynamics after the set points or the base last changed
_MOUNT_STREAM = 3  # distinguishes the random stream from the scene's


class SimulatedArm:
    """Moves the objects of `scene` by contact.

    Parameters
    ----------
    scene : Scene
    mount_error : float
        The distance in metres between the arm's true mount and the nominal one. `seed` selects
        its direction.
    seed : int

    Attributes
    ----------
    visuals : list of (str, Mesh)
        Each link's name with each of its meshes.
    positions, velocities : dict
        The joint states that the dynamics give.
    """

    def __init__(self, scene: Scene, mount_error: float, seed: int) -> None:
        self._scene, self._arm = scene, Arm()
        direction = np.random.default_rng([seed, 0, _MOUNT_STREAM]).standard_normal(3)
        self._mount = create_pose(mount_error * direction / np.linalg.norm(direction))
        self.visuals = list(read_visuals(self._arm.urdf))
        self._physics: Physics | None = None
        self.reset()

    @property
    def is_active(self) -> bool:
        """Whether the dynamics are running."""
        return self._remaining_time > 0

    def reset(self) -> None:
        """Put the arm at its home positions, after the scene has been arranged."""
        self.close()
        joints = {name: self._arm.tree.joints[name] for name in HOME_POSITIONS}
        self._servos = Servos(joints, HOME_POSITIONS, TIME_STEP)
        self.positions, self.velocities = dict(HOME_POSITIONS), dict.fromkeys(joints, 0.0)
        self._base = self._scene.base
        self._remaining_time = self._unsimulated_time = 0.0

    def follow(self, names: Sequence[str], waypoints: Sequence[Waypoint]) -> None:
        """Start a trajectory from the measured positions. Unnamed joints keep their set points.

        The arguments and errors are those of `Servos.set_trajectory`.
        """
        self._servos.set_trajectory(names, waypoints, self.positions)
        self._remaining_time = _SETTLING_TIME + (waypoints[-1][0] if waypoints else 0)
        if self._physics is None:
            scene = self._scene
            self._physics = Physics(
                self._arm, self.positions, scene.world.table, scene.get_bodies()
            )
            self._physics.set_base_pose(scene.base @ self._mount)

    def step(self, seconds: float) -> bool:
        """Advance by `seconds`, and return whether anything may have moved."""
        has_base_moved, self._base = self._base is not self._scene.base, self._scene.base
        if self._physics is None or not (has_base_moved or self._remaining_time > 0):
            return has_base_moved
        if has_base_moved:
            self._physics.set_base_pose(self._base @ self._mount)
            self._remaining_time = max(self._remaining_time, _SETTLING_TIME)
        step_count, self._unsimulated_time = divmod(self._unsimulated_time + seconds, TIME_STEP)
        for _ in range(int(step_count)):
            self._servos.step(TIME_STEP)
            self._physics.step(self._servos.positions)
            self._remaining_time -= TIME_STEP
            if any(self._servos.velocities.values()) or (
                self._remaining_time <= 0 and self._physics.has_moving_object()
            ):
                self._remaining_time = max(self._remaining_time, _SETTLING_TIME)
            if self._remaining_time <= 0:
                break
        for name, (position, velocity) in self._physics.get_joint_states().items():
            self.positions[name] = position
            self.velocities[name] = velocity if self._remaining_time > 0 else 0.0
        self._scene.displacements |= self._physics.get_displacements()
        return True

    def get_visual_poses(self) -> list[Array]:
        """Return the 4x4 world pose of each of `visuals`."""
        root = self._scene.base @ self._mount
        return [root @ self._arm.tree.pose(self.positions, link) for link, _ in self.visuals]

    def close(self) -> None:
        """Free the dynamics."""
        if self._physics:
            self._physics.close()
            self._physics = None
