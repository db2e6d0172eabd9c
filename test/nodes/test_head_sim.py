import json

import pytest

pytest.importorskip("rclpy")
pytest.importorskip("pybullet")

import numpy as np
from geometry_msgs.msg import Twist, Vector3
from nav_msgs.msg import Odometry
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image, JointState
from std_msgs.msg import String
from visualization_msgs.msg import MarkerArray

from avision_ros.io.depth import decode_depth
from avision_ros.ros.messages.conversion import create_trajectory_message, get_stamp, to_nanoseconds
from avision_ros.ros.qos import LATCHED_QOS


def test_trajectory_is_executed_and_ground_truth_is_published(probe):
    probe.start_node("head_sim")
    clocks = probe.record_topic(Clock, "/clock")
    states, images = (
        probe.record_topic(JointState, "joint_states"),
        probe.record_topic(Image, "image"),
    )
    infos, boxes = (
        probe.record_topic(CameraInfo, "camera_info"),
        probe.record_topic(String, "ground_truth/boxes"),
    )
    ground_truth, world = (
        probe.record_topic(MarkerArray, topic, LATCHED_QOS) for topic in ("ground_truth", "world")
    )
    probe.wait_until(lambda: states and images and infos and boxes and ground_truth and world)

    names = {marker.ns for marker in ground_truth[0].markers}
    assert len(names) == 10
    assert {box["label"] for box in json.loads(boxes[0].data)["detections"]} <= names
    assert len(world[0].markers[1].points) == len(world[0].markers[1].colors) > 0
    assert images[0].header.frame_id == infos[0].header.frame_id == "l_eye_optical_frame"

    def publish_commands():
        probe.publish(
            "head_controller/joint_trajectory", create_trajectory_message(["elbow"], [(0, [1])])
        )
        probe.spin(0.1)
        probe.publish(
            "head_controller/joint_trajectory",
            create_trajectory_message(["neck_yaw"], [(0, [0.4])]),
        )

    def get_yaw():
        return states[-1].position[states[-1].name.index("neck_yaw")]

    probe.wait_until(lambda: get_yaw() == pytest.approx(0.4), publish_commands)
    assert images[-1].data != images[0].data
    assert not clocks

    assert "did you mean 'mug'" in probe.set_parameter("head_sim", "absent", ["mugg"]).reason
    assert probe.set_parameter("head_sim", "absent", ["mug"]).successful
    probe.wait_until(lambda: len(ground_truth[-1].markers) < 10 and len(world) > 1)
    assert all(marker.lifetime.sec for marker in ground_truth[-1].markers)
    assert {marker.ns for marker in ground_truth[-1].markers} == names - {"mug"}
    assert {marker.ns for marker in world[-1].markers if marker.points} == names ^ {"mug", "table"}
    assert probe.set_parameter("head_sim", "absent", "").successful
    moving_meshes = probe.record_topic(MarkerArray, "markers")
    assert probe.set_parameter("head_sim", "moving", "banana").successful
    probe.wait_until(
        lambda: moving_meshes and len({t.markers[0].pose.position.y for t in ground_truth}) > 3
    )
    assert len(ground_truth[-1].markers) == 10


def test_depth_and_odometry_accompany_images_and_the_base_drives(probe):
    probe.start_node("head_sim", world="clutter", depth=True, rate=10)
    images, depths = (
        probe.record_topic(Image, "image"),
        probe.record_topic(Image, "depth/image_raw"),
    )
    odometry, world = (
        probe.record_topic(Odometry, "odom"),
        probe.record_topic(MarkerArray, "world", LATCHED_QOS),
    )

    def get_stamps(messages):
        return {get_stamp(message.header) for message in messages}

    probe.wait_until(
        lambda: world and get_stamps(images) & get_stamps(depths) & get_stamps(odometry)
    )
    assert 0.4 < np.nanmedian(decode_depth(depths[0])) < 1
    assert (odometry[0].header.frame_id, odometry[0].child_frame_id) == ("odom", "head_base")
    table = world[0].markers[-1]
    assert table.header.frame_id == "map"
    assert max(point.z for point in table.points) == pytest.approx(0.75)

    reverse = Twist(linear=Vector3(x=-0.2))
    probe.wait_until(
        lambda: odometry[-1].pose.pose.position.x < -0.05, lambda: probe.publish("cmd_vel", reverse)
    )
    assert min(message.twist.twist.linear.x for message in odometry) == pytest.approx(-0.2)
    probe.wait_until(lambda: odometry[-1].twist.twist.linear.x == 0)
    assert probe.set_parameter("head_sim", "base", [0.0, 0.2, 0.0]).successful
    probe.wait_until(lambda: odometry[-1].pose.pose.position.y == pytest.approx(0.2))


def test_second_simulator_takes_over_the_clock_monotonically(probe):
    first = probe.start_node("head_sim", use_sim_time=True, rate=20)
    clocks, images = probe.record_topic(Clock, "/clock"), probe.record_topic(Image, "image")
    probe.wait_until(
        lambda: {to_nanoseconds(c.clock) for c in clocks} & {get_stamp(i.header) for i in images}
    )
    assert all(get_stamp(image.header) % 50_000_000 == 0 for image in images)

    probe.start_node("head_sim", "__node:=twin", "image:=twin/image", use_sim_time=True, rate=20)
    second_images = probe.record_topic(Image, "twin/image")
    probe.wait_until(lambda: len(second_images) > 5)
    first.terminate()
    first.wait()
    probe.spin(0.1)
    clock_count = len(clocks)
    probe.wait_until(lambda: len(clocks) > clock_count + 10)
    times = [to_nanoseconds(clock.clock) for clock in clocks]
    assert times == sorted(times)
