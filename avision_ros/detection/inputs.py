"""Converts the images and boxes that the detector's callers pass."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from avision_ros.errors import UserError
from avision_ros.io.images import check_size, convert_pil_image, read_image
from avision_ros.recognition import boxed_images
from avision_ros.recognition.crops import validate_image
from avision_ros.records import Box, Image

type ImageSource = Image | str | os.PathLike[str] | PIL.Image.Image


def read_source(source: ImageSource) -> Image:
    """Return `source` as an upright BGR uint8 array. Raises UserError if it is not an image."""
    if isinstance(source, str | os.PathLike):
        return read_image(Path(source).expanduser())
    if isinstance(source, PIL.Image.Image):
        check_size(*source.size, "The image")
        return convert_pil_image(source)
    if not isinstance(source, np.ndarray):
        kind = type(source).__name__
        raise UserError(f"An image must be a NumPy array, a path or a PIL image, not {kind}.")
    image = validate_image(source)
    check_size(image.shape[1], image.shape[0], "The image")
    return np.ascontiguousarray(image)


def pair_with_boxes(images: Any, boxes: Any = None) -> list[tuple[ImageSource, Box | None]]:
    """Pair one image or several with one box each, or with None if `boxes` is None."""

    def copy_pil_image(item: ImageSource) -> ImageSource:
        # It is not thread-safe, and `ImageSequence` yields the same one for every frame.
        return read_source(item) if isinstance(item, PIL.Image.Image) else item

    return boxed_images.pair_with_boxes(images, boxes, copy_pil_image)
