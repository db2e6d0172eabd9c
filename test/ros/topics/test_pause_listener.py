import cv2
import pytest

pytest.importorskip("rclpy")

from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Bool

from avision_ros.ros.qos import LATCHED_QOS
from avision_ros.ros.topics.pause_listener import PAUSED_TOPIC


def test_nodes_idle_during_a_pause_which_ends_with_its_publisher(probe, red_disc, tmp_path):
    cv2.imwrite(str(tmp_path / "disc.png"), red_disc)
    probe.start_node("camera", source=tmp_path / "disc.png")
    probe.start_node("attention")
    statuses = [probe.watch_status("camera"), probe.watch_status("attention")]
    fixations = probe.record_topic(PointCloud2, "fixations")
    probe.wait_until(lambda: fixations)

    publisher = probe.node.create_publisher(Bool, PAUSED_TOPIC, LATCHED_QOS)
    publisher.publish(Bool(data=True))
    probe.wait_until(lambda: not probe.node.count_subscribers(f"{probe.namespace}/image"))
    probe.wait_until(lambda: all(get_status().get("rate_hz") == "0.0" for get_status in statuses))
    assert [get_status()["message"] for get_status in statuses] == ["running", "running"]

    fixations.clear()
    probe.node.destroy_publisher(publisher)
    probe.wait_until(lambda: fixations)
