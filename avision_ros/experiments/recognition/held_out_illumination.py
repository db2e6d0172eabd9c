"""Illumination changes for testing only. The recogniser cannot import them for augmentation."""

from functools import partial

import numpy as np

from avision_ros.recognition.illumination import IlluminationChange
from avision_ros.records import Array, Image


def add_colour_cast(image: Image, warmth: float) -> Image:
    """Scale red by 1 + `warmth` and blue by 1 - `warmth`."""
    return _to_uint8(image * np.array([1 - warmth, 1, 1 + warmth], np.float32))


def add_side_shadow(image: Image) -> Image:
    """Scale the left side to 35% brightness, with a smooth transition at the centre."""
    edge = np.clip((np.linspace(0, 1, image.shape[1], dtype=np.float32) - 0.35) / 0.3, 0, 1)
    return _to_uint8(image * (0.35 + 0.65 * edge**2 * (3 - 2 * edge))[:, None])


def add_sensor_noise(image: Image) -> Image:
    """Add Gaussian noise with σ = 20 grey levels to each channel, seeded by `image`."""
    rng = np.random.default_rng(int(image.sum()))
    return _to_uint8(image + 20 * rng.standard_normal(image.shape, np.float32))


def _to_uint8(values: Array) -> Image:
    return np.rint(values.clip(0, 255)).astype(np.uint8)


HELD_OUT_CHANGES: dict[str, IlluminationChange] = {
    "warm cast": partial(add_colour_cast, warmth=0.3),
    "cool cast": partial(add_colour_cast, warmth=-0.3),
    "one-sided shadow": add_side_shadow,
    "sensor noise": add_sensor_noise,
}
