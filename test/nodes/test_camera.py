import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest

pytest.importorskip("rclpy")

from rcl_interfaces.msg import ParameterEvent
from rcl_interfaces.srv import GetParameters
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from avision_ros.io.encodings import decode_image
from avision_ros.io.images import write_image

CALIBRATION = """
image_width: 320
image_height: 240
camera_matrix: {data: [220, 0, 172, 0, 220, 107, 0, 0, 1]}
distortion_coefficients: {data: [-0.43, 0.17, 0, 0, 0]}
"""


def test_image_file_and_calibration_are_published_at_the_configured_size(probe, red_disc, tmp_path):
    write_image(tmp_path / "disc.png", red_disc)
    (tmp_path / "eye.yaml").write_text(CALIBRATION)
    probe.start_node(
        "camera",
        "image:=eye/image_raw",
        source=tmp_path / "disc.png",
        calibration=tmp_path / "eye.yaml",
        width=160,
        frame_id="eye",
    )
    images, infos = (
        probe.record_topic(Image, "eye/image_raw"),
        probe.record_topic(CameraInfo, "eye/camera_info"),
    )
    jpegs = probe.record_topic(CompressedImage, "eye/image_raw/compressed")
    probe.wait_until(
        lambda: jpegs and images and images[-1].header in [info.header for info in infos]
    )

    assert images[0].header.frame_id == "eye"
    assert decode_image(images[0]).shape == (120, 160, 3)
    assert decode_image(images[0])[40, 110].tolist() == [30, 30, 220]
    assert (infos[0].width, infos[0].k[0], infos[0].d[0]) == (160, 110, -0.43)


def test_disconnected_stream_is_reopened(probe):
    request_paths = []

    class Camera(BaseHTTPRequestHandler):
        def do_GET(self):
            request_paths.append(self.path)
            jpeg = cv2.imencode(
                ".jpg", np.full((48, 64, 3), 20 * len(request_paths) % 256, np.uint8)
            )[1]
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            for _ in range(20):
                self.wfile.write(
                    b"--frame\r\nContent-Type: image/jpeg\r\n\r\n" + jpeg.tobytes() + b"\r\n"
                )
                threading.Event().wait(0.03)

    with ThreadingHTTPServer(("127.0.0.1", 0), Camera) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        probe.start_node("camera", source=f"http://127.0.0.1:{server.server_port}/")
        images = probe.record_topic(Image, "image")
        probe.wait_until(lambda: len({image.data[0] for image in images}) > 1)
        server.shutdown()


def test_missing_source_exits_with_code_2(probe, capfd):
    assert probe.start_node("camera", source="nowhere.mp4").wait(90) == 2
    assert capfd.readouterr().err.startswith("camera: 'nowhere.mp4' does not exist")


def test_calibration_with_another_aspect_ratio_is_rejected(probe, red_disc, tmp_path, capfd):
    write_image(tmp_path / "wide.png", red_disc[:180])
    (tmp_path / "eye.yaml").write_text(CALIBRATION)
    node = probe.start_node(
        "camera", source=tmp_path / "wide.png", calibration=tmp_path / "eye.yaml"
    )
    assert node.wait(90) == 2
    assert "another aspect ratio" in capfd.readouterr().err


def test_a_password_reaches_the_server_but_no_parameter_or_log(probe, capfd, monkeypatch):
    authorisations = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            authorisations.append(self.headers["Authorization"])
            self.send_response(200 if authorisations[-1] else 401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            jpeg = cv2.imencode(".jpg", np.zeros((48, 64, 3), np.uint8))[1].tobytes()
            part = b"--frame\r\nContent-Type: image/jpeg\r\n\r\n" + jpeg + b"\r\n"
            self.wfile.write(part * 30 * bool(authorisations[-1]))

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    events = probe.record_topic(ParameterEvent, "/parameter_events", 1000)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        location = f"127.0.0.1:{server.server_port}/live"
        probe.start_node("camera", source=f"http://user:secret@{location}")
        images = probe.record_topic(Image, "image")
        probe.wait_until(lambda: images)
        reply = probe.call_service(GetParameters, "camera/get_parameters", names=["source"])
        server.shutdown()
    assert "Basic dXNlcjpzZWNyZXQ=" in authorisations
    assert reply.values[0].string_value == f"http://{location}"
    assert "secret" not in repr(events) + "".join(capfd.readouterr())
