"""Crop extraction, shared by teaching and inference so that both frame objects identically."""

import math

import cv2
import numpy as np

from avision_ros.errors import UserError
from avision_ros.records import Box, Image

_CROP_TO_BOX_RATIO = 1.5  # Crop side divided by the longer side of the box.
_MIN_CROP_SIDE = 24
_MAX_CROP_SIDE = 320  # Pixels. Larger crops do not improve accuracy, and enlarge the store.
CENTRE_CROP_FRACTION = 0.875  # The encoder's centre crop, as ImageNet's 224 of 256 pixels.


def validate_image(image: Image) -> Image:
    """Check an image, and convert it to BGR.

    Parameters
    ----------
    image : ndarray of uint8
        Grey, BGR or BGRA.

    Returns
    -------
    ndarray of uint8, shape (height, width, 3)
        `image` itself if it is already BGR.

    Raises
    ------
    UserError
        If `image` is not an array, is empty, or has another dtype or shape.
    """
    if not isinstance(image, np.ndarray):
        raise UserError(f"An image must be a NumPy array, not {type(image).__name__}.")
    channels = {2: 1, 3: image.shape[-1] if image.ndim else 0}.get(image.ndim)
    if image.dtype != np.uint8 or channels not in (1, 3, 4) or not image.size:
        raise UserError(
            f"An image must be uint8 and height × width × 3, not {image.dtype} and {image.shape}."
        )
    if channels == 3:
        return image
    return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR if channels == 1 else cv2.COLOR_BGRA2BGR)


def get_image_box(image: Image) -> Box:
    """Return the box (x, y, width, height) that covers all of `image`."""
    return 0, 0, image.shape[1], image.shape[0]


def is_close_up(image: Image, box: Box) -> bool:
    """Return whether `box` is so large and central that its crop is approximately `image`."""
    height, width = image.shape[:2]
    x, y, box_width, box_height = box
    side, centre_offset = (
        math.sqrt(height * width),
        math.dist((2 * x + box_width, 2 * y + box_height), (width, height)) / 2,
    )
    return (
        _CROP_TO_BOX_RATIO * max(box_width, box_height) > 0.7 * side and centre_offset < 0.15 * side
    )


def clip_box(image: Image, box: Box) -> Box:
    """Intersect a box with an image.

    Parameters
    ----------
    image : ndarray, shape (height, width, ...)
    box : (x, y, width, height)
        In pixels. Fractions are truncated.

    Returns
    -------
    (x, y, width, height)

    Raises
    ------
    UserError
        If the intersection is empty.
    """
    height, width = image.shape[:2]
    x, y, box_width, box_height = map(int, box)
    if box_width < 1 or box_height < 1 or not (-box_width < x < width and -box_height < y < height):
        raise UserError(
            f"The box {[x, y, box_width, box_height]} misses the {width}×{height} image; "
            "give x, y, width and height in its pixels."
        )
    left, top = max(x, 0), max(y, 0)
    return left, top, min(x + box_width, width) - left, min(y + box_height, height) - top


def get_crop_window(image: Image, box: Box) -> Box:
    """Return the window that `extract_crop` uses for `box`. It may extend beyond `image`."""
    x, y, width, height = clipped = clip_box(image, box)
    if clipped == get_image_box(image):
        return clipped
    side = round(max(_CROP_TO_BOX_RATIO * max(width, height), _MIN_CROP_SIDE))
    return round(x + (width - side) / 2), round(y + (height - side) / 2), side, side


def extract_crop(image: Image, box: Box) -> Image:
    """Extract a square crop around `box`, with a margin.

    Parameters
    ----------
    image : ndarray of uint8, (height, width, 3)
    box : (x, y, width, height)
        In pixels. If it covers all of `image`, the crop is the whole image.

    Returns
    -------
    ndarray of uint8
        A new image, downscaled by `downscale_crop`.

    Raises
    ------
    UserError
        If `box` is empty or outside `image`.
    """
    left, top, side, _ = window = get_crop_window(image, box)
    if window == get_image_box(image):
        return downscale_crop(image)
    return downscale_crop(extract_square(image, left + side / 2, top + side / 2, side))


def downscale_crop(image: Image) -> Image:
    """Return a copy of `image`, reduced to about 320 × 320 pixels of area if it is much larger."""
    height, width = image.shape[:2]
    scale = _MAX_CROP_SIDE / math.sqrt(height * width)
    if scale > 0.8:  # A small reduction would add blur and save little.
        return image.copy()
    return _resize_image(image, math.ceil(width * scale), math.ceil(height * scale))


def create_encoder_input(crop: Image, size: int) -> Image:
    """Resize the central square of `crop` to `size` × `size`, preserving the aspect ratio."""
    height, width = crop.shape[:2]
    side = CENTRE_CROP_FRACTION * math.sqrt(height * width)
    return _resize_image(extract_square(crop, width / 2, height / 2, side), size, size)


def extract_square(image: Image, x: float, y: float, side: float) -> Image:
    """Return the square of `side` pixels centred on (`x`, `y`), padded by border replication."""
    height, width = image.shape[:2]
    side = max(1, round(side))
    left, top = round(x - side / 2), round(y - side / 2)
    inside = image[max(top, 0) : top + side, max(left, 0) : left + side]
    overhangs = (-top, top + side - height, -left, left + side - width)
    pad_top, pad_bottom, pad_left, pad_right = (max(overhang, 0) for overhang in overhangs)
    return cv2.copyMakeBorder(
        inside, pad_top, pad_bottom, pad_left, pad_right, cv2.BORDER_REPLICATE
    )


def _resize_image(image: Image, width: int, height: int) -> Image:
    interpolation = cv2.INTER_AREA if width < image.shape[1] else cv2.INTER_LINEAR
    return cv2.resize(image, (width, height), interpolation=interpolation)
