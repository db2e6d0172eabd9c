"""Saccade target selection, inhibition of return and triangulation, in the base frame."""

import math
from dataclasses import dataclass
from itertools import compress

import numpy as np

from avision_ros.head.camera import compute_angle
from avision_ros.head.gaze_solver import GazeSolver
from avision_ros.head.kinematics import Positions
from avision_ros.head.settings import SaccadeSettings
from avision_ros.records import SECOND, Array

_RAY_NOISE = math.radians(0.7)  # between two observations of one target
_INVERSE_DISTANCE_DEVIATION = 0.6  # relative, between targets
_MAX_MATCH_DEVIATION = 4.0  # standard deviations
_INVERSE_DISTANCE_RANGE = (1 / 50, 1 / 0.15)  # 1/m
_COVERAGE_ANGLE = math.radians(30)  # a direction this far from all recent targets is uncovered
_SEARCH_DIRECTION_COUNT = 96
_MIN_HALF_FIELD_OF_VIEW = math.radians(20)  # stored observations inside it are discarded
_MAX_HISTORY_COUNT = 200
_HISTORY_WEIGHT = 0.3  # the score of a stored observation relative to a visible one


@dataclass(frozen=True, slots=True)
class RayObservation:
    """A ray from the camera to a fixation, with the fixation's angular radius in radians."""

    origin: Array
    direction: Array
    radius: float
    saliency: float
    stamp: int

    def compute_point(self, distance: float) -> Array:
        return self.origin + distance * self.direction

    def find_match(
        self, origin: Array, directions: Array, radii: Array, distance: float
    ) -> tuple[int, float] | None:
        """Match this observation among rays from a new camera position, and triangulate it.

        Parameters
        ----------
        origin : ndarray, shape (3,)
            The new camera position. A neck rotation translates the camera.
        directions : ndarray, shape (N, 3)
            Unit rays from `origin`.
        radii : ndarray, shape (N,)
            Angular radii in radians.
        distance : float
            The prior in metres, which dominates for a short baseline.

        Returns
        -------
        (int, float) or None
            The index of the match and its distance from `origin`; None if no ray matches.
        """
        baseline, prior = self.origin - origin, 1 / distance
        prior_deviation = _INVERSE_DISTANCE_DEVIATION * max(prior, 1.0)
        # A region truncated by the image border changes its radius and centre between views.
        noise = (_RAY_NOISE + np.minimum(np.abs(radii - self.radius), self.radius))[:, None]
        # The ray to the point is parallel to direction + baseline / distance, which is linear in
        # the inverse distance.
        error = np.cross(directions, self.direction + prior * baseline) / noise
        slope = np.cross(directions, baseline) * prior_deviation / noise
        change = -(error * slope).sum(axis=1) / (1 + (slope**2).sum(axis=1))
        cost = ((error + change[:, None] * slope) ** 2).sum(axis=1) + change**2
        cost += 4 * np.log(noise[:, 0] / _RAY_NOISE)  # penalises a different radius
        if cost.min(initial=np.inf) > _MAX_MATCH_DEVIATION**2:
            return None
        best = int(cost.argmin())
        inverse_distance = prior + change[best] * prior_deviation
        return best, 1 / float(np.clip(inverse_distance, *_INVERSE_DISTANCE_RANGE))


@dataclass(frozen=True, slots=True)
class InhibitedRegion:
    """A previous target under inhibition of return."""

    point: tuple[float, float, float]  # in the base frame
    radius: float  # angular, in radians
    strength: float  # decays from 1 to 0


class Inhibition:
    """Inhibition of return."""

    def __init__(self) -> None:
        self._entries: list[tuple[int, Array, float]] = []

    def add_region(self, point: Array, radius: float, now: int, duration: float) -> None:
        self._entries = [entry for entry in self._entries if now - entry[0] < duration * SECOND]
        self._entries.append((now, point, radius))

    def update_last_region(self, point: Array, radius: float) -> None:
        """Move the last region to `point`, and enlarge it to at least `radius`."""
        stamp, _, previous_radius = self._entries[-1]
        self._entries[-1] = stamp, point, max(radius, previous_radius)

    def get_regions(self, now: int, duration: float) -> list[InhibitedRegion]:
        """Return the active regions, with strength 1 - (age / `duration`) ** 4.

        The slow initial decay prevents an immediate return to a dominant target.
        """
        return [
            InhibitedRegion(
                tuple(point.tolist()), radius, 1 - ((now - stamp) / SECOND / duration) ** 4
            )
            for stamp, point, radius in self._entries
            if now - stamp < duration * SECOND
        ]


