"""The launch files, started by ROS's own launch. These need a ROS install and a colcon build."""

import json
import os
import signal
import subprocess
from functools import partial

import pytest

if not os.environ.get("ROS_DISTRO"):  # with ROS sourced, a missing package is a failure
    pytest.skip("launch comes only with a ROS 2 install", allow_module_level=True)

import launch_pytest
import yaml
from ament_index_python.packages import get_package_share_path
from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from sensor_msgs.msg import JointState
from std_msgs.msg import String
from visualization_msgs.msg import MarkerArray

from avision_ros.head.kinematics import Head
from avision_ros.io.sources import open_source
from avision_ros.ros.qos import LATCHED_QOS

DISPLAY_TYPES = {
    "Image": "sensor_msgs/msg/Image",
    "MarkerArray": "visualization_msgs/msg/MarkerArray",
    "PointCloud2": "sensor_msgs/msg/PointCloud2",
    "Pose": "geometry_msgs/msg/PoseStamped",
}


def describe_launch(pipeline, probe, **arguments):
    file = get_package_share_path("avision_ros") / "launch" / f"{pipeline}.launch.py"
    arguments["namespace"] = probe.namespace
    include = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(str(file)), launch_arguments=arguments.items()
    )
    return LaunchDescription([include, launch_pytest.actions.ReadyToTest()])


def check_view(pipeline, probe):
    """Wait until each topic of the rviz view is published, in a form that its display accepts."""
    file = get_package_share_path("avision_ros") / "config" / f"{pipeline}.rviz"
    for display in yaml.safe_load(file.read_text())["Visualization Manager"]["Displays"]:
        if topic_type := DISPLAY_TYPES.get(display["Class"].split("/")[1]):
            topic = display["Topic"]
            name = f"{probe.namespace}/{topic['Value']}"
            for found in probe.wait_until(partial(probe.node.get_publishers_info_by_topic, name)):
                qos = found.qos_profile
                assert found.topic_type == topic_type
                assert qos.reliability.name == topic["Reliability Policy"].upper()
                assert qos.durability.name == topic["Durability Policy"].upper().replace(" ", "_")
    check_frames(pipeline, probe)


def check_frames(pipeline, probe):
    """Every marker is in a link of the URDF that robot_state_publisher is given, or in `map`."""
    head = Head.load("icub_eye" if pipeline == "gaze" else "icub_head")
    arrays = probe.record_topic(MarkerArray, "markers")
    probe.wait_until(lambda: len(arrays) > 20)
    frames = {marker.header.frame_id for array in arrays for marker in array.markers}
    assert frames
    assert frames <= {*head.links, "map"}


@launch_pytest.fixture
def attention(probe):
    return describe_launch("attention", probe)


@pytest.mark.launch(fixture=attention)
def test_attention_moves_the_simulated_head(probe):
    results, states = (
        probe.record_topic(String, "results"),
        probe.record_topic(JointState, "joint_states"),
    )
    probe.wait_until(lambda: results and states and any(states[-1].velocity))
    assert json.loads(results[-1].data)["fixations"]
    check_view("attention", probe)


@launch_pytest.fixture
def recognition(probe):
    return describe_launch("recognition", probe)


@pytest.mark.launch(fixture=recognition)
def test_an_object_is_taught_and_detected(probe):
    from vision_msgs.msg import Detection2DArray

    arrays = probe.record_topic(Detection2DArray, "detections")
    box = probe.wait_until(lambda: arrays and arrays[-1].detections)[0].bbox
    centre, size = box.center.position, (box.size_x, box.size_y)
    corner = (centre.x - size[0] / 2, centre.y - size[1] / 2)
    assert probe.client.teach("this", seconds=1, box=tuple(map(round, (*corner, *size))))
    assert probe.client.ask().message == "this"
    labelled = probe.wait_until(
        lambda: [found for found in arrays[-1].detections if found.results]
    )[0]
    assert labelled.results[0].hypothesis.class_id == "this"
    assert 0 < labelled.bbox.center.position.x < 320
    check_view("recognition", probe)


@launch_pytest.fixture
def retina(probe):
    return describe_launch("retina", probe)


@pytest.mark.launch(fixture=retina)
def test_the_retina_moves_over_the_image(probe):
    results = probe.record_topic(String, "results")
    probe.wait_until(lambda: len({json.loads(r.data)["fixations"][0]["x"] for r in results}) > 2)
    check_view("retina", probe)


@launch_pytest.fixture
def gaze(probe):
    return describe_launch("gaze", probe)


@pytest.mark.launch(fixture=gaze)
def test_gaze_classifies_the_solid(probe):
    results, truth = (
        probe.record_topic(String, "results"),
        probe.record_topic(String, "ground_truth/boxes"),
    )
    probe.wait_until(lambda: len(results) > 70 and truth)
    predicted, expected = (
        json.loads(last.data)["detections"][0] for last in (results[-1], truth[-1])
    )
    assert predicted["label"] == expected["label"]
    check_view("gaze", probe)


@launch_pytest.fixture
def tabletop(probe):
    return describe_launch("tabletop", probe)


@pytest.mark.launch(fixture=tabletop)
def test_the_egg_can_be_grasped(probe):
    results = probe.record_topic(String, "results")
    probe.wait_until(lambda: results)
    assert "width=" in probe.client.grasp("egg").message
    check_view("tabletop", probe)


@launch_pytest.fixture
def explore(probe):
    return describe_launch("explore", probe)


@pytest.mark.launch(fixture=explore)
def test_explore_builds_an_object_map(probe):
    results, scenes = (
        probe.record_topic(String, "results"),
        probe.record_topic(String, "scene", LATCHED_QOS),
    )
    probe.wait_until(lambda: scenes and len(json.loads(scenes[-1].data)["objects"]) >= 3)
    assert all(entry["direction"][0] > 0 for entry in json.loads(scenes[-1].data)["objects"])
    probe.wait_until(lambda: results and json.loads(results[-1].data)["detections"])
    assert json.loads(results[-1].data)["fixations"]
    check_view("explore", probe)


def test_the_ros2_command_records_a_bag_and_ends_cleanly(probe, tmp_path):
    """Unlike the tests above, this launches on the system's Python, which cannot see the venv."""
    command = ["ros2", "launch", "--noninteractive", "avision_ros", "attention.launch.py"]
    arguments = ["record:=true", f"namespace:={probe.namespace}"]
    get_recorder_status, log = probe.watch_status("recorder"), tmp_path / "launch.log"
    results = probe.record_topic(String, "results")
    with (
        log.open("w") as file,
        subprocess.Popen([*command, *arguments], cwd=tmp_path, stdout=file, stderr=file) as launch,
    ):
        try:
            probe.wait_until(lambda: launch.poll() or len(results) > 30)
            probe.wait_until(
                lambda: launch.poll() or int(get_recorder_status().get("processed", 0)) > 200
            )
        finally:
            launch.send_signal(signal.SIGINT)
    assert launch.returncode == 0, log.read_text()
    assert "Traceback" not in log.read_text()
    (metadata,) = tmp_path.rglob("metadata.yaml")
    assert next(iter(open_source(str(metadata.parent)))).image.shape == (240, 320, 3)
