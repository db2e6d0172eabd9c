"""Renders textured meshes with mipmaps, at a fraction of the cost of PyBullet's CPU renderer."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from avision_ros.records import Array
from avision_ros.simulation.meshes import Mesh, concatenate_vertices, normalise_vectors
from avision_ros.simulation.raster_kernels import rasterise_faces, shade_pixels, transform_vertices
from avision_ros.simulation.renderer import FAR_PLANE, RenderBuffers
from avision_ros.simulation.world import Light

_LEVEL_COUNT = 6


class Rasteriser:
    """A renderer with the interface of `PyBulletRenderer`: one body for each mesh.

    Parameters
    ----------
    light : Light
    background : sequence of float
        RGB, 0 to 1.
    table_top : Mesh, optional
        The table top.
    """

    def __init__(
        self, light: Light, background: Sequence[float], table_top: Mesh | None = None
    ) -> None:
        self._light = light
        self._background = int(_pack_texels(np.array([[background]])).view(np.uint32).item())
        self._meshes: list[Mesh] = []
        self._poses = np.empty((0, 4, 4))
        self._buffers: _Buffers | None = None
        if table_top:
            self.add_meshes([table_top])

    def add_meshes(self, meshes: Sequence[Mesh]) -> list[int]:
        """Add `meshes` and return their consecutive body indices."""
        self._meshes += meshes
        self._poses = np.concatenate([self._poses, np.tile(np.eye(4), (len(meshes), 1, 1))])
        self._buffers = None
        return list(range(len(self._meshes) - len(meshes), len(self._meshes)))

    def set_body_pose(self, body: int, pose: Array) -> None:
        """Set the 4x4 transform that is applied to the mesh of `body`."""
        self._poses[body] = pose

    def render(self, pose: Array, matrix: Array, size: tuple[int, int]) -> RenderBuffers:
        """Render the bodies, with the arguments and result of `PyBulletRenderer.render`."""
        buffers = self._buffers = self._buffers or _create_buffers(self._meshes)
        projections = matrix @ np.linalg.inv(pose)[:3] @ self._poses
        lights = (
            self._light.diffuse * normalise_vectors(self._light.direction) @ self._poses[:, :3, :3]
        )
        points = transform_vertices(
            buffers.vertices, buffers.normals, buffers.bodies, projections, lights
        )
        visible, inverse_depth, edges = rasterise_faces(points, buffers.faces, *size)
        colours, bodies = shade_pixels(
            visible,
            inverse_depth,
            edges,
            points,
            buffers.uv,
            buffers.faces,
            buffers.bodies,
            buffers.levels,
            buffers.atlas,
            float(self._light.ambient),
            self._background,
        )
        image = cv2.cvtColor(colours[..., None].view(np.uint8), cv2.COLOR_BGRA2BGR)
        return RenderBuffers(
            image, bodies, np.maximum(inverse_depth, 1 / FAR_PLANE, out=inverse_depth)
        )

    def close(self) -> None:
        """Release the vertex and texture buffers."""
        self._buffers = None


@dataclass(frozen=True, eq=False)
class _Buffers:
    """All meshes, concatenated for the kernels."""

    vertices: Array
    normals: Array
    uv: Array
    bodies: Array  # of each vertex
    faces: Array
    levels: Array
    atlas: Array


def _create_buffers(meshes: Sequence[Mesh]) -> _Buffers:
    meshes = meshes or [
        Mesh.from_colour(np.empty((0, 3)), np.empty((0, 3)), np.empty((0, 3)), (0, 0, 0))
    ]
    vertex_counts = [len(mesh.vertices) for mesh in meshes]
    first_vertices = np.cumsum([0, *vertex_counts[:-1]])
    levels, mipmaps, offset = [], [], 0
    for mesh in meshes:
        texels = _pack_texels(mesh.texture)
        for _ in range(_LEVEL_COUNT):
            height, width = texels.shape[:2]
            levels.append((offset, width, height))
            mipmaps.append(cv2.copyMakeBorder(texels, 0, 1, 0, 1, cv2.BORDER_REPLICATE).ravel())
            offset += (width + 1) * (height + 1)
            half_size = ((width + 1) // 2, (height + 1) // 2)
            texels = cv2.resize(texels, half_size, interpolation=cv2.INTER_AREA)
    faces = [mesh.faces + first for mesh, first in zip(meshes, first_vertices, strict=True)]
    return _Buffers(
        np.ascontiguousarray(concatenate_vertices(meshes), float),
        np.ascontiguousarray(np.concatenate([mesh.normals for mesh in meshes]), float),
        np.ascontiguousarray(np.concatenate([mesh.uv for mesh in meshes]), float),
        np.repeat(np.arange(len(meshes)), vertex_counts),
        np.ascontiguousarray(np.concatenate(faces), np.int64),
        np.reshape(levels, (len(meshes), _LEVEL_COUNT, 3)),
        np.concatenate(mipmaps).view(np.uint32),
    )


def _pack_texels(texture: Array) -> Array:
    return cv2.cvtColor(cv2.convertScaleAbs(texture, alpha=255), cv2.COLOR_RGB2BGRA)
