"""MCAP files. The `mcap` library parses the records and verifies each chunk's CRC.

This module adds what the library lacks: it continues after a corrupt chunk, verifies the summary's
CRC, and recovers the complete messages of a truncated chunk.
"""

import io
import mmap
import os
import re
import struct
import zlib
from collections import Counter
from collections.abc import Collection, Generator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.summary import Summary

from avision_ros.io.bags.storage import (
    CorruptChunk,
    Message,
    Topic,
    decompress_partially,
    read_exactly,
)

MAGIC = b"\x89MCAP0\r\n"
_RECORD_PREFIX = struct.Struct("<BQ")  # Opcode and length.
_FILE_TAIL = struct.Struct("<QQI8s")  # Summary start, summary offset start, summary CRC, magic.
# Opcode, record length, start and end time, uncompressed size, CRC, compression.
_CHUNK_HEADER = re.compile(
    rb"\x06(.{5}\0{3}).{16}.{5}\0{3}.{4}(?:\x04\0\0\0zstd|\x03\0\0\0lz4|\0{4})(.{5}\0{3})",
    re.DOTALL,
)

type _Event = records.McapRecord | CorruptChunk


def count_messages(path: Path) -> Counter[Topic] | None:
    """Return the message count of each topic, or None if the file has no valid summary."""
    with path.open("rb") as file:
        summary = _read_summary(file)
    if not (summary and summary.statistics and summary.statistics.channel_message_counts):
        return None
    counts: Counter[Topic] = Counter()
    for channel_id, count in summary.statistics.channel_message_counts.items():
        counts[_create_topic(summary, channel_id)] += count
    return counts


def read_messages(path: Path, topics: Collection[str] | None) -> Iterator[Message | CorruptChunk]:
    """Yield the messages on `topics` (None: all) in file order; raise if the file is truncated."""
    with path.open("rb") as file:
        summary = _read_summary(file) or Summary()
        is_indexed = bool(summary.chunk_indexes and summary.channels)
        for event in _read_indexed(file, summary, topics) if is_indexed else _scan_file(file):
            match event:
                case CorruptChunk():
                    yield event
                case records.Schema():
                    summary.schemas.setdefault(event.id, event)
                case records.Channel():
                    summary.channels.setdefault(event.id, event)
                case records.Message() if event.channel_id in summary.channels:
                    topic = _create_topic(summary, event.channel_id)
                    if topics is None or topic.name in topics:
                        yield Message(topic, event.log_time, event.data)


def _create_topic(summary: Summary, channel_id: int) -> Topic:
    channel = summary.channels[channel_id]
    schema = summary.schemas.get(channel.schema_id)
    type_name = schema.name if schema else "(no type)"
    return Topic(channel.topic, type_name, ros1=channel.message_encoding == "ros1")


def _read_summary(file: IO[bytes]) -> Summary | None:
    with suppress(Exception):  # A corrupt summary is equivalent to a missing one.
        tail_offset = file.seek(-_FILE_TAIL.size, os.SEEK_END)
        start, _, expected_crc, magic = _FILE_TAIL.unpack(file.read())
        if magic == MAGIC and start:
            file.seek(start)
            if expected_crc in (0, zlib.crc32(read_exactly(file, tail_offset + 16 - start))):
                file.seek(0)
                return SeekingReader(file, record_size_limit=tail_offset).get_summary()
    return None


def _read_indexed(
    file: IO[bytes], summary: Summary, topics: Collection[str] | None
) -> Iterator[_Event]:
    """Yield the records of the chunks that may hold `topics`."""
    channel_ids = {c.id for c in summary.channels.values() if topics is None or c.topic in topics}
    for entry in sorted(summary.chunk_indexes, key=lambda entry: entry.chunk_start_offset):
        if entry.message_index_offsets and channel_ids.isdisjoint(entry.message_index_offsets):
            continue
        try:
            file.seek(entry.chunk_start_offset + _RECORD_PREFIX.size)
            body = read_exactly(file, entry.chunk_length - _RECORD_PREFIX.size)
            content = _verify_chunk(_parse_chunk(body))
        except Exception:  # Corruption surfaces as any error of struct or of a decompressor.
            yield CorruptChunk(entry.chunk_start_offset)
            for offset in entry.message_index_offsets.values():
                with suppress(Exception):
                    file.seek(offset)
                    yield from _list_lost_messages(_read_record(file))
        else:
            yield from content


