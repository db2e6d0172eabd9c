"""A third-person camera that shows the head and the scene."""

from contextlib import closing
from itertools import chain
from pathlib import Path

import cv2
import numpy as np

from avision_ros.head.kinematics import Head, Positions
from avision_ros.io.calibration import Calibration
from avision_ros.records import Image
from avision_ros.simulation.furniture import create_stand
from avision_ros.simulation.mesh_files import read_visuals
from avision_ros.simulation.meshes import Mesh
from avision_ros.simulation.poses import create_look_at_pose
from avision_ros.simulation.renderer import RenderBuffers
from avision_ros.simulation.scene import Scene
from avision_ros.simulation.simulated_arm import SimulatedArm

_POSITION = (1.55, 0.62, 0.16)  # in the head's base frame, at the pose that the world file gives
_TARGET = (0.35, -0.02, -0.11)
_MOBILE_POSITION, _MOBILE_TARGET = (2.5, 1.1, 0.75), (0.6, 0.0, -0.3)
_FIELD_OF_VIEW = 0.88
_SUPERSAMPLING_FACTOR = 2  # for the cached background


class ObserverCamera:
    """Renders only the moving bodies, and composites them by depth with a cached background."""

    def __init__(
        self,
        scene: Scene,
        head: Head,
        urdf: Path,
        size: tuple[int, int],
        is_mobile: bool,
        arm: SimulatedArm | None,
    ) -> None:
        """With `is_mobile`, the stand moves with the base and the view includes its path."""
        self.size, self.is_mobile = size, is_mobile
        self._head, self._scene, self._arm = head, scene, arm
        viewpoint = (_MOBILE_POSITION, _MOBILE_TARGET) if is_mobile else (_POSITION, _TARGET)
        self._pose = scene.home @ create_look_at_pose(*np.array(viewpoint))
        camera = Calibration.from_field_of_view(*size, _FIELD_OF_VIEW)
        self._matrix = camera.matrix

        self._visuals = visuals = list(read_visuals(urdf, skip_unreadable=True))
        heights = [
            mesh.apply_transform(head.pose({}, link)).vertices[:, 2].min() for link, mesh in visuals
        ]
        stand_top = np.add(scene.world.head.position, (0, 0, min(heights, default=0)))
        self._supersampled_calibration = camera.scale_to_size(
            _SUPERSAMPLING_FACTOR * camera.width, _SUPERSAMPLING_FACTOR * camera.height
        )
        stand_meshes = create_stand(stand_top)
        if is_mobile:
            visuals += [
                (head.base_frame, mesh.apply_transform(np.linalg.inv(scene.home)))
                for mesh in stand_meshes
            ]
        self._room_view = self._render_static_view(
            [*([] if is_mobile else stand_meshes), *scene.surroundings]
        )

        # The scene's light is behind the head, so the head is lit from the observer's side instead.
        light_direction = tuple(self._pose[:3, 3] - scene.home[:3, 3] + (0, 0, 0.6))
        self._light = scene.world.light.model_copy(update={"direction": light_direction})
        self._load_scene()

    def _load_scene(self) -> None:
        """Load the moving bodies and render the static ones over the cached room view."""
        scene, room = self._scene, self._room_view
        objects = scene.bake_highlights(self._pose[:3, 3])
        self._renderer = scene.create_renderer(self._light)
        self._links = {self._renderer.add_meshes([mesh])[0]: link for link, mesh in self._visuals}
        movable = [
            index for index in range(len(objects)) if self._arm or index == scene.moving_index
        ]
        self._movable = {index: self._renderer.add_meshes(objects[index]) for index in movable}
        self._arm_bodies = self._renderer.add_meshes(
            [mesh for _, mesh in self._arm.visuals] if self._arm else []
        )
        static = (meshes for index, meshes in enumerate(objects) if index not in movable)
        view = self._render_static_view([*chain.from_iterable(static)], scene.table_top)
        in_front = (view.inverse_depth > room.inverse_depth).view(np.uint8)
        image = cv2.copyTo(view.image, in_front, room.image.copy())
        self._background, self._inverse_depth = (
            cv2.resize(supersampled, self.size, interpolation=cv2.INTER_AREA)
            for supersampled in (image, np.maximum(view.inverse_depth, room.inverse_depth))
        )
        self.is_outdated = False  # set when the scene's layout changes

    def render_image(self, positions: Positions) -> Image:
        """Return the BGR image with the head's joints at `positions`."""
        if self.is_outdated:
            self.close()  # removing a body would not free its texture
            self._load_scene()
        base = self._scene.base
        poses = {link: base @ self._head.pose(positions, link) for link in {*self._links.values()}}
        for body, link in self._links.items():
            self._renderer.set_body_pose(body, poses[link])
        for index, transform in self._scene.get_transforms().items():
            for body in self._movable[index]:
                self._renderer.set_body_pose(body, transform)
        arm_poses = self._arm.get_visual_poses() if self._arm else []
        for body, pose in zip(self._arm_bodies, arm_poses, strict=True):
            self._renderer.set_body_pose(body, pose)
        view = self._renderer.render(self._pose, self._matrix, self.size)
        in_front = (view.bodies >= 0) & (view.inverse_depth > self._inverse_depth)
        image = cv2.copyTo(view.image, in_front.view(np.uint8), self._background.copy())
        return cv2.GaussianBlur(image, (3, 3), 0.5)

    def close(self) -> None:
        """Free the renderer."""
        self._renderer.close()

    def _render_static_view(self, meshes: list[Mesh], top: Mesh | None = None) -> RenderBuffers:
        world, supersampled = self._scene.world, self._supersampled_calibration
        with closing(self._scene.create_renderer(world.light, top)) as renderer:
            renderer.add_meshes(meshes)
            return renderer.render(
                self._pose, supersampled.matrix, (supersampled.width, supersampled.height)
            )
