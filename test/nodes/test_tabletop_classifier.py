import json
import math
from dataclasses import replace

import pytest

pytest.importorskip("rclpy")
pytest.importorskip("pybullet")

from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import JointState
from std_msgs.msg import String
from visualization_msgs.msg import MarkerArray

from avision_ros.ros.launch_graph.graph import LaunchArguments, build_launch_graph
from avision_ros.ros.qos import LATCHED_QOS
from avision_ros.tabletop import SegmenterSettings, TabletopClassifier


def test_grasp_turns_the_head_and_publishes_the_pose(probe):
    probe.start_node("head_sim")
    probe.start_node("features", descriptor="segments")
    probe.start_node("tabletop_classifier")
    probe.start_node("saccade", held=False, roam=False, stale_timeout=5)
    results, poses = (
        probe.record_topic(String, "results"),
        probe.record_topic(PoseStamped, "grasp_pose"),
    )
    ground_truth, states = (
        probe.record_topic(MarkerArray, "ground_truth", LATCHED_QOS),
        probe.record_topic(JointState, "joint_states"),
    )
    get_status = probe.watch_status("saccade")
    probe.wait_until(lambda: results and ground_truth and get_status().get("message") == "running")
    boxes = {box.ns: box.pose.position for box in ground_truth[0].markers}
    assert {found["label"] for found in json.loads(results[-1].data)["detections"]} & boxes.keys()
    assert states[-1].position == states[0].position

    reply = probe.client.grasp("egg")
    assert reply, reply.message
    position = probe.wait_until(lambda: poses)[0].pose.position
    assert math.hypot(position.x - boxes["egg"].x, position.y - boxes["egg"].y) < 0.01
    assert 0.03 < float(reply.message.rpartition("width=")[2]) < 0.06
    assert states[-1].position != states[0].position
    assert "did you mean 'egg'" in probe.client.grasp("eggs").message

    cart = '<robot name="cart"><link name="base_link"/></robot>'
    probe.publish("robot_description", String(data=cart), LATCHED_QOS)
    probe.wait_until(lambda: "no head" in probe.client.grasp("egg").message)
    results.clear()
    probe.wait_until(lambda: results)


def test_the_simulated_arm_lifts_the_egg_from_a_table_of_unknown_height(probe):
    probe.start_node("head_sim", arm=True, stereo=True, table_offset=-0.06, rate=10)
    probe.start_node("features", descriptor="segments")
    probe.start_node("tabletop_classifier")
    probe.start_node("saccade", held=False, roam=False, stale_timeout=5)
    results, ground_truth = (
        probe.record_topic(String, "results"),
        probe.record_topic(MarkerArray, "ground_truth", LATCHED_QOS),
    )
    get_status = probe.watch_status("saccade")
    probe.wait_until(lambda: results and ground_truth and get_status().get("message") == "running")

    def get_egg_height():
        return next(box.pose.position.z for box in ground_truth[-1].markers if box.ns == "egg")

    initial_height, reply = get_egg_height(), probe.client.grasp("egg")
    assert reply, reply.message
    assert reply.details["lifted"]
    assert reply.position[2] == pytest.approx(-0.34, abs=0.01)
    probe.wait_until(lambda: get_egg_height() > initial_height + 0.1)


def test_the_arm_is_not_commanded_while_another_node_reports_joints(probe):
    probe.start_node("head_sim", arm=True, depth=True, rate=10)
    probe.start_node("features", descriptor="segments")
    probe.start_node("tabletop_classifier")
    probe.start_node("saccade", held=False, roam=False, stale_timeout=5)
    results, states = (
        probe.record_topic(String, "results"),
        probe.record_topic(JointState, "joint_states"),
    )
    get_status = probe.watch_status("saccade")
    probe.publish("joint_states", JointState(name=["wheel"], position=[0.0]))
    probe.wait_until(lambda: results and get_status().get("message") == "running")

    reply = probe.client.grasp("egg")
    assert reply, reply.message
    assert reply.details["height"] == pytest.approx(0.044, abs=0.008)
    assert not reply.details["lifted"]
    probe.spin(0.2)
    index = states[-1].name.index("arm_shoulder")
    assert len({state.position[index] for state in states if "wheel" not in state.name}) == 1


def test_launch_applies_the_segmenter_settings_of_the_model(tmp_path):
    model = replace(TabletopClassifier.shipped(), segmentation=SegmenterSettings(halo=0.5))
    model.save(tmp_path / "model.npz")
    arguments = LaunchArguments(model=str(tmp_path / "model.npz"), tf=False)
    assert build_launch_graph("tabletop", arguments).config[SegmenterSettings].halo == 0.5
