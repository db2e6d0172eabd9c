"""Procedural meshes of fruit, vegetables and an egg, in metres, along x with z up."""

import numpy as np
from numpy.random import Generator

from avision_ros.records import Array
from avision_ros.simulation.meshes import (
    Mesh,
    create_surface,
    get_ring_angles,
    revolve_profile,
    sweep_path,
)
from avision_ros.simulation.textures import (
    ANGULAR_GRID,
    AXIAL_GRID,
    blend_textures,
    create_gradient,
    create_surface_noise,
    upsample_grid,
)

_STALK_COLOUR = (0.33, 0.50, 0.16)
_STALK_END_COLOUR = (0.62, 0.62, 0.36)


def create_banana(rng: Generator) -> list[Mesh]:
    """Return a banana with five ridges, a green stalk, dark ends and spots."""
    fractions = [0, 0.002, 0.025, 0.07, 0.14, 0.24, 0.35, 0.46, 0.57, 0.67, 0.75, 0.81, 0.86, 0.91]
    fractions += [0.97, 0.998, 1]
    radii = [0, 3.5, 5, 11, 15.5, 18, 18.7, 18.7, 18.3, 17, 14.5, 10, 6, 5.2, 5.6, 6.5, 0]
    ridges = 1 + 0.05 * np.cos(5 * get_ring_angles(15))
    path = _sample_arc(np.array(fractions), 0.215, rng.uniform(1.45, 1.9))
    ripe, green, dark = (0.98, 0.83, 0.2), (0.66, 0.7, 0.18), (0.2, 0.13, 0.07)
    texture = create_gradient(
        {0.12: dark, 0.15: (0.8, 0.74, 0.18), 0.24: ripe, 0.6: ripe, 0.76: green, 0.85: green}
        | {0.89: dark}
    )
    texture = blend_textures(
        texture, (0.6, 0.45, 0.12), 0.4 * np.cos(2.5 * ANGULAR_GRID) ** 16 * (AXIAL_GRID > 0.15)
    )
    texture = blend_textures(
        texture, (0.42, 0.26, 0.1), create_surface_noise(rng, 90, 36) - rng.uniform(1.6, 2.2)
    )
    return [
        create_surface(sweep_path(path, np.outer(radii, ridges) / 1000, 15), texture, gloss=0.1)
    ]


def create_cucumber(rng: Generator) -> list[Mesh]:
    """Return a dark, glossy cucumber with pale stripes and spots."""
    fractions = [0, 0.006, 0.025, 0.06, 0.12, 0.25, 0.4, 0.55, 0.7, 0.82, 0.9, 0.945, 0.968, 0.975]
    fractions += [0.999, 1]
    radii = [0, 7, 13, 18, 20.5, 21.5, 21.5, 21.5, 21, 20, 17.5, 13, 7, 3, 2.6, 0]
    path = _sample_arc(np.array(fractions), 0.22, rng.uniform(0.2, 0.6))
    skin, pale = (0.13, 0.36, 0.12), (0.56, 0.7, 0.3)
    texture = create_gradient(
        {0: pale, 0.22: (0.2, 0.45, 0.14), 0.45: skin, 0.8: (0.09, 0.27, 0.1), 0.87: _STALK_COLOUR}
    )
    stripes = np.cos(4.5 * ANGULAR_GRID) ** 6 * (0.8 + 0.25 * create_surface_noise(rng, 40, 20))
    texture = blend_textures(
        texture, pale, stripes * np.interp(AXIAL_GRID, (0.2, 0.5, 0.8), (0.75, 0.35, 0.08))
    )
    texture = blend_textures(texture, pale, 0.6 * (create_surface_noise(rng, 110, 44) - 1.3))
    return [create_surface(sweep_path(path, np.array(radii) / 1000, 14), texture, gloss=0.22)]


def create_egg(rng: Generator) -> list[Mesh]:
    """Return an egg, coloured between cream and light brown."""
    polar_angles = np.linspace(0, np.pi, 13)
    x = -np.cos(polar_angles)
    radii = 0.022 * np.sin(polar_angles) * (1 - 0.17 * x)
    shell = np.array((0.96, 0.83, 0.68)) - rng.uniform(0, 1) * np.array((0.03, 0.08, 0.11))
    texture = blend_textures(
        shell, (0.7, 0.48, 0.33), 0.25 * (create_surface_noise(rng, 60, 80) - 1.2)
    )
    return [create_surface(sweep_path(np.outer(x, (0.0295, 0, 0)), radii, 16), texture, gloss=0.1)]


def create_kiwi(rng: Generator) -> list[Mesh]:
    """Return a matt olive-brown kiwi with dark ends."""
    x = np.array(
        [-1, -0.995, -0.94, -0.8, -0.58, -0.3, 0, 0.3, 0.58, 0.8, 0.94, 0.995, 1, 1.06, 1.07]
    )
    radii = (
        np.array([0, 5, 12.5, 19, 23.3, 25.4, 26, 25.4, 23.3, 19, 12.5, 5.5, 3.2, 2.8, 0]) / 1000
    )
    fur, scar = (0.53, 0.39, 0.2), (0.24, 0.16, 0.08)
    texture = create_gradient(
        {0.04: scar, 0.11: fur, 0.73: fur, 0.82: scar, 0.92: scar, 0.96: _STALK_END_COLOUR}
    )
    texture = blend_textures(
        texture, (0.45, 0.43, 0.17), 0.25 + 0.2 * create_surface_noise(rng, 6, 8)
    )
    texture = texture * (1 + 0.1 * create_surface_noise(rng, 60, 110))[..., None]
    return [
        create_surface(
            sweep_path(np.outer(x, (0.034, 0, 0)), radii, 16, aspect_ratio=0.92), texture
        )
    ]


