"""Search coverage of the head's gaze directions, and the utility of a saccade to each."""

import math
from dataclasses import replace

import numpy as np

from avision_ros.explore.view import View, compute_directions, measure_motion, normalize_vectors
from avision_ros.head.kinematics import Head
from avision_ros.records import Array

_GRID_STEP = math.radians(7)
_POSTURE_COUNT = 200
_MIN_REACHED_COSINE = math.cos(math.radians(12))
_IMAGE_MARGIN = 0.1  # Of the image's size; an object nearer the border may be truncated.
_REVISIT_TIME = 60.0  # Seconds over which a searched direction regains its gain.
# Angular spread of the position prior around each known object.
_AZIMUTH_SPREAD, _ELEVATION_SPREAD = math.radians(30), math.radians(5)
_PLANE_SPREAD = 0.2  # Metres; the same prior's spread on a common plane.
_MAX_SCATTER = 0.1  # Scatter of coplanar objects' heights, relative to the camera's height.
_BASE_PRIOR = 0.02  # The prior of a direction far from every known object.
_MAX_BASE_MOTION = 0.15  # Radians or metres; after more, every direction is unsearched.


class Coverage:
    """A grid of directions in the head's base frame. Objects are expected near known ones."""

    def __init__(self, head: Head) -> None:
        azimuth, elevation = np.meshgrid(
            np.arange(-math.pi, math.pi, _GRID_STEP), np.arange(-10, 11) * _GRID_STEP
        )
        grid = compute_directions(azimuth.ravel(), elevation.ravel())
        is_reachable = (grid @ _sample_optical_axes(head).T).max(axis=1) > _MIN_REACHED_COSINE
        self._directions = grid[is_reachable]
        azimuths, self._elevations = azimuth.ravel()[is_reachable], elevation.ravel()[is_reachable]
        horizontal = np.angle(np.exp(1j * np.subtract.outer(azimuths, azimuths)))
        vertical = np.subtract.outer(self._elevations, self._elevations)
        self._offsets = np.abs([horizontal * np.cos(self._elevations), vertical])
        self._search_times = np.full(len(self._directions), -np.inf)
        self._base = np.eye(4)

    def add_view(self, view: View) -> None:
        """Record that `view` has been searched."""
        local = self._to_base_frame(view)
        pixels = local.project_points(local.origin + self._directions)
        self._search_times[local.contains(pixels, _IMAGE_MARGIN)] = view.time

    def add_attempt(self, view: View, point: Array) -> None:
        """Record that the head has turned as near to `point` as it can."""
        self._to_base_frame(view)
        direction = normalize_vectors(point - view.origin) @ self._base[:3, :3]
        self._search_times[self._directions @ direction > _MIN_REACHED_COSINE] = view.time

    def select_direction(self, view: View, points: Array, since: float) -> tuple[Array, float]:
        """Select the gaze direction whose view would cover the most unsearched area.

        Parameters
        ----------
        view : View
        points : ndarray, shape (N, 3)
            The known objects, in metres in the fixed frame.
        since : float
            A `View.time` in seconds. A direction last searched before it counts as unsearched.

        Returns
        -------
        direction : ndarray, shape (3,)
            A unit vector in the fixed frame.
        utility : float
            From 0 to about 1.
        """
        if not len(self._directions):
            return view.rotation[:, 2], 0.0
        local, rotation = self._to_base_frame(view), self._base[:3, :3]
        ages = np.minimum((view.time - self._search_times) / _REVISIT_TIME, 1)
        known = (np.reshape(points, (-1, 3)) - view.origin) @ rotation
        gains = np.where(self._search_times < since, 1.0, ages**2) * self._compute_prior(known)
        width, height = view.size
        edges = view.compute_rays([(0, height / 2), (width / 2, 0)])
        half_angles = np.maximum(view.compute_eccentricity(view.origin + edges), _GRID_STEP)
        eccentricities = (self._offsets / half_angles[:, None, None]).max(axis=0)
        visibility = np.maximum(1 - (eccentricities / (1 - _IMAGE_MARGIN)) ** 4, 0)
        amplitudes = local.compute_eccentricity(local.origin + self._directions)
        utilities = visibility @ gains / visibility.sum(axis=1).max() / (1 + amplitudes / math.tau)
        return rotation @ self._directions[utilities.argmax()], float(utilities.max())

    def _to_base_frame(self, view: View) -> View:
        base = view.pose.base
        if base is not None and max(measure_motion(base, self._base)) > _MAX_BASE_MOTION:
            self._base = base
            self._search_times[:] = -np.inf
        camera = np.linalg.solve(self._base, view.pose.camera)
        return replace(view, pose=replace(view.pose, camera=camera))

    def _compute_prior(self, offsets: Array) -> Array:
        """Near the known objects at `offsets` (N, 3): in direction, or on their common plane."""
        if not len(offsets):
            return np.full(len(self._directions), _BASE_PRIOR)
        height = -float(np.median(offsets[:, 2]))
        if len(offsets) > 2 and np.median(np.abs(offsets[:, 2] + height)) < _MAX_SCATTER * height:
            hits = self._directions * (height / np.maximum(-self._directions[:, 2:], 1e-3))
            distances = np.linalg.norm(hits[:, None] - offsets, axis=2).min(axis=1)
            return _BASE_PRIOR + np.exp(-((distances / _PLANE_SPREAD) ** 2) / 2)
        known = normalize_vectors(offsets)
        elevations = np.arcsin(known[:, 2])
        spread = math.hypot(elevations.std(), _ELEVATION_SPREAD)
        vertical = (self._elevations - np.median(elevations)) / spread
        cosines = np.clip((self._directions @ known.T).max(axis=1), -1, 1)
        return _BASE_PRIOR + np.exp(
            -((np.arccos(cosines) / _AZIMUTH_SPREAD) ** 2 + vertical**2) / 2
        )


def _sample_optical_axes(head: Head) -> Array:
    joints = [j for j in head.get_chain() if j.name in head.joints and not j.mimic]
    limits = np.clip([(joint.lower, joint.upper) for joint in joints], -math.pi, math.pi)
    lower, upper = limits.reshape(-1, 2).T
    postures = np.random.default_rng(0).uniform(lower, upper, (_POSTURE_COUNT, len(joints)))
    names = [joint.name for joint in joints]
    return np.array([head.pose(dict(zip(names, row, strict=True)))[:3, 2] for row in postures])
