"""Meshes of the table, the head's stand and the room."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from avision_ros.records import Array
from avision_ros.simulation.clutter_textures import (
    create_floor_texture,
    create_wall_texture,
    sample_colour,
)
from avision_ros.simulation.lighting import bake_table_shadows
from avision_ros.simulation.meshes import Mesh, normalise_vectors
from avision_ros.simulation.poses import create_pose
from avision_ros.simulation.primitives import create_box, create_cylinder, create_rectangle
from avision_ros.simulation.world import Light, Room, Table

_TOP_THICKNESS = 0.035
_LEG_WIDTH = 0.05
_WOOD_COLOUR = (0.62, 0.52, 0.42)
_METAL_COLOUR = (0.36, 0.38, 0.41)


def create_table_top(
    table: Table, light: Light, objects: Sequence[Mesh], texture: Array | None = None
) -> Mesh:
    """Return the top face with the shadows of `objects`. `texture` replaces `table.colour`."""
    (x, y), (depth, width) = table.centre, table.size
    corner = (x - depth / 2, y - width / 2, table.height)
    return create_rectangle(
        corner, (depth, 0, 0), (0, width, 0), bake_table_shadows(table, light, objects, texture)
    )


def create_table_frame(table: Table) -> list[Mesh]:
    """Return the four edges of the top and the four legs."""
    centre, half_size = np.array(table.centre), np.divide(table.size, 2)
    edges = [
        edge.apply_transform(create_pose((*centre, table.height - _TOP_THICKNESS)))
        for edge in _create_sides(half_size, _TOP_THICKNESS, table.colour, outward=True)
    ]
    leg = create_box((_LEG_WIDTH, _LEG_WIDTH, table.height - _TOP_THICKNESS), _WOOD_COLOUR)
    return edges + [
        leg.apply_transform(
            create_pose(
                (*(centre + signs * (half_size - _LEG_WIDTH)), (table.height - _TOP_THICKNESS) / 2)
            )
        )
        for signs in np.array(list(product((-1, 1), repeat=2)))
    ]


def create_walls(room: Room) -> list[Mesh]:
    """Return the inward-facing walls and ceiling. The renderer's background serves as the floor."""
    depth, width, height = room.size
    corner = (-depth / 2, -width / 2, height)
    ceiling = create_rectangle(corner, (0, width, 0), (depth, 0, 0), room.wall_colour)
    half_size = np.array([depth, width]) / 2
    # Tilting the normals upwards lights the walls evenly, which approximates indirect light.
    return [
        replace(wall, normals=normalise_vectors(np.add(wall.normals, (0, 0, 5))))
        for wall in (*_create_sides(half_size, height, room.wall_colour, outward=False), ceiling)
    ]


def create_textured_room(room: Room, rng: np.random.Generator) -> list[Mesh]:
    """Return the walls, ceiling and floor of `room` with procedural textures."""
    *sides, ceiling = create_walls(room)
    colour = sample_colour(rng, (0.03, 0.25), (0.65, 0.85))
    sides = [replace(side, texture=create_wall_texture(rng, (512, 256), colour)) for side in sides]
    depth, width, _ = room.size
    texture = create_floor_texture(rng, (768, 768))
    floor = create_rectangle((-depth / 2, -width / 2, 0), (depth, 0, 0), (0, width, 0), texture)
    return [*sides, ceiling, floor]


def create_stand(top: Array) -> list[Mesh]:
    """Return a post from the floor to the point `top`."""
    x, y, height = top
    post = create_cylinder(0.035, max(height, 0.02), _METAL_COLOUR).apply_transform(
        create_pose((x, y, height / 2))
    )
    return [
        post,
        create_cylinder(0.16, 0.02, _METAL_COLOUR).apply_transform(create_pose((x, y, 0.01))),
    ]


def _create_sides(
    half_size: Array, height: float, colour: Sequence[float], outward: bool
) -> list[Mesh]:
    corners = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)]) * (*half_size, 0)
    corners = corners if outward else corners[::-1]
    steps = np.roll(corners, -1, axis=0) - corners
    return [
        create_rectangle(corner, step, (0, 0, height), colour)
        for corner, step in zip(corners, steps, strict=True)
    ]
