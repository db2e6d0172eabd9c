"""The procedural shapes that a world file can name."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from avision_ros.simulation import food_meshes, tableware_meshes
from avision_ros.simulation.meshes import Mesh
from avision_ros.simulation.solids import SOLIDS

SHAPES: dict[str, Callable[[Generator], list[Mesh]]] = {
    "banana": food_meshes.create_banana,
    "cucumber": food_meshes.create_cucumber,
    "egg": food_meshes.create_egg,
    "kiwi": food_meshes.create_kiwi,
    "eggplant": food_meshes.create_eggplant,
    "capsicum": food_meshes.create_capsicum,
    "mug": tableware_meshes.create_mug,
    "plate": tableware_meshes.create_plate,
    "spoon": tableware_meshes.create_spoon,
    "knife": tableware_meshes.create_knife,
}


def generate_shape(shape: str, rng: Generator) -> list[Mesh]:
    """Return one instance of `shape`. Except for solids, size and tint vary by a few percent."""
    if shape in SOLIDS:
        return [SOLIDS[shape]()]
    size_factor = rng.uniform(0.95, 1.05)
    scale = (size_factor, size_factor, size_factor * rng.uniform(0.96, 1.04))
    brightness, red_shift = rng.uniform(0.95, 1), rng.uniform(-0.02, 0.02)
    tint = brightness * (1 + red_shift * np.array([1, 0, -1]))
    return [
        replace(mesh, texture=mesh.texture * tint).apply_scale(scale) for mesh in SHAPES[shape](rng)
    ]
