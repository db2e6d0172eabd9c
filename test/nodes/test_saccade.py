import numpy as np
import pytest

pytest.importorskip("rclpy")

from geometry_msgs.msg import Point, PointStamped
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, String
from trajectory_msgs.msg import JointTrajectory
from visualization_msgs.msg import MarkerArray

from avision_ros.head.camera import compute_angle, rays
from avision_ros.head.kinematics import Head
from avision_ros.io.calibration import Calibration
from avision_ros.records import Fixation
from avision_ros.resources import find_resource
from avision_ros.ros.messages.conversion import create_header
from avision_ros.ros.messages.point_clouds import create_fixations_message
from avision_ros.ros.qos import LATCHED_QOS
from avision_ros.ros.services.hold_state import HoldState

CAMERA = Calibration.from_field_of_view(320, 240, 1.1)
FIXATIONS = [Fixation(240, 150, 10, 5.0, 0), Fixation(60, 100, 10, 1.0, 1)]


def create_input_publisher(probe, head):
    """Return a function that publishes the joint state and fixations of a stationary head."""

    def publish_inputs():
        header = probe.create_header(head.camera_frame)
        state = JointState(header=header, name=list(head.joints), position=[0.0] * len(head.joints))
        probe.publish("joint_states", state)
        probe.publish("fixations", create_fixations_message(header, FIXATIONS, CAMERA))

    return publish_inputs


def compute_gaze_error_degrees(head, command, point):
    camera = head.pose(dict(zip(command.joint_names, command.points[-1].positions, strict=True)))
    return np.degrees(compute_angle(point - camera[:3, 3], camera[:3, 2]))


def test_head_starts_held_and_stops_on_stale_input(probe):
    head = Head.load("icub_head")
    probe.start_node("saccade", stale_timeout=1)
    commands = probe.record_topic(JointTrajectory, "head_controller/joint_trajectory")
    get_status, publish_inputs = probe.watch_status("saccade"), create_input_publisher(probe, head)
    markers = probe.record_topic(MarkerArray, "markers")
    probe.wait_until(lambda: int(get_status().get("processed", 0)) > 10, publish_inputs)
    assert not commands
    assert "held" in get_status()["message"]

    assert probe.client.release()
    probe.wait_until(lambda: commands, publish_inputs)
    assert set(commands[0].joint_names) == set(head.joints)
    observed = head.pose({}) @ np.append(0.7 * rays(CAMERA, (240, 150))[0], 1)
    assert compute_gaze_error_degrees(head, commands[0], observed[:3]) < 0.5
    probe.wait_until(
        lambda: markers and {"gaze", "inhibition"} <= {m.ns for m in markers[-1].markers}
    )

    probe.wait_until(lambda: "stale" in get_status()["message"])
    command_count = len(commands)
    probe.publish(
        "gaze_target", PointStamped(header=probe.create_header("head_base"), point=Point(x=1.0))
    )
    probe.spin(1.0)
    assert len(commands) == command_count


def test_a_head_from_robot_description_turns_to_a_given_point(probe):
    head = Head.load("pan_tilt")
    probe.publish(
        "robot_description",
        String(data=find_resource("urdf", "pan_tilt", ".urdf").read_text()),
        LATCHED_QOS,
    )
    probe.start_node("saccade", held=False)
    commands = probe.record_topic(JointTrajectory, "head_controller/joint_trajectory")
    publish_inputs, point = create_input_publisher(probe, head), np.array([1.0, 0.7, 0.3])

    def publish_gaze_targets():
        publish_inputs()
        for frame in ("no_such_frame", head.base_frame):
            target = Point(x=point[0], y=point[1], z=point[2])
            probe.publish("gaze_target", PointStamped(header=create_header(0, frame), point=target))

    probe.wait_until(
        lambda: any(compute_gaze_error_degrees(head, command, point) < 0.5 for command in commands),
        publish_gaze_targets,
    )
    assert set(commands[-1].joint_names) == set(head.joints)


def test_readiness_and_pursuit_require_a_controller(probe):
    head = Head.load("pan_tilt")
    probe.start_node("saccade", urdf="pan_tilt", held=False, roam=False, stale_timeout=5)
    ready, get_status = (
        probe.record_topic(Bool, "saccade/ready", LATCHED_QOS),
        probe.watch_status("saccade"),
    )
    publish_inputs, point = create_input_publisher(probe, head), Point(x=1.0, y=0.3)
    probe.wait_until(
        lambda: ready and "No controller" in get_status().get("message", ""), publish_inputs
    )
    assert not ready[-1].data
    commands = probe.record_topic(JointTrajectory, "head_controller/joint_trajectory")
    probe.wait_until(lambda: ready[-1].data, publish_inputs)

    def publish_pursuit_target():
        publish_inputs()
        probe.publish(
            "pursuit_target", PointStamped(header=probe.create_header("base_link"), point=point)
        )

    probe.wait_until(lambda: commands, publish_pursuit_target)
    assert compute_gaze_error_degrees(head, commands[0], np.array([1, 0.3, 0])) < 0.5
    assert probe.client.hold()
    probe.wait_until(lambda: not ready[-1].data, publish_inputs)


