"""Finds a colour camera's depth topic by name, and checks that it is registered to the camera."""

import re
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from avision_ros.io.calibration import Calibration
from avision_ros.records import SECOND

MAX_DEPTH_SKEW = SECOND * 35 // 1000  # Between the stamps of an image and its depth.
ALIGNMENT_HINT = "Enable the driver's depth registration, or run depth_image_proc's register."
_DRIVER_TOPIC_NAMES = (  # Relative to a namespace of the image, in order of preference.
    "aligned_depth_to_color/image_raw",  # RealSense
    "depth_to_rgb/image_raw",  # Azure Kinect
    "depth/depth_registered",  # ZED
    "depth_registered/image_raw",  # openni and freenect
    "depth_registered/image",
    "depth_registered/image_rect",  # depth_image_proc
    "depth_registered/hw_registered/image_rect_raw",
    "depth_registered/sw_registered/image_rect_raw",
    "stereo/image_raw",  # OAK
    "stereo/depth",
    "depth/image_raw",  # Orbbec, Gazebo Classic and the simulator
    "depth/image",
    "depth_image",  # Gazebo
    "image_depth_rect",  # Kinect 2
)
_ALIGNED_NAME = re.compile(r"aligned|registered|depth_to_(rgb|color)")
_MAX_INTRINSICS_ERROR = 0.03  # As a fraction of the image's size.


class Stream(NamedTuple):
    """An image topic with its optical frame and calibration."""

    topic: str
    frame_id: str
    calibration: Calibration | None = None


def list_depth_topics(image_topic: str) -> list[str]:
    """Return the absolute names that drivers give the depth of `image_topic`, the best first."""
    namespaces = PurePosixPath("/", image_topic).parents
    return [str(namespace / name) for namespace in namespaces for name in _DRIVER_TOPIC_NAMES]


def describe_misalignment(colour: Stream, depth: Stream, is_requested: bool = False) -> str:
    """Check whether a depth topic is aligned with a colour topic.

    Parameters
    ----------
    colour, depth : Stream
    is_requested : bool
        Whether the user named the depth topic. That replaces a missing frame_id, but does not
        override one that differs.

    Returns
    -------
    str
        The reason why `depth` cannot be taken as aligned, or "" if it can.
    """
    colour_frame, depth_frame = colour.frame_id.lstrip("/"), depth.frame_id.lstrip("/")
    if colour_frame and depth_frame and colour_frame != depth_frame:
        return f"Its frame_id is {depth_frame}, and that of {colour.topic} is {colour_frame}."
    if _ALIGNED_NAME.search(depth.topic):
        return ""
    if not (is_requested or (colour_frame and depth_frame)):
        return "A frame_id is empty; if the depth is aligned, name it in depth_topic."
    if colour.calibration and depth.calibration:
        errors = _normalise_intrinsics(colour.calibration)[:, None] - _normalise_intrinsics(
            depth.calibration
        )
        if np.abs(errors).max(axis=2).min() > _MAX_INTRINSICS_ERROR:
            return f"Its camera_info has other intrinsics than that of {colour.topic}."
    return ""


def _normalise_intrinsics(calibration: Calibration) -> np.ndarray:
    """Return fx, cx, fy and cy of the raw and the rectified image, relative to its size."""
    matrices = np.stack([calibration.matrix, calibration.projection[:, :3]])
    size = np.repeat([calibration.width, calibration.height], 2)
    return matrices[:, [0, 0, 1, 1], [0, 2, 1, 2]] / size
