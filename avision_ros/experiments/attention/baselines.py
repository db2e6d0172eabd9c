"""Baselines: compact NVT and SAFE, implemented from the paper's description, and SIFT."""

from collections.abc import Iterable
from itertools import product
from math import sqrt

import cv2
import numpy as np

from avision_ros.attention import features
from avision_ros.records import Array, Fixation, Image

NVT_RADIUS = 17.0
_NVT_LEVEL = 4  # of the saliency map
_SAFE_CENTRE, _SAFE_SURROUND = 14.12, 22.6
_ANDO_SMOOTHING = np.array([0.112737, 0.274526, 0.112737])


class Nvt:
    """Itti, Koch & Niebur (1998): differences across pyramid levels, and a coarse saliency map."""

    def fixations(self, image: Image, count: int) -> list[Fixation]:
        saliency = self._compute_coarse_map(image)
        rows, columns = np.indices(saliency.shape) * 2.0**_NVT_LEVEL
        fixations: list[Fixation] = []
        while len(fixations) < count and saliency.max() > 0:
            winner = np.unravel_index(saliency.argmax(), saliency.shape)
            x, y = float(columns[winner]), float(rows[winner])
            fixations.append(Fixation(x, y, NVT_RADIUS, float(saliency[winner]), len(fixations)))
            saliency[np.hypot(columns - x, rows - y) <= NVT_RADIUS] = 0
        return fixations

    def saliency(self, image: Image) -> Array:
        return cv2.resize(self._compute_coarse_map(image), image.shape[1::-1])

    def _compute_coarse_map(self, image: Image) -> Array:
        planes = features.split_colour_planes(image, half_size=False)
        grey, *colours = (
            _build_pyramid(p, 9) for p in features.compute_opponent_planes(planes, True)
        )
        by_level = map(features.compute_gabor_energies, grey[2:])
        oriented = [
            _compute_centre_surround(list(levels)) for levels in zip(*by_level, strict=True)
        ]
        channels = [
            _compute_centre_surround(grey[2:]),
            _compute_centre_surround(colours[0][2:]) + _compute_centre_surround(colours[1][2:]),
            np.sum([_normalise_map(values) for values in oriented], axis=0),
        ]
        return np.mean([_normalise_map(values) for values in channels], axis=0)


def _compute_centre_surround(from_level_2: list[Array]) -> Array:
    """Sum NVT's six normalised centre-surround maps at the level of the saliency map."""
    maps = []
    for centre, gap in product((2, 3, 4), (3, 4)):
        fine, coarse = from_level_2[centre - 2], from_level_2[centre + gap - 2]
        difference = _normalise_map(np.abs(fine - cv2.resize(coarse, fine.shape[::-1])))
        maps.append(_build_pyramid(difference, _NVT_LEVEL - centre + 1)[-1])
    return np.sum(maps, axis=0)


def _normalise_map(values: Array) -> Array:
    """Apply NVT's operator N, which promotes maps with one strong peak over those with many."""
    if values.max() < 1e-3:
        return np.zeros_like(values)
    values = values / values.max()
    others = np.sort(values[_is_peak(values) & (values > 0.1)])[:-1]
    return values * (1 - float(others.mean()) if len(others) else 1) ** 2


class Safe:
    """Draper & Lionelle: wide differences of Gaussians at each level, and every peak of each."""

    def fixations(self, image: Image, count: int) -> list[Fixation]:
        opponents = features.compute_opponent_planes(
            features.split_colour_planes(image, False), False
        )
        pyramids = [_build_pyramid(plane, 3) for plane in opponents]
        peaks = []
        for level, planes in enumerate(zip(*pyramids, strict=True)):
            contrasts = [
                np.abs(
                    _apply_wide_blur(plane, _SAFE_CENTRE) - _apply_wide_blur(plane, _SAFE_SURROUND)
                )
                for plane in (*planes, _compute_ando_edges(planes[0]))
            ]
            saliency = _apply_wide_blur(np.sum(contrasts, axis=0), _SAFE_SURROUND)
            radius = sqrt(2 * _SAFE_CENTRE * _SAFE_SURROUND)
            for y, x in np.argwhere(_is_peak(saliency) & (saliency > 0.01)):
                peaks.append((*(2.0**level * np.array([x, y, radius])), saliency[y, x]))
        return _select_strongest(peaks, count)


def _apply_wide_blur(plane: Array, sigma: float) -> Array:
    """Apply a wide Gaussian at quarter resolution, where `sigma` is still well sampled."""
    _, half, quarter = _build_pyramid(plane, 3)
    # The pyramid adds a variance of 10.
    smooth = cv2.GaussianBlur(quarter, (0, 0), sqrt(sigma**2 - 10) / 4)
    return cv2.pyrUp(cv2.pyrUp(smooth, dstsize=half.shape[::-1]), dstsize=plane.shape[::-1])


def _compute_ando_edges(plane: Array) -> Array:
    difference = np.array([-1.0, 0.0, 1.0])
    x_gradient = cv2.sepFilter2D(plane, -1, difference, _ANDO_SMOOTHING)
    return cv2.magnitude(x_gradient, cv2.sepFilter2D(plane, -1, _ANDO_SMOOTHING, difference))


class SiftKeypoints:
    """OpenCV's strongest SIFT keypoints, without descriptors."""

    def fixations(self, image: Image, count: int) -> list[Fixation]:
        keypoints = cv2.SIFT.create().detect(image)
        # A set, since a keypoint is reported once for each of its orientations.
        return _select_strongest(
            {(*keypoint.pt, keypoint.size / sqrt(2), keypoint.response) for keypoint in keypoints},
            count,
        )


def _select_strongest(peaks: Iterable[tuple[float, ...]], count: int) -> list[Fixation]:
    ranked = sorted(peaks, key=lambda peak: (-peak[3], peak))[:count]
    return [
        Fixation(float(x), float(y), float(radius), float(saliency), index)
        for index, (x, y, radius, saliency) in enumerate(ranked)
    ]


def _build_pyramid(plane: Array, level_count: int) -> list[Array]:
    pyramid = [plane]
    while len(pyramid) < level_count:
        pyramid.append(cv2.pyrDown(pyramid[-1]))
    return pyramid


def _is_peak(values: Array) -> Array:
    return values == cv2.dilate(values, np.ones((3, 3), np.uint8))
