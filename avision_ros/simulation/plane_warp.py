"""Renders a textured rectangle with one perspective warp.

The table top fills most of the view. PyBullet takes three times as long to render it as all the
objects together, and does not filter its texture.
"""

import cv2
import numpy as np

from avision_ros.records import Array, Image
from avision_ros.simulation.meshes import Mesh


def render_rectangle(
    rectangle: Mesh, texture: Image, pose: Array, matrix: Array, size: tuple[int, int]
) -> tuple[Image, Array]:
    """Return the image and inverse depth from `pose`. Outside the rectangle, the latter is ≤ 0."""
    width, height = size
    corner, right, _, below = (rectangle.vertices - pose[:3, 3]) @ pose[:3, :3]
    rows, columns = texture.shape[:2]
    column_step, row_step = (right - corner) / columns, (below - corner) / rows
    to_image = matrix @ np.c_[column_step, row_step, corner + (column_step + row_step) / 2]
    if np.linalg.det(to_image) >= 0:  # back-facing or edge-on
        return np.zeros((height, width, 3), np.uint8), np.zeros((height, width), np.float32)
    image = cv2.warpPerspective(texture, to_image, size, borderMode=cv2.BORDER_REPLICATE)
    texture_mask = np.ones((rows, columns), np.uint8)
    mask = cv2.warpPerspective(texture_mask, to_image, size, flags=cv2.INTER_NEAREST)
    # Over a plane, inverse depth is linear in the pixel's coordinates.
    slope_x, slope_y, constant = np.linalg.inv(to_image)[2].astype(np.float32)
    x, y = np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)
    return image, np.add.outer(slope_y * y + constant, slope_x * x) * mask
