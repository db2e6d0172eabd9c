"""Geometric primitives, for furniture and URDF visuals."""

import numpy as np
from numpy.typing import ArrayLike

from avision_ros.simulation.meshes import (
    Mesh,
    create_surface,
    normalise_vectors,
    revolve_profile,
    to_texture,
)


def create_sphere(radius: float, colour: ArrayLike) -> Mesh:
    """Return a sphere centred on the origin."""
    polar_angles = np.linspace(0, np.pi, 17)
    return create_surface(
        revolve_profile(radius * np.c_[np.sin(polar_angles), -np.cos(polar_angles)], 32), colour
    )


def create_cylinder(radius: float, length: float, colour: ArrayLike) -> Mesh:
    """Return a cylinder about the z axis. Bevelled edges keep the shading of its ends flat."""
    inner, end = 0.94 * radius, length / 2
    side = end - 0.06 * min(radius, end)
    upper = [(radius, 0.98 * side), (radius, side), (inner, end), (0.98 * inner, end), (0, end)]
    return create_surface(revolve_profile([(r, -z) for r, z in upper[::-1]] + upper, 24), colour)


def create_box(size: ArrayLike, colour: ArrayLike) -> Mesh:
    """Return a box centred on the origin."""
    corners = np.array([(1, -1, -1), (1, 1, -1), (1, 1, 1), (1, -1, 1)])
    sides = [(axis, sign) for axis in range(3) for sign in (1, -1)]
    vertices = np.concatenate([np.roll(corners * (sign, sign, 1), axis, 1) for axis, sign in sides])
    normals = np.repeat([np.roll((sign, 0, 0), axis) for axis, sign in sides], 4, axis=0)
    faces = (4 * np.arange(6)[:, None] + (0, 1, 2, 0, 2, 3)).reshape(-1, 3)
    return Mesh.from_colour(vertices * np.asarray(size) / 2, normals, faces, colour)


def create_rectangle(
    corner: ArrayLike, u_edge: ArrayLike, v_edge: ArrayLike, texture: ArrayLike
) -> Mesh:
    """Return a one-sided rectangle whose normal is `u_edge` × `v_edge`."""
    uv = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], float)
    edges = np.array([u_edge, v_edge], float)
    normals = np.tile(normalise_vectors(np.cross(*edges)), (4, 1))
    faces = np.array([(0, 1, 2), (0, 2, 3)])
    return Mesh(np.asarray(corner) + uv @ edges, normals, uv, faces, to_texture(texture))
