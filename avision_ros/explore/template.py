"""An object's appearance and shape from one viewpoint, and its match in another view."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import cv2
import numpy as np

from avision_ros.explore.observation import Observation
from avision_ros.explore.view import View, normalize_vectors
from avision_ros.records import Array

_CELL_COUNT = 20  # Along each side of a patch.
_MARGIN = 1.25  # A patch's side over the box's.
_SAMPLE_COUNT = 48
_CORNER_WEIGHT = 0.05  # Of the patch's corners in the affine fit; they regularize a thin mask.
_MAX_SEARCH_CELLS = 14
_DARK_LEVEL = 12  # Added to each channel, since the chromaticity of a dark pixel is noise.
_CELLS = np.indices((_CELL_COUNT, _CELL_COUNT))[::-1].reshape(2, -1).T
_BORDER_WEIGHTS = np.linspace((1, 0), (0, 1), _CELL_COUNT, dtype=np.float32)
_CORNERS = (_CELL_COUNT - 1) * np.array([(0.0, 0), (0, 1), (1, 0), (1, 1)])


class Match(NamedTuple):
    """The best alignment of a patch.

    `warp` (2, 3) maps cells to image pixels, and `patch` is the image's content there.
    """

    correlation: float
    warp: Array
    patch: Array


@dataclass(frozen=True, eq=False)
class Template:
    """Coordinates are in the cells of a small square patch unless stated otherwise.

    Attributes
    ----------
    patch : ndarray of float32, shape (cells, cells, 3)
    mask : ndarray of float32, shape (cells, cells)
        The fraction of each cell that the object covers.
    contour, samples : ndarray, shape (N, 2)
        `samples` are the centre, the patch's four corners, and then points on the object.
    offsets : ndarray, shape (N, 3)
        Of `samples` from the centre in the fixed frame, divided by the object's distance.
    origin, direction : ndarray, shape (3,)
        The line of sight to the centre.
    distance : float
        In metres; 0 without depth.
    """

    patch: Array
    mask: Array
    contour: Array
    samples: Array
    offsets: Array
    origin: Array
    direction: Array
    distance: float
    is_truncated: bool

    @classmethod
    def from_observation(cls, observation: Observation) -> Self:
        view, (x, y, width, height) = observation.view, observation.detection.box
        step = np.maximum([width, height], max(width, height, 24) / 4) * _MARGIN / _CELL_COUNT
        corner = np.array([x + (width - 1) / 2, y + (height - 1) / 2]) - step * _CORNERS[3] / 2
        warp = np.column_stack([np.diag(step), corner])
        mask = _resample_grid(observation.mask.astype(np.float32), warp - [(0, 0, x), (0, 0, y)])
        indices = np.linspace(0, len(observation.pixels) - 1, _SAMPLE_COUNT).astype(int)
        direction, distance = observation.direction, observation.distance or 0.0
        centre = view.project_points(view.origin + direction)
        pixels = np.vstack([centre, corner + step * _CORNERS, observation.pixels[indices]])
        rays = view.compute_rays(pixels)
        offsets = rays / np.maximum(rays @ direction, 0.2)[:, None] - direction
        if observation.points is not None:
            offsets[5:] = (observation.points[indices] - view.origin) / distance - direction
        return cls(
            patch=sample_patch(view, warp),
            mask=mask,
            contour=(observation.contour - corner) / step,
            samples=(pixels - corner) / step,
            offsets=offsets,
            origin=view.origin,
            direction=direction,
            distance=distance,
            is_truncated=observation.is_truncated,
        )

    def predict_points(self, view: View, centre: Array, scale: float = 1.0) -> Array:
        """Return `samples` in the fixed frame (N, 3), for an object at `centre` (3,).

        Without depth the shape is a plane, which is turned to face `view`.
        """
        if self.distance:
            return centre + scale * self.distance * self.offsets
        axis = np.cross(self.direction, normalize_vectors(centre - view.origin))
        offsets = self.offsets @ cv2.Rodrigues(axis)[0].T
        return centre + scale * math.dist(centre, self.origin) * offsets

    def locate_centre(self, position: Array) -> Array:
        """Return the centre of the visible surface; without depth, at the range of `position`."""
        return self.origin + (self.distance or math.dist(position, self.origin)) * self.direction

    def fit_warp(self, pixels: Array) -> Array:
        """Return the affine map (2, 3) that takes `samples` closest to `pixels`."""
        return (self._pseudoinverse @ pixels).T

    def compute_viewpoint_change(self, view: View, centre: Array) -> float:
        """Return the angle between this line of sight and that of `view` to `centre`."""
        cosine = float(normalize_vectors(centre - view.origin) @ self.direction)
        return math.acos(min(max(cosine, -1.0), 1.0))

    def match(self, view: View, warp: Array, search_radius: float) -> Match:
        """Align this template with a view, by translation.

        The correlation covers the object and its edge, and is invariant to gain and offset.

        Parameters
        ----------
        view : View
        warp : ndarray, shape (2, 3)
            The predicted affine map from cells to pixels of `view`.
        search_radius : float
            The maximum shift from `warp`, in pixels.

        Returns
        -------
        Match
        """
        steps = np.maximum(np.linalg.norm(warp[:, :2], axis=0), 1e-3)
        slack = np.clip(np.ceil(search_radius / steps), 1, _MAX_SEARCH_CELLS).astype(int)
        window = sample_patch(view, warp, tuple(slack.tolist()))
        is_inside = view.contains(transform_points(warp, _CELLS)).reshape(self.mask.shape)
        scores = _compute_correlation(window, self.patch, self._support * is_inside)
        _, correlation, _, (column, row) = cv2.minMaxLoc(scores)
        shift = (_refine_peak(scores[row], column), _refine_peak(scores[:, column], row)) - slack
        aligned = np.column_stack([warp[:, :2], transform_points(warp, shift)])
        content = window[row : row + _CELL_COUNT, column : column + _CELL_COUNT]
        return Match(correlation, aligned, content)

    def compute_colour_difference(self, patch: Array, patch_mask: Array | None = None) -> float:
        """Return the L1 distance between the object's chromaticity and that of `patch`."""
        other = _compute_chromaticity(patch, self.mask if patch_mask is None else patch_mask)
        return float(np.abs(self._chromaticity - other).sum())

    def compute_contrast_ratio(self, patch: Array) -> float:
        """Return the relative contrast of an aligned `patch` over that of the template."""
        return _compute_contrast(patch, self._support) / self._contrast

    @cached_property
    def _pseudoinverse(self) -> Array:
        weights = np.ones(len(self.samples))
        weights[1:5] = _CORNER_WEIGHT**0.5
        design = np.column_stack([self.samples, np.ones(len(weights))]) * weights[:, None]
        return np.linalg.pinv(design) * weights

    @cached_property
    def _support(self) -> Array:
        return cv2.dilate((self.mask > 0.2).view(np.uint8), np.ones((3, 3), np.uint8))

    @cached_property
    def _chromaticity(self) -> Array:
        return _compute_chromaticity(self.patch, self.mask)

    @cached_property
    def _contrast(self) -> float:
        return _compute_contrast(self.patch, self._support)


