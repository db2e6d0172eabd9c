"""Distributes the messages of one topic among a bag's frames, by stamp."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from avision_ros.errors import UserError
from avision_ros.io.bags.storage import Message
from avision_ros.records import SECOND

MAX_RECORDING_SKEW = SECOND  # Between an image and another message with the same stamp.
_MAX_ITEM_COUNT = 50_000  # For one frame; only the first after a late --start has so many.


class ReadAheadBuffer[Item]:
    """Reads ahead of the images, since a message may be recorded before or after its frame.

    Parameters
    ----------
    messages : iterator of Message
    parse : callable
        Returns the items of a message, each with its stamp. If it raises UserError, the message is
        skipped.
    lead : int
        Nanoseconds by which an item's stamp may be later than its frame's.
    """

    def __init__(
        self,
        messages: Iterator[Message],
        parse: Callable[[Message], Iterable[tuple[int, Item]]],
        lead: int = 0,
    ) -> None:
        self._messages, self._parse, self._lead = messages, parse, lead
        self._pending: list[tuple[int, int, Item]] = []  # Recording time, stamp and item.

    def take_until(self, stamp: int, recording_time: int) -> list[Item]:
        """Return the items not yet returned, up to the frame with this stamp and recording time."""
        due_items: deque[Item] = deque(maxlen=_MAX_ITEM_COUNT)
        pending = []
        for entry in self._read_past(recording_time + MAX_RECORDING_SKEW):
            time, item_stamp, item = entry
            # Stamps of another loop of a looped bag, or of another clock, cannot be compared.
            is_comparable = abs((time - item_stamp) - (recording_time - stamp)) < MAX_RECORDING_SKEW
            if item_stamp <= stamp + self._lead if is_comparable else time <= recording_time:
                due_items.append(item)
            else:
                pending.append(entry)
        self._pending = pending
        return list(due_items)

    def _read_past(self, time: int) -> Iterator[tuple[int, int, Item]]:
        yield from self._pending
        if self._pending and self._pending[-1][0] > time:
            return
        for message in self._messages:
            with suppress(UserError):
                yield from [(message.time, stamp, item) for stamp, item in self._parse(message)]
            if message.time > time:
                return
