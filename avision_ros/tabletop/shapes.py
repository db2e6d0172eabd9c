"""The geometry of one object's mask."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from avision_ros.records import Array, Point

_RADIUS_FRACTIONS = np.linspace(0, 1, 12)  # Candidate radii of a tangent circle.


@dataclass(frozen=True, eq=False)
class Shape:
    """A binary mask with a zero border of 1 px, and its geometry in mask pixels."""

    mask: Array
    contour: Array  # N x 2
    moments: dict[str, float]
    distance_map: Array  # Distance to the nearest background pixel.

    @classmethod
    def from_mask(cls, mask: Array) -> Self:
        """Measure a non-empty uint8 `mask` (H, W) that has a zero border of 1 px."""
        contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        distance_map = cv2.distanceTransform(mask, cv2.DIST_L2, cv2.DIST_MASK_5)
        return cls(
            mask, max(contours, key=len)[:, 0], cv2.moments(mask, binaryImage=True), distance_map
        )

    @cached_property
    def area(self) -> float:
        return self.moments["m00"]

    @cached_property
    def centroid(self) -> Point:
        return self.moments["m10"] / self.area, self.moments["m01"] / self.area

    @cached_property
    def invariants(self) -> tuple[float, float]:
        """The paper's A and B: the sum and the difference of the two principal moments."""
        nu20, nu02, nu11 = (self.moments[name] for name in ("nu20", "nu02", "nu11"))
        return nu20 + nu02, math.hypot(nu20 - nu02, 2 * nu11)

    @cached_property
    def angle(self) -> float:
        """The direction of the principal axis, in radians from x towards y."""
        return math.atan2(2 * self.moments["mu11"], self.moments["mu20"] - self.moments["mu02"]) / 2

    @cached_property
    def extent(self) -> tuple[float, float]:
        """The length along the principal axis, and the width across it."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        along, across = np.dot([[cos, sin], [-sin, cos]], self.hull.T).tolist()
        return max(along) - min(along) + 1, max(across) - min(across) + 1

    @cached_property
    def inscribed_circle(self) -> tuple[float, float, float]:
        """The (x, y, radius) of the largest inscribed circle."""
        _, max_distance, _, (x, y) = cv2.minMaxLoc(self.distance_map)
        return x, y, max_distance - 0.5

    @cached_property
    def hull(self) -> Array:
        return cv2.convexHull(self.contour)[:, 0]

    def find_extreme_points(self, directions: Array) -> Array:
        """Return the extreme point of the mask in each of the unit `directions` (N, 2)."""
        projections = directions @ self.hull.T
        max_projections = projections.max(axis=1, keepdims=True)
        is_extreme = (
            projections > max_projections - 1
        )  # Rasterisation flattens curves, so average all points within 1 px of the maximum.
        points = is_extreme @ self.hull / is_extreme.sum(axis=1, keepdims=True)
        return (
            points
            + (max_projections - (points * directions).sum(axis=1, keepdims=True)) * directions
        )

    def fit_tangent_circles(self, extreme_points: Array, directions: Array) -> Array:
        """Return the (x, y, radius) of the largest inscribed circle at each of `extreme_points`."""
        radii = 0.5 + _RADIUS_FRACTIONS * (self.inscribed_circle[2] - 0.5)
        centres = extreme_points[:, None] - radii[:, None] * directions[:, None]
        x, y = centres.astype(np.float32).transpose(2, 0, 1)
        distances = cv2.remap(self.distance_map, x, y, cv2.INTER_LINEAR)
        best = (
            np.arange(len(extreme_points)),
            np.where(distances + 1 > 0.9 * radii, radii, 0).argmax(axis=1),
        )
        return np.column_stack([centres[best], np.minimum(radii[best[1]], distances[best])])