def transform_points(warp: Array, points: Array) -> Array:
    """Apply the affine `warp` (2, 3) to `points` (..., 2)."""
    return points @ warp[:, :2].T + warp[:, 2]


def sample_patch(view: View, warp: Array, slack: tuple[int, ...] = (0, 0)) -> Array:
    """Sample `view` at the cells of `warp` and `slack` more, from a level that does not alias."""
    step = np.linalg.norm(warp[:, :2], axis=0).min()
    level = min(int(math.log2(max(step, 1.0))), len(view.pyramid) - 1)
    return _resample_grid(view.pyramid[level], warp / 2**level, slack, cv2.BORDER_REPLICATE)


def _resample_grid(
    image: Array, warp: Array, slack: tuple[int, ...] = (0, 0), border: int = cv2.BORDER_CONSTANT
) -> Array:
    width, height = (_CELL_COUNT + 2 * margin for margin in slack)
    fine = np.column_stack([warp[:, :2] / 2, transform_points(warp, -0.25 - np.array(slack))])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    samples = cv2.warpAffine(image, fine, (2 * width, 2 * height), flags=flags, borderMode=border)
    return cv2.resize(samples.astype(np.float32), (width, height))


def _compute_correlation(window: Array, patch: Array, support: Array) -> Array:
    """Masked normalized cross-correlation, with a noise floor so that flat regions score 0."""
    weights = support.astype(np.float32) / max(int(support.sum()), 1)
    centred = patch - np.tensordot(weights, patch, 2)
    window = window - np.array(cv2.mean(window)[:3], np.float32)
    planes = [*cv2.split(window), np.einsum("ijk,ijk->ij", window, window)]
    *means, mean_square = (cv2.matchTemplate(plane, weights, cv2.TM_CCORR) for plane in planes)
    variance = (mean_square - sum(mean * mean for mean in means)).clip(0)
    weighted = centred * weights[..., None]
    covariance = cv2.matchTemplate(window, weighted, cv2.TM_CCORR)
    return covariance / np.sqrt((variance + 1) * (np.vdot(weighted, centred) + 1))


def _refine_peak(scores: Array, index: int) -> float:
    if not 0 < index < len(scores) - 1:
        return index
    before, peak, after = scores[index - 1 : index + 2].tolist()
    return index + (after - before) / max(2 * (2 * peak - before - after), 1e-6)


def _compute_chromaticity(patch: Array, mask: Array) -> Array:
    weights = mask**2 + 1e-6
    colour = np.tensordot(weights, patch, 2) / weights.sum() + _DARK_LEVEL
    return colour / colour.sum()


def _compute_contrast(patch: Array, support: Array) -> float:
    """The deviation from a background interpolated from the border, relative to the brightness.

    That background (a Coons patch) explains shading and straight edges, such as a table's, which
    would otherwise correlate with a transparent object.
    """
    residual = patch - np.einsum("ik,kjc->ijc", _BORDER_WEIGHTS, patch[[0, -1]])
    residual -= np.einsum("jk,ikc->ijc", _BORDER_WEIGHTS, residual[:, [0, -1]])
    deviation = cv2.norm(residual, cv2.NORM_L1, support) / max(cv2.countNonZero(support), 1)
    return (deviation + 1) / (sum(cv2.mean(patch, support)) + _DARK_LEVEL)
