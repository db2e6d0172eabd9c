"""The example files in config/robots."""

from xml.etree import ElementTree

import numpy as np
import pytest

from avision_ros.head.gaze_solver import GazeSolver
from avision_ros.head.kinematics import Head
from avision_ros.head.settings import SaccadeSettings
from avision_ros.io.configuration import Configuration, read_parameter_file
from avision_ros.resources import find_resource, get_share_directory

ROBOTS = get_share_directory() / "config" / "robots"


def create_solver(robot, urdf, fragment):
    text = urdf.replace("</robot>", (ROBOTS / robot / fragment).read_text("utf-8") + "</robot>")
    config = Configuration((SaccadeSettings,)).with_file(ROBOTS / robot / "avision.yaml")
    settings = config[SaccadeSettings]
    return GazeSolver(Head.from_urdf(text, settings.camera_frame), settings.joints)


def test_pan_tilt_files_are_consistent_with_the_urdf():
    urdf = find_resource("urdf", "pan_tilt", ".urdf").read_text("utf-8")
    solver, directory = create_solver("pan_tilt", urdf, "ros2_control.xml"), ROBOTS / "pan_tilt"
    hardware = ElementTree.parse(directory / "ros2_control.xml").findall("joint")
    controller = read_parameter_file(directory / "controllers.yaml")["head_controller"]
    assert [joint.get("name") for joint in hardware] == controller["joints"] == [*solver.names]
    camera = read_parameter_file(directory / "usb_cam.yaml")["**"]
    assert camera["frame_id"] == solver.head.camera_frame


def test_icub_files_give_a_solvable_neck_and_an_upright_camera():
    # As in the iCub's models, the robot faces -x, and its head link has z forward and y up.
    joints = [
        ("neck_pitch", "root", "a", "0 0 0", "0 1 0"),
        ("neck_roll", "a", "b", "0 0 0", "-1 0 0"),
        ("neck_yaw", "b", "head", "1.570796 0 -1.570796", "0 1 0"),
    ]
    urdf = "".join(
        f'<link name="{child}"/><joint name="{name}" type="continuous"><parent link="{parent}"/>'
        f'<child link="{child}"/><origin rpy="{rpy}"/><axis xyz="{axis}"/></joint>'
        for name, parent, child, rpy, axis in joints
    )
    solver = create_solver("icub", f'<robot><link name="root"/>{urdf}</robot>', "camera_frame.xml")
    target = np.array([-0.6, 0.2, -0.2])
    posture = solver.solve_neck(solver.rest_positions, target)
    assert solver.compute_gaze_error(posture, target) < 0.01
    assert solver.head.pose(posture)[2, 1] < -0.8


@pytest.mark.parametrize("robot", ["pan_tilt", "icub"])
def test_documented_launch_arguments_start_the_head_held(robot):
    pytest.importorskip("rclpy")
    from avision_ros.ros.launch_graph.graph import LaunchArguments, build_launch_graph

    file = str(ROBOTS / robot / "avision.yaml")
    arguments = LaunchArguments(
        source="topic", image_topic="/camera/image_raw", tf=False, params_file=file
    )
    saccade = build_launch_graph("attention", arguments).nodes["saccade"]
    assert saccade["held"]
    assert saccade["speed_scale"] <= 0.2
