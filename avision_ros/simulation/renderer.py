"""Renders meshes with PyBullet's CPU renderer."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType

import cv2
import numpy as np

from avision_ros.records import Array, Image
from avision_ros.simulation.meshes import Mesh, normalise_vectors
from avision_ros.simulation.plane_warp import render_rectangle
from avision_ros.simulation.poses import to_quaternion
from avision_ros.simulation.world import Light

NEAR_PLANE, FAR_PLANE = 0.01, 100.0
OPTICAL_TO_OPENGL = np.diag([1.0, -1.0, -1.0, 1.0])


@dataclass(frozen=True)
class RenderBuffers:
    """The per-pixel outputs of one render."""

    image: Image
    bodies: Array  # body index, or -1
    inverse_depth: Array  # 1/m


class PyBulletRenderer:
    """A PyBullet client with one body for each mesh.

    Parameters
    ----------
    light : Light
    background : sequence of float
        RGB, 0 to 1.
    table_top : Mesh, optional
        A rectangle that is rendered by `render_rectangle`, which is faster.
    """

    def __init__(
        self, light: Light, background: Sequence[float], table_top: Mesh | None = None
    ) -> None:
        self._bullet = import_pybullet()
        self._client = self._bullet.connect(self._bullet.DIRECT)
        # PyBullet's mesh file cache would outlive the client.
        self._bullet.setPhysicsEngineParameter(enableFileCaching=0, physicsClientId=self._client)
        self._light = light
        self._background = _to_bgr(np.array([[background]]))
        self._table_top = table_top
        if table_top:
            illumination = light.ambient + light.diffuse * max(
                table_top.normals[0] @ normalise_vectors(light.direction), 0
            )
            self._top_texture = _to_bgr(table_top.texture * np.float32(illumination))

    def add_meshes(self, meshes: Sequence[Mesh]) -> list[int]:
        """Add `meshes` and return their body indices.

        Add occluders first, since occluded pixels are not shaded.
        """
        # PyBullet takes textures only from files, and never frees a mesh given as lists.
        with TemporaryDirectory() as directory:
            return [
                self._add_mesh(mesh, Path(directory, str(index)))
                for index, mesh in enumerate(meshes)
            ]

    def set_body_pose(self, body: int, pose: Array) -> None:
        """Set the 4x4 transform that is applied to the mesh of `body`."""
        self._bullet.resetBasePositionAndOrientation(
            body, pose[:3, 3].tolist(), to_quaternion(pose), physicsClientId=self._client
        )

    def render(self, pose: Array, matrix: Array, size: tuple[int, int]) -> RenderBuffers:
        """Render the bodies through a pinhole camera.

        Parameters
        ----------
        pose : ndarray, shape (4, 4)
            The optical frame in the world, in metres.
        matrix : ndarray, shape (3, 3)
            The camera matrix, in pixels.
        size : (width, height)
            In pixels.

        Returns
        -------
        RenderBuffers
            Each pixel's BGR colour, body id (negative for none), and inverse depth in 1/m.
        """
        width, height = size
        _, _, rgba, depth, bodies = self._bullet.getCameraImage(
            width,
            height,
            (OPTICAL_TO_OPENGL @ np.linalg.inv(pose)).T.ravel().tolist(),
            _compute_projection(matrix, width, height).T.ravel().tolist(),
            lightDirection=normalise_vectors(self._light.direction).tolist(),
            lightAmbientCoeff=self._light.ambient,
            lightDiffuseCoeff=self._light.diffuse,
            lightSpecularCoeff=0.0,
            renderer=self._bullet.ER_TINY_RENDERER,
            physicsClientId=self._client,
        )
        # A build without NumPy support returns flat tuples.
        bodies = np.asarray(bodies, np.int32).reshape(height, width)
        rgba = np.asarray(rgba, np.uint8).reshape(height, width, 4)
        image = cv2.cvtColor(rgba, cv2.COLOR_RGBA2BGR)
        background = cv2.resize(self._background, size, interpolation=cv2.INTER_NEAREST)
        cv2.copyTo(background, (bodies < 0).view(np.uint8), image)
        depth = np.asarray(depth, np.float32).reshape(height, width)
        inverse_depth = np.maximum(
            1 / NEAR_PLANE - depth * (1 / NEAR_PLANE - 1 / FAR_PLANE), 1 / FAR_PLANE
        )
        if self._table_top:
            top, top_inverse_depth = render_rectangle(
                self._table_top, self._top_texture, pose, matrix, size
            )
            is_top_visible = top_inverse_depth > inverse_depth
            cv2.copyTo(top, is_top_visible.view(np.uint8), image)
            bodies = np.where(is_top_visible, -1, bodies)
            inverse_depth = np.maximum(inverse_depth, top_inverse_depth)
        return RenderBuffers(image, bodies, inverse_depth)

    def close(self) -> None:
        """Disconnect the client, at most once: PyBullet reuses client ids."""
        if self._client >= 0:
            self._bullet.disconnect(self._client)
            self._client = -1

    def _add_mesh(self, mesh: Mesh, stem: Path) -> int:
        bullet, client = self._bullet, self._client
        shape_file, texture_file = stem.with_suffix(".obj"), stem.with_suffix(".bmp")
        shape_file.write_text(_format_obj(mesh))
        is_untextured = mesh.texture.size == 3
        shape = bullet.createVisualShape(
            bullet.GEOM_MESH,
            fileName=str(shape_file),
            rgbaColor=[*mesh.texture.ravel().clip(0, 1), 1] if is_untextured else [1, 1, 1, 1],
            physicsClientId=client,
        )
        body = bullet.createMultiBody(baseVisualShapeIndex=shape, physicsClientId=client)
        if not is_untextured:
            texture_file.write_bytes(cv2.imencode(".bmp", _to_bgr(mesh.texture))[1].tobytes())
            texture = bullet.loadTexture(str(texture_file), physicsClientId=client)
            bullet.changeVisualShape(body, -1, textureUniqueId=texture, physicsClientId=client)
        return int(body)


def _format_obj(mesh: Mesh) -> str:
    # PyBullet's v runs upwards, and its textures wrap at exactly one.
    uv = (mesh.uv * (1, -1) + (0, 1)) * 0.9998 + 0.0001
    parts = {
        "v %.9g %.9g %.9g\n": mesh.vertices,
        "vn %.9g %.9g %.9g\n": mesh.normals,
        "vt %.9g %.9g\n": uv,
        "f %d/%d/%d %d/%d/%d %d/%d/%d\n": mesh.faces.repeat(3, axis=1) + 1,
    }
    return "".join(line * len(rows) % tuple(rows.ravel().tolist()) for line, rows in parts.items())


def _to_bgr(texture: Array) -> Image:
    return cv2.cvtColor(cv2.convertScaleAbs(texture, alpha=255), cv2.COLOR_RGB2BGR)


def _compute_projection(matrix: Array, width: int, height: int) -> Array:
    """Convert a camera matrix to OpenGL's form. PyBullet samples a pixel's lower left corner."""
    (fx, _, cx), (_, fy, cy) = matrix[:2]
    return np.array(
        [
            [2 * fx / width, 0, 1 - 2 * cx / width, 0],
            [0, 2 * fy / height, 2 * (cy + 1) / height - 1, 0],
            [
                0,
                0,
                (FAR_PLANE + NEAR_PLANE) / (NEAR_PLANE - FAR_PLANE),
                2 * FAR_PLANE * NEAR_PLANE / (NEAR_PLANE - FAR_PLANE),
            ],
            [0, 0, -1, 0],
        ]
    )


@cache
def import_pybullet() -> ModuleType:
    """Import PyBullet without the banner that its C code writes to standard error."""
    sys.stderr.flush()
    saved_descriptor = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as null_device:
            os.dup2(null_device.fileno(), 2)
            return import_module("pybullet")
    finally:
        os.dup2(saved_descriptor, 2)
        os.close(saved_descriptor)
