"""Seeded procedural textures for the cluttered world: RGB float32 arrays, 0 to 1."""

import colorsys
import string

import cv2
import numpy as np
from numpy.random import Generator

from avision_ros.records import Array

type Size = tuple[int, int]  # width, height


def sample_colour(
    rng: Generator,
    saturation: tuple[float, float] = (0.3, 0.9),
    value: tuple[float, float] = (0.3, 0.95),
    hue: tuple[float, float] = (0, 1),
) -> Array:
    """Return an RGB colour that is uniform within the given HSV ranges."""
    hsv = (rng.uniform(*limits) for limits in (hue, saturation, value))
    return np.array(colorsys.hsv_to_rgb(*hsv), np.float32)


def create_noise(rng: Generator, size: Size, cell_counts: Size) -> Array:
    """Return smooth noise of about unit deviation, with `cell_counts` extrema across and down."""
    coarse = rng.standard_normal(cell_counts[::-1], np.float32)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)


def create_table_texture(rng: Generator, size: Size) -> Array:
    """Return wood, speckled stone or checked cloth."""
    create = (_create_wood, _create_wood, _create_stone, _create_cloth)[rng.integers(4)]
    return create(rng, size).clip(0, 1)


def create_floor_texture(rng: Generator, size: Size) -> Array:
    """Return tiles or boards."""
    columns, rows = ((14, 14), (36, 5))[rng.integers(2)]
    tones = 1 + 0.08 * rng.standard_normal((rows, columns), np.float32)
    shading: Array = cv2.resize(tones, size, interpolation=cv2.INTER_NEAREST)
    shading += 0.04 * create_noise(rng, size, (200, 20 * rows))
    shading[np.arange(rows) * size[1] // rows] *= 0.7
    shading[:, np.arange(columns) * size[0] // columns] *= 0.7
    return (shading[..., None] * sample_colour(rng, (0.05, 0.45), (0.35, 0.7), (0, 0.2))).clip(0, 1)


def create_wall_texture(rng: Generator, size: Size, colour: Array) -> Array:
    """Return striped wallpaper of `colour` with posters. Row 0 is at the floor."""
    width, height = size
    shading = 1 + 0.03 * create_noise(rng, size, (90, 3)) + 0.02 * create_noise(rng, size, (60, 30))
    shading[: height // 25] *= 0.55
    texture = shading[..., None] * colour
    for left in range(width // 20, width * 4 // 5, width // 5):
        columns, rows = (rng.uniform(0.08, 0.17, 2) * width).astype(int).tolist()
        bottom = int(rng.uniform(0.15, 0.5) * height)
        poster = create_packaging_texture(rng, (columns, rows))[::-1]
        texture[bottom : bottom + rows, left : left + columns] = poster
    return texture.clip(0, 1)


def create_packaging_texture(rng: Generator, size: Size) -> Array:
    """Return printed packaging: a background, bands, discs and lines of random letters."""
    width, height = size
    palette = [sample_colour(rng), sample_colour(rng), sample_colour(rng, (0, 0.15), (0.85, 1))]
    background, *colours = np.rint(255 * rng.permutation(palette)).astype(int).tolist()
    image = np.full((height, width, 3), background, np.uint8)
    for index in range(rng.integers(3, 7)):
        x, y, extent = (rng.random(3) * (width, height, min(size) / 4)).astype(int).tolist()
        if rng.random() < 0.5:
            cv2.rectangle(image, (0, y), (width, y + extent), colours[index % 2], cv2.FILLED)
        else:
            cv2.circle(image, (x, y), extent, colours[index % 2], cv2.FILLED, cv2.LINE_AA)
    for y in rng.uniform(0.2, 0.95, 3) * height:
        word = "".join(rng.choice(list(string.ascii_uppercase), rng.integers(4, 9)))
        origin, scale = (int(rng.uniform(0, 0.3) * width), int(y)), rng.uniform(0.3, 0.8)
        text_colour = ((20, 20, 25), (245, 245, 240))[rng.integers(2)]
        font = cv2.FONT_HERSHEY_DUPLEX
        cv2.putText(image, word, origin, font, scale * min(size) / 100, text_colour, 1, cv2.LINE_AA)
    return image / np.float32(255)


def _create_wood(rng: Generator, size: Size) -> Array:
    phase = np.linspace(0, rng.uniform(150, 260), size[0], dtype=np.float32)
    rings = np.sin(phase + 4 * create_noise(rng, size, (9, 4)))
    tones = rng.standard_normal((1, rng.integers(4, 8)), np.float32)
    boards = cv2.resize(tones, size, interpolation=cv2.INTER_NEAREST)
    shading = 1 + 0.06 * (rings + boards) + 0.05 * create_noise(rng, size, (180, 40))
    return shading[..., None] * sample_colour(rng, (0.3, 0.6), (0.45, 0.8), (0.05, 0.11))


def _create_stone(rng: Generator, size: Size) -> Array:
    octaves = (create_noise(rng, size, (count, 2 * count)) for count in (6, 30, 120))
    shading = 1 + 0.06 * sum(octaves, np.zeros(size[::-1], np.float32))
    return shading[..., None] * sample_colour(rng, (0.03, 0.25), (0.4, 0.75))


def _create_cloth(rng: Generator, size: Size) -> Array:
    period = rng.uniform(22, 50)
    across, down = ((np.arange(count) % period < period / 2).astype(np.float32) for count in size)
    weight = np.add.outer(down, across)[..., None] / 2
    colour = sample_colour(rng, (0.25, 0.55), (0.45, 0.65))
    weave = 1 + 0.03 * create_noise(rng, size, (150, 300))
    return weave[..., None] * (weight * colour + (1 - weight) * (0.4 + 0.5 * colour))