def _scan_file(file: IO[bytes]) -> Iterator[_Event]:
    """Yield the records of a file that has no chunk index, resynchronising after corruption."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        offset = search_start = len(MAGIC)
        follows_valid_chunk = False
        while True:
            if (end := _match_chunk(content, offset)) is not None:
                chunk = _parse_chunk(content[offset + _RECORD_PREFIX.size : end])
                if end > len(content):
                    yield from _recover_records(chunk)
                    raise EOFError
                follows_valid_chunk = yield from _read_chunk(chunk, offset)
                offset = search_start = end
                continue
            try:
                file.seek(offset)
                record = _read_record(file)
            except Exception:
                offset = _find_chunk(content, search_start)
                yield CorruptChunk(search_start)
                continue
            if isinstance(record, records.DataEnd):
                has_chunks = search_start > len(MAGIC)  # Each of which has its own CRC.
                _verify_file_end(content, offset, 0 if has_chunks else record.data_section_crc)
                return
            if isinstance(record, records.MessageIndex):
                yield from () if follows_valid_chunk else _list_lost_messages(record)
            else:
                follows_valid_chunk = False
                yield from [record] if record else ()
            offset = file.tell()


def _verify_file_end(content: mmap.mmap, data_length: int, expected_crc: int) -> None:
    """Raise if the file is truncated, or its data section fails a non-zero `expected_crc`."""
    with memoryview(content) as view:
        if expected_crc and expected_crc != zlib.crc32(view[:data_length]):
            raise ValueError("The CRC of the MCAP data section is wrong.")
    if content[-len(MAGIC) :] != MAGIC:
        raise EOFError


def _read_record(file: IO[bytes]) -> records.McapRecord | None:
    """Parse the record, other than a chunk, at the file position. None for a custom record."""
    prefix = read_exactly(file, _RECORD_PREFIX.size)
    opcode, length = _RECORD_PREFIX.unpack(prefix)
    if opcode in (0, Opcode.CHUNK):  # A power loss can leave zeros.
        raise ValueError(f"Unexpected MCAP opcode {opcode}.")
    body = read_exactly(file, length)
    if opcode not in Opcode:
        return None
    return next(StreamReader(io.BytesIO(prefix + body), skip_magic=True).records)


def _match_chunk(content: mmap.mmap, offset: int) -> int | None:
    """Return the end offset of the chunk at `offset`, if its two length fields agree."""
    if header := _CHUNK_HEADER.match(content, offset):
        record_length, data_length = (int.from_bytes(field, "little") for field in header.groups())
        if offset + _RECORD_PREFIX.size + record_length == header.end() + data_length:
            return header.end() + data_length
    return None


def _find_chunk(content: mmap.mmap, start: int) -> int:
    """Return the offset of the first chunk from `start` on; raise EOFError if there is none."""
    while header := _CHUNK_HEADER.search(content, start):
        if _match_chunk(content, header.start()):
            return header.start()
        start = header.start() + 1
    raise EOFError


def _parse_chunk(body: bytes) -> records.Chunk:
    return records.Chunk.read(ReadDataStream(io.BytesIO(body)))


def _verify_chunk(chunk: records.Chunk) -> list[records.McapRecord]:
    if chunk.compression not in ("", "lz4", "zstd"):  # The library would take it as uncompressed.
        raise ValueError(f"Unknown MCAP compression {chunk.compression!r}.")
    return breakup_chunk(chunk, validate_crc=True)


def _read_chunk(chunk: records.Chunk, offset: int) -> Generator[_Event, None, bool]:
    """Yield a chunk's records, and return whether it is valid."""
    try:
        content = _verify_chunk(chunk)
    except Exception:
        yield CorruptChunk(offset)
        # Without a summary, the later chunks depend on the definitions in this one.
        yield from (r for r in _recover_records(chunk) if not isinstance(r, records.Message))
        return False
    yield from content
    return True


def _recover_records(chunk: records.Chunk) -> Iterator[records.McapRecord]:
    """Yield the records that precede the first decoding error, without verification."""
    with suppress(Exception):
        content = decompress_partially(chunk.data, chunk.compression)
        yield from StreamReader(io.BytesIO(content), skip_magic=True).records


def _list_lost_messages(record: records.McapRecord | None) -> Iterator[records.Message]:
    """Yield an empty message for each entry in the message index of a corrupt chunk."""
    if isinstance(record, records.MessageIndex):
        for log_time, _ in record.records:
            yield records.Message(record.channel_id, log_time, b"", log_time, 0)
