"""Places objects close together, with a bound on how much of each labelled one is occluded."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from avision_ros.errors import UserError
from avision_ros.records import Array
from avision_ros.simulation.meshes import get_ring_angles
from avision_ros.simulation.mobile_base import generate_base_poses
from avision_ros.simulation.poses import create_look_at_pose, create_pose
from avision_ros.simulation.sparse_layout import (
    EYE_HEIGHT,
    compute_footprint,
    find_extreme_vertices,
    is_overhanging,
)
from avision_ros.simulation.world import World

MAX_OCCLUSION = 0.4  # of a labelled object's convex silhouette, from each viewpoint
MIN_DISPLACEMENT = 0.15  # metres
_VIEWPOINT_COUNT = 25  # odd, so that one is at the initial position of the base
# OpenCV misses some intersections of contours with edges much shorter than 1.
_CONTOUR_SCALE = 1024
_STRICT_ATTEMPT_COUNT = 2000  # after these, the allowed occlusion rises
_MAX_ATTEMPT_COUNT = 6000
_ADJACENT_ATTEMPT_COUNT = 30  # the first attempts for a distractor are next to a labelled object
_ADJACENT_DISTANCES = (0.07, 0.16)  # metres


@dataclass(eq=False)
class _Placement:
    is_labelled: bool
    centre: Array
    footprint: Array
    silhouettes: Array  # viewpoints x points x 2
    bounds: Array  # viewpoints x (min, max) x 2
    depths: Array  # from each viewpoint
    occlusion: Array  # from each viewpoint


class DenseLayout:
    """The objects on the ground of `world`, as seen from positions round its table."""

    def __init__(self, world: World) -> None:
        self._world = world
        *home, height = world.head.position
        is_mobile = world.table and world.clutter
        poses = generate_base_poses(world, _VIEWPOINT_COUNT, None) if is_mobile else [(*home, 0)]
        target = np.array([np.mean(world.scatter.x), np.mean(world.scatter.y), world.ground_height])
        cameras = [
            create_look_at_pose(np.array([x, y, height + EYE_HEIGHT]), target) for x, y, _ in poses
        ]
        self._views = np.linalg.pinv(cameras)
        self._margin = (
            world.scatter.gap / 2 * np.c_[np.cos(get_ring_angles(8)), np.sin(get_ring_angles(8))]
        )
        self._placements: list[_Placement] = []
        self._reserved: list[Array] = []

    def add_object(self, vertices: Array, is_labelled: bool) -> None:
        """Register an object whose `vertices` (N, 3) are already at their world positions."""
        points = find_extreme_vertices(vertices)
        self._try_placement(
            self._project_points(points, self._get_footprint(points), is_labelled), np.inf
        )

    def reserve_footprint(self, vertices: Array) -> None:
        """Keep the ground below `vertices` (N, 3) free."""
        self._reserved.append(compute_footprint(vertices))

    def place_object(
        self,
        vertices: Array,
        is_labelled: bool,
        can_rotate: bool,
        rng: Generator,
        previous: Array | None = None,
    ) -> Array:
        """Register an object at a random free position.

        Parameters
        ----------
        vertices : ndarray, shape (N, 3)
            The object, resting on the ground above the origin.
        is_labelled : bool
            Whether `MAX_OCCLUSION` applies to it.
        can_rotate : bool
            Whether it gets a random yaw.
        rng : Generator
        previous : ndarray, shape (2,), optional
            A position from which it keeps `MIN_DISPLACEMENT`.

        Returns
        -------
        ndarray, shape (4, 4)
            The transform from `vertices` to the world.

        Raises
        ------
        UserError
            If no free position is found.
        """
        world, extremes = self._world, find_extreme_vertices(vertices)
        low, high = np.sort([world.scatter.x, world.scatter.y]).T
        anchors = [other.centre for other in self._placements if other.is_labelled]
        occupied = [*(other.footprint for other in self._placements), *self._reserved]
        for attempt in range(_MAX_ATTEMPT_COUNT):
            position = np.asarray(rng.uniform(low, high))
            if anchors and not is_labelled and attempt < _ADJACENT_ATTEMPT_COUNT:
                bearing, distance = rng.uniform(0, 2 * np.pi), rng.uniform(*_ADJACENT_DISTANCES)
                offset = distance * np.array([np.cos(bearing), np.sin(bearing)])
                position = (anchors[rng.integers(len(anchors))] + offset).clip(low, high)
            yaw = can_rotate * rng.uniform(-np.pi, np.pi)
            if previous is not None and np.linalg.norm(position - previous) < MIN_DISPLACEMENT:
                continue
            if any(cv2.pointPolygonTest(other, position.tolist(), False) > 0 for other in occupied):
                continue
            transform = create_pose((*position, 0), (0, 0, yaw))
            points = extremes @ transform[:3, :3].T + transform[:3, 3]
            if world.table and is_overhanging(world.table, points):
                continue
            footprint = self._get_footprint(points)
            if any(_compute_overlap(footprint, other) > 0 for other in occupied):
                continue
            max_occlusion = MAX_OCCLUSION * max(attempt / _STRICT_ATTEMPT_COUNT, 1)
            if self._try_placement(
                self._project_points(points, footprint, is_labelled), max_occlusion
            ):
                return transform
        raise UserError(
            f"No free position was found in {_MAX_ATTEMPT_COUNT} attempts; widen 'scatter' in the"
            " world file, or reduce the number of distractors or of displaced objects."
        )

    def _get_footprint(self, points: Array) -> Array:
        return compute_footprint((compute_footprint(points) + self._margin).reshape(-1, 2))

    def _project_points(self, points: Array, footprint: Array, is_labelled: bool) -> _Placement:
        local = points @ self._views[:, :3, :3].transpose(0, 2, 1) + self._views[:, None, :3, 3]
        silhouettes = local[..., :2] / np.maximum(local[..., 2:], 0.05)
        bounds = np.stack([silhouettes.min(axis=1), silhouettes.max(axis=1)], axis=1)
        depths = np.linalg.norm(local, axis=2).max(axis=1)
        centre, occlusion = points[:, :2].mean(axis=0), np.zeros(len(depths))
        return _Placement(is_labelled, centre, footprint, silhouettes, bounds, depths, occlusion)

    def _try_placement(self, new: _Placement, max_occlusion: float) -> bool:
        """Register `new` unless it raises an object's occlusion above `max_occlusion`."""
        occlusions: dict[_Placement, Array] = {}
        for other in self._placements:
            for view in _find_overlapping_views(new, other):
                front, back = sorted((new, other), key=lambda each: each.depths[view])
                if back.is_labelled:
                    hulls = [compute_footprint(each.silhouettes[view]) for each in (back, front)]
                    overlap = _compute_overlap(*hulls)
                    occlusion = occlusions.setdefault(back, back.occlusion.copy())
                    occlusion[view] += overlap / max(cv2.contourArea(hulls[0]), 1e-12)
                    if overlap > 0 and occlusion[view] > max_occlusion:
                        return False
        for placement, occlusion in occlusions.items():
            placement.occlusion = occlusion
        self._placements.append(new)
        return True


def _compute_overlap(first: Array, second: Array) -> float:
    """Return the area of the intersection of two convex contours."""
    return (
        cv2.intersectConvexConvex(first * _CONTOUR_SCALE, second * _CONTOUR_SCALE)[0]
        / _CONTOUR_SCALE**2
    )


def _find_overlapping_views(first: _Placement, second: _Placement) -> Sequence[int]:
    low = np.maximum(first.bounds[:, 0], second.bounds[:, 0])
    high = np.minimum(first.bounds[:, 1], second.bounds[:, 1])
    return np.flatnonzero((low < high).all(axis=1)).tolist()
