"""Global image statistics that reweight saliency by scale, colour and neighbourhood.

Lengths are fractions of the content radius instead of pixel counts, so that fixations are invariant
to image scale.
"""

import cv2
import numpy as np

from avision_ros.attention.compactness import compute_colour_compactness
from avision_ros.attention.features import compute_opponent_planes
from avision_ros.attention.filters import (
    blur_plane,
    downsample_plane,
    upsample_plane,
)
from avision_ros.attention.scale_space import ScaleSpace, compute_level_radii
from avision_ros.attention.settings import NlookSettings
from avision_ros.jit import compile_kernel
from avision_ros.records import Array

_MAX_THUMBNAIL_SIDE = 160  # Pixels.
_MIN_FINE_WEIGHT = 0.015  # Keeps small objects detectable in large images.
_WHITENING_REGULARISATION = 0.05  # Of the total variance; limits the gain to 4.6.
_TEXTURE_SIGMA = 0.03  # Prevents aliasing of fine texture.
_PART_SIGMA = 0.06  # The scale of an object's parts.
_GROUPING_SIGMA = 0.25  # The range of mutual excitation between salient locations.
_DOMINANCE_RATIO = 7  # Times the maximum energy at the preferred size.
_DOMINANT_WEIGHT = 0.2  # The weight of a coarse level that exceeds that ratio.


class ImageStatistics:
    """The statistics of one image, computed from a thumbnail of its BGR planes."""

    def __init__(self, planes: Array, settings: NlookSettings) -> None:
        self._settings = settings
        self._shapes: list[tuple[int, ...]] = []  # Before each downsampling.
        while not self._shapes or max(planes[0].shape) > _MAX_THUMBNAIL_SIDE:
            self._shapes.append(planes[0].shape)
            planes = np.array([downsample_plane(blur_plane(plane, 1.0), 0) for plane in planes])
        self._thumbnail = planes
        self._content_radius = _compute_content_radius(planes)

    def whiten_planes(self, opponents: list[Array]) -> list[Array]:
        """Whiten `opponents` by the covariance of their contrast, which amplifies rare contrast."""
        small = compute_opponent_planes(self._thumbnail, self._settings.decouple_hue)
        contrast = np.array(
            [cv2.Laplacian(self._blur_relative(plane, _PART_SIGMA), -1) for plane in small]
        )
        covariance = np.einsum("iyx,jyx->ij", contrast, contrast).astype(float)
        covariance += (_WHITENING_REGULARISATION * covariance.trace() + 1e-3) * np.eye(3)
        covariance[0, 1:] = covariance[1:, 0] = 0  # Do not mix intensity with colour.
        variances, axes = np.linalg.eigh(covariance)
        gains = (axes * np.sqrt(variances.max() / variances) @ axes.T).tolist()
        intensity, red_green, blue_yellow = opponents
        colours = [cv2.addWeighted(red_green, a, blue_yellow, b, 0) for _, a, b in gains[1:]]
        return [gains[0][0] * intensity, *colours]

    def compute_level_weights(self, space: ScaleSpace) -> Array:
        """Return a weight for each level of `space`, with its maximum near `preferred_size`."""
        radii = compute_level_radii(space)
        if not self._settings.preferred_size:
            return np.ones(len(radii), np.float32)
        ratio = radii / (
            self._settings.preferred_size * self._content_radius * 2 ** len(self._shapes)
        )
        band = ratio**2 / (1 + ratio**8)
        # An isolated object defines the content radius, so it is far above the preferred size. It
        # is detected by its energy, which dominates that of its contour and corners at that size.
        level_maxima = np.concatenate(
            [octave.maps.max(axis=(1, 2)) for octave in space], dtype=float
        )
        dominance = (level_maxima / max(_DOMINANCE_RATIO * (band * level_maxima).max(), 1e-9)) ** 4
        coarse = _DOMINANT_WEIGHT * (ratio > 1) * dominance / (1 + dominance)
        return (band + coarse + _MIN_FINE_WEIGHT / (1 + ratio**8)).astype(np.float32)

    def compute_figure_gain(self, master: Array) -> Array:
        """Return a gain map in [0, 1], highest on compact colours and in salient neighbourhoods."""
        gain = np.ones_like(self._thumbnail[0])
        if self._settings.compactness:
            colours = np.array(
                [self._blur_relative(plane, _TEXTURE_SIGMA) for plane in self._thumbnail]
            )
            compact = self._blur_relative(
                compute_colour_compactness(colours, self._content_radius), _PART_SIGMA
            )
            gain *= compact**self._settings.compactness
        if grouping := self._settings.grouping:
            for _ in self._shapes:
                master = downsample_plane(master, 0)
            surround = self._blur_relative(master, _GROUPING_SIGMA)
            gain *= 1 - grouping + grouping * surround / max(float(surround.max()), 1e-9)
        for shape in reversed(self._shapes):
            gain = upsample_plane(gain, shape)
        return gain

    def _blur_relative(self, plane: Array, sigma_fraction: float) -> Array:
        return blur_plane(plane, sigma_fraction * self._content_radius)


def _compute_content_radius(planes: Array) -> float:
    """Return the RMS distance of the gradients from their centroid; uniform margins add nothing."""
    moments = cv2.moments(_compute_gradient_magnitude(planes))
    return max(1.0, (moments["mu20"] + moments["mu02"]) / (moments["m00"] or 1)) ** 0.5


@compile_kernel(fastmath=True)
def _compute_gradient_magnitude(planes: Array) -> Array:
    _, height, width = planes.shape
    out = np.zeros((height, width), np.float32)
    for y in range(height - 1):
        for colour in range(3):
            row, below = planes[colour, y], planes[colour, y + 1]
            for x in range(width - 1):
                out[y, x] += (row[x] - below[x + 1]) ** 2 + (row[x + 1] - below[x]) ** 2
        for x in range(width):
            out[y, x] = np.sqrt(out[y, x])
    return out
