"""Rate limiting and JPEG encoding of the images sent to browsers."""

import math

import cv2

from avision_ros.records import Image
from avision_ros.visualization.drawing import create_thumbnail

_MAX_SIDE = 960


class RateLimiter:
    """Limits the mean rate of frames, independently of their input rate."""

    def __init__(self) -> None:
        self._next_time = -math.inf

    def try_acquire(self, now: float, rate: float) -> bool:
        """Return whether a frame at `now` seconds may pass, given a maximum `rate` in Hz."""
        if now < self._next_time:
            return False
        self._next_time = (
            max(self._next_time, now - 0.8 / rate) + 1 / rate
        )  # A late frame advances the next one by up to 0.8 periods.
        return True


def encode_jpeg(image: Image) -> bytes:
    """Encode `image` as JPEG, downscaled to at most 960 pixels on its longer side."""
    if max(image.shape[:2]) > _MAX_SIDE:
        image = create_thumbnail(image, _MAX_SIDE)
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 82])[1].tobytes()
