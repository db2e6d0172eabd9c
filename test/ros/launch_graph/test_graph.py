from pathlib import Path

import pytest

pytest.importorskip("rclpy")

from avision_ros.errors import UserError
from avision_ros.io.bags.writer import BagWriter, create_message
from avision_ros.pipelines import PIPELINES
from avision_ros.pipelines.region_classifier import resolve_store_path
from avision_ros.resources import get_share_directory
from avision_ros.ros.launch_graph.graph import ExternalNode, LaunchArguments, build_launch_graph


def get_attention_nodes(values=None, **arguments):
    return build_launch_graph("attention", LaunchArguments.from_values(arguments), values).nodes


@pytest.mark.parametrize(
    ("source", "first", "held"),
    [("sim", ["head_sim"], False), ("topic", [], True), ("0", ["camera"], True)],
)
def test_source_selects_the_first_node_and_the_hold_state(source, first, held):
    nodes = get_attention_nodes(source=source, tf=False)
    assert list(nodes) == [*first, "attention", "saccade"]
    assert nodes["saccade"]["held"] is held


def test_arguments_override_the_file_and_a_real_head_stays_held(tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_text(
        "/**/attention: {ros__parameters: {count: 4, colour_weight: 2}}\n"
        "/**/saccade: {ros__parameters: {held: false, urdf: icub_head}}\n"
    )
    nodes = get_attention_nodes({"count": "6"}, source="0", params_file=str(file), urdf="pan_tilt")
    assert (nodes["attention"]["count"], nodes["attention"]["colour_weight"]) == (6, 2.0)
    assert (nodes["saccade"]["urdf"], nodes["saccade"]["held"]) == ("pan_tilt", True)
    assert nodes["camera"]["frame_id"] == "camera_optical_frame"


def test_preset_overrides_the_pipeline_file():
    assert get_attention_nodes()["attention"]["whole_objects"]
    assert "whole_objects" not in get_attention_nodes(preset="paper")["attention"]


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_namespaces_share_the_clock_but_not_the_store(pipeline):
    left, right = (
        build_launch_graph(
            pipeline, LaunchArguments(source="topic", namespace=side, use_sim_time=True)
        )
        for side in ("left", "right")
    )
    assert (left.namespace, right.namespace) == ("/left", "/right")
    assert all(node["use_sim_time"] for node in left.nodes.values())
    assert not any(node.get("input", "").startswith("/") for node in left.nodes.values())
    for node in left.nodes.keys() & {"recogniser", "scene_memory"}:
        model = left.nodes[node].get("model", "")
        assert resolve_store_path(model, left.namespace) != resolve_store_path(
            model, right.namespace
        )


@pytest.mark.parametrize(
    ("preset", "values", "expected"),
    [
        ("default", {}, "detector"),
        ("default", {"threshold": 0.7, "screen": False}, "detector"),
        ("default", {"naming": "recogniser"}, "recogniser"),
        ("default", {"backend": "recogniser"}, "recogniser"),
        ("default", {"strictness": 2}, "recogniser"),
        ("paper", {}, "recogniser"),
        ("paper", {"naming": "detector"}, "detector"),
    ],
)
def test_explore_starts_only_the_selected_naming_nodes(preset, values, expected):
    nodes = build_launch_graph(
        "explore", LaunchArguments(source="topic", preset=preset), values
    ).nodes
    assert nodes["scene_memory"]["backend"] == expected
    expected_nodes = {"features", "recogniser"} if expected == "recogniser" else set()
    assert nodes.keys() & {"detector", "features", "recogniser"} == expected_nodes


@pytest.mark.parametrize("owner", ["recogniser", "scene_memory"])
def test_explore_nodes_share_one_store(owner):
    arguments = LaunchArguments(source="topic", preset="paper")
    nodes = build_launch_graph("explore", arguments, {f"{owner}.model": "my.db"}).nodes
    assert {nodes[name]["model"] for name in ("scene_memory", "features", "recogniser")} == {
        "my.db"
    }


@pytest.mark.parametrize(
    "text",
    [
        "/**/detector: {ros__parameters: {threshold: 0.7}}",
        "/**/scene_memory: {ros__parameters: {detector.threshold: 0.7}}",
        "/scene_memory: {ros__parameters: {detector: {threshold: 0.7}}}",
    ],
)
def test_detector_settings_become_parameters_of_scene_memory(tmp_path, text):
    (tmp_path / "own.yaml").write_text(text)
    arguments = LaunchArguments(source="topic", params_file=str(tmp_path / "own.yaml"))
    parameters = build_launch_graph("explore", arguments, {"detector.novel_count": 2}).nodes[
        "scene_memory"
    ]
    assert (parameters["detector.threshold"], parameters["detector.novel_count"]) == (0.7, 2)


def test_scene_memory_inherits_the_head_settings_of_a_robot_file():
    path = get_share_directory() / "config" / "robots" / "pan_tilt" / "avision.yaml"
    nodes = build_launch_graph(
        "explore", LaunchArguments(source="topic", params_file=str(path))
    ).nodes
    assert nodes["scene_memory"]["settle_time"] == 0.25
    assert nodes["scene_memory"]["camera_frame"] == "camera_optical_frame"


def test_implied_settings_propagate_between_nodes():
    nodes = build_launch_graph(
        "recognition", LaunchArguments(), {"features.encoder": "alexnet"}
    ).nodes
    assert nodes["recogniser"]["encoder"] == "alexnet"
    nodes = build_launch_graph("gaze", LaunchArguments()).nodes
    assert (nodes["head_sim"]["urdf"], nodes["head_sim"]["world"]) == ("icub_eye", "solids")
    assert nodes["features"]["descriptor"] in ("grey", "ulbp", "hog")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sorce": "0"}, "did you mean 'source'"),
        ({"preset": "papers"}, "did you mean 'paper'"),
        ({"namespace": "left eye"}, "not a ROS name"),
        ({"source": "0", "world": "table"}, "does not apply"),
        ({"urdf": "nobody"}, "icub_head, pan_tilt"),
    ],
)
def test_invalid_arguments_raise_user_error(arguments, message):
    with pytest.raises(UserError, match=message):
        get_attention_nodes(**arguments)


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("source", ["sim", "topic", "0"])
def test_rviz_fixed_frame_is_published(pipeline, source, monkeypatch):
    monkeypatch.setattr(ExternalNode, "find_executable", lambda tool: Path(tool.executable))
    monkeypatch.setattr("avision_ros.ros.launch_graph.graph.find_spec", bool)
    urdf, root = ("icub_eye", "head_base") if pipeline == "gaze" else ("pan_tilt", "base_link")
    arguments = {"source": source, "urdf": urdf, "rviz": "true", "namespace": "left"}
    graph = build_launch_graph(pipeline, LaunchArguments.from_values(arguments))
    publisher, rviz = graph.external_nodes
    assert publisher.parameters["publish_frequency"] == 1000
    assert (rviz.node_name, rviz.arguments[-2]) == ("rviz", "-f")
    if source == "sim":
        assert rviz.arguments[-1] == ("map" if pipeline == "explore" else root)
    else:
        anchor_frame = graph.nodes["frame_anchor"]["fixed_frame"]
        assert rviz.arguments[-1] == anchor_frame == "left/avision_fixed_frame"


def test_depth_topic_names_a_live_topic_unless_a_bag_is_played(tmp_path):
    def get_depth_topics(source):
        arguments = LaunchArguments(source=str(source), depth_topic="/rgbd/depth", urdf="pan_tilt")
        nodes = build_launch_graph("explore", arguments).nodes
        return [nodes.get(name, {}).get("depth_topic") for name in ("camera", "scene_memory")]

    with BagWriter(tmp_path / "bag") as bag:
        bag.write_message("/info", 1, create_message("std_msgs/String", "no images"))
    assert get_depth_topics("topic") == [None, "/rgbd/depth"]
    assert get_depth_topics(0) == ["", "/rgbd/depth"]
    assert get_depth_topics(tmp_path / "bag") == ["/rgbd/depth", ""]
