from concurrent.futures import ThreadPoolExecutor

import pytest

pytest.importorskip("rclpy")
pytest.importorskip("pybullet")

from std_msgs.msg import Bool

from avision_ros.ros.qos import LATCHED_QOS


def test_resume_blocks_until_the_head_is_ready(probe):
    probe.start_node("head_sim", width=160, height=120)
    probe.start_node("scene_memory", backend="recogniser")  # Which loads no network.
    scene, client = probe.client.scene, probe.client
    probe.publish("saccade/ready", Bool(data=True), LATCHED_QOS)
    probe.wait_until(lambda: not scene()["gaze"]["virtual"])

    assert client.pause().message == "Paused."
    probe.publish("saccade/ready", Bool(data=False), LATCHED_QOS)  # As when the fixations go stale.
    probe.wait_until(lambda: not probe.node.count_subscribers(f"{probe.namespace}/image"))
    paused_stamp = scene()["stamp"]
    with ThreadPoolExecutor(1) as thread:
        resumed = thread.submit(client.resume)
        while scene()["stamp"] == paused_stamp and not resumed.done():
            pass
        assert not resumed.done()
        probe.publish("saccade/ready", Bool(data=True), LATCHED_QOS)
        assert resumed.result().message == "Resumed."
    assert scene()["has_head"]