def test_a_robot_with_no_head_leaves_the_node_running_and_held(probe):
    probe.publish(
        "robot_description",
        String(data='<robot name="cart"><link name="base"/></robot>'),
        LATCHED_QOS,
    )
    probe.start_node("saccade")
    commands = probe.record_topic(JointTrajectory, "head_controller/joint_trajectory")
    get_status, publish_inputs = (
        probe.watch_status("saccade"),
        create_input_publisher(probe, Head.load("icub_head")),
    )
    probe.wait_until(lambda: "no head to move" in get_status().get("message", ""), publish_inputs)

    reply = probe.client.release()
    assert not reply
    assert "no head to move" in reply.message
    observed = int(get_status()["processed"])
    probe.wait_until(lambda: int(get_status()["processed"]) > observed + 10, publish_inputs)
    assert not commands


def test_joints_setting_waits_for_robot_description(probe):
    head = Head.load("pan_tilt")
    probe.start_node("saccade", held=False, joints="pan,tilt", camera_frame=head.camera_frame)
    commands = probe.record_topic(JointTrajectory, "head_controller/joint_trajectory")
    get_status = probe.watch_status("saccade")
    probe.wait_until(lambda: "Waiting for robot_description" in get_status().get("message", ""))
    description = find_resource("urdf", "pan_tilt", ".urdf").read_text()
    probe.publish("robot_description", String(data=description), LATCHED_QOS)
    probe.wait_until(lambda: commands, create_input_publisher(probe, head))
    assert commands[0].joint_names == ["pan", "tilt"]


def test_only_simulator_blocks_commands_to_a_real_head(probe):
    probe.start_node("saccade", held=False, only_simulator=True)
    commands = probe.record_topic(JointTrajectory, "head_controller/joint_trajectory")
    get_status, publish_inputs = (
        probe.watch_status("saccade"),
        create_input_publisher(probe, Head.load("icub_head")),
    )
    probe.wait_until(
        lambda: "a real head may be listening" in get_status().get("message", ""), publish_inputs
    )
    assert not commands


def test_unresponsive_controller_is_reported_until_the_joints_move(probe):
    positions, is_active = [0.0, 0.0], False
    commands = probe.record_topic(JointTrajectory, "head_controller/joint_trajectory")
    probe.start_node("saccade", urdf="pan_tilt", held=False, stale_timeout=5)
    ready, get_status = (
        probe.record_topic(Bool, "saccade/ready", LATCHED_QOS),
        probe.watch_status("saccade"),
    )

    def publish_inputs():
        if is_active and commands:
            positions[:] = commands[-1].points[-1].positions
        header = probe.create_header("camera_optical_frame")
        state = JointState(header=header, name=["pan", "tilt"], position=positions)
        probe.publish("joint_states", state)
        probe.publish("fixations", create_fixations_message(header, FIXATIONS, CAMERA))

    probe.wait_until(lambda: "ignores commands" in get_status().get("message", ""), publish_inputs)
    probe.wait_until(lambda: ready and not ready[-1].data, publish_inputs)
    commands.clear()
    is_active = True
    probe.wait_until(lambda: ready[-1].data, publish_inputs)
    assert np.degrees(np.abs(commands[0].points[-1].positions).max()) == pytest.approx(3)


def test_hold_persists_across_a_restart(probe):
    process = probe.start_node("saccade", held=False)
    assert probe.client.hold()
    process.terminate()
    process.wait()
    assert not HoldState(f"{probe.namespace}/other", starts_held=False).is_held

    commands = probe.record_topic(JointTrajectory, "head_controller/joint_trajectory")
    probe.start_node("saccade", held=False, stale_timeout=5)
    get_status, publish_inputs = (
        probe.watch_status("saccade"),
        create_input_publisher(probe, Head.load("icub_head")),
    )
    probe.wait_until(lambda: int(get_status().get("processed", 0)) > 10, publish_inputs)
    assert "held" in get_status()["message"]
    assert not commands
    assert probe.client.release()
    probe.wait_until(lambda: commands, publish_inputs)
    assert not HoldState(probe.namespace, starts_held=False).is_held
