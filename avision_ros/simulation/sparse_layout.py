"""Random placement of objects on the table without contact or occlusion."""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from avision_ros.errors import UserError
from avision_ros.records import Array
from avision_ros.simulation.meshes import get_ring_angles
from avision_ros.simulation.poses import create_pose
from avision_ros.simulation.world import Table, World

EYE_HEIGHT = 0.06  # metres above the base; constant, so that the layout is independent of the head
_MAX_RESTART_COUNT = 30
_MAX_ATTEMPT_COUNT = 150  # per object and restart
_SLIDE_DISTANCES = np.linspace(0, 0.25, 26)  # metres from a sliding object's initial position


def scatter_objects(
    world: World,
    unplaced: Sequence[tuple[Array, bool]],
    fixed: Sequence[Array],
    rng: np.random.Generator,
) -> list[Array]:
    """Sample a free pose on the ground for each object.

    Parameters
    ----------
    world : World
    unplaced : sequence of (ndarray, bool)
        The vertices (N, 3) of each object resting above the origin, and whether its yaw is free.
    fixed : sequence of ndarray
        The vertices of the objects that are already placed.
    rng : Generator

    Returns
    -------
    list of ndarray, shape (4, 4)
        A transform for each of `unplaced`.

    Raises
    ------
    UserError
        If the objects do not fit.
    """
    extreme_vertices = [find_extreme_vertices(vertices) for vertices, _ in unplaced]
    largest_first = np.argsort(
        [-np.ptp(extremes, axis=0)[:2].prod() for extremes in extreme_vertices]
    )
    obstacles = [
        _compute_reserved_region(world, find_extreme_vertices(vertices)) for vertices in fixed
    ]
    for _ in range(_MAX_RESTART_COUNT):
        occupied, transforms = list(obstacles), {}
        for index in largest_first:
            placement = _sample_free_pose(
                world, extreme_vertices[index], unplaced[index][1], occupied, rng
            )
            if placement is None:
                break
            transforms[index], region = placement
            occupied.append(region)
        else:
            return [transforms[index] for index in range(len(unplaced))]
    raise UserError(
        "The objects do not fit on the table; widen 'scatter' in the world file, reduce its 'gap',"
        " or give them a smaller 'scale' (files are read in metres)."
    )


def find_slide_range(world: World, vertices: Array, others: Sequence[Array]) -> tuple[Array, Array]:
    """Return the two end offsets of the collision-free path that appears longest to the head."""
    extremes = find_extreme_vertices(vertices)
    obstacles = [compute_footprint(find_extreme_vertices(other)) for other in others]

    def find_endpoint(direction: Array) -> Array:
        for last, distance in pairwise(_SLIDE_DISTANCES):
            points = extremes + distance * direction
            is_colliding = any(
                cv2.intersectConvexConvex(compute_footprint(points), o)[0] > 0 for o in obstacles
            )
            if is_colliding or (world.table and is_overhanging(world.table, points)):
                return last * direction
        return _SLIDE_DISTANCES[-1] * direction

    directions = [
        np.array([np.cos(azimuth), np.sin(azimuth), 0]) for azimuth in get_ring_angles(24)[:12]
    ]
    line_of_sight = extremes.mean(axis=0) - world.head.position
    return max(
        ((find_endpoint(-direction), find_endpoint(direction)) for direction in directions),
        key=lambda ends: float(np.linalg.norm(np.cross(ends[1] - ends[0], line_of_sight))),
    )


def compute_footprint(points: Array) -> Array:
    """Return the convex hull of the x and y of `points`, as an OpenCV contour."""
    return cv2.convexHull(points[:, :2].astype(np.float32))


def _sample_free_pose(
    world: World,
    extremes: Array,
    can_rotate: bool,
    occupied: Sequence[Array],
    rng: np.random.Generator,
) -> tuple[Array, Array] | None:
    """Return a random transform that avoids `occupied`, and the region that it reserves."""
    for _ in range(_MAX_ATTEMPT_COUNT):
        x, y = (rng.uniform(min(ends), max(ends)) for ends in (world.scatter.x, world.scatter.y))
        if any(cv2.pointPolygonTest(other, (x, y), False) > 0 for other in occupied):
            continue
        transform = create_pose((x, y, 0), (0, 0, can_rotate * rng.uniform(-np.pi, np.pi)))
        points = extremes @ transform[:3, :3].T + transform[:3, 3]
        if world.table and is_overhanging(world.table, points):
            continue
        region = _compute_reserved_region(world, points)
        if not any(cv2.intersectConvexConvex(region, other)[0] > 0 for other in occupied):
            return transform, region
    return None


def is_overhanging(table: Table, points: Array) -> bool:
    """Return whether any of `points` is beyond the edge of `table`."""
    return bool((np.abs(points[:, :2] - table.centre) > np.array(table.size) / 2).any())


def find_extreme_vertices(vertices: Array) -> Array:
    """Return the extreme vertices in a fixed set of horizontal and upward directions."""
    azimuth = get_ring_angles(24)[:-1]
    directions = [
        np.c_[np.cos(azimuth), np.sin(azimuth), np.full_like(azimuth, up)] for up in (0, 0.5, 1.5)
    ]
    return vertices[
        np.unique([np.argmax(vertices @ direction) for direction in np.concatenate(directions)])
    ]


def _compute_reserved_region(world: World, points: Array) -> Array:
    """Return the convex ground region that an object covers or occludes, plus half the gap."""
    eye = np.add(world.head.position, (0, 0, EYE_HEIGHT))
    heights = (points[:, 2:] - world.ground_height) / max(eye[2] - world.ground_height, 1e-3)
    occluded = eye[:2] + (points[:, :2] - eye[:2]) / (1 - heights.clip(0, 0.5))
    hull = compute_footprint(np.concatenate([points[:, :2], occluded]))
    margin = world.scatter.gap / 2 * np.c_[np.cos(get_ring_angles(8)), np.sin(get_ring_angles(8))]
    return cv2.convexHull((hull + margin).reshape(-1, 2).astype(np.float32))
