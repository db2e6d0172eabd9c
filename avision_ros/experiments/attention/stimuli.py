"""Stimuli: images on a grey canvas, similarity transforms, and random circles."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from avision_ros.records import Array, Image

IMAGE_SIZE = (320, 240)
CANVAS_SIDE = 416
GREY = 128
FEATHER_WIDTH = 16


@dataclass(frozen=True)
class Transform:
    """A similarity transform of the canvas, as a 2×3 matrix."""

    name: str
    matrix: Array

    def warp_image(self, canvas: Image) -> Image:
        return cv2.warpAffine(canvas, self.matrix, canvas.shape[1::-1], borderValue=(GREY,) * 3)

    def transform_points(self, points: Array) -> Array:
        return points @ self.matrix[:, :2].T + self.matrix[:, 2]


def create_paper_transforms() -> list[Transform]:
    """Return the 25 transforms of §4.1."""
    last = CANVAS_SIDE - 1
    centre = (last / 2, last / 2)
    matrices: dict[str, Array | list[list[int]]] = {
        "vertical reflection": [[1, 0, 0], [0, -1, last]],
        "horizontal reflection": [[-1, 0, last], [0, 1, 0]],
    }
    for degrees in range(45, 360, 45):
        matrices[f"rotation {degrees}°"] = cv2.getRotationMatrix2D(centre, degrees, 1)
    for direction, (x, y) in {"vertical": (0, 1), "horizontal": (1, 0)}.items():
        for shift in (1, 4, 9, 16, 27):
            matrices[f"{direction} shift {shift} px"] = [[1, 0, x * shift], [0, 1, y * shift]]
    for factor in (1.4, 1.2, 1.1, 0.9, 0.8, 0.6):
        matrices[f"scale {factor}"] = cv2.getRotationMatrix2D(centre, 0, factor)
    return [Transform(name, np.array(matrix, float)) for name, matrix in matrices.items()]


def centre_on_canvas(image: Image) -> Image:
    """Return the stimulus of §4.1: `image` at 320×240, feathered and centred on a grey canvas."""
    width, height = IMAGE_SIZE
    small = cv2.resize(image, IMAGE_SIZE, interpolation=cv2.INTER_AREA)
    corner = ((CANVAS_SIDE - width) // 2, (CANVAS_SIDE - height) // 2)
    return paste_on_canvas(small, (CANVAS_SIDE, CANVAS_SIDE), corner)


def generate_off_centre_placements(image: Image, mask: Array) -> Iterator[tuple[Image, Array]]:
    """Yield `image` and `mask` near each corner of a canvas 1.5 times their size."""
    height, width = mask.shape
    margin_x, margin_y = width // 2, height // 2
    for x in (margin_x // 10, margin_x - margin_x // 10):
        for y in (margin_y // 10, margin_y - margin_y // 10):
            canvas = paste_on_canvas(image, (width + margin_x, height + margin_y), (x, y))
            yield canvas, np.pad(mask, ((y, margin_y - y), (x, margin_x - x)))


def paste_on_canvas(image: Image, size: tuple[int, int], corner: tuple[int, int]) -> Image:
    """Feather `image` into a grey canvas of `size` (width, height), at the offset `corner`."""
    height, width = image.shape[:2]
    opacity = np.outer(_create_opacity_ramp(height), _create_opacity_ramp(width))[..., None]
    canvas = np.full((size[1], size[0], 3), GREY, np.uint8)
    x, y = corner
    canvas[y : y + height, x : x + width] = np.rint(opacity * image + (1 - opacity) * GREY)
    return canvas


def _create_opacity_ramp(length: int) -> Array:
    from_start = np.arange(length) + 0.5
    return np.minimum(np.minimum(from_start, from_start[::-1]) / FEATHER_WIDTH, 1)


def generate_circle_image(rng: np.random.Generator, count: int = 10) -> tuple[Image, Array]:
    """Return the stimulus of §4.2, and rows of (x, y, radius) for its `count` circles."""
    width, height = IMAGE_SIZE
    circles: list[tuple[float, float, float]] = []
    while len(circles) < count:
        radius = rng.uniform(5, 25)
        x, y = rng.uniform(radius, width - 1 - radius), rng.uniform(radius, height - 1 - radius)
        if all(np.hypot(x - u, y - v) > radius + r + 2 for u, v, r in circles):
            circles.append((x, y, radius))
    image = np.full((height, width, 3), rng.integers(0, 256, 3), np.float32)
    rows, columns = np.ogrid[:height, :width]
    for x, y, radius in circles:
        coverage = np.clip(radius + 0.5 - np.hypot(columns - x, rows - y), 0, 1)
        inside = coverage > 0
        image[inside] += coverage[inside, None] * (rng.integers(0, 256, 3) - image[inside])
    return np.rint(image).astype(np.uint8), np.array(circles)
