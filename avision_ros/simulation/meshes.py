"""Textured triangle meshes, and their generation by sweeping and revolving profiles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from avision_ros.records import Array


@dataclass(frozen=True, eq=False)
class Mesh:
    """Triangles in metres, anticlockwise seen from outside, with one texture."""

    vertices: Array  # (N, 3)
    normals: Array  # (N, 3)
    uv: Array  # (N, 2), texture coordinates from 0 to 1
    faces: Array  # (M, 3)
    texture: Array  # (H, W, 3), RGB from 0 to 1
    gloss: float = 0.0  # strength of the highlight
    normal_map: Array | None = None  # normals on the texture grid, for a glossy mesh

    @classmethod
    def from_colour(
        cls, vertices: Array, normals: Array, faces: Array, colour: ArrayLike
    ) -> "Mesh":
        """Return a mesh of uniform `colour`."""
        return cls(vertices, normals, np.zeros((len(vertices), 2)), faces, to_texture(colour))

    def apply_transform(self, pose: Array) -> "Mesh":
        """Return a copy transformed by the rigid 4x4 `pose`."""
        rotation = pose[:3, :3].T
        return replace(
            self,
            vertices=self.vertices @ rotation + pose[:3, 3],
            normals=self.normals @ rotation,
            normal_map=None if self.normal_map is None else self.normal_map @ rotation,
        )

    def apply_scale(self, scale: ArrayLike) -> "Mesh":
        """Return a copy scaled by one factor, or one per axis. A negative factor mirrors it."""
        factors = np.broadcast_to(np.asarray(scale, float), 3)
        return replace(
            self,
            vertices=self.vertices * factors,
            normals=normalise_vectors(self.normals / factors),
            faces=self.faces if factors.prod() > 0 else self.faces[:, ::-1],
            normal_map=None
            if self.normal_map is None
            else normalise_vectors(self.normal_map / factors),
        )

    def get_vertex_colours(self) -> Array:
        """Return the texture's RGB at each vertex, shape (N, 3)."""
        last = np.array(self.texture.shape[1::-1]) - 1
        columns, rows = np.rint(self.uv.clip(0, 1) * last).astype(int).T
        return self.texture[rows, columns]


def to_texture(texture: ArrayLike) -> Array:
    """Convert a texture or an RGB colour to a float32 array of shape (H, W, 3)."""
    return np.array(texture, np.float32, ndmin=3)


def normalise_vectors(vectors: ArrayLike) -> Array:
    """Scale the vectors along the last axis to unit length. Zero vectors stay zero."""
    return np.asarray(vectors) / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-20)


def concatenate_vertices(meshes: Sequence[Mesh]) -> Array:
    """Return the vertices of all `meshes`, shape (N, 3)."""
    return np.concatenate([mesh.vertices for mesh in meshes])


def get_ring_angles(segment_count: int) -> Array:
    """Return `segment_count` + 1 angles from 0 to 2π; the duplicate is the texture seam."""
    return np.linspace(0, 2 * np.pi, segment_count + 1)


def create_surface(rings: Array, texture: ArrayLike, gloss: float = 0.0) -> Mesh:
    """Triangulate `rings`, shape (R, P, 3), with smooth normals. Texture rows follow the rings."""
    ring_count, point_count = rings.shape[:2]
    vertices = rings.reshape(-1, 3)
    index = np.arange(ring_count * point_count).reshape(ring_count, point_count)
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]
    faces = np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)
    corners = vertices[faces]
    areas = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    has_area = np.abs(areas).sum(axis=1) > 1e-14
    faces = faces[has_area]
    # Coincident vertices share a normal, which avoids shading artefacts at the seam and poles.
    _, shared = np.unique(np.rint(vertices * 1e7).astype(np.int64), axis=0, return_inverse=True)
    shared = shared.ravel()
    sums = np.zeros_like(vertices)
    np.add.at(sums, shared[faces], normalise_vectors(areas[has_area])[:, None])
    normals = normalise_vectors(sums[shared])
    uv = np.stack(
        np.meshgrid(np.linspace(0, 1, point_count), np.linspace(0, 1, ring_count)), axis=-1
    )
    normal_map = normals.reshape(rings.shape) if gloss else None
    return Mesh(vertices, normals, uv.reshape(-1, 2), faces, to_texture(texture), gloss, normal_map)


def revolve_profile(profile: ArrayLike, segment_count: int) -> Array:
    """Revolve (radius, height) points about z into rings. Outer surfaces are listed bottom up."""
    radius, height = np.asarray(profile, float).T[:, :, None]
    angles = get_ring_angles(segment_count)
    return np.stack(
        np.broadcast_arrays(radius * np.cos(angles), radius * np.sin(angles), height), axis=-1
    )


def sweep_path(
    path: Array,
    radii: ArrayLike,
    segment_count: int,
    up: ArrayLike = (0, 0, 1),
    aspect_ratio: ArrayLike = 1.0,
) -> Array:
    """Generate rings around a path.

    Parameters
    ----------
    path : ndarray, shape (R, 3)
    radii : array_like, shape (R,) or (R, segment_count + 1)
    segment_count : int
    up : array_like, shape (3,)
        Each ring starts perpendicular to this direction and rotates towards it.
    aspect_ratio : float or array_like, shape (R,)
        Scales the rings along `up`.

    Returns
    -------
    ndarray, shape (R, segment_count + 1, 3)
    """
    tangents = normalise_vectors(np.gradient(path, axis=0))
    side = normalise_vectors(np.cross(np.asarray(up), tangents))
    top = np.cross(tangents, side) * np.reshape(aspect_ratio, (-1, 1))
    angles = get_ring_angles(segment_count)[:, None]
    radial_directions = np.cos(angles) * side[:, None] + np.sin(angles) * top[:, None]
    return path[:, None] + np.reshape(radii, (len(path), -1, 1)) * radial_directions
