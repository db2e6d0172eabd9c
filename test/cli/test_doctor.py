from argparse import Namespace

import pytest

pytest.importorskip("rclpy")
pytest.importorskip("pybullet")

from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory

from avision_ros.cli.doctor import _load_robot_settings
from avision_ros.cli.main import main
from avision_ros.resources import find_resource


def test_move_refuses_a_commanded_head_and_detects_an_inverted_axis(probe, tmp_path, capsys):
    probe.start_node("head_sim", urdf="pan_tilt", rate=20)
    states = probe.record_topic(JointState, "joint_states")
    commands = probe.record_topic(JointTrajectory, "head_controller/joint_trajectory")
    urdf, params = tmp_path / "head.urdf", tmp_path / "params.yaml"
    urdf_text = find_resource("urdf", "pan_tilt", ".urdf").read_text("utf-8")
    urdf.write_text(urdf_text.replace('axis xyz="0 0 -1"', 'axis xyz="0 0 1"'), "utf-8")
    params.write_text("/**/saccade: {ros__parameters: {joints: [pan], stale_timeout: 5}}")
    doctor = ["doctor", "--move", "--namespace", probe.namespace]
    doctor += ["--urdf", str(urdf), "--params", str(params)]
    best_effort = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
    other_publisher = probe.node.create_publisher(
        JointTrajectory, "head_controller/joint_trajectory", best_effort
    )
    probe.wait_until(lambda: len(states) > 5)

    assert main(doctor) == 2
    printed = capsys.readouterr()
    assert "can command it" in printed.err
    assert "320×240, bgr8" in printed.out
    assert "FAULT  QoS" in printed.out
    probe.spin(0.1)
    assert not commands

    probe.node.destroy_publisher(other_publisher)
    assert main(doctor) == 1
    assert "sign is flipped" in capsys.readouterr().out.splitlines()[-1]
    probe.wait_until(lambda: len(commands) == 3)
    assert commands[-1].points[0].positions[0] == states[0].position[0]


@pytest.mark.parametrize("option", ["--namespace", "--image-topic"])
def test_invalid_ros_name_is_rejected(option, capsys):
    assert main(["doctor", option, "my robot"]) == 2
    assert "'my robot' is not a ROS name" in capsys.readouterr().err


def test_settings_are_read_for_the_given_namespace(tmp_path):
    path = tmp_path / "both.yaml"
    path.write_text(
        "/left/attention: {ros__parameters: {field_of_view: 0.5}}\n"
        "/right/attention: {ros__parameters: {field_of_view: 0.7}}\n"
    )
    _, camera_settings = _load_robot_settings(Namespace(params=path, namespace="left", urdf=None))
    assert camera_settings.field_of_view == 0.5
