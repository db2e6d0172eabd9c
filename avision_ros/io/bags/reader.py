"""Reads one bag in any container format, compression and number of files."""

import logging
import shutil
import weakref
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from avision_ros.errors import UserError
from avision_ros.io.bags import mcap, ros1, sqlite
from avision_ros.io.bags.storage import (
    ZSTD_MAGIC,
    CorruptChunk,
    Message,
    Topic,
    decompress_partially,
    unpack_zstd_file,
)
from avision_ros.records import SECOND

_log = logging.getLogger(__name__)
_VIDEO_TYPES = {  # Not shipped with rosbags.
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket": [
        *("std_msgs/Header header", "int32 width", "int32 height", "string encoding"),
        *("uint64 pts", "uint8 flags", "bool is_bigendian", "uint8[] data"),
    ],
    "foxglove_msgs/msg/CompressedVideo": [
        *("builtin_interfaces/Time timestamp", "string frame_id", "uint8[] data", "string format"),
    ],
}


@cache
def _load_typestore(distribution: Stores) -> Typestore:
    store = get_typestore(distribution)
    for name, fields in _VIDEO_TYPES.items():
        store.register(get_types_from_msg("\n".join(fields), name))
    return store


class Bag:
    """The topics and messages of a bag. Corrupt parts are skipped with a warning.

    Parameters
    ----------
    files : sequence of Path
        The bag's files, from `list_bag_files`.

    Attributes
    ----------
    topics : Counter of Topic
        The message count of each topic.

    Raises
    ------
    UserError
        If a file is unreadable, or the bag is corrupt and has no complete message.
    """

    def __init__(self, files: Sequence[Path]) -> None:
        self._open_file = lru_cache(2)(_DecompressedFile)  # Several topics are read concurrently.
        self._damaged_files: set[Path] = set()
        self._corrupt_offsets: defaultdict[Path, set[int]] = defaultdict(set)
        self._counts: dict[Path, Counter[Topic]] = {}
        for file in files:
            self._counts[file] = self._count_messages(file)
        self.topics: Counter[Topic] = sum(self._counts.values(), Counter())
        if self._damaged_files and not self.topics:
            raise UserError(
                f"{files[0]} is not a bag, or is truncated before its first complete message; "
                "copy or record it again."
            )
        for file in sorted(self._damaged_files):
            self._warn_of_damage(file)

    def read_messages(self, topic: Topic) -> Iterator[Message]:
        """Yield the messages on `topic` lazily, in recording order."""
        for file, counts in self._counts.items():
            if counts[topic]:
                was_damaged = file in self._damaged_files
                yield from self._read_intact_messages(file, [topic.name])
                if file in self._damaged_files and not was_damaged:
                    self._warn_of_damage(file)

    def _count_messages(self, file: Path) -> Counter[Topic]:
        bag_file = self._open_file(file)
        if not bag_file.is_intact:
            self._damaged_files.add(file)
        with suppress(Exception):  # A corrupt index is equivalent to a missing one.
            if (
                bag_file.container
                and (counts := bag_file.container.count_messages(bag_file.path)) is not None
            ):
                return counts
        return Counter(message.topic for message in self._read_intact_messages(file, None))

    def _read_intact_messages(
        self, file: Path, topic_names: Collection[str] | None
    ) -> Iterator[Message]:
        bag_file, corrupt_offsets = self._open_file(file), self._corrupt_offsets[file]
        reported_count = len(corrupt_offsets)
        try:
            if bag_file.container is None:
                raise EOFError
            for event in bag_file.container.read_messages(bag_file.path, topic_names):
                if isinstance(event, CorruptChunk):
                    corrupt_offsets.add(event.offset)
                else:
                    yield event
        except Exception:  # Corruption raises any error of struct, SQLite or a decompressor.
            self._damaged_files.add(file)
        finally:
            if (count := len(corrupt_offsets)) > reported_count:
                _log.warning("%s is damaged; corrupt chunks skipped: %d.", file, count)

    def _warn_of_damage(self, file: Path) -> None:
        _log.warning("%s is truncated or damaged; reading its intact messages.", file)


def deserialise_message(message: Message) -> Any:
    """Return `message` as an object of its type; raise UserError if it is corrupt."""
    if not message.data:
        raise UserError("The message lies in a corrupt chunk; copy the bag again.")
    package, *_, name = message.topic.type.split("/")
    type_name = f"{package}/msg/{name}"
    try:
        if message.topic.ros1:
            return _load_typestore(Stores.ROS1_NOETIC).deserialize_ros1(message.data, type_name)
        method = "zstd" if message.data.startswith(ZSTD_MAGIC) else "none"
        return _load_typestore(Stores.ROS2_HUMBLE).deserialize_cdr(
            decompress_partially(message.data, method), type_name
        )
    except Exception:  # The generated decoders do not validate, and raise many error types.
        raise UserError(f"A message is not a valid {type_name}; record the bag again.") from None


def get_stamp(content: Any, message: Message) -> int:
    """Return the stamp of `content` in nanoseconds, or the recording time if that is zero."""
    stamp = content.header.stamp if hasattr(content, "header") else content.timestamp
    return stamp.sec * SECOND + stamp.nanosec or message.time


class _DecompressedFile:
    """A bag file, or its temporary zstd-decompressed copy, and the module that reads it."""

    def __init__(self, file: Path) -> None:
        self.path, self.is_intact = file, True
        if self._read_magic().startswith(ZSTD_MAGIC):
            directory = mkdtemp(prefix="avision-")
            weakref.finalize(self, shutil.rmtree, directory, ignore_errors=True)
            self.path = Path(directory, "bag")
            with file.open("rb") as compressed_file, self.path.open("wb") as output_file:
                self.is_intact = unpack_zstd_file(compressed_file, output_file)
        magic = self._read_magic()
        self.container = next((c for c in (mcap, ros1, sqlite) if magic.startswith(c.MAGIC)), None)

    def _read_magic(self) -> bytes:
        try:
            with self.path.open("rb") as file:
                return file.read(16)
        except OSError as error:
            raise UserError(f"Cannot read {self.path}: {error.strerror}.") from None
