"""An object's position and its covariance, from depth or by triangulation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from avision_ros.explore.view import create_tangent_axes, normalize_vectors
from avision_ros.head.camera import compute_angle
from avision_ros.records import Array

_PRIOR_SPREAD, _TABLE_PRIOR_SPREAD = 0.4, 0.2  # Relative standard deviations of inverse distance.
_MIN_TABLE_DEPRESSION = math.sin(math.radians(12))
_INVERSE_DISTANCE_RANGE = (1 / 50, 1 / 0.1)  # 1/m
_MIN_BASELINE = 0.004  # Metres; closer rays share their error.
_MAX_RAY_COUNT = 16
_REWEIGHTING_COUNT = 3
_MIN_DEVIATION = 0.01  # Metres, for the error of calibration and poses.
_MAX_LOCALIZED_SPREAD = 0.12  # The standard deviation over the distance.


class Ray(NamedTuple):
    """A line of sight. `distance` is in metres, and None without depth; `noise` is in radians."""

    origin: Array
    direction: Array
    noise: float
    distance: float | None = None


class DistancePrior(NamedTuple):
    """The expected distance in metres, and the relative standard deviation of its inverse."""

    distance: float
    spread: float = _PRIOR_SPREAD


@dataclass(frozen=True, eq=False)
class Position:
    """A point (3,) in metres with its covariance (3, 3), and the rays that it was fitted to."""

    point: Array
    covariance: Array
    rays: tuple[Ray, ...]

    @classmethod
    def fit(cls, rays: Sequence[Ray], prior: DistancePrior) -> Self:
        """Average the `rays` that have a distance or, if none has, triangulate them all."""
        ranged = [ray for ray in rays if ray.distance is not None]
        point, covariance = _compute_average(ranged) if ranged else _triangulate_rays(rays, prior)
        return cls(point, covariance + _MIN_DEVIATION**2 * np.eye(3), tuple(rays))

    @property
    def has_depth(self) -> bool:
        return any(ray.distance is not None for ray in self.rays)

    @cached_property
    def uncertainty(self) -> float:
        """The largest standard deviation in any direction, in metres."""
        return math.sqrt(np.linalg.eigvalsh(self.covariance)[-1])

    @cached_property
    def is_localized(self) -> bool:
        """Whether depth or parallax has measured the distance."""
        distance = math.dist(self.point, self.rays[-1].origin)
        return self.has_depth or self.uncertainty < _MAX_LOCALIZED_SPREAD * distance

    def add_ray(self, ray: Ray, prior: DistancePrior) -> "Position":
        """Return the fit with `ray`, which replaces any less precise one from the same origin."""
        others = [
            other
            for other in self.rays
            if math.dist(other.origin, ray.origin) > _MIN_BASELINE
            or other.noise < ray.noise / 2
            or (other.distance is not None and ray.distance is None)
        ]
        if len(others) >= _MAX_RAY_COUNT:  # Drop the ray that adds least baseline for its noise.
            origins = np.array([other.origin for other in others])
            gaps = np.sort(np.linalg.norm(origins[:, None] - origins, axis=2))[:, 1]
            del others[int(np.argmin(gaps / [other.noise for other in others]))]
        return Position.fit([*others, ray], prior)

    def compute_discrepancy(self, ray: Ray, tolerance: float) -> float:
        """Return how far `ray` misses the point; 1 is three deviations plus `tolerance` metres."""
        if ray.distance is not None:
            offset = ray.origin + ray.distance * ray.direction - self.point
            gate = 9 * self.covariance + tolerance**2 * np.eye(3)
            return math.sqrt(offset @ np.linalg.solve(gate, offset))
        # The angle to the nearest point of the covariance's major axis, which is the line of sight.
        variances, axes = np.linalg.eigh(self.covariance)
        distance = math.dist(self.point, self.rays[-1].origin)
        axis = axes[:, 2] * np.sign(axes[:, 2] @ (self.point - self.rays[-1].origin))
        steps = np.maximum(np.linspace(-3, 3, 25) * math.sqrt(variances[2]), -0.6 * distance)
        angle = compute_angle(self.point + steps[:, None] * axis - ray.origin, ray.direction).min()
        miss = float(angle) * math.dist(self.point, ray.origin)
        return miss / math.sqrt(9 * variances[1] + tolerance**2)


def estimate_distance(
    known_points: Array, origin: Array, direction: Array, default_distance: float
) -> DistancePrior:
    """Predict a new object's distance from `known_points` (N, 3), which often share a table."""
    if not len(known_points):
        return DistancePrior(default_distance)
    offsets = known_points - origin
    typical = float(np.median(np.linalg.norm(offsets, axis=1)))
    height = -float(np.median(offsets[:, 2]))
    scatter = float(np.median(np.abs(offsets[:, 2] + height)))
    is_table = height > _MIN_TABLE_DEPRESSION * typical and scatter < _TABLE_PRIOR_SPREAD * height
    if is_table and direction[2] < -height / typical / 2:
        spread = _TABLE_PRIOR_SPREAD if len(offsets) > 3 else _PRIOR_SPREAD
        return DistancePrior(-height / float(direction[2]), spread)
    return DistancePrior(typical)


def _compute_average(rays: Sequence[Ray]) -> tuple[Array, Array]:
    """A robust mean. The covariance is the scatter, as every view sees another surface."""
    points = np.array([ray.origin + (ray.distance or 0.0) * ray.direction for ray in rays])
    variances = np.array([(ray.noise * (ray.distance or 0.0)) ** 2 for ray in rays])
    weights = 1 / variances
    for _ in range(_REWEIGHTING_COUNT):
        offsets = points - weights @ points / weights.sum()
        weights = 1 / (variances + (offsets**2).sum(axis=1))
    weights /= weights.sum()
    return weights @ points, offsets.T * weights @ offsets + variances.min() * np.eye(3)


def _triangulate_rays(rays: Sequence[Ray], prior: DistancePrior) -> tuple[Array, Array]:
    """Solve for inverse distance along the newest ray, which stays linear with no baseline."""
    origin, direction = rays[-1].origin, rays[-1].direction
    origins, directions = np.array([ray[:2] for ray in rays]).swapaxes(0, 1)
    noises = np.array([ray.noise for ray in rays])
    # Each ray is parallel to direction + lateral offsets + inverse distance * baseline.
    axes = create_tangent_axes(direction)
    terms = np.empty((len(rays), 4, 3))
    terms[:, 0], terms[:, 1:3], terms[:, 3] = direction, axes, origin - origins
    residuals = terms - (terms @ directions[:, :, None]) * directions[:, None]
    products = residuals @ residuals.swapaxes(1, 2) / noises[:, None, None] ** 2
    precision = (prior.spread * max(1 / prior.distance, 1.0)) ** -2
    weights = np.ones(len(rays))
    for _ in range(_REWEIGHTING_COUNT):
        total = np.tensordot(weights, products, 1)
        covariance = np.linalg.inv(total[1:, 1:] + np.diag([0, 0, precision]))
        solution = covariance @ ((0, 0, precision / prior.distance) - total[0, 1:])
        factors = np.append(1, solution)
        weights = 1 / (1 + products @ factors @ factors / 4)
    distance = 1 / float(np.clip(solution[2], *_INVERSE_DISTANCE_RANGE))
    jacobian = np.column_stack([*(distance * axes), -(distance**2) * direction])
    point = origin + distance * normalize_vectors(direction + solution[:2] @ axes)
    return point, jacobian @ covariance @ jacobian.T
