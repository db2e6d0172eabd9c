"""Frames, through ROS's own tf2. These need a ROS install and a colcon build."""

import os

import pytest

if not os.environ.get("ROS_DISTRO"):  # with ROS sourced, a missing package is a failure
    pytest.skip("tf2 comes only with a ROS 2 install", allow_module_level=True)

import launch_pytest
from ament_index_python.packages import get_package_share_path
from geometry_msgs.msg import Point, PointStamped, TransformStamped
from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.time import Time
from sensor_msgs.msg import JointState
from std_msgs.msg import String
from tf2_ros import Buffer, StaticTransformBroadcaster, TransformListener
from visualization_msgs.msg import MarkerArray

from avision_ros.head.kinematics import Head
from avision_ros.records import SECOND
from avision_ros.resources import find_resource
from avision_ros.ros.messages.conversion import create_header, create_image_message
from avision_ros.ros.qos import LATCHED_QOS
from avision_ros.ros.topics.point_transformer import PointTransformer
from avision_ros.ros.topics.transform_input import Tf2Lookup

PAN_TILT = find_resource("urdf", "pan_tilt", ".urdf").read_text("utf-8")


def create_transform(parent, child, stamp=0):
    return TransformStamped(header=create_header(stamp, parent), child_frame_id=child)


@launch_pytest.fixture
def topic_source(probe, tmp_path):
    """With the `fixed_frame` that rviz:=true sets, which would need a display."""
    params_path = tmp_path / "params.yaml"
    params_path.write_text("/**/frame_anchor: {ros__parameters: {fixed_frame: fixed}}")
    path = get_package_share_path("avision_ros") / "launch" / "attention.launch.py"
    arguments = {"source": "topic", "namespace": probe.namespace, "params_file": str(params_path)}
    include = IncludeLaunchDescription(
        PythonLaunchDescriptionSource(str(path)), launch_arguments=arguments.items()
    )
    return LaunchDescription([include, launch_pytest.actions.ReadyToTest()])


@pytest.mark.launch(fixture=topic_source)
def test_markers_are_connected_before_and_after_a_robot_starts(probe, red_disc):
    buffer, arrays = Buffer(), probe.record_topic(MarkerArray, "markers")
    TransformListener(buffer, probe.node)
    joint_names = []

    def publish_inputs():
        header = probe.create_header("usb_cam")
        probe.publish("image", create_image_message(header, red_disc))
        positions = [0.0] * len(joint_names)
        probe.publish(
            "joint_states", JointState(header=header, name=joint_names, position=positions)
        )

    def get_connected_frames():
        frames = {marker.header.frame_id for array in arrays for marker in array.markers}
        return all(buffer.can_transform("fixed", frame, Time()) for frame in frames) and frames

    assert probe.wait_until(get_connected_frames, publish_inputs) == {"usb_cam"}
    assert buffer.can_transform("head_base", "usb_cam", Time())

    head = Head.from_urdf(PAN_TILT)
    broadcaster = StaticTransformBroadcaster(probe.node)
    broadcaster.sendTransform(
        [create_transform(joint.parent, joint.child) for joint in head.get_chain()]
    )
    probe.publish("robot_description", String(data=PAN_TILT), LATCHED_QOS)
    joint_names += head.joints
    probe.wait_until(lambda: head.camera_frame in (get_connected_frames() or ()), publish_inputs)
    assert not buffer.can_transform("head_base", "usb_cam", Time())


def test_a_looped_bag_clears_the_tf_buffer(probe):
    overrides = [Parameter("use_sim_time", value=True)]
    node = Node("replay", context=probe.node.context, parameter_overrides=overrides)
    probe.stack.callback(node.destroy_node)
    transforms, head = PointTransformer(node), Head.from_urdf(PAN_TILT)
    target = PointStamped(header=create_header(0, "map"), point=Point())
    for seconds, x in [(100, 1.0), (10, 2.0)]:
        node.get_clock().set_ros_time_override(Time(seconds=seconds))
        transform = create_transform("base_link", "map", seconds * SECOND)
        transform.transform.translation.x = x
        transforms._buffer.set_transform(transform, "bag")
        assert transforms.transform_to_head(head, target)[0][0] == x


def test_tf2_gives_each_transform_at_a_time_or_its_newest(probe):
    lookup = Tf2Lookup(probe.node)
    StaticTransformBroadcaster(probe.node).sendTransform(create_transform("base", "optical"))
    for seconds in (10, 11):
        transform = create_transform("map", "base", seconds * SECOND)
        transform.transform.translation.x = float(seconds)
        lookup.buffer.set_transform(transform, "test")
    assert probe.wait_until(lambda: lookup.get_transform("optical", SECOND)).is_static
    between, late = (lookup.get_transform("base", time * SECOND // 2) for time in (21, 24))
    assert (between.parent, between.matrix[0, 3]) == ("map", pytest.approx(10.5))
    assert (late.stamp, late.is_static) == (11 * SECOND, False)
    assert lookup.get_transform("map", SECOND) is None
