import signal
from pathlib import Path

import psutil
import pytest

pytest.importorskip("rclpy")

from avision_ros.cli.main import main


def get_mapped_paths(process):
    return {mapping.path for mapping in psutil.Process(process.pid).memory_maps()}


@pytest.mark.parametrize(("library", "signal_name"), [("numpy", "SIGINT"), ("cv2", "SIGTERM")])
def test_signal_during_imports_exits_cleanly(probe, capfd, library, signal_name):
    node = probe.start_node("attention")
    probe.wait_until(lambda: any(f"/{library}/" in path for path in get_mapped_paths(node)))
    node.send_signal(getattr(signal, signal_name))
    assert node.wait(90) == 0
    assert not capfd.readouterr().err


def test_sighup_releases_shared_memory(probe):
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        pytest.skip("nohup makes the node ignore SIGHUP")
    node = probe.start_node("retina_receiver")
    probe.wait_until(probe.watch_status("retina_receiver"))
    open_paths = [Path(file.path) for file in psutil.Process(node.pid).open_files()]
    locks = [file for file in open_paths if file.match("/dev/shm/*_el")]  # Segment and port locks.
    node.send_signal(signal.SIGHUP)
    assert node.wait(90) == 0
    assert not [lock for lock in locks if lock.exists() and "_port" not in lock.name]


def test_invalid_or_empty_namespace_exits_with_code_2(capsys):
    assert main(["hold", "--namespace", "my-robot"]) == 2
    assert "'my-robot' is not a ROS name" in capsys.readouterr().err
    assert main(["hold", "--namespace", "nobody/", "--timeout", "0"]) == 2
    assert "Nothing offers /nobody/hold" in capsys.readouterr().err
