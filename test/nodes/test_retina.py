import json

import numpy as np
import pytest

pytest.importorskip("rclpy")

from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import String

from avision_ros.io.encodings import decode_image
from avision_ros.retina import Retina, Tessellation
from avision_ros.retina.classifier import RetinaModel
from avision_ros.retina.network import Network
from avision_ros.retina.view_renderer import ViewRenderer
from avision_ros.ros.launch_graph.graph import LaunchArguments, build_launch_graph


def test_gaze_reaches_the_salient_disc_and_the_receiver_reconstructs_the_image(probe, red_disc):
    probe.start_node("retina")
    probe.start_node("attention", input="retina/gaze_view", last_node=False)
    probe.start_node("retina_classifier")
    probe.start_node("retina_receiver")
    results, packets = (
        probe.record_topic(String, "results"),
        probe.record_topic(CompressedImage, "retina/vector"),
    )
    topics = [
        "retina/backprojection",
        "retina_receiver/image",
        "retina/cortical",
        "retina/ganglion",
    ]
    views = [probe.record_topic(Image, topic) for topic in topics]

    def is_gaze_on_disc():
        gaze = json.loads(results[-1].data)["fixations"][0]
        return np.hypot(gaze["x"] - 220, gaze["y"] - 80) < 18 and gaze["saliency"] > 0

    probe.wait_until(
        lambda: all(views) and results and is_gaze_on_disc(), lambda: probe.publish_image(red_disc)
    )
    sent_image, received_image = probe.wait_until(
        lambda: [(a, b) for a in views[0][-20:] for b in views[1][-20:] if a.header == b.header],
        lambda: probe.publish_image(red_disc),
    )[0]
    assert np.abs(decode_image(sent_image).astype(int) - decode_image(received_image)).mean() < 2
    assert len(packets[0].data) < red_disc.nbytes / 20

    result = probe.set_parameter("retina", "tessellation", "no such file")
    assert not result.successful
    assert "no such file" in result.reason


def test_a_fixed_custom_retina_reports_its_gaze_and_feeds_attention(probe, red_disc, tmp_path):
    Tessellation.generate(200, iterations=300).save(tmp_path / "eye")
    probe.start_node("retina", tessellation=tmp_path / "eye", follow=False)
    probe.start_node("retina_classifier")
    results, views = (
        probe.record_topic(String, "results"),
        probe.record_topic(Image, "retina/gaze_view"),
    )
    gaze = json.loads(
        probe.wait_until(lambda: views and results, lambda: probe.publish_image(red_disc))[0].data
    )
    assert (gaze["fixations"][0]["x"], gaze["fixations"][0]["y"]) == (160, 120)


def test_launch_applies_the_retina_settings_of_the_model(tmp_path):
    weights = np.ones((1, 1, 3, 2)), np.eye(2)
    network = Network(np.zeros(3), np.ones(3), weights, (np.zeros(2),) * 2, (1,))
    optics = {"fit": False, "field": 300}
    RetinaModel(network, "ab", ViewRenderer(Retina.standard("50k")), optics).save(
        tmp_path / "model"
    )
    arguments = LaunchArguments(source="topic", model=str(tmp_path / "model"))
    parameters = build_launch_graph("retina", arguments, {"field": 200}).nodes["retina"]
    assert (parameters["tessellation"], parameters["fit"], parameters["field"]) == (
        "50k",
        False,
        200,
    )
