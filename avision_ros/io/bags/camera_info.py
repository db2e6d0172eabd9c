"""Finds the calibration that belongs to an image topic of a bag."""

import logging
import re
from collections.abc import Collection
from contextlib import suppress
from itertools import islice
from pathlib import PurePosixPath

from avision_ros.errors import UserError
from avision_ros.io.bags.reader import Bag, deserialise_message
from avision_ros.io.bags.storage import Topic
from avision_ros.io.calibration import Calibration

_log = logging.getLogger(__name__)

TRANSPORT_SUFFIX = re.compile(r"/(compressed(Depth|_video)?|ffmpeg|foxglove|h26[45]|zstd)$")
_MAX_MESSAGE_COUNT = 100  # Searched for a usable calibration; a driver may start uncalibrated.


def find_calibration(bag: Bag, image: Topic, images: Collection[Topic]) -> Calibration | None:
    """Read the calibration of one image topic.

    Parameters
    ----------
    bag : Bag
        The bag to search.
    image : Topic
        The image topic.
    images : Collection[Topic]
        All of the bag's image topics, so that another camera's calibration is never taken.

    Returns
    -------
    Calibration or None
        None if the bag has no usable one. If it has any CameraInfo, a warning gives the reason.
    """
    candidates = [topic for topic in bag.topics if topic.type.endswith("/CameraInfo")]
    if not candidates:
        return None
    try:
        info = _match_by_name(image, candidates) or _match_unclaimed(bag, image, images, candidates)
        calibration = _read_first_calibration(bag, info)
    except UserError as error:
        _log.warning("No usable calibration for %s; assuming a 60° view. %s", image.name, error)
        return None
    # image_proc's name for undistorted images.
    return calibration.to_rectified() if "image_rect" in image.name else calibration


def read_named_calibration(bag: Bag, image: Topic) -> Calibration | None:
    """Return the calibration on the topic that matches `image` by name, without any warning."""
    candidates = [topic for topic in bag.topics if topic.type.endswith("/CameraInfo")]
    with suppress(UserError):
        if info := _match_by_name(image, candidates):
            return _read_first_calibration(bag, info)
    return None


def _get_base_path(topic: Topic) -> PurePosixPath:
    return PurePosixPath("/", TRANSPORT_SUFFIX.sub("", topic.name))


def _match_by_name(image: Topic, candidates: Collection[Topic]) -> Topic | None:
    base = _get_base_path(image)
    by_name = {str(PurePosixPath("/", topic.name)): topic for topic in candidates}
    names = (
        f"{PurePosixPath('/', image.name)}/camera_info",  # Beside a transport's own subtopics.
        f"{base}/camera_info",  # Where a viewer of `base/compressed` looks.
        f"{base}_camera_info",
        f"{base}_info",
        str(base.parent / "camera_info"),  # image_transport's convention.
        str(base.parent.parent / "info/camera_info"),  # RealSense Viewer: `…/image/data`.
    )
    return next((by_name[name] for name in names if name in by_name), None)


def _match_unclaimed(
    bag: Bag, image: Topic, images: Collection[Topic], candidates: Collection[Topic]
) -> Topic:
    """Return the only candidate that matches no image topic by name and fits the frame_id."""
    claimed = {_match_by_name(other, candidates) for other in images}
    matches = [topic for topic in candidates if topic not in claimed]
    frame_id = read_frame_id(bag, image)
    frame_ids = {topic: read_frame_id(bag, topic) for topic in matches}
    if len({_get_base_path(other) for other in images}) > 1 or len(matches) > 1:
        matches = [topic for topic in matches if frame_id and frame_ids[topic] == frame_id]
    elif frame_id:
        matches = [topic for topic in matches if frame_ids[topic] in ("", frame_id)]
    if len(matches) != 1:
        names = ", ".join(sorted(topic.name for topic in candidates))
        raise UserError(f"No CameraInfo topic matches it uniquely by name or frame_id: {names}.")
    return matches[0]


def read_frame_id(bag: Bag, topic: Topic) -> str:
    """Return the frame_id of the first readable message on `topic`, or ""."""
    for message in islice(bag.read_messages(topic), _MAX_MESSAGE_COUNT):
        with suppress(UserError):
            content = deserialise_message(message)
            return getattr(content, "header", content).frame_id.lstrip("/")
    return ""


def _read_first_calibration(bag: Bag, topic: Topic) -> Calibration:
    reason = "The camera is uncalibrated."
    for message in islice(bag.read_messages(topic), _MAX_MESSAGE_COUNT):
        try:
            if calibration := Calibration.from_message(deserialise_message(message)):
                return calibration
        except UserError as error:
            reason = str(error)
    raise UserError(f"{topic.name}: {reason}")
