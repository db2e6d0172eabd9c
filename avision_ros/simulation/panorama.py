"""A sphere around the head, textured with an equirectangular image."""

from pathlib import Path

import cv2
import numpy as np

from avision_ros.errors import UserError
from avision_ros.io.images import read_image
from avision_ros.records import Array
from avision_ros.simulation.meshes import Mesh, create_surface, revolve_profile
from avision_ros.simulation.textures import create_gradient, create_surface_noise

_RADIUS = 20.0
_TEXTURE_SIZE = (1024, 512)


def is_panorama(width: int, height: int) -> bool:
    """Return whether an image has the 2:1 aspect ratio of an equirectangular panorama."""
    return abs(width - 2 * height) <= 2


def create_panorama_sphere(file: Path | None, mirrored: bool) -> Mesh:
    """Return an inward-facing sphere about the origin, with the image's centre on the x axis."""
    texture = _read_texture(file) if file else _create_meadow_texture()
    polar_angles = np.linspace(0, np.pi, 25)
    rings = revolve_profile(_RADIUS * np.c_[np.sin(polar_angles), np.cos(polar_angles)], 48) * (
        -1,
        -1,
        1,
    )
    return create_surface(rings, texture if mirrored else texture[:, ::-1])


def _read_texture(file: Path) -> Array:
    image = read_image(file)
    height, width = image.shape[:2]
    if not is_panorama(width, height):
        raise UserError(
            f"{file} is {width}×{height}; give an equirectangular panorama, twice as wide as high."
        )
    image = cv2.resize(image, _TEXTURE_SIZE, interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB) / np.float32(255)


def _create_meadow_texture() -> Array:
    """Return the default panorama: sky, hills and grass."""
    rng = np.random.default_rng(0)
    sky = cv2.resize(
        create_gradient({0: (0.3, 0.5, 0.85), 0.5: (0.8, 0.87, 0.95)}).copy(), _TEXTURE_SIZE
    )
    u, v = np.meshgrid(*(np.linspace(0, 1, count) for count in _TEXTURE_SIZE))
    hills = 0.47 + 0.015 * np.sin(6 * np.pi * u) + 0.008 * np.sin(22 * np.pi * u)
    blades = cv2.GaussianBlur(rng.standard_normal(v.shape), (0, 0), 0.8)
    grass = 1 + 0.3 * blades + 0.08 * cv2.resize(create_surface_noise(rng, 24, 24), _TEXTURE_SIZE)
    return np.where((v > hills)[..., None], grass[..., None] * (0.3, 0.5, 0.2), sky).clip(0, 1)
