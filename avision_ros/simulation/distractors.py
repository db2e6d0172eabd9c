"""Generated household objects that have no label: boxes, books, cans, bottles and cables."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from avision_ros.records import Array
from avision_ros.simulation.clutter_textures import create_packaging_texture, sample_colour
from avision_ros.simulation.meshes import (
    Mesh,
    create_surface,
    revolve_profile,
    sweep_path,
    to_texture,
)
from avision_ros.simulation.primitives import create_box, create_sphere

_METAL = (0.72, 0.73, 0.75)
_PAPER = (0.93, 0.91, 0.84)
_TOP_FACE = np.s_[16:20]  # of the vertices of `create_box`


def create_distractor(index: int, rng: Generator) -> tuple[str, list[Mesh]]:
    """Return the name and meshes of distractor number `index`. The index selects its category."""
    category, create = _CATEGORIES[index % len(_CATEGORIES)]
    return f"{category} {index + 1}", create(rng)


def _create_printed_box(size: Array, texture: Array) -> Mesh:
    uv = np.tile([(0.0, 1.0), (1, 1), (1, 0), (0, 0)], (6, 1))
    return replace(create_box(size, (0, 0, 0)), uv=uv, texture=texture)


def _create_box(rng: Generator) -> list[Mesh]:
    size = rng.uniform((0.07, 0.035, 0.04), (0.14, 0.08, 0.15))
    return [_create_printed_box(size, create_packaging_texture(rng, (128, 128)))]


def _create_book(rng: Generator) -> list[Mesh]:
    size = rng.uniform((0.1, 0.15, 0.012), (0.14, 0.2, 0.04))
    cover = create_packaging_texture(rng, (128, 160))
    cover[-8:] = _PAPER
    mesh = _create_printed_box(size, cover)
    uv = np.full_like(mesh.uv, 0.99)
    uv[_TOP_FACE] = mesh.uv[_TOP_FACE] * 0.94
    return [replace(mesh, uv=uv)]


def _create_labelled_cylinder(rng: Generator, radius: float, height: float) -> Mesh:
    return create_surface(
        revolve_profile([(radius, 0), (radius, height)], 20),
        create_packaging_texture(rng, (192, 96))[::-1],
    )


def _create_can(rng: Generator) -> list[Mesh]:
    radius, height = rng.uniform((0.027, 0.05), (0.042, 0.125))
    lid = np.array(
        [(1, 0), (0.97, 0.003), (0.9, 0.003), (0.88, 0.001), (0.86, 0.001), (0, 0.001)]
    ) * (radius, 1)
    return [
        _create_labelled_cylinder(rng, radius, height),
        create_surface(revolve_profile(lid + np.array([0, height]), 20), _METAL),
    ]


def _create_bottle(rng: Generator) -> list[Mesh]:
    radius, height = rng.uniform((0.022, 0.07), (0.032, 0.11))
    shoulder = [(radius, 0), (0.85 * radius, 0.018), (0.012, 0.035), (0.011, 0.045)]
    cap = [(0.014, 0.043), (0.014, 0.058), (0.013, 0.06), (0, 0.06)]
    parts = (revolve_profile(np.add(profile, (0, height)), 20) for profile in (shoulder, cap))
    label = _create_labelled_cylinder(rng, radius, height)
    return [label, *(create_surface(rings, sample_colour(rng)) for rings in parts)]


def _create_cable(rng: Generator) -> list[Mesh]:
    phase = np.linspace(0, 1, 48)
    angle = phase * rng.uniform(9, 15) + rng.uniform(0, 6.3)
    loop_radius = rng.uniform(0.025, 0.04) * (1 + 0.3 * np.sin(rng.uniform(3, 8) * phase))
    x = rng.uniform(0.1, 0.18) * phase + loop_radius * np.cos(angle)
    path = np.c_[x, loop_radius * np.sin(angle), 0.001 * np.cos(angle / 2)]
    radii = np.full(len(path), 0.003)
    radii[[1, 2, 3, -4, -3, -2]], radii[[0, -1]] = 0.006, 0
    colour = ((0.08, 0.08, 0.09), (0.92, 0.92, 0.9), sample_colour(rng))[rng.integers(3)]
    return [create_surface(sweep_path(path, radii, 6), colour)]


def _create_tape(rng: Generator) -> list[Mesh]:
    outer, height = rng.uniform((0.035, 0.015), (0.05, 0.04))
    inner = 0.72 * outer
    profile = [(outer, 0), (outer, 0.95 * height), (0.97 * outer, height), (inner, height)]
    core = create_surface(revolve_profile([(inner, height), (inner, 0)], 20), (0.7, 0.6, 0.45))
    return [create_surface(revolve_profile(profile, 20), sample_colour(rng)), core]


def _create_pen(rng: Generator) -> list[Mesh]:
    path = np.outer([0, 0.01, 0.1, 0.65, 0.66, 0.99, 1], (rng.uniform(0.12, 0.15), 0, 0))
    radii = rng.uniform(0.005, 0.008) * np.array([0, 0.3, 1, 1, 1.15, 1.15, 0])
    texture = np.repeat([sample_colour(rng), sample_colour(rng)], 8, axis=0)[:, None]
    return [create_surface(sweep_path(path, radii, 8), to_texture(texture))]


def _create_ball(rng: Generator) -> list[Mesh]:
    return [create_sphere(rng.uniform(0.025, 0.04), create_packaging_texture(rng, (128, 64))[::-1])]


_CATEGORIES: tuple[tuple[str, Callable[[Generator], list[Mesh]]], ...] = (
    ("box", _create_box),
    ("book", _create_book),
    ("can", _create_can),
    ("cable", _create_cable),
    ("bottle", _create_bottle),
    ("box", _create_box),
    ("pen", _create_pen),
    ("can", _create_can),
    ("tape", _create_tape),
    ("box", _create_box),
    ("ball", _create_ball),
)
