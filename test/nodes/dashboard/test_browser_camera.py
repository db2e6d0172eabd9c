"""`source:=browser`, with Chromium's fake camera playing a real video."""

import itertools
import os
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

pytest.importorskip("rclpy")
pytest.importorskip("playwright.sync_api", reason="the page's tests need playwright")

from playwright.sync_api import expect
from sensor_msgs.msg import CameraInfo, Image

from avision_ros.ros.launch_graph.arguments import LaunchArguments
from avision_ros.ros.launch_graph.graph import build_launch_graph
from avision_ros.ros.topics.images import decode_frame


@pytest.fixture(scope="module")
def video_frames(data):
    with av.open(data / "video" / "bottle-detection.mp4") as container:
        frames = itertools.islice(container.decode(video=0), 0, 300, 10)
        return [frame.to_ndarray(format="bgr24") for frame in frames]


@pytest.fixture(scope="module")
def browser(launch_browser, video_frames, tmp_path_factory):
    path = tmp_path_factory.mktemp("camera") / "video.mjpeg"
    path.write_bytes(b"".join(cv2.imencode(".jpg", frame)[1].tobytes() for frame in video_frames))
    return launch_browser(
        "--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={path}"
    )


@pytest.mark.parametrize("pipeline_name", ["explore", "attention"])
def test_browser_source_is_the_dashboard_in_any_pipeline(pipeline_name):
    nodes = build_launch_graph(pipeline_name, LaunchArguments(source="browser")).nodes
    assert nodes["dashboard"]["browser_camera"]
    assert nodes["saccade"]["held"]
    assert not nodes.keys() & {"camera", "head_sim"}


def test_phone_pairs_and_one_browser_at_a_time_is_the_camera(
    probe, start_dashboard, open_page, video_frames
):
    _, address = start_dashboard(host="127.0.0.2", browser_camera=True, camera_size=320)
    token = Path(os.environ["ROS_HOME"], "avision_ros", "dashboard.token").read_text().strip()
    images, infos = (
        probe.record_topic(Image, "image"),
        probe.record_topic(CameraInfo, "camera_info"),
    )

    laptop = open_page(address, ignore_https_errors=True, permissions=[])
    laptop.get_by_label("Token", exact=True).fill(token)
    laptop.keyboard.press("Enter")
    laptop.get_by_role("button", name="Open on a phone").click()
    screenshot = np.frombuffer(laptop.locator("#pairing img").screenshot(), np.uint8)
    link = cv2.QRCodeDetectorAruco().detectAndDecode(cv2.imdecode(screenshot, cv2.IMREAD_COLOR))[0]
    laptop.keyboard.press("Escape")
    assert link.startswith(f"{address}#")
    assert token not in link

    phone = open_page(link, is_phone=True, ignore_https_errors=True, permissions=["camera"])
    expect(phone.locator("#connection")).to_have_text("Connected")
    assert phone.url == address
    phone.reload()  # The code is used up, so this needs the token that it was exchanged for.
    phone.locator("#nodes th").wait_for()
    phone.get_by_role("button", name="Use this camera").tap()
    probe.wait_until(lambda: len(images) > 3 and infos)
    image = decode_frame(images[-1]).image
    assert image.shape == (180, 320, 3)
    assert (infos[-1].width, infos[-1].height) == (320, 180)
    sources = [cv2.resize(f, (320, 180), interpolation=cv2.INTER_AREA) for f in video_frames]
    assert max(np.corrcoef(image.ravel(), source.ravel())[0, 1] for source in sources) > 0.98
    expect(phone.locator("#live .notice")).to_be_hidden()

    phone.locator("#camera-video").evaluate(
        """(video) => {
          const rotated = { videoWidth: video.videoHeight, videoHeight: video.videoWidth };
          for (const [name, value] of Object.entries(rotated)) {
            Object.defineProperty(video, name, { value });
          }
        }"""
    )
    probe.wait_until(lambda: (images[-1].width, images[-1].height) == (180, 320))

    laptop.get_by_role("button", name="Use this camera instead").click()
    expect(laptop.locator("#camera-state")).to_contain_text("blocked")
    expect(phone.locator("#camera-state")).to_have_text("This device is the camera.")
    laptop.context.grant_permissions(["camera"])
    laptop.get_by_role("button", name="Use this camera instead").click()
    expect(phone.locator("#camera-state")).to_contain_text("Another browser took over")
    assert phone.locator("#camera-video").evaluate("(video) => video.srcObject") is None
    probe.wait_until(lambda: images[-1].width == 320)
    laptop.get_by_role("button", name="Stop camera").click()
    expect(phone.get_by_role("button", name="Use this camera", exact=True)).to_be_visible()
