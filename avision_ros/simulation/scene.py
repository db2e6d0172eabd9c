"""The meshes and ground-truth poses of a world, for one seed."""

from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np

from avision_ros.errors import UserError
from avision_ros.records import Array
from avision_ros.settings import format_unknown_name
from avision_ros.simulation import furniture
from avision_ros.simulation.clutter_textures import create_table_texture
from avision_ros.simulation.distractors import create_distractor
from avision_ros.simulation.lighting import bake_highlight, get_top_size
from avision_ros.simulation.mesh_files import read_object
from avision_ros.simulation.meshes import Mesh, concatenate_vertices, to_texture
from avision_ros.simulation.panorama import create_panorama_sphere
from avision_ros.simulation.placement import compute_poses
from avision_ros.simulation.poses import create_pose, to_quaternion
from avision_ros.simulation.rasteriser import Rasteriser
from avision_ros.simulation.renderer import PyBulletRenderer
from avision_ros.simulation.settings import SimulatorSettings
from avision_ros.simulation.shapes import generate_shape
from avision_ros.simulation.sparse_layout import find_slide_range
from avision_ros.simulation.world import Light, World, WorldObject

_CLUTTER_STREAM, _DISPLACEMENT_STREAM = 1, 2  # distinguish the random streams of one seed


@dataclass(frozen=True)
class ObjectTruth:
    """An object's oriented bounding box, in metres in the head's base frame."""

    name: str
    centre: tuple[float, ...]  # x, y, z
    size: tuple[float, ...]  # along its own axes; a generated shape lies along x
    orientation: tuple[float, ...]  # quaternion: x, y, z, w
    position: tuple[float, ...] = ()  # of the centre, in the world frame


@dataclass(frozen=True, eq=False)
class ColouredTriangles:
    """A triangle list for visualisation. Each three consecutive rows are one triangle."""

    name: str
    points: Array  # x, y, z
    colours: Array  # RGB, 0 to 1

    @classmethod
    def from_meshes(cls, name: str, meshes: list[Mesh], transform: Array) -> Self:
        """Return the triangles of `meshes` after the 4x4 `transform`."""
        points = [mesh.apply_transform(transform).vertices[mesh.faces.ravel()] for mesh in meshes]
        colours = [mesh.get_vertex_colours()[mesh.faces.ravel()] for mesh in meshes]
        return cls(name, np.concatenate(points), np.concatenate(colours).clip(0, 1))


