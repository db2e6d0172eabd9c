"""Antialiased resizing and affine cropping."""

import cv2
import numpy as np

from avision_ros.records import Array, Image, Point


def resize_image(image: Image, width: int, height: int) -> Image:
    is_reduction = width * height < image.shape[0] * image.shape[1]
    method = cv2.INTER_AREA if is_reduction else cv2.INTER_CUBIC
    return cv2.resize(image, (width, height), interpolation=method)


def warp_window(
    image: Array, centre: Point, matrix: Array, size: int, border: int = cv2.BORDER_CONSTANT
) -> Array:
    """Extract a square of `size` pixels around `centre`.

    The 2×2 `matrix` maps offsets from `centre` to offsets from the square's centre. Coordinates
    have their origin at the top left corner of the first pixel.
    """
    scale = np.linalg.norm(matrix, 2)
    if scale < 0.7:
        original_size = np.array(image.shape[1::-1])
        reduced_size = np.maximum(np.rint(original_size * scale), 1)
        image = resize_image(image, *reduced_size.astype(int).tolist())
        ratio = reduced_size / original_size
        centre, matrix = tuple(centre * ratio), matrix / ratio
    offset = (size - 1) / 2 - matrix @ (np.array(centre) - 0.5)
    return cv2.warpAffine(image, np.column_stack([matrix, offset]), (size, size), borderMode=border)
