import json
from dataclasses import astuple

import numpy as np
import pytest

pytest.importorskip("rclpy")

from std_msgs.msg import String

from avision_ros.errors import UserError
from avision_ros.gaze import GazeController, GazeModel, describe
from avision_ros.gaze.unseen import unseen_trial
from avision_ros.ros.launch_graph.graph import LaunchArguments, build_launch_graph
from avision_ros.ros.messages.conversion import get_stamp
from avision_ros.tools.bench.gaze import measure_live_accuracy


def test_live_window_trajectory_matches_the_library(probe):
    controller = GazeController.load("drawings")
    image = unseen_trial(controller.model, 3).scene.image()
    expected = []
    for step in range(60):
        window = controller.state.window
        step_result = controller.step(describe(image, controller.descriptor, window))
        expected.append((*astuple(window)[:2], step_result.label if step >= 50 else None))

    probe.start_node("features", descriptor=controller.descriptor)
    probe.start_node("gaze_controller", model="drawings")
    results = probe.record_topic(String, "results")
    probe.wait_until(lambda: len(results) >= 60, lambda: probe.publish_image(image))

    records = [json.loads(result.data) for result in results]
    steps = [(r["fixations"][0], r["detections"][0]["label"]) for r in records]
    live = {view["id"]: (view["x"], view["y"], label) for view, label in steps if view["id"] < 60}
    assert len(live) > 30
    assert live == {step: expected[step] for step in live}

    # The last window is too small for the descriptor at this height.
    wider = np.zeros((30, 2000, 3), np.uint8)
    start_stamp = get_stamp(probe.create_header())
    probe.wait_until(
        lambda: json.loads(results[-1].data)["stamp"] > start_stamp,
        lambda: probe.publish_image(wider),
    )


def test_live_accuracy_matches_offline_accuracy():
    pytest.importorskip("pybullet")
    model = GazeModel.load("solids")
    trial = unseen_trial(model, 1)
    offline = trial.offline_accuracy(model)
    assert offline > 0.5
    assert measure_live_accuracy("solids", trial, model.steps) == pytest.approx(offline, abs=0.03)


@pytest.mark.parametrize(
    ("arguments", "values"),
    [({"model": "places"}, {}), ({"world": "panorama"}, {}), ({}, {"panorama": "hall.jpg"})],
)
def test_a_panorama_and_its_controller_imply_each_other(arguments, values):
    nodes = build_launch_graph("gaze", LaunchArguments.from_values(arguments), values).nodes
    assert (nodes["gaze_controller"]["model"], nodes["head_sim"]["world"]) == ("places", "panorama")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"urdf": "pan_tilt"}, "moves the head icub_eye"),
        ({"world": "table"}, "needs the 'eye'"),
        ({"model": "places", "world": "panorama_paper"}, "needs the 'eye'"),
        ({"model": "solids", "world": "panorama_paper"}, "not panoramas"),
        ({"model": "places", "source": "hall.jpg"}, "--set panorama="),
    ],
)
def test_incompatible_head_world_or_source_is_rejected(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hall.jpg").touch()
    with pytest.raises(UserError, match=message):
        build_launch_graph("gaze", LaunchArguments.from_values(arguments))
