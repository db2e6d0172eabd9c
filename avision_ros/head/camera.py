"""Conversion between pixels and rays for the lens models of ROS calibrations.

OpenCV's `undistortPoints` has errors of several degrees in the corners of a strongly distorted
image, and diverges where the radial polynomial is not monotonic. This module tabulates the
monotonic part of the polynomial and inverts it by interpolation.
"""

from functools import lru_cache

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import ArrayLike

from avision_ros.io.calibration import Calibration
from avision_ros.records import Array

_TANGENTIAL_ITERATION_COUNT = 8  # each iteration reduces the error about tenfold


def rays(calibration: Calibration, points: ArrayLike) -> Array:
    """Convert pixels to unit rays.

    Parameters
    ----------
    calibration : Calibration
        A `plumb_bob`, `rational_polynomial` or `equidistant` model.
    points : array_like, shape (N, 2)
        (x, y) in pixels of the unrectified image.

    Returns
    -------
    ndarray, shape (N, 3)
        Unit vectors in the optical frame: x right, y down, z forward. A pixel outside the valid
        range of the model gets the outermost valid ray at its bearing.
    """
    lens = _get_lens(calibration)
    (fx, skew, cx), (_, fy, cy), _ = np.reshape(calibration.matrix, (3, 3))
    u, v = np.asarray(points, float).reshape(-1, 2).T
    y = (v - cy) / fy
    distorted = (u - cx - skew * y) / fx + 1j * y
    radial = distorted
    for _ in range(0 if lens.is_symmetric else _TANGENTIAL_ITERATION_COUNT):
        radial = distorted - lens.compute_tangential_shift(
            lens.invert_radius(np.abs(radial)), _compute_bearing(radial)
        )
    angle = lens.invert_radius(np.abs(radial))
    lateral = np.sin(angle) * _compute_bearing(radial)
    return np.column_stack([lateral.real, lateral.imag, np.cos(angle)])


def project(calibration: Calibration, rays: ArrayLike) -> Array:
    """Project rays to pixels.

    Parameters
    ----------
    calibration : Calibration
    rays : array_like, shape (N, 3)
        Vectors of any length in the optical frame.

    Returns
    -------
    ndarray, shape (N, 2)
        (x, y) in pixels of the unrectified image; NaN outside the valid range of the lens model.
    """
    lens = _get_lens(calibration)
    (fx, skew, cx), (_, fy, cy), _ = np.reshape(calibration.matrix, (3, 3))
    x, y, z = np.asarray(rays, float).reshape(-1, 3).T
    angle, bearing = np.arctan2(np.hypot(x, y), z), _compute_bearing(x + 1j * y)
    angle[angle > lens.max_angle + 1e-9] = np.nan
    distorted = lens.compute_radius(angle) * bearing + lens.compute_tangential_shift(angle, bearing)
    return np.column_stack(
        [fx * distorted.real + skew * distorted.imag + cx, fy * distorted.imag + cy]
    )


def compute_angular_radii(calibration: Calibration, points: ArrayLike, radii: ArrayLike) -> Array:
    """Convert the radii of circles in the image to angles.

    Parameters
    ----------
    calibration : Calibration
    points : array_like, shape (N, 2)
        The centres, in pixels.
    radii : array_like, shape (N,)
        In pixels.

    Returns
    -------
    ndarray, shape (N,)
        The mean of the horizontal and the vertical angular radius, in radians.
    """
    centres = np.asarray(points, float).reshape(-1, 1, 2)
    steps = np.reshape(radii, (-1, 1, 1)) * np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])
    edge_rays = rays(calibration, centres + steps).reshape(-1, 2, 2, 3)
    return compute_angle(edge_rays[:, :, 0], edge_rays[:, :, 1]).mean(axis=1) / 2


def compute_angle(first: Array, second: Array) -> Array:
    """Compute the angle between vectors.

    Parameters
    ----------
    first, second : ndarray, shape (..., 3)
        Vectors of any length. The leading axes are broadcast.

    Returns
    -------
    ndarray, shape (...)
        Radians, from 0 to π.
    """
    lengths = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
    return np.arccos(np.clip((first * second).sum(axis=-1) / np.maximum(lengths, 1e-12), -1, 1))


def fit_rotation(targets: Array, sources: Array) -> Array:
    """Return the 3x3 rotation that best maps the rays `sources` (N, 3) onto `targets` (Kabsch)."""
    left, _, right = np.linalg.svd(targets.T @ sources)
    left[:, 2] *= np.sign(np.linalg.det(left @ right))
    return left @ right


class _Lens:
    """Distortion on the normalised image plane, with points as complex numbers x + iy."""

    def __init__(self, fisheye: bool, coefficients: tuple[float, ...]) -> None:
        k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4 = (*coefficients, *[0.0] * 12)[:12]
        self._fisheye = fisheye
        self._numerator = (1, k1, k2, p1, p2) if fisheye else (1, k1, k2, k3)
        self._denominator = (1,) if fisheye else (1, k4, k5, k6)
        self._decentring = 0j if fisheye else complex(p2, p1)
        self._prism = complex(s1, s3), complex(s2, s4)
        self.is_symmetric = not any((self._decentring, *self._prism))
        angles = np.linspace(0, np.radians(135 if fisheye else 88), 8192)
        radii = self.compute_radius(angles)
        is_monotonic = np.logical_and.accumulate(np.diff(radii, prepend=-1) > 0)
        self._angles, self._radii = angles[is_monotonic], radii[is_monotonic]
        self.max_angle = self._angles[-1]

    def compute_radius(self, angle: Array) -> Array:
        """Return the distorted radius of a ray at `angle` radians to the optical axis."""
        ideal = angle if self._fisheye else np.tan(angle)
        return ideal * polyval(ideal**2, self._numerator) / polyval(ideal**2, self._denominator)

    def invert_radius(self, radius: Array) -> Array:
        return np.interp(radius, self._radii, self._angles)

    def compute_tangential_shift(self, angle: Array, bearing: Array) -> Array:
        """Return the displacement due to decentring (p1, p2) and a thin prism (s1 to s4)."""
        squared_radius = np.tan(angle) ** 2
        decentring = 2 * self._decentring + self._decentring.conjugate() * bearing**2
        return squared_radius * (decentring + self._prism[0] + self._prism[1] * squared_radius)


_create_cached_lens = lru_cache(maxsize=8)(_Lens)


def _get_lens(calibration: Calibration) -> _Lens:
    return _create_cached_lens(calibration.model == "equidistant", tuple(calibration.distortion))


def _compute_bearing(points: Array) -> Array:
    return points / np.maximum(np.abs(points), 1e-300)
