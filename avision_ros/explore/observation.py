"""A detection lifted into the fixed frame, with depth where the frame has it."""

import math
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from avision_ros.explore.view import View, normalize_vectors
from avision_ros.head.camera import compute_angle
from avision_ros.records import Array, Detection

_MAX_POINT_COUNT = 1500
_BORDER_MARGIN = 0.006  # Of the image's size; a mask this near the border may be truncated.
_MIN_VALID_DEPTH_FRACTION = 0.3
_MAX_DEPTH_SPREAD = 2.0  # In object radii; a point farther from the median depth is background.


@dataclass(frozen=True, eq=False)
class Observation:
    """One object in one view.

    Attributes
    ----------
    mask : ndarray of bool, shape (box height, box width)
    contour : ndarray, shape (M, 2)
        A polygon in image pixels.
    pixels : ndarray, shape (N, 2)
        Evenly spread over the mask.
    points : ndarray, shape (N, 3), or None
        The surface at `pixels` in the fixed frame; None without depth.
    direction : ndarray, shape (3,)
        The unit vector from the camera to the object's centre.
    distance : float or None
        Metres along `direction` to the median of `points`.
    radius : float
        The angle from `direction` to the farthest point of the contour.
    """

    view: View
    detection: Detection
    mask: Array
    contour: Array
    pixels: Array
    points: Array | None
    direction: Array
    distance: float | None
    radius: float
    is_truncated: bool

    @classmethod
    def from_detection(cls, view: View, detection: Detection) -> Self:
        """Measure `detection`, whose box lies inside `view`. Without a mask, the box is used."""
        x, y, width, height = detection.box
        mask = np.ones((height, width), bool)
        if detection.mask is not None and detection.mask[y : y + height, x : x + width].any():
            mask = detection.mask[y : y + height, x : x + width].copy()
        contour = _trace_contour(mask) + np.array([x, y])
        pixels = _sample_mask(mask) + np.array([x, y])
        direction = view.compute_rays([cv2.minAreaRect(contour.astype(np.float32))[0]])[0]
        radius = max(float(compute_angle(view.compute_rays(contour), direction).max()), 1e-3)
        distance, points = None, None
        depths = view.sample_depth(pixels)
        if np.isfinite(depths).mean() >= _MIN_VALID_DEPTH_FRACTION:
            median = np.nanquantile(depths, 0.5, method="lower")
            is_inlier = np.abs(depths - median) <= _MAX_DEPTH_SPREAD * radius * median
            pixels, directions = pixels[is_inlier], view.compute_rays(pixels[is_inlier])
            offsets = directions * (depths[is_inlier] / (directions @ view.rotation[:, 2]))[:, None]
            centre = np.median(offsets, axis=0)
            points, direction = view.origin + offsets, normalize_vectors(centre)
            distance = float(np.linalg.norm(centre))
        is_truncated = not view.contains(contour, _BORDER_MARGIN).all()
        return cls(
            view,
            detection,
            mask,
            contour,
            pixels,
            points,
            direction,
            distance,
            radius,
            is_truncated,
        )

    @property
    def angular_noise(self) -> float:
        """The standard deviation of `direction`, in radians."""
        return math.radians(0.25) + self.radius * (0.6 if self.is_truncated else 0.06)


def _trace_contour(mask: Array) -> Array:
    """The outer contour of `mask`, or its convex hull if it has several components."""
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    contour = contours[0] if len(contours) == 1 else cv2.convexHull(np.concatenate(contours))
    return cv2.approxPolyDP(contour, 0.5 + max(mask.shape) / 150, True).reshape(-1, 2).astype(float)


def _sample_mask(mask: Array) -> Array:
    step = math.ceil(math.sqrt(mask.sum() / _MAX_POINT_COUNT))
    points = np.argwhere(mask[::step, ::step]) * step
    return (points if len(points) else np.argwhere(mask))[:, ::-1].astype(float)
