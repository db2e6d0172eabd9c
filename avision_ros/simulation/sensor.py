"""Sensor effects: noise on colour and depth, and motion blur."""

import math
from functools import cached_property

import cv2
import numpy as np

from avision_ros.records import Array, Image

_MAX_DEPTH_STEP = 0.04  # of the depth, between adjacent pixels; a larger one is a discontinuity
_MAX_BLUR_PASSES = 5


class SensorNoise:
    """Gaussian noise for images of one size.

    Each frame reads a table of samples at a random offset, which is far cheaper than sampling.
    """

    def __init__(self, width: int, height: int, seed: int) -> None:
        self._sample_count, self._seed = 3 * width * height, seed
        self._colour_rng = np.random.default_rng([seed, 1])
        self._depth_rng = np.random.default_rng([seed, 2])
        self._colour_offset = 0
        self._deviation = 0.0
        self._depth: Array | None = None

    def apply_to_image(self, image: Image, deviation: float) -> Image:
        """Return `image` plus noise of standard `deviation`, in grey levels."""
        if deviation != self._deviation:
            scaled = np.rint(self._samples * deviation)
            self._parts = [(sign * scaled).clip(0, 255).astype(np.uint8) for sign in (1, -1)]
            self._deviation = deviation
        window = np.s_[self._colour_offset : self._colour_offset + image.size]
        self._colour_offset = int(self._colour_rng.integers(self._sample_count))
        positive, negative = (part[window].reshape(image.shape) for part in self._parts)
        return cv2.subtract(cv2.add(image, positive), negative)

    def apply_to_depth(self, depth: Array, deviation: float) -> Array:
        """Add noise that grows with the square of the depth, as a stereo camera's does.

        Parameters
        ----------
        depth : ndarray of float32, shape (height, width)
            In metres. It is cached by identity, so it must not be modified between calls.
        deviation : float
            The standard deviation at a depth of 1 m, in metres.

        Returns
        -------
        ndarray of float32, shape (height, width)
            NaN at depth discontinuities.
        """
        if depth is not self._depth:
            gradient = cv2.morphologyEx(depth, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
            self._squares = np.square(depth)
            self._squares[gradient > _MAX_DEPTH_STEP * depth] = np.nan
            self._depth = depth
        offset = self._depth_rng.integers(self._sample_count)
        samples = self._samples[offset : offset + depth.size].reshape(depth.shape)
        return cv2.scaleAdd(samples * self._squares, deviation, depth)

    @cached_property
    def _samples(self) -> Array:
        return np.random.default_rng(self._seed).standard_normal(2 * self._sample_count, np.float32)


def blur_motion(image: Image, matrix: Array, motion: Array, depth: float) -> Image:
    """Average a pinhole image over the camera's motion, centred on the pose of the image.

    Parameters
    ----------
    image : ndarray, shape (H, W, 3)
    matrix : ndarray, shape (3, 3)
        The camera matrix.
    motion : ndarray, shape (4, 4)
        The optical frame at the end of the exposure, relative to that at its start.
    depth : float
        Translation is modelled as if the whole scene were at this depth, in metres.
    """
    height, width = image.shape[:2]
    rotation, translation = cv2.Rodrigues(motion[:3, :3])[0], motion[:3, 3]
    length = matrix[0, 0] * (np.linalg.norm(rotation) + np.linalg.norm(translation) / depth)
    if length < 1:
        return image

    def warp_image(source: Image, fraction: float) -> Image:
        transform: Array = cv2.Rodrigues(fraction * rotation)[0]
        transform[:, 2] += fraction * translation / depth
        homography = matrix @ transform @ np.linalg.inv(matrix)
        return cv2.warpPerspective(
            source, homography, (width, height), borderMode=cv2.BORDER_REPLICATE
        )

    # Each pass doubles the number of samples. The first also centres them on the image's pose.
    pass_count = int(np.clip(math.ceil(math.log2(length / 2)), 1, _MAX_BLUR_PASSES))
    image = warp_image(image, 0.5 ** (pass_count + 1) - 0.5)
    for index in range(pass_count):
        image = cv2.addWeighted(image, 0.5, warp_image(image, 0.5 ** (index + 1)), 0.5, 0)
    return image
