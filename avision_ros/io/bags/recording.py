"""Records a bag on a background thread. Write errors are stored, not raised to the caller."""

import shutil
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from itertools import chain, count
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import Field
from rosbags.interfaces import Qos

from avision_ros.errors import UserError
from avision_ros.io.bags.writer import BagWriter
from avision_ros.settings import Settings

_MEGABYTE = 1_000_000
_BATCH_INTERVAL = 0.05  # Seconds.
_FLUSH_INTERVAL = 1.0  # Seconds; bounds the data lost if the process is killed.


class RecordingSettings(Settings):
    """Settings of the `recorder` node."""

    section = "recorder"

    folder: str = Field(
        ".", frozen=True, description="Parent directory of the timestamped bag directories."
    )
    images: Literal["compressed", "raw"] = Field(
        "compressed",
        frozen=True,
        description=(
            "Image transport to record if the camera publishes both. Raw images are recorded "
            "regardless if the JPEG has lost colour or bit depth."
        ),
    )
    extra_topics: tuple[str, ...] = Field(
        (), frozen=True, description="Additional topics to record; standard message types only."
    )
    urdf: str = Field(
        "", frozen=True, description="URDF to record if nothing publishes robot_description."
    )
    queue_megabytes: float = Field(
        128,
        gt=0,
        frozen=True,
        description="Size of the write queue in MB; messages are dropped while it is full.",
    )
    reserve_megabytes: float = Field(
        200,
        ge=0,
        frozen=True,
        description="Free disk space in MB below which recording stops and the bag is closed.",
    )


class QueuedMessage(NamedTuple):
    """A serialised message with its recording time in nanoseconds."""

    topic: str
    type_name: str
    time: int
    data: bytes
    qos: Sequence[Qos]


class Recording:
    """Writes a new timestamped bag in `settings.folder`.

    Attributes
    ----------
    path : Path
        The bag's directory.
    written_count : int
        Messages written so far.
    error_message : str
        Why recording stopped early; otherwise empty.

    Raises
    ------
    UserError
        If the bag cannot be created.
    """

    def __init__(self, settings: RecordingSettings) -> None:
        self._settings = settings
        self._bag = _create_bag(Path(settings.folder).expanduser().absolute())
        self.path = self._bag.path
        self.written_count = 0
        self.error_message = ""
        self._queue: deque[QueuedMessage] = deque()
        self._bytes_in = self._bytes_out = 0  # Each is modified by one thread only.
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run_writer, name="recording", daemon=True)
        self._thread.start()

    def add_message(self, message: QueuedMessage) -> bool:
        """Queue `message` without blocking; return False if it was dropped."""
        queued_bytes = self._bytes_in - self._bytes_out
        if self.error_message or queued_bytes >= self._settings.queue_megabytes * _MEGABYTE:
            return False
        self._bytes_in += len(message.data)
        self._queue.append(message)
        return True

    def close(self) -> None:
        """Write the queued messages and the index. An empty bag is removed."""
        self._closing.set()
        self._thread.join()
        if not self.written_count:
            shutil.rmtree(self.path, ignore_errors=True)

    def _run_writer(self) -> None:
        try:
            with self._bag:
                self._write_until_closed()
        except OSError as error:
            self.error_message = (
                f"Stopped recording to {self.path}: {error.strerror or error}; "
                "free disk space, or record to another directory."
            )
        except UserError as error:  # metadata.yaml could not be written.
            self.error_message = str(error)
        self._queue.clear()

    def _write_until_closed(self) -> None:
        flush_time, is_closing = time.monotonic(), False
        while not is_closing:
            is_closing = self._closing.wait(_BATCH_INTERVAL)
            free_megabytes = shutil.disk_usage(self.path).free / _MEGABYTE
            if free_megabytes < self._settings.reserve_megabytes:
                raise OSError(f"the disk is nearly full, with {free_megabytes:.0f} MB left")
            for _ in range(len(self._queue)):
                message = self._queue.popleft()
                self._bag.write_bytes(*message)
                self._bytes_out += len(message.data)
                self.written_count += 1
            if time.monotonic() - flush_time >= _FLUSH_INTERVAL:
                self._bag.flush()
                flush_time = time.monotonic()


def _create_bag(directory: Path) -> BagWriter:
    name = f"avision_{datetime.now():%Y-%m-%d_%H-%M-%S}"
    names = chain([name], (f"{name}-{index}" for index in count(2)))
    try:
        directory.mkdir(parents=True, exist_ok=True)
        while True:
            with suppress(FileExistsError):  # Another recorder started in the same second.
                return BagWriter(directory / next(names))
    except OSError as error:
        raise UserError(f"Cannot record in {directory}: {error.strerror}; set folder.") from None
