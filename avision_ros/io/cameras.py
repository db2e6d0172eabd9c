"""Local cameras, opened through OpenCV."""

import logging
import math
import sys
from collections.abc import Generator
from typing import ClassVar

import cv2
from pydantic import Field

from avision_ros.errors import UserError
from avision_ros.io.live import LazyImage, LiveSource
from avision_ros.settings import Settings

_log = logging.getLogger(__name__)

_BACKEND = cv2.CAP_V4L2 if sys.platform == "linux" else cv2.CAP_ANY
_MANUAL_EXPOSURE = 1  # V4L2_EXPOSURE_MANUAL.
_EXPOSURE_UNIT = 0.1  # Milliseconds per V4L2 exposure unit.


class CaptureSettings(Settings):
    """Capture properties to request from a camera. Each default keeps the current value."""

    section: ClassVar[str] = "camera"

    width: int = Field(
        0,
        ge=0,
        le=8192,
        frozen=True,
        description="Image width in pixels; 0 keeps the current value.",
    )
    height: int = Field(
        0,
        ge=0,
        le=8192,
        frozen=True,
        description="Image height in pixels; 0 keeps the current value.",
    )
    rate: float = Field(
        0.0, ge=0, le=1000, frozen=True, description="Frame rate in Hz; 0 keeps the current value."
    )
    pixel_format: str = Field(
        "",
        pattern=r"^([A-Za-z0-9 ]{4})?$",
        frozen=True,
        description="FourCC pixel format, such as MJPG or YUYV; empty keeps the current value.",
    )
    exposure: float = Field(
        0.0,
        ge=0,
        le=10_000,
        frozen=True,
        description="Fixed exposure in ms; 0 keeps the current value.",
    )


class CameraSource(LiveSource):
    """A local camera. `device` is an index such as "0", or a path such as /dev/video0."""

    def __init__(self, device: str, settings: CaptureSettings) -> None:
        name = f"camera {device}" if device.isdecimal() else device
        camera = _open_camera(device)
        if not camera.isOpened():
            raise UserError(
                f"Cannot open {name}; check that it is plugged in, that no other program has it "
                "and that you may use it (on Linux, join the 'video' group)."
            )
        _configure_camera(camera, name, settings)
        self._rate = camera.get(cv2.CAP_PROP_FPS)
        super().__init__(name, _read_images(camera))

    @property
    def rate(self) -> float | None:
        return self._rate if self._rate > 0 else None


def _open_camera(device: str) -> cv2.VideoCapture:
    opencv_logging = getattr(cv2.utils, "logging", cv2)  # OpenCV 4.6 has these functions in `cv2`.
    level = opencv_logging.getLogLevel()
    opencv_logging.setLogLevel(0)  # The UserError replaces OpenCV's warnings.
    try:
        if device.isdecimal():
            # From 100, an index is a back end.
            return cv2.VideoCapture(min(int(device), 99), _BACKEND)
        return cv2.VideoCapture(device, _BACKEND)
    finally:
        opencv_logging.setLogLevel(level)


def _configure_camera(camera: cv2.VideoCapture, name: str, settings: CaptureSettings) -> None:
    code = int.from_bytes(settings.pixel_format.upper().encode(), "little")
    requests = {  # Order matters: the format constrains the size, and the size the rate.
        "pixel_format": (cv2.CAP_PROP_FOURCC, code),
        "width": (cv2.CAP_PROP_FRAME_WIDTH, settings.width),
        "height": (cv2.CAP_PROP_FRAME_HEIGHT, settings.height),
        "rate": (cv2.CAP_PROP_FPS, settings.rate),
        "exposure": (cv2.CAP_PROP_EXPOSURE, math.ceil(settings.exposure / _EXPOSURE_UNIT)),
    }
    requests = {key: request for key, request in requests.items() if request[1]}
    if settings.exposure:
        camera.set(cv2.CAP_PROP_AUTO_EXPOSURE, _MANUAL_EXPOSURE)
    for request in requests.values():
        camera.set(*request)
    for key, (setting, value) in requests.items():
        tolerance = 0.02 if key in ("rate", "exposure") else 0.0
        if not math.isclose(camera.get(setting), value, rel_tol=tolerance):
            requested = getattr(settings, key)
            _log.warning(
                "%s does not support %s=%s; the driver selected another value.",
                name,
                key,
                requested,
            )


def _read_images(camera: cv2.VideoCapture) -> Generator[LazyImage, None, None]:
    try:
        while (image := camera.read()[1]) is not None:
            yield image.view
    finally:
        camera.release()
