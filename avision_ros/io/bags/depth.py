"""Selects a bag's aligned depth topic, and pairs its messages with the frames."""

import logging
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from avision_ros.errors import UserError
from avision_ros.io.bags.camera_info import TRANSPORT_SUFFIX, read_frame_id, read_named_calibration
from avision_ros.io.bags.read_ahead import MAX_RECORDING_SKEW
from avision_ros.io.bags.reader import Bag, deserialise_message, get_stamp
from avision_ros.io.bags.storage import Message, Topic
from avision_ros.io.depth import decode_depth, get_encoding, resize_depth
from avision_ros.io.depth_alignment import (
    ALIGNMENT_HINT,
    MAX_DEPTH_SKEW,
    Stream,
    describe_misalignment,
    list_depth_topics,
)
from avision_ros.io.encodings import DEPTH_ENCODINGS
from avision_ros.io.frames import NO_TOPIC
from avision_ros.records import Array, Image

_log = logging.getLogger(__name__)
_MAX_MESSAGE_COUNT = 100  # Searched for a readable one.


def is_depth_topic(bag: Bag, topic: Topic) -> bool:
    """Return whether the first readable message on `topic` has a depth encoding."""
    for message in islice(bag.read_messages(topic), _MAX_MESSAGE_COUNT):
        with suppress(UserError):
            encoding = get_encoding(deserialise_message(message))
            return encoding in DEPTH_ENCODINGS or (encoding == "mono16" and "depth" in topic.name)
    return False


def select_depth_topic(
    bag: Bag, image: Topic, images: Collection[Topic], name: str = ""
) -> Topic | None:
    """Return the depth topic that is aligned with `image`.

    Parameters
    ----------
    images : collection of Topic
        All of the bag's image topics.
    name : str
        The topic that the user requested; empty to select one; "none" for no depth.

    Returns
    -------
    Topic or None
        None if there is none. If the bag has unaligned depth, a warning gives the reason.

    Raises
    ------
    UserError
        If `name` is absent, or is not aligned.
    """
    if name == NO_TOPIC:
        return None
    other_topics = sorted(
        (topic for topic in images if topic != image), key=lambda topic: topic.name
    )
    if name:
        path = "/" + name.strip("/")
        candidates = [
            t for t in other_topics if path in (_get_base_name(t), "/" + t.name.strip("/"))
        ]
        if not candidates:
            names = ", ".join(topic.name for topic in other_topics if is_depth_topic(bag, topic))
            raise UserError(f"The bag has no depth_topic {name}. Its depth: {names or 'none'}.")
    else:
        ranks = {
            default_name: rank for rank, default_name in enumerate(list_depth_topics(image.name))
        }
        candidates = [topic for topic in other_topics if is_depth_topic(bag, topic)]
        candidates.sort(key=lambda topic: ranks.get(_get_base_name(topic), len(ranks)))
    errors = []
    for topic in candidates:
        streams = (_describe_stream(bag, image), _describe_stream(bag, topic))
        if not (reason := describe_misalignment(*streams, is_requested=bool(name))):
            return topic
        errors.append(f"The depth on {topic.name} is not aligned. {reason} {ALIGNMENT_HINT}")
    if name:
        raise UserError(errors[0])
    if errors:
        _log.warning("Using no depth. %s", errors[0])
    return None


class DepthReader:
    """Reads ahead of the images, and decodes only the messages that a frame needs."""

    def __init__(self, messages: Iterator[Message]) -> None:
        self._messages = messages
        self._window: deque[tuple[Message, int, Any]] = deque()  # With its stamp and content.
        self._last_time = -1
        self._unpaired_count = 0
        self._has_warned = False

    def read_depth(self, stamp: int, recording_time: int, image: Image) -> Array | None:
        """Return the depth with the nearest stamp at the size of `image`, or None."""
        self._advance_window(recording_time)
        paired = [entry for entry in self._window if abs(entry[1] - stamp) <= MAX_DEPTH_SKEW]
        self._unpaired_count = 0 if paired else self._unpaired_count + 1
        if self._unpaired_count == 30:
            self._warn_once("30 consecutive frames have no depth within 35 ms of their stamps.")
        if not paired:
            return None
        message, _, content = min(
            paired, key=lambda entry: (abs(entry[1] - stamp), abs(entry[0].time - recording_time))
        )
        try:
            return resize_depth(decode_depth(content), image)
        except UserError as error:
            self._warn_once(f"Skipped depth on {message.topic.name}: {error}")
            return None

    def _advance_window(self, recording_time: int) -> None:
        start, end = recording_time - MAX_RECORDING_SKEW, recording_time + MAX_RECORDING_SKEW
        while self._window and self._window[0][0].time < start:
            self._window.popleft()
        while self._last_time <= end and (message := next(self._messages, None)):
            self._last_time = message.time
            if message.time >= start:
                with suppress(UserError):
                    content = deserialise_message(message)
                    self._window.append((message, get_stamp(content, message), content))

    def _warn_once(self, text: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            _log.warning("%s", text)


def _get_base_name(topic: Topic) -> str:
    return "/" + TRANSPORT_SUFFIX.sub("", topic.name).strip("/")


def _describe_stream(bag: Bag, topic: Topic) -> Stream:
    return Stream(topic.name, read_frame_id(bag, topic), read_named_calibration(bag, topic))
