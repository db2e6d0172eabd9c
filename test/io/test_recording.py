import errno
import shutil
import threading
from types import SimpleNamespace

import pytest
from mcap.reader import make_reader

from avision_ros.errors import UserError
from avision_ros.io.bags.recording import QueuedMessage, Recording, RecordingSettings
from avision_ros.io.bags.writer import BagWriter

MESSAGE = QueuedMessage(
    "/results", "std_msgs/msg/String", 1, b"\0\1\0\0\x60\x03\0\0" + b"a" * 863 + b"\0", []
)


def start_recording(directory, **settings):
    return Recording(RecordingSettings(folder=str(directory), reserve_megabytes=1, **settings))


def count_messages(recording):
    with next(recording.path.glob("*.mcap")).open("rb") as file:
        return make_reader(file).get_summary().statistics.message_count


def wait_until(condition):
    for _ in range(6000):
        if condition():
            return
        threading.Event().wait(0.01)
    pytest.fail("Timed out waiting for the condition.")


def test_recordings_get_unique_directories_and_empty_ones_are_removed(tmp_path):
    recordings = [start_recording(tmp_path) for _ in range(3)]
    for recording in recordings[:2]:
        recording.add_message(MESSAGE)
    for recording in recordings:
        recording.close()
    assert [count_messages(recording) for recording in recordings[:2]] == [1, 1]
    assert len(list(tmp_path.iterdir())) == 2


def test_full_queue_drops_messages(tmp_path, monkeypatch):
    is_disk_ready, write = threading.Event(), BagWriter.write_bytes
    monkeypatch.setattr(
        BagWriter, "write_bytes", lambda *arguments: is_disk_ready.wait() and write(*arguments)
    )
    recording = start_recording(tmp_path, queue_megabytes=0.004)
    accepted = [recording.add_message(MESSAGE) for _ in range(9)]
    is_disk_ready.set()
    recording.close()
    assert (accepted, count_messages(recording)) == ([True] * 5 + [False] * 4, 5)


def test_bag_is_finalised_when_free_space_is_below_the_reserve(tmp_path, monkeypatch):
    recording = start_recording(tmp_path)
    recording.add_message(MESSAGE)
    wait_until(lambda: recording.written_count)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    wait_until(lambda: recording.error_message)
    assert "nearly full" in recording.error_message
    assert (recording.add_message(MESSAGE), count_messages(recording)) == (False, 1)
    recording.close()


def test_write_error_is_stored(tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(BagWriter, "write_bytes", raise_disk_full)
    recording = start_recording(tmp_path)
    recording.add_message(MESSAGE)
    recording.close()
    assert "No space left on device" in recording.error_message


def test_output_directory_that_is_a_file_is_rejected(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="Cannot record in"):
        start_recording(tmp_path / "file")
