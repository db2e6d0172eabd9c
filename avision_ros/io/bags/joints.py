"""Distributes a bag's joint states among its frames."""

from collections import deque
from collections.abc import Iterator
from statistics import median_low

from avision_ros.io.bags.read_ahead import ReadAheadBuffer
from avision_ros.io.bags.reader import deserialise_message, get_stamp
from avision_ros.io.bags.storage import Message
from avision_ros.records import SECOND, JointReading

_MAX_IMAGE_AGE = SECOND * 3 // 2  # At recording; an older stamp is on another clock.


class JointStateReader:
    """Reads ahead of the images, as a joint state may be recorded before or after its frame."""

    def __init__(self, messages: Iterator[Message]) -> None:
        self._readings = ReadAheadBuffer(messages, _parse_joint_state)
        self._image_ages: deque[int] = deque(maxlen=5)

    def estimate_arrival(self, stamp: int, recording_time: int) -> int:
        """Return the latest time at which a frame can have been captured. Call once per frame.

        A camera may stamp early, so this is `recording_time` if that shares the clock of `stamp`.
        A single stamp far ahead of its neighbours is replaced.
        """
        age = recording_time - stamp
        typical_age = median_low(self._image_ages or [age])
        self._image_ages.append(age)
        if abs(typical_age) <= _MAX_IMAGE_AGE and age < typical_age - SECOND // 2:
            return recording_time - min(typical_age, 0)
        return recording_time if 0 <= age <= _MAX_IMAGE_AGE else stamp

    def read_until(self, stamp: int, recording_time: int) -> list[JointReading]:
        """Return the readings not yet returned, up to the frame with these times in nanoseconds."""
        return self._readings.take_until(stamp, recording_time)


def _parse_joint_state(message: Message) -> list[tuple[int, JointReading]]:
    state = deserialise_message(message)
    stamp = get_stamp(state, message)
    return [(stamp, (stamp, dict(zip(state.name, state.position.tolist(), strict=False))))]
