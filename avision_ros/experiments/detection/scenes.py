"""Generated objects and cluttered scenes, so that a benchmark needs no data set."""

from collections.abc import Mapping

import cv2
import numpy as np

from avision_ros.recognition.negative_samples import generate_dead_leaves
from avision_ros.records import Box, Image, Point

_TEXTURE_SHAPE_COUNT, _CLUTTER_SHAPE_COUNT = 25, 150


def generate_clutter(width: int, height: int, seed: int = 0) -> Image:
    """Generate a blurred background of overlapping shapes in muted colours."""
    shapes = generate_dead_leaves(np.random.default_rng(seed), _CLUTTER_SHAPE_COUNT)
    muted = cv2.GaussianBlur(shapes, (0, 0), 1.5) // 2 + 50
    return cv2.resize(muted, (width, height), interpolation=cv2.INTER_CUBIC)


def draw_object(image: Image, index: int, centre: Point, size: int, angle: float = 0.0) -> Box:
    """Paint object number `index`, about `size` pixels across, onto `image`; return its box."""
    rng = np.random.default_rng(1000 + index)
    texture = generate_dead_leaves(rng, _TEXTURE_SHAPE_COUNT)
    side, hue = len(texture), index * 47 % 180
    colour = cv2.cvtColor(np.array([[[hue, 255, 255]]], np.uint8), cv2.COLOR_HSV2BGR)
    texture = (0.55 * texture + 0.45 * colour).astype(np.uint8)
    angles = np.arange(corner_count := 4 + index % 4) + rng.uniform(0, 0.4, corner_count)
    angles *= 2 * np.pi / corner_count
    corners = side / 2 * (1 + 0.98 * np.column_stack([np.cos(angles), 0.8 * np.sin(angles)]))
    mask = cv2.fillConvexPoly(np.zeros((side, side), np.uint8), corners.astype(np.int32), [255])
    matrix = cv2.getRotationMatrix2D((side / 2, side / 2), angle, size / side)
    matrix[:, 2] += np.subtract(centre, side / 2)
    texture, mask = (cv2.warpAffine(plane, matrix, image.shape[1::-1]) for plane in (texture, mask))
    image[mask > 127] = texture[mask > 127]
    x, y, width, height = cv2.boundingRect((mask > 127).view(np.uint8))
    return x, y, width, height


def generate_views(index: int, count: int) -> list[Image]:
    """Generate `count` close-ups of object `index`, each with another angle and background."""
    views = [generate_clutter(160, 160, seed=100 * index + view + 1) for view in range(count)]
    for view_index, view in enumerate(views):
        draw_object(view, index, (80, 80), 128, 360 * view_index / count)
    return views


def generate_scene(
    width: int, height: int, centres: Mapping[Point, int], size: int
) -> tuple[Image, list[Box]]:
    """Generate a scene with the object index that `centres` maps each point to, and the boxes."""
    image = generate_clutter(width, height)
    boxes = [draw_object(image, index, centre, size, 20) for centre, index in centres.items()]
    return image, boxes
