"""Decodes the frames that a browser sends from its own camera."""

import io
import math

from avision_ros.errors import UserError
from avision_ros.io.images import decode_image_file, open_image_header
from avision_ros.records import Image

_MIN_SIDE = 32  # Pixels.
_JPEG_SIGNATURE = b"\xff\xd8\xff"
_NAME = "The browser's frame"


def decode_frame(data: bytes, max_side: int) -> Image:
    """Return the BGR image in the JPEG `data`.

    Raises
    ------
    UserError
        If `data` is not a JPEG, or its header gives a side over `max_side` or under 32 pixels.
    """
    if not data.startswith(_JPEG_SIGNATURE):
        raise UserError(f"{_NAME} is not a JPEG.")
    width, height = open_image_header(io.BytesIO(data), _NAME).size
    if min(width, height) < _MIN_SIDE or max(width, height) > max_side:
        raise UserError(
            f"{_NAME} is {width}×{height}; each side must be from {_MIN_SIDE} to camera_size,"
            f" {max_side} pixels."
        )
    return decode_image_file(io.BytesIO(data), _NAME)


def compute_horizontal_angle(width: int, height: int, field_of_view: float) -> float:
    """Return the horizontal field of view in radians, given that along the longer side.

    The focal length is thus the same in portrait and landscape.
    """
    return 2 * math.atan(math.tan(field_of_view / 2) * width / max(width, height))
