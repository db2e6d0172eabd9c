import cv2
import numpy as np
import pytest
import yaml
from mcap.reader import make_reader

pytest.importorskip("rclpy")

from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory

from avision_ros.errors import UserError
from avision_ros.io.sources import open_source
from avision_ros.ros.launch_graph.graph import LaunchArguments, build_launch_graph
from avision_ros.ros.messages.conversion import create_image_message
from avision_ros.ros.qos import LATCHED_QOS, QUEUED_QOS


def create_node_parameters(pipeline="attention", **arguments):
    return build_launch_graph(pipeline, LaunchArguments.from_values(arguments)).nodes


def test_record_argument_adds_the_recorder_with_the_pipeline_urdf(tmp_path):
    assert "recorder" not in create_node_parameters(record="False")
    assert create_node_parameters("gaze", record="true")["recorder"]["urdf"] == "icub_eye"
    real = create_node_parameters(record=str(tmp_path), source="topic")["recorder"]
    assert (real["folder"], "urdf" in real) == (str(tmp_path), False)


def test_bag_images_are_published_in_the_recorded_camera_frame(write_bag, tmp_path):
    camera = create_node_parameters(source=str(write_bag(tmp_path / "walk")))["camera"]
    assert camera["frame_id"] == "camera_optical_frame"


def test_played_bag_is_recorded_with_its_joint_states(probe, write_bag, tmp_path):
    original = open_source(str(write_bag(tmp_path / "walk")))
    recorder = probe.start_node("recorder", folder=tmp_path / "bags", reserve_megabytes=1)
    probe.publish("scene", String(data="{}"), LATCHED_QOS)
    probe.wait_until(lambda: probe.node.count_subscribers(f"{probe.namespace}/scene"))
    probe.start_node("camera", source=original.name)
    status = probe.watch_status("recorder")
    probe.wait_until(lambda: int(status().get("processed", 0)) > 40)
    hashes = {
        name: str(probe.node.get_publishers_info_by_topic(name)[0].topic_type_hash)
        for name in (f"{probe.namespace}/{topic}" for topic in ("joint_states", "camera_info"))
    }
    recorder.terminate()
    assert recorder.wait(90) == 0

    (bag,) = (tmp_path / "bags").iterdir()
    metadata = yaml.safe_load((bag / "metadata.yaml").read_text())["rosbag2_bagfile_information"]
    listed = [entry["topic_metadata"] for entry in metadata["topics_with_message_count"]]
    topics = {topic["name"]: topic for topic in listed}
    assert {
        name.removeprefix(f"{probe.namespace}/"): topic["offered_qos_profiles"][0]["durability"]
        for name, topic in topics.items()
    } == {
        **dict.fromkeys(["image/compressed", "camera_info", "joint_states"], "volatile"),
        **dict.fromkeys(["robot_description", "scene"], "transient_local"),
    }
    assert {name: topics[name]["type_description_hash"] for name in hashes} == hashes
    with (bag / metadata["relative_file_paths"][0]).open("rb") as file:
        assert len(list(make_reader(file).iter_messages())) == metadata["message_count"]

    copy = open_source(str(bag))
    assert copy.robot_description == original.robot_description
    for frame in list(copy)[-5:-1]:
        stamp, positions = frame.joints[-1]
        disc_x = (frame.image[50, :, 2] > 170).nonzero()[0].mean()
        assert (stamp, disc_x) == (frame.stamp, pytest.approx(40 + 200 * positions["pan"], abs=1))


def test_invalid_extra_topic_name_is_rejected(probe, tmp_path, capfd):
    recorder = probe.start_node("recorder", folder=tmp_path / "bags", extra_topics=["my-topic"])
    assert recorder.wait(90) == 2
    assert "'my-topic' is not a ROS name" in capfd.readouterr().err


def test_bag_is_readable_after_the_recorder_is_killed(probe, red_disc, tmp_path, caplog):
    recorder = probe.start_node("recorder", folder=tmp_path, urdf="pan_tilt", reserve_megabytes=1)

    def publish_image():
        probe.publish(
            "image", create_image_message(probe.create_header(), red_disc[:60, :80]), QUEUED_QOS
        )

    def has_description():
        try:
            return open_source(str(tmp_path)).robot_description
        except UserError:
            return None

    assert "pan_tilt" in probe.wait_until(has_description, publish_image)
    probe.kill_node(recorder)
    caplog.clear()
    frames = list(open_source(str(tmp_path)))
    assert (frames[-1].image == red_disc[:60, :80]).all()
    assert "truncated" in caplog.text


def test_commands_are_stored_under_a_name_that_no_controller_reads(probe, tmp_path):
    recorder = probe.start_node(
        "recorder", folder=tmp_path, extra_topics=["arm"], reserve_megabytes=1
    )
    status = probe.watch_status("recorder")

    def send_commands():
        for topic in ("head_controller/joint_trajectory", "arm"):
            probe.publish(topic, JointTrajectory(joint_names=["pan"]))

    probe.wait_until(lambda: int(status().get("processed", 0)) > 20, send_commands)
    recorder.terminate()
    assert recorder.wait(90) == 0
    assert read_topics(tmp_path) == {
        f"{probe.namespace}/recorded_commands/{name}"
        for name in ("head_controller_joint_trajectory", "arm")
    }


def test_a_bayer_camera_is_recorded_in_colour(probe, tmp_path):
    recorder = probe.start_node("recorder", folder=tmp_path, reserve_megabytes=1)
    status = probe.watch_status("recorder")
    mosaic = np.tile(np.uint8([[200, 120], [120, 40]]), (8, 8))
    raw = Image(width=16, height=16, step=16, encoding="bayer_rggb8", data=mosaic.tobytes())
    jpeg = cv2.imencode(".jpg", np.full((16, 16), 135, np.uint8))[1].tobytes()

    def send_frame():
        probe.publish("image", raw)
        grey = CompressedImage(format="bayer_rggb8; jpeg compressed mono8", data=jpeg)
        probe.publish("image/compressed", grey)

    probe.wait_until(lambda: int(status().get("processed", 0)) > 3, send_frame)
    recorder.terminate()
    assert recorder.wait(90) == 0
    assert read_topics(tmp_path) == {f"{probe.namespace}/image"}
    assert (next(iter(open_source(str(tmp_path)))).image == (40, 120, 200)).all()


def read_topics(directory):
    with next(directory.rglob("*.mcap")).open("rb") as file:
        return {channel.topic for channel in make_reader(file).get_summary().channels.values()}
