"""The simulated head: joint trajectories in, rendered images and ground truth out."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from numpy.typing import ArrayLike

from avision_ros.errors import UserError
from avision_ros.head.gaze_solver import GazeSolver
from avision_ros.head.kinematics import Head, Positions
from avision_ros.head.urdf import ROTARY_TYPES
from avision_ros.io.calibration import Calibration, read_calibration
from avision_ros.records import Array, Detection, Image
from avision_ros.resources import find_resource
from avision_ros.simulation.head_camera import HeadCamera
from avision_ros.simulation.mobile_base import MobileBase, generate_base_poses
from avision_ros.simulation.observer_camera import ObserverCamera
from avision_ros.simulation.poses import create_pose
from avision_ros.simulation.scene import ColouredTriangles, ObjectTruth, Scene
from avision_ros.simulation.sensor import SensorNoise
from avision_ros.simulation.servos import Servos, Waypoint
from avision_ros.simulation.settings import SimulatorSettings
from avision_ros.simulation.simulated_arm import SimulatedArm
from avision_ros.simulation.world import CubeMapCamera, Panorama, Variation, load_world

__all__ = ["Simulator", "SimulatorSettings"]

_ARM_NAME = "arm"
_MIN_TABLE_HEIGHT = 0.05  # metres


class Simulator:
    """A head, with an optional mobile base and arm, in a world rendered on the CPU.

    Time advances only in `step`. Use it as a context manager, or call `close`.

    Parameters
    ----------
    settings : SimulatorSettings, optional
        Assign the attribute `settings` to change the sensor, base or objects later.
    variation : Variation, optional
        Overrides the `variation` of the world file.

    Attributes
    ----------
    head : Head
    calibration : Calibration
        Of the rendered images.
    arm : SimulatedArm or None
        Present with `settings.arm`.

    Raises
    ------
    UserError
        If the world, URDF or calibration file is invalid, or the objects do not fit.
    """

    def __init__(
        self, settings: SimulatorSettings | None = None, variation: Variation | None = None
    ) -> None:
        self._settings = settings = settings or SimulatorSettings.preset()
        self._urdf = find_resource("urdf", settings.urdf, ".urdf")
        self.head = Head.load(self._urdf, settings.camera_frame)
        world, directory = load_world(settings.world)
        if settings.panorama:
            file = Path(settings.panorama).expanduser().resolve()
            world = world.model_copy(update={"panorama": Panorama(file=file)})
        if variation:
            world = world.model_copy(update={"variation": variation})
        if world.table and settings.table_offset:
            height = max(world.table.height + settings.table_offset, _MIN_TABLE_HEIGHT)
            table = world.table.model_copy(update={"height": height})
            world = world.model_copy(update={"table": table})
        self.calibration = _create_calibration(settings, world.eye)
        self._scene = Scene(world, directory, settings)
        driven = {name: joint for name, joint in self.head.joints.items() if not joint.mimic}
        start = {}
        if look_at := self._scene.world.head.look_at:
            start = _solve_initial_positions(
                self.head, np.linalg.solve(self._scene.base, (*look_at, 1))[:3]
            )
        self._servos = Servos(driven, start)
        self._viewpoint = self.camera_pose[:3, 3]
        self._home = (*world.head.position[:2], world.head.yaw)
        self._base = MobileBase(self._home, world.table)
        self.set_base_pose(settings.base or self._home)
        self.arm = (
            SimulatedArm(self._scene, settings.arm_error, settings.seed) if settings.arm else None
        )
        self._camera = self._create_camera()
        self._observer: ObserverCamera | None = None
        self._noise = SensorNoise(self.calibration.width, self.calibration.height, settings.seed)

    @property
    def settings(self) -> SimulatorSettings:
        """The settings. Assignment applies them immediately; a UserError changes nothing."""
        return self._settings

    @settings.setter
    def settings(self, settings: SimulatorSettings) -> None:
        if settings.arrangement != self._settings.arrangement:
            self._scene.arrange_objects(settings)
            if self.arm:
                self.arm.reset()
            self._camera.close()
            self._camera = self._create_camera()
            if self._observer:
                self._observer.is_outdated = True
        if settings.base != self._settings.base:
            self.drive_to(settings.base or self._home)
        self._settings = settings

    @property
    def objects(self) -> list[ObjectTruth]:
        """The current ground truth of the labelled objects that are present."""
        return self._scene.truths[: self._scene.labelled_count]

    @property
    def distractors(self) -> list[ObjectTruth]:
        """The unlabelled objects of a cluttered world."""
        return self._scene.truths[self._scene.labelled_count :]

    @property
    def base_pose(self) -> Array:
        """The head's root link in the world, shape (4, 4)."""
        return self._scene.base.copy()

    @property
    def base_velocity(self) -> Array:
        """The base's forward, leftward and angular velocity over the last step."""
        return self._base.velocity.copy()

    @property
    def is_driving(self) -> bool:
        """Whether the base has yet to reach its goal, or follows a velocity command."""
        return self._base.is_driving

    @property
    def camera_pose(self) -> Array:
        """The camera's optical frame in the world, shape (4, 4)."""
        return self._scene.base @ self.head.pose(self._servos.positions)

    @property
    def positions(self) -> dict[str, float]:
        """The position of each joint in radians or metres, excluding mimic joints."""
        return self._servos.positions | (self.arm.positions if self.arm else {})

    @property
    def velocities(self) -> dict[str, float]:
        """Each joint's mean velocity over the last step, in radians or metres per second."""
        return self._servos.velocities | (self.arm.velocities if self.arm else {})

    def follow(self, names: Sequence[str], waypoints: Sequence[Waypoint]) -> None:
        """Replace the head's trajectory. Motion stays within the URDF's position and speed limits.

        Parameters
        ----------
        names : sequence of str
            The joints to move; the others stop.
        waypoints : sequence of (float, sequence of float)
            Seconds from now, and a position for each of `names`. Empty stops the head.

        Raises
        ------
        UserError
            If the trajectory is malformed. The previous one then continues.
        """
        self._servos.set_trajectory(names, waypoints)

    def drive_to(self, pose: ArrayLike) -> None:
        """Start to drive the base round the table to a goal. It moves during `step`.

        Parameters
        ----------
        pose : array_like, shape (3,)
            x and y in metres, and yaw in radians, in the world frame.

        Raises
        ------
        UserError
            If `pose` is not three finite numbers.
        """
        self._base.set_goal(pose)

    def set_base_velocity(self, forward: float, left: float, angular: float) -> None:
        """Drive the base at a constant velocity for 0.5 s of simulated time, replacing any goal.

        Parameters
        ----------
        forward, left : float
            In m/s, in the base's own frame.
        angular : float
            In rad/s, anticlockwise.

        Raises
        ------
        UserError
            If a value is not finite.
        """
        self._base.set_velocity((forward, left, angular))

    def set_base_pose(self, pose: ArrayLike) -> None:
        """Move the base to a pose immediately, and stop it.

        Parameters
        ----------
        pose : array_like, shape (3,)
            x and y in metres, and yaw in radians, in the world frame.

        Raises
        ------
        UserError
            If `pose` is not three finite numbers.
        """
        self._base.reset(pose)
        self._update_base()
        self._exposure_start: Array | None = None

    def reset_arm(self) -> None:
        """Reset the arm to its home positions, and restore the objects that it has moved."""
        if self.arm:
            moved = dict.fromkeys(self._scene.displacements, np.eye(4))
            self.arm.reset()
            self._scene.displacements = moved
            self._move_bodies(self._camera)

    def generate_base_poses(
        self, count: int, seed: int = 0, arc: float = math.tau
    ) -> list[tuple[float, float, float]]:
        """Generate base poses that face the table, anticlockwise round it.

        Parameters
        ----------
        count : int
        seed : int
            Seeds the perturbation of each bearing, distance and yaw.
        arc : float
            The range of bearings in radians, centred on that of the world's `head`.

        Returns
        -------
        list of (x, y, yaw)
            Metres and radians in the world frame, for `drive_to` or `set_base_pose`.

        Raises
        ------
        UserError
            If the world has no table.
        """
        return generate_base_poses(self._scene.world, count, seed, arc)

    def step(self, seconds: float) -> None:
        """Advance the simulation by `seconds`.

        Raises
        ------
        UserError
            If `seconds` is negative or not finite.
        """
        exposure = self.settings.exposure
        if exposure and 0 < seconds < math.inf:
            self._advance_time(max(seconds - exposure, 0))
            self._exposure_start, seconds = self.camera_pose, min(seconds, exposure)
        elif seconds:
            self._exposure_start = None
        self._advance_time(seconds)

    def render(self) -> Image:
        """Render the camera's image. The rendering is cached while camera and scene are static.

        Returns
        -------
        ndarray of uint8, shape (H, W, 3)
            BGR, with lens distortion and the `light`, `noise` and `exposure` settings applied.
        """
        pose, start = self.camera_pose, self._exposure_start
        image = self._camera.render_image(pose)
        if start is not None and not np.array_equal(start, pose):
            image = self._camera.blur_image(np.linalg.solve(start, pose))
        return self._expose_image(image)

    def render_second_camera(self) -> Image:
        """Return the image of the head's second camera, which has no motion blur.

        Raises
        ------
        UserError
            If the head has only one optical frame.
        """
        if not (frame := self.head.second_camera_frame):
            raise UserError(f"The head '{self.settings.urdf}' has only one optical frame.")
        pose = self._scene.base @ self.head.pose(self._servos.positions, frame)
        return self._expose_image(self._camera.render_second_view(pose))

    def render_depth(self) -> Array:
        """Return the depth of each pixel of `render`, along the optical axis.

        Returns
        -------
        ndarray of float32, shape (H, W)
            Metres. NaN beyond 10 m and, with `depth_noise`, at depth discontinuities.
        """
        self._camera.render_image(self.camera_pose)
        depth, deviation = self._camera.get_depth(), self.settings.depth_noise
        return self._noise.apply_to_depth(depth, deviation) if deviation else depth.copy()

    def render_positions(self, positions: Positions) -> Image:
        """Render the image at given joint positions, without gain, noise or motion blur.

        Parameters
        ----------
        positions : mapping of str to float
            In radians. Omitted joints are at zero. The head itself does not move.

        Returns
        -------
        ndarray of uint8, shape (height, width, 3)
            BGR. The array is cached, and must not be modified.
        """
        return self._camera.render_image(self._scene.base @ self.head.pose(positions))

    def render_outside(self, width: int = 640, height: int = 480) -> Image:
        """Render a third-person view of the head and the table.

        Parameters
        ----------
        width, height : int
            Pixels. The first call at each size also renders the static background.

        Returns
        -------
        ndarray of uint8, shape (height, width, 3)
            BGR.
        """
        size, observer = (width, height), self._observer
        is_mobile = not np.array_equal(self._scene.base, self._scene.home)
        is_mobile |= bool(self._scene.world.clutter or (observer and observer.is_mobile))
        if observer is None or (observer.size, observer.is_mobile) != (size, is_mobile):
            self._close_observer()
            observer = ObserverCamera(self._scene, self.head, self._urdf, size, is_mobile, self.arm)
            self._observer = observer
        return cv2.convertScaleAbs(observer.render_image(self.positions), alpha=self.settings.light)

    def visible_objects(self) -> list[Detection]:
        """Return the ground truth of the last rendered image.

        Returns
        -------
        list of Detection
            For each visible labelled object, the bounding box of its visible pixels.
        """
        objects = self.objects
        boxes = self._camera.compute_boxes(len(objects))
        return [Detection(objects[index].name, 1.0, box) for index, box in boxes.items()]

    def get_triangles(self, in_world: bool = False) -> list[ColouredTriangles]:
        """Return the meshes of all objects, the table and the arm, in the base or world frame."""
        get_triangles = self._scene.get_triangles(in_world)
        if self.arm:
            visuals = zip(self.arm.visuals, self.arm.get_visual_poses(), strict=True)
            meshes = [mesh.apply_transform(pose) for (_, mesh), pose in visuals]
            transform = np.eye(4) if in_world else np.linalg.inv(self._scene.base)
            get_triangles.append(ColouredTriangles.from_meshes(_ARM_NAME, meshes, transform))
        return get_triangles

    def get_moving_names(self) -> set[str]:
        """Return the names in `get_triangles` of the arm and of objects that may have moved."""
        truths = self._scene.truths
        names = {truths[index].name for index in self._scene.get_transforms()}
        return names | {_ARM_NAME} if self.arm else names

    def close(self) -> None:
        """Disconnect the PyBullet clients."""
        self._camera.close()
        self._close_observer()
        if self.arm:
            self.arm.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _create_camera(self) -> HeadCamera:
        arm_meshes = [mesh for _, mesh in self.arm.visuals] if self.arm else []
        camera = HeadCamera(self._scene, self.calibration, self._viewpoint, arm_meshes)
        self._move_bodies(camera)
        camera.render_image(self.camera_pose)
        return camera

    def _advance_time(self, seconds: float) -> None:
        self._servos.step(seconds)
        was_driving = self._base.is_driving
        self._base.step(seconds, self.settings.base_speed)
        if was_driving:
            self._update_base()
        if self._scene.moving_index is not None:
            self._scene.advance_slide(seconds * self.settings.moving_speed)
        if (self.arm and self.arm.step(seconds)) or self._scene.moving_index is not None:
            self._move_bodies(self._camera)

    def _move_bodies(self, camera: HeadCamera) -> None:
        arm_poses = self.arm.get_visual_poses() if self.arm else []
        camera.move_bodies(self._scene.get_transforms(), arm_poses)

    def _expose_image(self, image: Image) -> Image:
        image = cv2.convertScaleAbs(image, alpha=self.settings.light)
        deviation = self.settings.noise
        return self._noise.apply_to_image(image, deviation) if deviation else image

    def _update_base(self) -> None:
        x, y, yaw = self._base.pose
        self._scene.base = create_pose((x, y, self._scene.home[2, 3]), (0, 0, yaw))

    def _close_observer(self) -> None:
        if self._observer:
            self._observer.close()
            self._observer = None


def _create_calibration(settings: SimulatorSettings, eye: CubeMapCamera | None) -> Calibration:
    if eye:
        return Calibration.from_field_of_view(eye.size, eye.size, eye.field_of_view)
    if settings.calibration:
        return read_calibration(settings.calibration)
    return Calibration.from_field_of_view(settings.width, settings.height, settings.field_of_view)


def _solve_initial_positions(head: Head, point: Array) -> dict[str, float]:
    """Return joint positions that fixate `point`; empty if no joint can rotate the camera."""
    frames = (head.camera_frame, *head.optical_frames)
    chain_joints = [joint for frame in frames for joint in head.get_chain(frame)]
    try:
        solver = GazeSolver(
            head, [j.name for j in chain_joints if j.kind in ROTARY_TYPES and not j.mimic]
        )
    except UserError:
        return {}
    return solver.solve_eyes(solver.solve_neck(solver.rest_positions, point), point)
