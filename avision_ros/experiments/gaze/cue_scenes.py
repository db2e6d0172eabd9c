"""Scenes of the cue task, in which the informative location depends on what has been seen.

Each corner holds a shape of an independently drawn class. The cue, a luminance ramp over the rest
of the image, darkens towards one corner, and the label is the class of the shape in that corner.
Neither the cue nor any fixed corner determines the label.
"""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from avision_ros.gaze.descriptors import Descriptor
from avision_ros.gaze.image_scenes import tabulate_views
from avision_ros.gaze.motion import IMAGE_SIZE, MotionModel
from avision_ros.records import Array, Image

SHAPE_SIZES = {"horizontal bar": (42, 14), "vertical bar": (14, 42), "square": (34, 34)}  # pixels
LABELS = tuple(SHAPE_SIZES)
CORNERS = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])  # as gaze positions, clockwise
TILE_SIZE = 50  # pixels; the cue is not visible inside a corner tile

_MEAN_LUMINANCE = 128


@dataclass(frozen=True)
class CueScene:
    """A scene with a `label` shape in `CORNERS[corner_index]`; `seed` determines the rest."""

    label: str
    corner_index: int
    seed: tuple[int, ...]

    @property
    def files(self) -> list[Path]:
        return []

    def image(self) -> Image:
        """Render the scene as a BGR image of `IMAGE_SIZE`."""
        rng, (width, height) = np.random.default_rng(self.seed), IMAGE_SIZE
        y, x = np.ogrid[-height // 2 : height // 2, -width // 2 : width // 2]
        sign_x, sign_y = 2 * CORNERS[self.corner_index] - 1
        ramp = _MEAN_LUMINANCE - rng.uniform(0.45, 0.55) * (sign_x * x + sign_y * y)
        canvas = ramp.clip(0, 255).astype(np.uint8)
        labels = rng.choice(LABELS, len(CORNERS)).tolist()
        labels[self.corner_index] = self.label
        for (left, top), label in zip(
            CORNERS * np.subtract(IMAGE_SIZE, TILE_SIZE), labels, strict=True
        ):
            canvas[top : top + TILE_SIZE, left : left + TILE_SIZE] = _draw_tile(label, rng)
        return cv2.cvtColor(canvas, cv2.COLOR_GRAY2BGR)

    def compute_views(self, descriptor: Descriptor, motion: MotionModel) -> tuple[Array, Array]:
        """Tabulate the scene. The whole image counts as the object, so no trial ends early."""
        return _tabulate_scene(self, descriptor, motion)


def create_cue_scenes(count: int, seed: tuple[int, ...]) -> list[CueScene]:
    """Create scenes that cycle through every pair of label and cued corner.

    Parameters
    ----------
    count : int
        The number of scenes; a multiple of 12 is balanced.
    seed : tuple of int
        Scenes of different seeds have independent distractors, sizes, offsets and contrasts.
    """
    return [
        CueScene(LABELS[index % len(LABELS)], index // len(LABELS) % len(CORNERS), (*seed, index))
        for index in range(count)
    ]


def _draw_tile(label: str, rng: Generator) -> Array:
    tile = np.full((TILE_SIZE, TILE_SIZE), _MEAN_LUMINANCE, np.uint8)
    centre = TILE_SIZE / 2 + rng.uniform(-3, 3, 2)
    size = np.multiply(SHAPE_SIZES[label], rng.uniform(0.85, 1.15))
    vertices = cv2.boxPoints((centre.tolist(), size.tolist(), rng.uniform(-9, 9)))
    cv2.fillConvexPoly(tile, np.rint(vertices).astype(np.int32), int(rng.integers(50)), cv2.LINE_AA)
    return tile


@lru_cache(maxsize=2048)  # All runs of a study share their scenes.
def _tabulate_scene(
    scene: CueScene, descriptor: Descriptor, motion: MotionModel
) -> tuple[Array, Array]:
    return tabulate_views(scene.image(), np.ones(IMAGE_SIZE[::-1], np.uint8), descriptor, motion)