class Scene:
    """The geometry of a world.

    Parameters
    ----------
    world : World
    directory : Path
        The base of the relative paths in `world`.
    settings : SimulatorSettings
        Supplies the seed and the arrangement.

    Attributes
    ----------
    objects : list of list of Mesh
        Each object's meshes in the world frame, in the order of `truths`.
    labelled_count : int
        The number of labelled objects; the distractors follow them.
    moving_index : int or None
        The sliding object, which is translated by `slide_offset` from its meshes.
    displacements : dict of int to ndarray
        The 4x4 transforms of the objects under rigid-body dynamics, by index.
    base, home : ndarray, shape (4, 4)
        The current pose of the head's root link, and its pose in the world file.
    """

    def __init__(self, world: World, directory: Path, settings: SimulatorSettings) -> None:
        world, yaw_offset, mirrored = _apply_variation(world, settings.seed)
        self.world = world
        self.has_rasteriser = bool(world.clutter or settings.arm)
        self.base = self.home = create_pose(world.head.position, (0, 0, world.head.yaw))
        *streams, self._first_layout = np.random.SeedSequence(settings.seed).spawn(
            len(world.objects) + 1
        )
        self._models = [
            _create_model(item, directory, np.random.default_rng(stream))
            for item, stream in zip(world.objects, streams, strict=True)
        ]
        self._names = [item.label for item in world.objects]
        self._table_texture: Array | None = None
        table, room = world.table, furniture.create_walls(world.room)
        if world.clutter:
            rng = np.random.default_rng([settings.seed, 0, _CLUTTER_STREAM])
            room = furniture.create_textured_room(world.room, rng)
            if table:
                self._table_texture = create_table_texture(rng, get_top_size(table))
                colour = tuple(self._table_texture.mean(axis=(0, 1)).tolist())
                table = table.model_copy(update={"colour": colour})
            for index in range(world.clutter.distractors):
                name, meshes = create_distractor(index, rng)
                self._names.append(name)
                self._models.append(_centre_meshes(meshes))
        self._table = furniture.create_table_frame(table) if table else []
        self.surroundings = [*self._table, *room]
        if world.panorama:
            file = world.panorama.file and directory / world.panorama.file.expanduser()
            sphere_pose = create_pose(world.head.position, (0, 0, yaw_offset))
            self.surroundings = [
                *self._table,
                create_panorama_sphere(file, mirrored).apply_transform(sphere_pose),
            ]
        self.arrange_objects(settings)

    def arrange_objects(self, settings: SimulatorSettings) -> None:
        """Apply `settings.arrangement`. A UserError changes nothing."""
        world, names = self.world, [item.label for item in self.world.objects]
        for name in filter(None, (*settings.absent, *settings.displaced, settings.moving)):
            if name not in names:
                raise UserError(format_unknown_name("object", name, names))
        layout_seed = [settings.seed, settings.layout]
        rng = np.random.default_rng(layout_seed if settings.layout else self._first_layout)
        displacements = [
            (index, np.random.default_rng([*layout_seed, _DISPLACEMENT_STREAM, index]))
            for name in settings.displaced
            for index in range(len(names))
            if names[index] == name
        ]
        poses = compute_poses(world, self._models, rng, displacements)
        entries = zip(self._names, self._models, poses, strict=True)
        placed = [entry for entry in entries if entry[0] not in settings.absent]
        self.labelled_count = sum(name not in settings.absent for name in names)
        self.objects = [[mesh.apply_transform(pose) for mesh in model] for _, model, pose in placed]
        self._boxes = [
            (name, tuple(np.ptp(concatenate_vertices(model), axis=0).tolist()), pose)
            for name, model, pose in placed
        ]
        self.moving_index = next((i for i, t in enumerate(placed) if t[0] == settings.moving), None)
        self.slide_offset = np.zeros(3)
        self.displacements: dict[int, Array] = {}
        static = [meshes for index, meshes in enumerate(self.objects) if index != self.moving_index]
        if self.moving_index is not None:
            moving_vertices = concatenate_vertices(self.objects[self.moving_index])
            self._slide_range = find_slide_range(
                world, moving_vertices, [concatenate_vertices(meshes) for meshes in static]
            )
            self._slide_distance = float(np.linalg.norm(self._slide_range[0]))
        self.table_top: Mesh | None = None
        if world.table:
            self.table_top = furniture.create_table_top(
                world.table, world.light, [*chain.from_iterable(static)], self._table_texture
            )

    @property
    def truths(self) -> list[ObjectTruth]:
        """The current bounding box of each object."""
        to_base, transforms, truths = np.linalg.inv(self.base), self.get_transforms(), []
        for index, (name, size, resting) in enumerate(self._boxes):
            pose = transforms[index] @ resting if index in transforms else resting
            local = to_base @ pose
            centre, position = (tuple(each[:3, 3].tolist()) for each in (local, pose))
            truths.append(ObjectTruth(name, centre, size, to_quaternion(local), position))
        return truths

    def get_transforms(self) -> dict[int, Array]:
        """Return the 4x4 transform from its meshes of each object that has moved, by index."""
        sliding = (
            {} if self.moving_index is None else {self.moving_index: create_pose(self.slide_offset)}
        )
        return self.displacements | sliding

    def get_bodies(self) -> list[tuple[list[Mesh], Array]]:
        """Return each object's meshes and the 4x4 pose of its bounding box, as arranged."""
        return [(meshes, box[2]) for meshes, box in zip(self.objects, self._boxes, strict=True)]

    def create_renderer(
        self, light: Light, table_top: Mesh | None = None
    ) -> PyBulletRenderer | Rasteriser:
        """Return an empty renderer. PyBullet's is too slow for clutter or an arm."""
        renderer = Rasteriser if self.has_rasteriser else PyBulletRenderer
        return renderer(light, self.world.room.floor_colour, table_top)

    def advance_slide(self, distance: float) -> None:
        """Advance the sliding object by `distance` metres, reversing at the ends of its range."""
        start, end = self._slide_range
        if length := float(np.linalg.norm(end - start)):
            self._slide_distance = (self._slide_distance + distance) % (2 * length)
            self.slide_offset = end - (end - start) * abs(self._slide_distance / length - 1)

    def bake_highlights(self, viewpoint: Array) -> list[list[Mesh]]:
        """Return `objects` with the specular highlights for `viewpoint`, in the world frame."""
        light = self.world.light
        return [
            [bake_highlight(mesh, light, viewpoint) for mesh in meshes] for meshes in self.objects
        ]

    def get_triangles(self, in_world: bool = False) -> list[ColouredTriangles]:
        """Return the objects in the order of `truths`, then the table; in base or world frame."""
        named = [
            (truth.name, meshes) for truth, meshes in zip(self.truths, self.objects, strict=True)
        ]
        for index, transform in self.get_transforms().items():
            name, meshes = named[index]
            named[index] = name, [mesh.apply_transform(transform) for mesh in meshes]
        if self.table_top:
            named.append(("table", [self.table_top, *self._table]))
        to_frame = np.eye(4) if in_world else np.linalg.inv(self.base)
        return [ColouredTriangles.from_meshes(name, meshes, to_frame) for name, meshes in named]


def _apply_variation(world: World, seed: int) -> tuple[World, float, bool]:
    """Return the world with only the object for `seed`, the yaw offset and the mirror flag."""
    if not (variation := world.variation):
        return world, 0.0, False
    # A Kronecker sequence: consecutive seeds cover each range evenly.
    scale, yaw_offset, mirror_sample = ((seed * np.sqrt([2, 3, 6]) + 0.5) % 1 * 2 - 1).tolist()
    scale, yaw_offset = 1 + scale * variation.scale, yaw_offset * variation.turn
    if world.objects:
        item = world.objects[seed % len(world.objects)]
        roll, pitch, yaw = item.orientation or (0.0, 0.0, 0.0)
        changes = {"scale": item.scale * scale, "orientation": (roll, pitch, yaw + yaw_offset)}
        world = world.model_copy(update={"objects": (item.model_copy(update=changes),)})
    return world, yaw_offset, variation.mirror and mirror_sample < 0


def _create_model(item: WorldObject, directory: Path, rng: np.random.Generator) -> list[Mesh]:
    """Return the meshes of `item`, centred on their bounding box."""
    meshes = (
        read_object(directory / item.file.expanduser())
        if item.file
        else generate_shape(item.shape, rng)
    )
    if item.colour:
        meshes = [replace(mesh, texture=to_texture(item.colour)) for mesh in meshes]
    return [mesh.apply_scale(item.scale) for mesh in _centre_meshes(meshes)]


def _centre_meshes(meshes: list[Mesh]) -> list[Mesh]:
    vertices = concatenate_vertices(meshes)
    centring = create_pose(-(vertices.min(axis=0) + vertices.max(axis=0)) / 2)
    return [mesh.apply_transform(centring) for mesh in meshes]
