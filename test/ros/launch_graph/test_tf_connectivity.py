"""Every published frame_id must be connected to rviz's fixed frame."""

from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rclpy")

from sensor_msgs.msg import JointState
from std_msgs.msg import String
from visualization_msgs.msg import MarkerArray

from avision_ros.head.frame_tree import find_root, plan_transforms
from avision_ros.head.kinematics import Head
from avision_ros.head.urdf import parse_urdf
from avision_ros.pipelines import PIPELINES
from avision_ros.resources import find_resource
from avision_ros.ros.launch_graph import graph
from avision_ros.ros.messages.conversion import create_image_message
from avision_ros.ros.qos import LATCHED_QOS

PAN_TILT = find_resource("urdf", "pan_tilt", ".urdf").read_text("utf-8")
FIXED_CAMERA = """<robot name="stand"><link name="stand"/>
<link name="rear_optical"/><link name="front_optical"/>
<joint name="rear" type="fixed"><parent link="stand"/><child link="rear_optical"/>
<origin rpy="-1.571 0 1.571"/></joint>
<joint name="front" type="fixed"><parent link="stand"/><child link="front_optical"/>
<origin rpy="-2.094 0 -1.571"/></joint></robot>"""


@pytest.fixture
def build_graph(monkeypatch):
    """`build_launch_graph`, as on a full ROS install."""
    monkeypatch.setattr(graph.ExternalNode, "find_executable", lambda node: Path(node.executable))
    monkeypatch.setattr(graph, "find_spec", lambda _: True)
    return lambda pipeline, **arguments: graph.build_launch_graph(
        pipeline, graph.LaunchArguments(**arguments)
    )


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("source", ["sim", "topic", "0"])
def test_each_launch_configuration_publishes_its_fixed_frame(build_graph, pipeline, source):
    for urdf in ["", "icub_eye" if pipeline == "gaze" else "pan_tilt"]:
        for tf in [True] if source == "sim" else [True, False]:
            graph = build_graph(pipeline, source=source, urdf=urdf, tf=tf, rviz=True)
            external_nodes = {node.node_name: node for node in graph.external_nodes}
            fixed_frame = external_nodes["rviz"].arguments[-1]
            assert ("robot_state_publisher" in external_nodes) == (
                tf and bool(urdf or source == "sim")
            )
            if source == "sim":
                parameters = external_nodes["robot_state_publisher"].parameters
                base_frame = Head.from_urdf(parameters["robot_description"]).base_frame
                # The simulator publishes the transforms from `map` to the head's base.
                assert fixed_frame == ("map" if pipeline == "explore" else base_frame)
                assert parameters["publish_frequency"] >= 1000
            else:
                assert graph.nodes["frame_anchor"]["fixed_frame"] == fixed_frame
                assert graph.nodes["frame_anchor"].get("urdf", "") == urdf


def test_only_the_simulator_keeps_its_transforms_in_its_namespace(build_graph):
    assert ("/tf", "tf") in build_graph("attention", namespace="left").remappings
    assert "/tf" not in dict(build_graph("attention", source="topic").remappings)


def test_tf_false_without_rviz_publishes_no_transform(build_graph):
    graph = build_graph("attention", source="topic", tf=False)
    assert not graph.external_nodes
    assert "frame_anchor" not in graph.nodes


def test_the_camera_takes_the_configured_camera_frame(build_graph, tmp_path):
    path = tmp_path / "robot.yaml"
    path.write_text(
        "/**/saccade: {ros__parameters: {urdf: icub_head, camera_frame: r_eye_optical_frame}}"
    )
    graph = build_graph("attention", source="0", params_file=str(path))
    assert graph.nodes["camera"]["frame_id"] == "r_eye_optical_frame"
    assert [node.node_name for node in graph.external_nodes] == ["robot_state_publisher"]


@pytest.mark.parametrize(
    ("description", "image_frame", "expected_scene_frame"),
    [
        ("", "usb_cam", "usb_cam"),
        (FIXED_CAMERA, "front_optical", "stand"),
        (PAN_TILT, "usb_cam", "base_link"),
    ],
    ids=["no URDF", "fixed cameras", "head whose driver has another frame_id"],
)
def test_markers_are_connected(probe, red_disc, description, image_frame, expected_scene_frame):
    head = Head.from_urdf(description) if description else None
    parents = {joint.child: joint.parent for joint in parse_urdf(description)[1]} if head else {}
    if description:
        probe.publish("robot_description", String(data=description), LATCHED_QOS)
    for name in ("attention", "scene_memory", "saccade"):
        probe.start_node(name)
    arrays, get_status = probe.record_topic(MarkerArray, "markers"), probe.watch_status("saccade")

    def publish_inputs():
        header = probe.create_header(image_frame)
        probe.publish("image", create_image_message(header, red_disc))
        if head and head.joints:
            names = list(head.joints)
            probe.publish("joint_states", JointState(header=header, name=names, position=[0.0] * 2))

    def get_markers(namespace=None):
        return [m for array in arrays for m in array.markers if namespace in (None, m.ns)]

    probe.wait_until(lambda: int(get_status().get("processed", 0)) > 20, publish_inputs)
    probe.wait_until(lambda: get_markers("objects"), publish_inputs)
    arrays.clear()
    probe.wait_until(
        lambda: len(get_markers("objects")) > 2 and get_markers("fixations"), publish_inputs
    )
    transforms = plan_transforms(image_frame, head, parents, "fixed")
    parents |= {transform.child: transform.parent for transform in transforms}
    roots = {find_root(marker.header.frame_id, parents) for marker in get_markers()}
    assert roots == {find_root("fixed", parents)}

    marker = get_markers("objects")[-1]
    assert marker.header.frame_id == expected_scene_frame
    point = np.array([getattr(marker.pose.position, axis) for axis in "xyz"] + [1])
    if head:
        camera_frame = image_frame if image_frame in head.links else None
        point = np.linalg.solve(head.pose({}, camera_frame), point)
    assert point[2] > 0
    assert point[:2] / point[2] == pytest.approx((0.22, -0.14), abs=0.02)  # The disc's pixel.
