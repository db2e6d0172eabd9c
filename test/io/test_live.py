import queue
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest

from avision_ros.cli.main import main
from avision_ros.errors import UserError
from avision_ros.io.live import LiveSource
from avision_ros.io.sources import CaptureSettings, open_source

IMAGE = np.full((48, 64, 3), (40, 120, 200), np.uint8)


class NetworkCamera(BaseHTTPRequestHandler):
    """Serves an MJPEG stream whose frame count is the URL's path."""

    def do_GET(self):
        count = self.path.strip("/").partition("?")[0]
        if not count.isdecimal():
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        jpeg = cv2.imencode(".jpg", IMAGE)[1].tobytes()
        head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
        try:
            for _ in range(int(count)):
                self.wfile.write(head.encode() + jpeg + b"\r\n")
                time.sleep(0.01)
        except ConnectionError:
            return None

    def log_message(self, *_):
        pass


@pytest.fixture
def url(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), NetworkCamera) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://admin:secret@127.0.0.1:{server.server_port}"
        server.shutdown()


class FakeCamera:
    """Accepts every property but fixes the width at 64, and disconnects after one frame."""

    def __init__(self, plugged_in=True):
        self.values, self.images, self.released = {}, [IMAGE], False
        self.isOpened = lambda: plugged_in

    def set(self, key, value):
        self.values[key] = 64 if key == cv2.CAP_PROP_FRAME_WIDTH else value

    def get(self, key):
        return self.values.get(key, 0)

    def read(self):
        return (True, self.images.pop()) if self.images else (False, None)

    def release(self):
        self.released = True


def test_slow_reader_gets_the_newest_frame():
    level_queue = queue.Queue()

    def generate_images():
        for level in iter(level_queue.get, None):
            yield (IMAGE * 0 + level).view
            level_queue.task_done()

    with LiveSource("camera", generate_images()) as source:
        for level in (1, 2, 3):
            level_queue.put(level)
        level_queue.join()
        assert next(iter(source)).image.max() == 3
        level_queue.put(None)


def test_camera_is_configured_and_disconnection_is_reported(monkeypatch, caplog):
    camera = FakeCamera()
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: camera)
    settings = CaptureSettings(width=100, rate=15, pixel_format="mjpg", exposure=5)
    with open_source("0", capture=settings) as source:
        frames = iter(source)
        assert np.array_equal(next(frames).image, IMAGE)
        with pytest.raises(UserError, match="camera 0 stopped"):
            next(frames)
    assert (source.is_live, source.rate, camera.released) == (True, 15, True)
    assert camera.values[cv2.CAP_PROP_FOURCC] == cv2.VideoWriter.fourcc(*"MJPG")
    assert camera.values[cv2.CAP_PROP_EXPOSURE] == 50
    assert cv2.CAP_PROP_FRAME_HEIGHT not in camera.values
    assert caplog.messages == [
        "camera 0 does not support width=100; the driver selected another value."
    ]


def test_missing_camera_error_names_the_device(monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: FakeCamera(plugged_in=False))
    with pytest.raises(UserError, match="Cannot open /dev/video7"):
        open_source("/dev/video7")


def test_url_is_read_from_the_environment(url, monkeypatch):
    with pytest.raises(UserError, match="CAMERA_URL is not set"):
        open_source("env:CAMERA_URL")
    monkeypatch.setenv("CAMERA_URL", f"{url}/9999")
    with open_source("env:CAMERA_URL") as source:
        assert next(iter(source)).source == f"{url}/9999".replace("admin:secret@", "")


def test_stream_error_redacts_the_password(url):
    with pytest.raises(UserError, match="404") as error_info:
        open_source(f"{url}/missing")
    assert "secret" not in str(error_info.value)


def test_disconnection_leaves_complete_redacted_outputs(url, tmp_path, capfd):
    assert main(["run", "attention", f"{url}/60?key=secret", "--out", str(tmp_path)]) == 2
    lines = (tmp_path / "results.jsonl").read_text().splitlines()
    assert len(list(open_source(str(tmp_path / "annotated.mp4")))) == len(lines)
    assert "stopped giving frames" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.rglob("*.*"))
    assert "secret" not in "".join(capfd.readouterr())


def test_capture_saves_count_frames_of_a_stream(url, tmp_path):
    assert main(["capture", f"{url}/9999", "mug", "--out", str(tmp_path), "--count", "2"]) == 0
    assert len(list((tmp_path / "mug").iterdir())) == 2


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGINT to send")
def test_sigint_ends_a_live_run_cleanly(url, tmp_path):
    script = (
        "import signal, sys; from avision_ros.cli.main import main;"
        "signal.signal(signal.SIGINT, signal.default_int_handler); sys.exit(main())"
    )
    command = [sys.executable, "-c", script, "run", "attention", f"{url}/9999", "--out", tmp_path]
    results = tmp_path / "results.jsonl"
    with subprocess.Popen(command) as run:
        while run.poll() is None and not (results.exists() and results.stat().st_size):
            time.sleep(0.05)
        run.send_signal(signal.SIGINT)
    assert run.returncode == 0
    frames = list(open_source(str(tmp_path / "annotated.mp4")))
    assert len(frames) == len(results.read_text().splitlines())
    assert (tmp_path / "report.html").exists()
