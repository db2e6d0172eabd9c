"""The simulated head's camera: colour, depth and object boxes, with lens distortion."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from avision_ros.head.camera import rays
from avision_ros.io.calibration import Calibration
from avision_ros.records import Array, Box, Image
from avision_ros.simulation.cube_map import CubeMap
from avision_ros.simulation.meshes import Mesh
from avision_ros.simulation.renderer import RenderBuffers
from avision_ros.simulation.scene import Scene
from avision_ros.simulation.sensor import blur_motion

_MAX_RAY_ANGLE = np.radians(75)  # from the optical axis; the limit of a pinhole render
_MAX_RENDER_SCALE = 2  # the size of the pinhole render relative to the image, per axis
_BLUR_SIGMA = 0.55  # pixels; models lens blur, and anti-aliases edges
MAX_DEPTH = 10.0  # metres


class HeadCamera:
    """Renders the scene without the head's own meshes, so that they never occlude it.

    Parameters
    ----------
    scene : Scene
    calibration : Calibration
        The size, intrinsics and distortion of the images.
    viewpoint : ndarray, shape (3,)
        The position, in metres in the world, for which highlights and any cube map are computed.
    arm_meshes : sequence of Mesh, optional
        Positioned by `move_bodies`.
    """

    def __init__(
        self,
        scene: Scene,
        calibration: Calibration,
        viewpoint: Array,
        arm_meshes: Sequence[Mesh] = (),
    ) -> None:
        self._renderer = scene.create_renderer(scene.world.light, scene.table_top)
        self._has_floor = not scene.world.panorama
        self._viewpoint = viewpoint
        self._bodies = [
            self._renderer.add_meshes(meshes) for meshes in scene.bake_highlights(viewpoint)
        ]
        self._renderer.add_meshes(scene.surroundings)
        self._arm_bodies = self._renderer.add_meshes(arm_meshes)
        self._second_view: tuple[Array, Image] | None = None
        self._matrix, self._size = calibration.matrix, (calibration.width, calibration.height)
        self._warp: Array | None = None
        if calibration.distortion.any() or calibration.model == "equidistant" or self._matrix[0, 1]:
            self._matrix, self._size, self._warp = _fit_pinhole_camera(calibration)
        self._pose, self._is_scene_changed = np.zeros((4, 4)), False
        self._image: Image
        self._view: RenderBuffers | None = None
        self._depth: Array | None = None
        self._cube_map: CubeMap | None = None
        if scene.world.eye:
            self._cube_map = CubeMap(self._renderer, viewpoint, self._matrix[0, 0])

    def render_image(self, pose: Array) -> Image:
        """Return the image from the 4x4 world `pose`. The array is cached for the last pose."""
        if np.array_equal(pose, self._pose) and not self._is_scene_changed:
            return self._image
        self._pose, self._is_scene_changed, self._view, self._depth = pose, False, None, None
        if self._cube_map:
            self._pinhole_image = self._cube_map.sample_image(
                pose[:3, :3], self._matrix, self._size
            )
        else:
            self._pinhole_image = cv2.GaussianBlur(self._get_view().image, (3, 3), _BLUR_SIGMA)
        self._image = self._distort_image(self._pinhole_image, cv2.INTER_LINEAR)
        return self._image

    def blur_image(self, motion: Array) -> Image:
        """Return the last image, blurred by the 4x4 `motion` of the camera during the exposure."""
        depth = (
            np.inf if self._cube_map else 1 / np.median(self._get_view().inverse_depth[::8, ::8])
        )
        image = blur_motion(self._pinhole_image, self._matrix, motion, float(depth))
        return self._distort_image(image, cv2.INTER_LINEAR)

    def get_depth(self) -> Array:
        """Return the last image's depth in metres, NaN beyond `MAX_DEPTH`. The array is cached."""
        if self._depth is None:
            inverse_depth = self._get_view().inverse_depth
            if self._has_floor and self._pose[2, 3] > 0:  # The renderer's background has no depth.
                plane = -self._pose[2, :3] @ np.linalg.inv(self._matrix) / self._pose[2, 3]
                slope_x, slope_y, constant = plane.astype(np.float32)
                x, y = (np.arange(count, dtype=np.float32) for count in self._size)
                inverse_depth = cv2.max(
                    inverse_depth, np.add.outer(slope_y * y + constant, slope_x * x)
                )
            self._depth = 1 / self._distort_image(inverse_depth, cv2.INTER_NEAREST)
            self._depth[self._depth > MAX_DEPTH] = np.nan
        return self._depth

    def render_second_view(self, pose: Array) -> Image:
        """Return the image of another camera with the same lens. The array is cached."""
        if self._second_view is None or not np.array_equal(pose, self._second_view[0]):
            image = self._renderer.render(pose, self._matrix, self._size).image
            image = self._distort_image(
                cv2.GaussianBlur(image, (3, 3), _BLUR_SIGMA), cv2.INTER_LINEAR
            )
            self._second_view = pose, image
        return self._second_view[1]

    def move_bodies(self, transforms: Mapping[int, Array], arm_poses: Sequence[Array]) -> None:
        """Set the 4x4 transforms of objects, by index, and the pose of each of the arm's meshes."""
        for index, transform in transforms.items():
            for body in self._bodies[index]:
                self._renderer.set_body_pose(body, transform)
        for body, pose in zip(self._arm_bodies, arm_poses, strict=True):
            self._renderer.set_body_pose(body, pose)
        self._second_view = None
        self._is_scene_changed = True
        if self._cube_map:
            self._cube_map.invalidate_faces()

    def compute_boxes(self, object_count: int) -> dict[int, Box]:
        """Return the box in the last image of the first `object_count` objects, by index."""
        if self._cube_map:
            body_image = self._cube_map.sample_bodies(self._pose[:3, :3], self._matrix, self._size)
        else:
            body_image = self._get_view().bodies
        body_image = self._distort_image(body_image.astype(np.int16), cv2.INTER_NEAREST)
        # An object's body indices are consecutive.
        masks = (
            (body_image >= bodies[0]) & (body_image <= bodies[-1])
            for bodies in self._bodies[:object_count]
        )
        compute_boxes = (cv2.boundingRect(mask.view(np.uint8)) for mask in masks)
        return {index: (x, y, w, h) for index, (x, y, w, h) in enumerate(compute_boxes) if w}

    def close(self) -> None:
        """Free the renderer."""
        self._renderer.close()

    def _get_view(self) -> RenderBuffers:
        if self._view is None:
            pose = self._pose.copy()
            if self._cube_map:
                pose[:3, 3] = self._viewpoint
            self._view = self._renderer.render(pose, self._matrix, self._size)
        return self._view

    def _distort_image(self, image: Array, interpolation: int) -> Array:
        if self._warp is None:
            return image
        map_x, map_y = self._warp
        return cv2.remap(image, map_x, map_y, interpolation, borderMode=cv2.BORDER_REPLICATE)


def _fit_pinhole_camera(calibration: Calibration) -> tuple[Array, tuple[int, int], Array]:
    """Return the matrix and size of a pinhole camera covering `calibration`, and the remap."""
    size = np.array([calibration.width, calibration.height])
    pixels = np.stack(np.meshgrid(*map(np.arange, size)), axis=-1)
    directions = rays(calibration, pixels.reshape(-1, 2))
    plane = directions[:, :2] / np.maximum(directions[:, 2:], np.cos(_MAX_RAY_ANGLE))
    low, span = plane.min(axis=0), np.ptp(plane, axis=0)
    focal = np.minimum(calibration.matrix.diagonal()[:2], _MAX_RENDER_SCALE * size / span)
    (fx, fy), (cx, cy) = focal, -low * focal
    width, height = np.ceil(span * focal).astype(int).tolist()
    warp = ((plane - low) * focal).T.reshape(2, *size[::-1])
    matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    return matrix, (width + 1, height + 1), np.ascontiguousarray(warp, np.float32)
