"""Procedural meshes of tableware, in metres, along x with z up."""

import numpy as np
from numpy.random import Generator

from avision_ros.simulation.meshes import Mesh, create_surface, revolve_profile, sweep_path
from avision_ros.simulation.textures import (
    ANGULAR_GRID,
    AXIAL_GRID,
    blend_textures,
    create_gradient,
)

_CERAMIC_COLOUR = (0.98, 0.97, 0.94)
_SHADED_CERAMIC_COLOUR = (0.82, 0.81, 0.8)
_STEEL_COLOUR = (0.78, 0.79, 0.81)
_BRIGHT_STEEL_COLOUR = (0.97, 0.97, 0.98)
_DARK_STEEL_COLOUR = (0.4, 0.41, 0.45)


def create_mug(rng: Generator) -> list[Mesh]:
    """Return a mug with a handle, orange outside and white inside."""
    profile = [(0, 0), (34, 0), (39, 4), (40, 10), (40.5, 88), (40.5, 93), (38.5, 95.5)]
    profile += [(36.3, 93), (36, 88), (35, 12), (31, 7), (0, 7)]
    glaze = (0.96, rng.uniform(0.44, 0.54), 0.1)
    texture = create_gradient(
        {
            0.46: glaze,
            0.48: _CERAMIC_COLOUR,
            0.7: _CERAMIC_COLOUR,
            0.82: (0.66, 0.64, 0.6),
            1: (0.6, 0.58, 0.54),
        }
    )
    body = create_surface(revolve_profile(np.array(profile) / 1000, 24), texture, gloss=0.3)
    angles = np.linspace(-1.7, 1.7, 11)
    handle_radius = rng.uniform(0.027, 0.032)
    path = np.c_[0.042 + handle_radius * np.cos(angles), 0 * angles, 0.05 + 0.029 * np.sin(angles)]
    handle = sweep_path(path, np.full(len(path), 0.005), 8, up=(0, 1, 0), aspect_ratio=1.6)
    return [body, create_surface(handle, glaze, gloss=0.3)]


def create_plate(rng: Generator) -> list[Mesh]:
    """Return a side plate with a blue band on its raised rim."""
    profile = [
        (55, 0),
        (94, 16),
        (95, 18),
        (93, 19),
        (68, 13.5),
        (65, 12),
        (56, 5.5),
        (48, 4),
        (0, 4),
    ]
    band = (0.13, rng.uniform(0.2, 0.32), 0.62)
    texture = create_gradient(
        {
            0.5: _CERAMIC_COLOUR,
            0.6: _SHADED_CERAMIC_COLOUR,
            0.75: _SHADED_CERAMIC_COLOUR,
            0.88: _CERAMIC_COLOUR,
        }
    )
    texture = blend_textures(
        texture, band, np.interp(AXIAL_GRID, (0.37, 0.39, 0.42, 0.445), (0, 1, 1, 0))
    )
    return [create_surface(revolve_profile(np.array(profile) / 1000, 36), texture, gloss=0.15)]


def create_spoon(rng: Generator) -> list[Mesh]:
    """Return a steel tablespoon."""
    profile = [
        (0, 0),
        (12, 2.2),
        (21.5, 9.5),
        (21.5, 10.6),
        (20, 10.2),
        (16, 6),
        (9, 2.6),
        (0, 1.4),
    ]
    bowl = revolve_profile(np.array(profile) / 1000, 20)
    bowl[..., 1] *= 1 - 7 * bowl[..., 0]
    bowl[..., 0] = bowl[..., 0] * rng.uniform(1.45, 1.6) + 0.06
    # Approximates the reflection of the room: one side of the bowl is dark, the other bright.
    concavity = np.interp(AXIAL_GRID, (0.5, 0.64, 0.85, 1), (0, 1, 0.8, 0))
    texture = blend_textures(
        create_gradient({0.55: _BRIGHT_STEEL_COLOUR, 0.62: _STEEL_COLOUR}),
        _DARK_STEEL_COLOUR,
        concavity * (0.4 + 0.6 * np.sin(ANGULAR_GRID)),
    )
    x = np.array([-100, -99, -95, -86, -65, -35, -5, 12, 22, 30, 33])
    z = np.array([2, 2, 2, 3, 6, 11.5, 16, 16, 13.5, 10, 8.5])
    width = np.array([0, 4, 7.5, 9.5, 8.5, 5.8, 3.8, 3.4, 4, 7, 0])
    handle = sweep_path(
        np.c_[x, 0 * x, z] / 1000, width / 1000, 8, aspect_ratio=1.6 / np.maximum(width, 1.6)
    )
    grain = blend_textures(
        _STEEL_COLOUR, _BRIGHT_STEEL_COLOUR, np.cos(2 * ANGULAR_GRID - 2) * np.ones_like(AXIAL_GRID)
    )
    return [create_surface(bowl, texture, gloss=0.7), create_surface(handle, grain, gloss=0.2)]


def create_knife(rng: Generator) -> list[Mesh]:
    """Return a kitchen knife with a dark riveted handle."""
    x = np.array([-8, -7.5, 0, 30, 60, 82, 100, 113, 122]) * rng.uniform(0.95, 1.05)
    back = np.array([10, 10, 10, 10, 10, 9.5, 8.5, 7, 5.5])
    edge = np.array([10, -17, -18, -17.5, -15.5, -12, -6.5, -0.5, 5.5])
    across = np.array([1, 0.97, -0.5, -1, -0.5, 0.97, 1])
    thickness = np.array([0, 1, 0.7, 0, -0.7, -1, 0])
    y = ((back + edge)[:, None] + np.outer(back - edge, across)) / 2
    z = 6 - x[:, None] / 30 + thickness * (back > edge)[:, None] * 0.6
    blade = np.stack(np.broadcast_arrays(x[:, None], y, z), axis=-1) / 1000
    steel = blend_textures(
        create_gradient({0.2: (0.66, 0.67, 0.7), 0.5: _STEEL_COLOUR, 1: _STEEL_COLOUR}),
        _BRIGHT_STEEL_COLOUR,
        np.abs(ANGULAR_GRID - np.pi) < 1.1,
    )

    x = np.array([-104, -103, -99, -90, -76, -55, -34, -18, -8, -4, -3.5])
    width = np.array([0, 6, 10, 11.5, 10, 10.5, 9.5, 8.5, 10, 10, 0])
    handle = sweep_path(
        np.c_[x, 10.5 - np.maximum(width, 9), np.full(len(x), 7)] / 1000,
        width / 1000,
        10,
        aspect_ratio=0.62,
    )
    wood = create_gradient({0.8: (0.16, 0.1, 0.08), 0.81: _STEEL_COLOUR})
    for position in (0.35, 0.48, 0.62):
        rivet = np.hypot((AXIAL_GRID - position) / 0.016, (ANGULAR_GRID % np.pi - np.pi / 2) / 0.3)
        wood = blend_textures(wood, _BRIGHT_STEEL_COLOUR, rivet < 1)
    return [create_surface(blade, steel, gloss=0.15), create_surface(handle, wood, gloss=0.15)]
