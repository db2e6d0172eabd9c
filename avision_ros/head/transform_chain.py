"""The path from a frame to the root of its TF tree at one time, with late transforms predicted."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from avision_ros.head.transform_buffer import TransformLookup, interpolate_transform
from avision_ros.records import SECOND, Array, Transform

_MAX_EXTRAPOLATION = SECOND // 5
_VELOCITY_INTERVAL = SECOND // 10
_TIMEOUT = 5 * SECOND  # A transform that is this late is treated as absent.
_MAX_REST_SPEED = 0.002  # Metres and radians a second.


class Coverage(IntEnum):
    """How well the samples of a transform cover a time, from best to worst."""

    MEASURED = 0
    EXTRAPOLATED = 1
    MISSING = 2


@dataclass(frozen=True, eq=False)
class Link:
    """The pose of a chain's first frame in another frame.

    Attributes
    ----------
    matrix : ndarray, shape (4, 4)
    coverage : Coverage
        The worst among the transforms between the two frames.
    is_static : bool
        Whether all of those are static.
    """

    matrix: Array
    coverage: Coverage = Coverage.MEASURED
    is_static: bool = True

    def extend(self, parent: "Link") -> "Link":
        """Return this pose in the next frame, in which this link's frame has the pose `parent`."""
        return Link(
            parent.matrix @ self.matrix,
            max(self.coverage, parent.coverage),
            self.is_static and parent.is_static,
        )

    def invert(self) -> "Link":
        """Return the pose of the other frame in the first."""
        return replace(self, matrix=np.linalg.inv(self.matrix))


type Edge = tuple[str, Link]  # A frame's parent, and its pose in that.
type Chain = dict[str, Link]  # The pose of the first frame in itself and in each ancestor.


def get_base_name(frame: str) -> str:
    """Return the name of `frame` without a robot's prefix."""
    return frame.rpartition("/")[2]


def is_world_frame(frame: str) -> bool:
    """Return whether `frame` is conventionally fixed in the world (REP 105)."""
    return get_base_name(frame) in ("map", "odom", "world", "earth")


def get_edge(lookup: TransformLookup, child: str, time: int) -> Edge | None:
    """Look up one TF edge, extrapolating a late transform at constant velocity.

    Parameters
    ----------
    lookup : TransformLookup
    child : str
        The child frame.
    time : int
        In nanoseconds.

    Returns
    -------
    (str, Link) or None
        The parent frame, and the pose of `child` in it. None if `child` has no parent, or its
        transform has timed out.
    """
    nearest = lookup.get_transform(child, time)
    if nearest is None:
        return None
    gap = abs(time - nearest.stamp)
    # A localisation's correction of the odometry stays valid until the next one.
    is_correction = "odom" in get_base_name(child)
    if nearest.is_static or is_correction or not gap:
        return nearest.parent, Link(nearest.matrix, is_static=nearest.is_static)
    if gap > _TIMEOUT:
        return None
    direction = 1 if nearest.stamp > time else -1
    other = lookup.get_transform(child, nearest.stamp + direction * _VELOCITY_INTERVAL) or nearest
    if _compute_speed(other, nearest) < _MAX_REST_SPEED:
        return nearest.parent, Link(nearest.matrix, is_static=False)
    if gap > _MAX_EXTRAPOLATION:
        return nearest.parent, Link(nearest.matrix, Coverage.MISSING, is_static=False)
    if other.stamp != nearest.stamp:
        nearest = interpolate_transform(other, nearest, time)
    return nearest.parent, Link(nearest.matrix, Coverage.EXTRAPOLATED, is_static=False)


def trace_chain(frame: str, get_parent: Callable[[str], Edge | None]) -> Chain:
    """Return the pose of `frame` in itself and in each of its ancestors, the root last."""
    chain = {frame: Link(np.eye(4))}
    while (edge := get_parent(frame)) and edge[0] not in chain:
        chain[edge[0]] = chain[frame].extend(edge[1])
        frame = edge[0]
    return chain


def connect_chains(source: Chain, target: Chain) -> Link | None:
    """Return the pose of `source`'s first frame in `target`'s; None if they share no ancestor."""
    ancestor = next((frame for frame in source if frame in target), None)
    return None if ancestor is None else source[ancestor].extend(target[ancestor].invert())


def _compute_speed(first: Transform, second: Transform) -> float:
    if first.stamp == second.stamp:
        return math.inf
    return np.abs(first.matrix - second.matrix).max() * SECOND / abs(first.stamp - second.stamp)
