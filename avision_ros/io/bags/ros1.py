"""ROS 1 bags, format 2.0: records with named header fields (see wiki.ros.org/Bags/Format/2.0)."""

import io
import struct
import sys
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import IO, NamedTuple

from avision_ros.io.bags.storage import (
    CorruptChunk,
    Message,
    Topic,
    decompress_partially,
    decompress_strictly,
    read_exactly,
    read_up_to,
)

MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _INDEX_DATA, _CHUNK = b"\x02", b"\x04", b"\x05"
_CHUNK_INFO, _CONNECTION = b"\x06", b"\x07"

Fields = dict[bytes, bytes]
type _Record = tuple[Fields, bytes]
type _Event = _Record | CorruptChunk


class _Summary(NamedTuple):
    connections: dict[int, Topic]
    counts: Counter[Topic]
    chunk_offsets: list[int]


def count_messages(path: Path) -> Counter[Topic] | None:
    """Return the message count of each topic, or None if the file has no complete index."""
    with path.open("rb") as file:
        summary = _read_summary(file)
    return summary.counts if summary else None


def read_messages(path: Path, topics: Collection[str] | None) -> Iterator[Message | CorruptChunk]:
    """Yield the messages on `topics` (None: all) in file order; raise if the file is truncated."""
    with path.open("rb") as file:
        summary = _read_summary(file)
        connections = summary.connections if summary else {}
        for event in _read_data_section(file, summary.chunk_offsets if summary else []):
            if isinstance(event, CorruptChunk):
                yield event
                continue
            fields, data = event
            _register_connection(connections, fields, data)
            if fields[b"op"] == _MESSAGE:
                topic = connections.get(_parse_integer(fields[b"conn"]))
                if topic and (topics is None or topic.name in topics):
                    seconds, nanoseconds = struct.unpack("<II", fields[b"time"])
                    yield Message(topic, seconds * 10**9 + nanoseconds, data)
    if connections and not summary:
        raise EOFError


def _read_summary(file: IO[bytes]) -> _Summary | None:
    with suppress(Exception):  # A corrupt index is equivalent to a missing one.
        file.seek(len(MAGIC))
        header, _ = next(_read_records(file))
        if start := _parse_integer(header[b"index_pos"]):
            file.seek(start)
            summary = _Summary({}, Counter(), [])
            for fields, data in _read_records(file):
                _register_connection(summary.connections, fields, data)
                if fields[b"op"] == _CHUNK_INFO:
                    summary.chunk_offsets.append(_parse_integer(fields[b"chunk_pos"]))
                    for connection_id, count in struct.iter_unpack("<II", data):
                        summary.counts[summary.connections[connection_id]] += count
            if len(summary.chunk_offsets) == _parse_integer(header[b"chunk_count"]):
                return summary
    return None


def _read_data_section(file: IO[bytes], chunk_offsets: list[int]) -> Iterator[_Event]:
    """Yield the records in all chunks, which are found by scanning if there is no index."""
    if not chunk_offsets:
        file_size = file.seek(0, io.SEEK_END)
        file.seek(len(MAGIC))
        yield from _read_chunks(file, 0, file_size)
    for start, end in pairwise([*sorted(chunk_offsets), sys.maxsize]):
        file.seek(start)
        try:
            yield from _read_chunks(io.BytesIO(read_up_to(file, end - start)), start, None)
        except Exception:
            yield CorruptChunk(start)


def _read_chunks(
    file: IO[bytes], base_offset: int, truncation_offset: int | None
) -> Iterator[_Event]:
    """Yield the chunks' records, and an empty message for each one that a corrupt chunk held."""
    follows_corrupt_chunk = False
    offset = file.tell()
    for fields, data in _read_records(file):
        if fields[b"op"] == _CHUNK:
            content = _unpack_chunk(fields, data)
            follows_corrupt_chunk = content is None
            if content is None and file.tell() == truncation_offset:
                remainder = decompress_partially(
                    data, fields[b"compression"].decode()
                )  # Truncated.
                yield from _read_records(io.BytesIO(remainder))
                raise EOFError
            yield from [CorruptChunk(base_offset + offset)] if content is None else content
        elif fields[b"op"] == _INDEX_DATA and follows_corrupt_chunk:
            for time, _ in struct.iter_unpack("<8sI", data):
                yield {b"op": _MESSAGE, b"conn": fields[b"conn"], b"time": time}, b""
        offset = file.tell()


def _unpack_chunk(fields: Fields, data: bytes) -> list[_Record] | None:
    """Return a chunk's records, or None if it is corrupt."""
    with suppress(Exception):  # Corruption surfaces as any error of struct or of a decompressor.
        content = decompress_strictly(data, fields[b"compression"].decode())
        if len(content) == _parse_integer(fields[b"size"]):
            return list(_read_records(io.BytesIO(content)))
    return None


def _register_connection(connections: dict[int, Topic], fields: Fields, data: bytes) -> None:
    if fields[b"op"] == _CONNECTION:
        name, type_name = fields[b"topic"].decode(), _parse_fields(data)[b"type"].decode()
        connections[_parse_integer(fields[b"conn"])] = Topic(name, type_name, ros1=True)


def _read_records(file: IO[bytes]) -> Iterator[_Record]:
    """Yield each record's header and data. Only a chunk's data may be truncated."""
    while length := file.read(4):
        fields = _parse_fields(read_exactly(file, _parse_integer(length)))
        size = _parse_integer(read_exactly(file, 4))
        if fields[b"op"] == _CHUNK:
            yield fields, read_up_to(file, size or sys.maxsize)  # A crash leaves the size at zero.
        else:
            yield fields, read_exactly(file, size)


def _parse_fields(header: bytes) -> Fields:
    fields = {}
    file = io.BytesIO(header)
    while size := _parse_integer(file.read(4)):
        name, _, value = file.read(size).partition(b"=")
        fields[name] = value
    return fields


def _parse_integer(data: bytes) -> int:
    return int.from_bytes(data, "little")
