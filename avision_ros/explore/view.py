"""A frame with its camera pose, and the geometry between its pixels and the fixed frame."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import ArrayLike

from avision_ros.explore.settings import ExploreSettings
from avision_ros.head.camera import compute_angle, project, rays
from avision_ros.head.pose_source import CameraPose
from avision_ros.io.calibration import Calibration
from avision_ros.records import Array, Frame, Image

_MIN_PYRAMID_SIDE = 120


@dataclass(frozen=True, eq=False)
class View:
    """One frame as the tracker sees it.

    Attributes
    ----------
    time : float
        Seconds. It increases even where the stamps do not.
    speed : float
        The image motion that the camera's own motion causes, in radians a second.
    """

    frame: Frame
    time: float
    calibration: Calibration
    pose: CameraPose
    speed: float = 0.0
    settings: ExploreSettings = field(default_factory=ExploreSettings)

    @property
    def image(self) -> Image:
        return self.frame.image

    @property
    def size(self) -> Array:
        """The image's width and height."""
        return np.array(self.image.shape[1::-1])

    @property
    def origin(self) -> Array:
        """The camera's position."""
        return self.pose.camera[:3, 3]

    @property
    def rotation(self) -> Array:
        return self.pose.camera[:3, :3]

    @property
    def is_steady(self) -> bool:
        """Whether the camera is slow enough for a failed match to be evidence of absence."""
        return self.pose.is_still and math.degrees(self.speed) < self.settings.max_steady_speed

    @cached_property
    def pyramid(self) -> list[Image]:
        """The image, and its successive halvings."""
        levels = [self.image]
        while min(levels[-1].shape[:2]) >= 2 * _MIN_PYRAMID_SIDE:
            levels.append(cv2.pyrDown(levels[-1]))
        return levels

    @cached_property
    def grey(self) -> Array:
        """A grey image of at most about 500 pixels across, for optical flow."""
        return cv2.cvtColor(self.pyramid[max(len(self.pyramid) - 2, 0)], cv2.COLOR_BGR2GRAY)

    def compute_rays(self, pixels: ArrayLike) -> Array:
        """Return the unit vectors (N, 3), in the fixed frame, through `pixels` (N, 2)."""
        return rays(self.calibration, pixels) @ self.rotation.T

    def project_points(self, points: ArrayLike) -> Array:
        """Return the pixels (N, 2) of `points` (N, 3); NaN for those that the lens cannot see."""
        return project(self.calibration, (np.asarray(points) - self.origin) @ self.rotation)

    def contains(self, pixels: Array, margin: float = 0.0) -> Array:
        """Return whether each pixel is inside the image by at least `margin` of its size."""
        size = self.size
        return ((pixels >= margin * size - 0.5) & (pixels <= (1 - margin) * size - 0.5)).all(-1)

    def sample_depth(self, pixels: Array) -> Array:
        """Return the depth in metres at `pixels` (N, 2); NaN where there is none."""
        if self.frame.depth is None:
            return np.full(len(pixels), np.nan)
        x, y = np.clip(np.rint(pixels), 0, self.size - 1).astype(int).T
        return np.where(self.contains(pixels), self.frame.depth[y, x], np.nan)

    def compute_eccentricity(self, points: Array) -> Array:
        """Return the angles in radians from the optical axis to fixed-frame `points` (..., 3)."""
        return compute_angle(points - self.origin, self.rotation[:, 2])


def measure_motion(first: Array, second: Array) -> tuple[float, float]:
    """Return the rotation in radians and the translation in metres between two 4x4 poses."""
    chord = np.linalg.norm(first[:3, :3] - second[:3, :3]) / math.sqrt(8)
    return 2 * math.asin(min(chord, 1.0)), math.dist(first[:3, 3], second[:3, 3])


def normalize_vectors(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def create_tangent_axes(direction: Array) -> Array:
    """Return two unit vectors (2, 3) normal to `direction` and each other; the first is level."""
    x, y, z = direction.tolist()
    level = math.hypot(x, y)
    x, y = (x / level, y / level) if level > 1e-9 else (1.0, 0.0)
    return np.array([(-y, x, 0), (-z * x, -z * y, level)])


def compute_bearing(point: Array) -> tuple[float, float]:
    """Return the azimuth and elevation of `point` (3,), in radians.

    With x forward and z up, the azimuth is positive to the left and the elevation upwards.
    """
    x, y, z = point.tolist()
    return math.atan2(y, x), math.atan2(z, math.hypot(x, y))


def compute_directions(azimuth: ArrayLike, elevation: ArrayLike) -> Array:
    """Return the unit vectors with these bearings."""
    level = np.cos(elevation)
    return np.stack([level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)], -1)
