"""NLOOK on a single image."""

from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from avision_ros.attention.contrast import compute_blob_energy
from avision_ros.attention.dog_fusion import fuse_differences, normalise_jointly
from avision_ros.attention.features import (
    compute_opponent_planes,
    limit_resolution,
    split_colour_planes,
)
from avision_ros.attention.filters import upsample_plane
from avision_ros.attention.image_statistics import ImageStatistics
from avision_ros.attention.scale_space import ScaleSpace, sum_levels
from avision_ros.attention.selection import generate_winners
from avision_ros.attention.settings import NlookSettings
from avision_ros.errors import UserError
from avision_ros.records import Array, Fixation, Image

CHANNELS = ("intensity", "colour", "orientation")


class _SaliencyMaps(NamedTuple):
    """The master map, and the scale space and level weights that it sums, at the working size."""

    master: Array
    space: ScaleSpace
    weights: Array


class Nlook:
    """Bottom-up visual attention: a saliency map, and fixations with their scales.

    The model is stateless, so threads may share an instance and `settings` may be replaced at any
    time.

    Parameters
    ----------
    settings : NlookSettings, optional
        By default the "default" preset. `NlookSettings.preset("paper")` follows the paper;
        docs/attention.md lists the differences.

    References
    ----------
    Heinen & Engel, "NLOOK: a computational attention model for robot vision", 2009.

    Examples
    --------
    >>> first = Nlook().fixations(image, count=10)[0]
    >>> first.x, first.y, first.radius
    """

    def __init__(self, settings: NlookSettings | None = None) -> None:
        self.settings = settings or NlookSettings.preset()

    def fixations(self, image: Image, count: int = 10) -> list[Fixation]:
        """Select fixations by winner-take-all with inhibition of return (§3.6, §3.7).

        Parameters
        ----------
        image : ndarray of uint8, shape (height, width) or (height, width, 1, 3 or 4)
            Grey, BGR or BGRA; alpha is ignored.
        count : int
            The maximum number of fixations.

        Returns
        -------
        list of Fixation
            In pixels of `image`, in decreasing order of saliency, with the rank as `id`. There are
            fewer than `count` if no positive saliency remains, and none for a uniform image.

        Raises
        ------
        UserError
            If `image` has another dtype or shape, or `count` is negative.
        """
        if count < 0:
            raise UserError(f"count must be zero or more, not {count}.")
        settings = self.settings
        reduced = limit_resolution(image, settings.max_pixels)
        winners = generate_winners(*_compute_saliency_maps(reduced, settings), settings)
        step = 2 if settings.half_size else 1
        y_step, x_step = (step * image.shape[axis] / reduced.shape[axis] for axis in (0, 1))
        x_origin, y_origin = (x_step - 1) / 2, (y_step - 1) / 2
        return [
            Fixation(x_origin + x_step * x, y_origin + y_step * y, x_step * radius, saliency, index)
            for index, (x, y, radius, saliency) in enumerate(islice(winners, count))
        ]

    def saliency(self, image: Image) -> Array:
        """Compute the master saliency map (§3.5).

        Parameters
        ----------
        image : ndarray of uint8
            Grey, BGR or BGRA, as for `fixations`.

        Returns
        -------
        ndarray of float32, shape (height, width)
            Non-negative. Proportional to contrast by default; a z-score under the "paper" preset.

        Raises
        ------
        UserError
            If `image` has an unsupported dtype or shape.
        """
        return _compute_full_size_map(image, self.settings)

    def channels(self, image: Image) -> dict[str, Array]:
        """Compute each channel's saliency map, ignoring the channel weights (§3.2 to §3.4).

        Parameters
        ----------
        image : ndarray of uint8
            Grey, BGR or BGRA, as for `fixations`.

        Returns
        -------
        dict of str to ndarray of float32, shape (height, width)
            The maps "intensity", "colour" and "orientation".

        Raises
        ------
        UserError
            If `image` has an unsupported dtype or shape.
        """
        zero_weights = self.settings.changed(**{f"{name}_weight": 0 for name in CHANNELS})
        return {
            name: _compute_full_size_map(image, zero_weights.changed(**{f"{name}_weight": 1}))
            for name in CHANNELS
        }


def _compute_saliency_maps(image: Image, settings: NlookSettings) -> _SaliencyMaps:
    planes = split_colour_planes(image, settings.half_size)
    statistics = ImageStatistics(planes, settings)
    opponents = compute_opponent_planes(planes, settings.decouple_hue)
    del planes  # 100 MB at 4K and full size
    if settings.whiten:
        opponents = statistics.whiten_planes(opponents)

    uses_blobs = settings.centre_surround == "blob"
    space = (compute_blob_energy if uses_blobs else fuse_differences)(opponents, settings)
    weights = statistics.compute_level_weights(space)
    total = sum_levels(space, weights)
    master = np.sqrt(total) / 255 if uses_blobs else np.maximum(normalise_jointly([total])[0], 0)
    master *= statistics.compute_figure_gain(master)
    return _SaliencyMaps(master, space, weights)


def _compute_full_size_map(image: Image, settings: NlookSettings) -> Array:
    reduced = limit_resolution(image, settings.max_pixels)
    master = _compute_saliency_maps(reduced, settings).master
    if settings.half_size:
        master = upsample_plane(master, reduced.shape)
    return cv2.resize(master, image.shape[1::-1])
