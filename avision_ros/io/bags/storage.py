"""Records, bounded reads and decompression shared by the MCAP, ROS 1 and SQLite readers."""

import bz2
import os
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, NamedTuple

import lz4.frame

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_BLOCK_SIZE = 1 << 16
_DECOMPRESSORS = {
    "zstd": zstd.ZstdDecompressor,
    "lz4": lz4.frame.LZ4FrameDecompressor,
    "bz2": bz2.BZ2Decompressor,
}


@dataclass(frozen=True)
class Topic:
    name: str
    type: str
    ros1: bool  # ROS 1 serialisation, not CDR.


class Message(NamedTuple):
    topic: Topic
    time: int  # Recording time in nanoseconds.
    data: bytes  # Empty if the message is listed in an index but lies in a corrupt chunk.


class CorruptChunk(NamedTuple):
    """Marks a part of a file that was skipped."""

    offset: int


def read_up_to(file: IO[bytes], size: int) -> bytes:
    """Read at most `size` bytes. A corrupt `size` allocates no more than the file's remainder."""
    position = file.tell()
    remaining_bytes = file.seek(0, os.SEEK_END) - position
    file.seek(position)
    return file.read(min(size, remaining_bytes))


def read_exactly(file: IO[bytes], size: int) -> bytes:
    """Read `size` bytes, or raise EOFError."""
    data = read_up_to(file, size)
    if len(data) < size:
        raise EOFError
    return data


def decompress_partially(data: bytes, method: str) -> bytes:
    """Return the decompressed prefix of `data`, which may be truncated or corrupt."""
    if method in ("", "none"):
        return data
    decompressor, blocks = _DECOMPRESSORS[method](), []
    with suppress(zstd.ZstdError, OSError, RuntimeError, EOFError):
        for start in range(0, len(data), _BLOCK_SIZE):
            blocks.append(decompressor.decompress(data[start : start + _BLOCK_SIZE]))
    return b"".join(blocks)


def decompress_strictly(data: bytes, method: str) -> bytes:
    """Return all of `data` decompressed; raise if it is incomplete or fails its checksum."""
    if method == "none":
        return data
    decompressor = _DECOMPRESSORS[method]()
    content = decompressor.decompress(data)
    if not decompressor.eof:
        raise EOFError
    return content


def unpack_zstd_file(source: IO[bytes], target: IO[bytes]) -> bool:
    """Decompress as much of `source` as is readable; return whether it was complete and valid."""
    try:
        with zstd.open(source) as content:
            shutil.copyfileobj(content, target, _BLOCK_SIZE)
    except (EOFError, zstd.ZstdError):
        return False
    return True
