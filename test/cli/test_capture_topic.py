import subprocess
import sys

import pytest

from avision_ros.io.images import list_image_files, read_image

pytest.importorskip("rclpy", reason="needs ROS 2")

PUBLISHER = """
import time, rclpy
from sensor_msgs.msg import Image

rclpy.init()
publisher = rclpy.create_node("eye").create_publisher(Image, "/capture_test/image", 1)
for _ in range(1200):
    publisher.publish(Image(width=8, height=8, step=24, encoding="rgb8", data=[200, 120, 40] * 64))
    time.sleep(0.05)
"""
AVISION = "import sys; from avision_ros.cli.main import main; sys.exit(main())"


def test_capture_subscribes_to_a_live_topic(tmp_path):
    arguments = ["capture", "/capture_test/image", "mug", "--count", "2", "--out", tmp_path]
    with subprocess.Popen([sys.executable, "-c", PUBLISHER]) as publisher:
        try:
            subprocess.run([sys.executable, "-c", AVISION, *arguments], check=True)
        finally:
            publisher.kill()
    colours = [read_image(path)[0, 0].tolist() for path in list_image_files(tmp_path / "mug")]
    assert colours == [pytest.approx([40, 120, 200], abs=2)] * 2
