"""Distributes a bag's TF and odometry among its frames."""

from collections.abc import Sequence
from contextlib import suppress

from avision_ros.errors import UserError
from avision_ros.io.bags.read_ahead import ReadAheadBuffer
from avision_ros.io.bags.reader import Bag, deserialise_message
from avision_ros.io.bags.storage import Message, Topic
from avision_ros.io.transforms import parse_odometry, parse_tf
from avision_ros.records import SECOND, Transform

_LOOKAHEAD = SECOND * 6 // 10  # So that a pose can be interpolated between samples at 2 Hz or more.


class TransformReader:
    """Gives each frame the transforms that enclose its stamp.

    The first static transform of each frame applies from the start, however late it was recorded.
    """

    def __init__(self, bag: Bag, topics: Sequence[Topic]) -> None:
        self._static: list[tuple[int, Transform]] = []  # With the time from which each applies.
        self._dynamic: list[ReadAheadBuffer[Transform]] = []
        for topic in topics:
            if topic.name.endswith("tf_static"):
                self._read_static(bag, topic)
            else:
                self._dynamic.append(
                    ReadAheadBuffer(bag.read_messages(topic), _parse_message, _LOOKAHEAD)
                )

    def read_transforms(self, stamp: int, recording_time: int) -> list[Transform]:
        """Return the transforms not yet returned, for the frame with these times."""
        due_transforms = [transform for time, transform in self._static if time <= recording_time]
        self._static = [entry for entry in self._static if entry[0] > recording_time]
        return due_transforms + [
            t for topic in self._dynamic for t in topic.take_until(stamp, recording_time)
        ]

    def _read_static(self, bag: Bag, topic: Topic) -> None:
        children = set()
        for message in bag.read_messages(topic):
            with suppress(UserError):
                for transform in parse_tf(
                    deserialise_message(message), message.time, is_static=True
                ):
                    self._static.append((message.time * (transform.child in children), transform))
                    children.add(transform.child)


def _parse_message(message: Message) -> list[tuple[int, Transform]]:
    parse = parse_odometry if message.topic.type.endswith("Odometry") else parse_tf
    return [
        (transform.stamp, transform)
        for transform in parse(deserialise_message(message), message.time)
    ]
