"""Computes the pose of every object of a world for one layout."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from avision_ros.records import Array
from avision_ros.simulation.dense_layout import DenseLayout
from avision_ros.simulation.meshes import Mesh, concatenate_vertices
from avision_ros.simulation.poses import create_pose
from avision_ros.simulation.sparse_layout import scatter_objects
from avision_ros.simulation.world import World, WorldObject

_DISTRACTOR = WorldObject.model_construct()  # no position and no orientation


def compute_poses(
    world: World,
    models: Sequence[Sequence[Mesh]],
    rng: Generator,
    displacements: Sequence[tuple[int, Generator]] = (),
) -> list[Array]:
    """Return the 4x4 world pose of each model: as stated, or at a free position on the ground.

    Parameters
    ----------
    world : World
    models : sequence of sequence of Mesh
        Centred on their bounding boxes: those of `world.objects`, then the distractors.
    rng : Generator
    displacements : sequence of (int, Generator)
        The indices of models that are then moved, in this order, to other free positions.

    Raises
    ------
    UserError
        If the models do not fit.
    """
    planner = _PosePlanner(world, models)
    if world.clutter:
        planner.scatter_densely(rng)
    else:
        planner.scatter_sparsely(rng)
    initial_poses = list(planner.poses)
    for index, generator in displacements:
        planner.displace_model(index, generator, initial_poses)
    return planner.poses


class _PosePlanner:
    def __init__(self, world: World, models: Sequence[Sequence[Mesh]]) -> None:
        self._world, self._labelled_count = world, len(world.objects)
        self._items = [*world.objects, *[_DISTRACTOR] * (len(models) - len(world.objects))]
        self._vertices = [concatenate_vertices(model) for model in models]
        self._fixed = [index for index, item in enumerate(self._items) if item.position]
        self._unplaced = [index for index, item in enumerate(self._items) if not item.position]
        self._resting_poses, self.poses = [], []
        for index, item in enumerate(self._items):
            pose = create_pose(orientation=item.orientation or (0, 0, 0))
            pose[2, 3] = world.ground_height - self._transform_vertices(index, pose)[:, 2].min()
            self._resting_poses.append(pose.copy())
            pose[:3, 3] = (*(item.position or (0, 0)), pose[2, 3])[:3]
            self.poses.append(pose)

    def scatter_sparsely(self, rng: Generator) -> None:
        vertices = [self._transform_vertices(*entry) for entry in enumerate(self.poses)]
        unplaced = [
            (vertices[index], self._items[index].orientation is None) for index in self._unplaced
        ]
        transforms = scatter_objects(
            self._world, unplaced, [vertices[index] for index in self._fixed], rng
        )
        for index, transform in zip(self._unplaced, transforms, strict=True):
            self.poses[index] = transform @ self.poses[index]

    def scatter_densely(self, rng: Generator) -> None:
        layout = self._create_layout(self._fixed)
        areas = [np.ptp(points, axis=0)[:2].prod() for points in self._vertices]
        for index in sorted(self._unplaced, key=lambda i: (i >= self._labelled_count, -areas[i])):
            self._place_model(layout, index, rng)

    def displace_model(self, index: int, rng: Generator, initial_poses: Sequence[Array]) -> None:
        layout = self._create_layout([other for other in range(len(self.poses)) if other != index])
        # Vacated positions stay free, so that a restored object finds its own unoccupied.
        for other, pose in enumerate(initial_poses):
            if other == index or pose is not self.poses[other]:
                layout.reserve_footprint(self._transform_vertices(other, pose))
        self._place_model(layout, index, rng, self.poses[index][:2, 3])

    def _transform_vertices(self, index: int, pose: Array) -> Array:
        return self._vertices[index] @ pose[:3, :3].T + pose[:3, 3]

    def _create_layout(self, indices: Sequence[int]) -> DenseLayout:
        layout = DenseLayout(self._world)
        for index in indices:
            vertices = self._transform_vertices(index, self.poses[index])
            layout.add_object(vertices, index < self._labelled_count)
        return layout

    def _place_model(
        self, layout: DenseLayout, index: int, rng: Generator, previous: Array | None = None
    ) -> None:
        resting, can_rotate = self._resting_poses[index], self._items[index].orientation is None
        vertices = self._transform_vertices(index, resting)
        is_labelled = index < self._labelled_count
        transform = layout.place_object(vertices, is_labelled, can_rotate, rng, previous)
        self.poses[index] = transform @ resting