class TargetSelector:
    """Scores the visible fixations, and stored ones that have left the field of view."""

    def __init__(self) -> None:
        self._history: list[RayObservation] = []

    def select_target(
        self,
        visible: list[RayObservation],
        camera: Array,
        distance: float,
        regions: list[InhibitedRegion],
        settings: SaccadeSettings,
    ) -> RayObservation | None:
        """Return the best candidate by saliency, inhibition and eccentricity, or None."""
        observations = [*visible, *self._history]
        origin = camera[:3, 3]
        directions = np.reshape([s.compute_point(distance) for s in observations], (-1, 3)) - origin
        eccentricity = compute_angle(directions, camera[:3, 2])
        is_visible = np.arange(len(observations)) < len(visible)
        is_retained = is_visible | (eccentricity > _MIN_HALF_FIELD_OF_VIEW)
        self._history = list(compress(observations, is_retained))[:_MAX_HISTORY_COUNT]

        saliency = is_retained * np.array([observation.saliency for observation in observations])
        angles, strengths = _compute_region_angles(regions, origin, directions)
        margins = np.array([observation.radius / 2 for observation in observations])
        is_covered = angles < np.add.outer(margins, [region.radius for region in regions])
        scores = saliency * (1 - (is_covered * strengths).max(axis=1, initial=0))
        scores[scores <= settings.least_interest * saliency.max(initial=0)] = 0
        # Prefers central candidates: those at the border are truncated, which biases their centres.
        scores /= 1 + (eccentricity / math.radians(settings.proximity_degrees)) ** 4
        scores[~is_visible] *= _HISTORY_WEIGHT
        return observations[scores.argmax()] if scores.any() else None

    def prune_history(self, min_stamp: int) -> None:
        self._history = [
            observation for observation in self._history if observation.stamp >= min_stamp
        ]


class SearchPlanner:
    """Selects a reachable gaze direction that has not been in view recently."""

    def __init__(self, solver: GazeSolver) -> None:
        joints = [solver.head.joints[name] for name in solver.names]
        limits = np.clip([(joint.lower, joint.upper) for joint in joints], -math.pi, math.pi)
        fractions = np.random.default_rng(0).uniform(
            0.1, 0.9, (_SEARCH_DIRECTION_COUNT, len(joints))
        )
        self._head = solver.head
        postures = [
            dict(zip(solver.names, row, strict=True))
            for row in (limits[:, 0] + fractions * np.ptp(limits, axis=1)).tolist()
        ]
        # Directions are stored in the mount's frame, since a torso joint rotates all of them.
        self._mount = solver.head.joints[solver.neck_joints[0]].parent
        gaze_directions = np.array([self._head.pose(posture)[:3, 2] for posture in postures])
        self._directions = gaze_directions @ self._head.pose({}, self._mount)[:3, :3]

    def select_direction(self, regions: list[InhibitedRegion], positions: Positions) -> Array:
        """Select the least covered direction, preferring those near the current gaze.

        Parameters
        ----------
        regions : list of InhibitedRegion
            The recently viewed regions.
        positions : mapping of str to float
            The current joint positions, in radians.

        Returns
        -------
        ndarray, shape (3,)
            A unit vector in the base frame.
        """
        camera = self._head.pose(positions)
        directions = self._directions @ self._head.pose(positions, self._mount)[:3, :3].T
        angles, strengths = _compute_region_angles(regions, camera[:3, 3], directions)
        eccentricity = compute_angle(directions, camera[:3, 2])
        coverage = (np.maximum(1 - angles / _COVERAGE_ANGLE, 0) * strengths).max(axis=1, initial=0)
        current_coverage = np.maximum(1 - eccentricity / _COVERAGE_ANGLE, 0)
        return directions[np.argmin(coverage + current_coverage + eccentricity / 10)]


def _compute_region_angles(
    regions: list[InhibitedRegion], origin: Array, directions: Array
) -> tuple[Array, Array]:
    points = np.reshape([region.point for region in regions], (-1, 3))
    strengths = np.array([region.strength for region in regions])
    return compute_angle(directions[:, None], points - origin), strengths
