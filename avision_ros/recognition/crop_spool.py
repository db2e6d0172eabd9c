"""A temporary copy of a store's crop files, kept on disk because they are rarely read."""

import tempfile
import threading
import weakref
from typing import NamedTuple

from avision_ros.errors import UserError

_MAX_MEMORY_BYTES = 32 * 2**20


class CropSpool:
    """An append-only buffer that moves to an anonymous temporary file once it is large.

    Unlike a reference into the store, it stays valid when that is purged, replaced or deleted.
    """

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MAX_MEMORY_BYTES)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def append_bytes(self, data: bytes) -> "SpooledCrop":
        """Store `data`. Raises UserError if the temporary directory is full."""
        try:
            with self._lock:
                offset = self._file.seek(0, 2)
                self._file.write(data)
                self._file.flush()
        except OSError as error:
            raise UserError(
                f"Cannot write a temporary file: {error.strerror}; free space or set TMPDIR."
            ) from None
        return SpooledCrop(self, offset, len(data))

    def read_bytes(self, offset: int, size: int) -> bytes:
        """Return `size` bytes from `offset`. Thread-safe."""
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)


class SpooledCrop(NamedTuple):
    """The position of one image file in a spool."""

    spool: CropSpool
    offset: int
    size: int