def create_eggplant(rng: Generator) -> list[Mesh]:
    """Return a glossy purple eggplant with a green calyx."""
    fractions = np.array(
        [0, 0.012, 0.05, 0.11, 0.19, 0.29, 0.41, 0.54, 0.67, 0.79, 0.88, 0.95, 0.99, 1]
    )
    radii = np.array([0, 12, 23.5, 32.5, 38.5, 41, 39.5, 35, 29.5, 25.5, 22, 16, 7, 0]) / 1000
    bend = rng.uniform(0.25, 0.7)

    def compute_centreline(path_fractions: Array) -> Array:
        descent = np.outer(path_fractions, (0, 0, 0.02))  # towards the stalk
        return _sample_arc(path_fractions, 0.165, bend) - descent

    texture = blend_textures(
        (0.2, 0.07, 0.26), (0.33, 0.11, 0.37), 0.4 + 0.2 * create_surface_noise(rng, 4, 14)
    )
    body = create_surface(sweep_path(compute_centreline(fractions), radii, 18), texture, gloss=0.75)

    # Each column of the calyx starts at a different axial position, which forms the sepal tips.
    calyx_fractions = np.linspace(0.6, 1, 81)
    shell = sweep_path(
        compute_centreline(calyx_fractions),
        np.interp(calyx_fractions, fractions, radii) + 0.0026,
        24,
    )
    start = np.append(np.resize([0.0, 0.4, 0.66, 0.4], 24) + rng.uniform(0.1, 0.22, 24), 0)
    start[-1] = start[0]
    rows = np.rint(80 * (start + np.outer([0, 0.3, 0.55, 0.72, 0.86, 0.96, 1], 1 - start))).astype(
        int
    )
    leaf = blend_textures(
        _STALK_COLOUR,
        (0.52, 0.66, 0.27),
        0.7 * np.cos(3 * ANGULAR_GRID) ** 4 + 0.1 * create_surface_noise(rng, 9, 30),
    )
    calyx = create_surface(shell[rows, np.arange(25)], leaf)
    path = compute_centreline(np.array([0.97, 1.02, 1.08, 1.16, 1.165]))
    path[:, 2] += (0, 0, 0.002, 0.008, 0.0084)
    return [body, calyx, _create_stalk(path, (0, 0, 1))]


def create_capsicum(rng: Generator) -> list[Mesh]:
    """Return an upright red bell pepper with four lobes and a stalk."""
    profile = [(0, 9), (9, 6), (18, 0), (26, 3), (32, 14), (37, 32), (40, 52), (41, 66)]
    profile += [(38, 78), (31, 85), (22, 86), (13, 81), (0, 77)]
    rings = revolve_profile(np.array(profile) / 1000, 32)
    angles = get_ring_angles(32)
    lobes = np.abs(np.sin(2 * angles)) ** 0.7 - 0.7
    asymmetry = 0.04 * np.sin(angles + rng.uniform(0, 6.3)) + 0.025 * np.sin(
        3 * angles + rng.uniform(0, 6.3)
    )
    rings[..., :2] *= (1 + 0.17 * lobes + asymmetry)[:, None]
    lobe_weights = np.array([0, -0.5, -1, -1, -0.6, 0, 0, 0.3, 0.8, 1, 1, 0.4, 0])
    rings[..., 2] += 0.009 * np.outer(lobe_weights, lobes)
    groove = upsample_grid(np.tile(-lobes, (2, 1)))
    texture = blend_textures(
        (0.88, rng.uniform(0.07, 0.15), 0.07), (0.5, 0.03, 0.03), 0.9 * groove + 0.1
    )
    cap = revolve_profile([(0.015, 0.081), (0.012, 0.0855), (0, 0.088)], 12)
    cap[0, 1::2, :2] *= 1.25
    path = np.array([(0, 0, 82), (0, 0, 92), (2, 0, 103), (9, 0, 113), (9.4, 0, 113.4)]) / 1000
    body = create_surface(rings, texture, gloss=0.55)
    return [body, create_surface(cap, (0.22, 0.38, 0.11)), _create_stalk(path, (0, 1, 0))]


def _sample_arc(fractions: Array, length: float, bend: float) -> Array:
    """Return the points at `fractions` of a horizontal arc that subtends `bend` radians."""
    angles = (fractions - 0.5) * bend
    return length / bend * np.c_[np.sin(angles), 1 - np.cos(angles), np.zeros_like(angles)]


def _create_stalk(path: Array, up: tuple[int, int, int]) -> Mesh:
    rings = sweep_path(path, (0.009, 0.0058, 0.0048, 0.0058, 0), 8, up)
    return create_surface(rings, create_gradient({0.7: _STALK_COLOUR, 0.78: _STALK_END_COLOUR}))
