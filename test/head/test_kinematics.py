import math

import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.head.kinematics import Head

LIFT_URDF = """
<?xml version="1.0"?>
<robot name="lift">
  <link name="optical"/><link name="floor"/><link name="mast"/><link name="arm"/><link name="twin"/>
  <joint name="mount" type="fixed">
    <parent link="arm"/><child link="optical"/><origin xyz="1 0 0" rpy="0.1 0.2 0.3"/>
  </joint>
  <joint name="rise" type="prismatic">
    <parent link="floor"/><child link="mast"/><axis xyz="0 0 1"/>
    <limit upper="1" velocity="0.2"/>
  </joint>
  <joint name="spin" type="continuous">
    <parent link="mast"/><child link="arm"/><axis xyz="0 0 2"/>
  </joint>
  <joint name="copy" type="continuous">
    <parent link="mast"/><child link="twin"/><mimic joint="spin" multiplier="-1"/>
  </joint>
  <ros2_control><joint name="spin"/></ros2_control>
</robot>"""


def test_frames_and_joint_limits_are_parsed():
    head = Head.from_urdf(LIFT_URDF)
    assert (head.base_frame, head.camera_frame) == ("floor", "optical")
    assert {name: (j.lower, j.upper, j.velocity) for name, j in head.joints.items()} == {
        "rise": (0, 1, 0.2),
        "spin": (-math.inf, math.inf, math.inf),
        "copy": (-math.inf, math.inf, math.inf),
    }


def test_pose_with_prismatic_continuous_and_mimic_joints():
    head = Head.from_urdf(LIFT_URDF)
    positions = {"rise": 0.5, "spin": math.pi / 2}
    assert head.pose(positions)[:3, 3] == pytest.approx([0, 1, 0.5])
    assert head.pose(positions, "twin")[:3, 1] == pytest.approx([0, 0, -1])


def test_rpy_rotates_about_fixed_axes():
    from scipy.spatial.transform import Rotation

    expected = Rotation.from_euler("xyz", [0.1, 0.2, 0.3]).as_matrix()
    assert Head.from_urdf(LIFT_URDF).pose({})[:3, :3] == pytest.approx(expected)


def test_load_accepts_utf16(tmp_path):
    path = tmp_path / "lift.urdf"
    path.write_text(LIFT_URDF.strip(), encoding="utf-16")
    assert np.array_equal(Head.load(path).pose({}), Head.from_urdf(LIFT_URDF).pose({}))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not valid XML"),
        ("<sdf/>", "not a URDF"),
        ('<robot xmlns:x="http://ros.org/wiki/xacro"><x:macro/></robot>', "xacro"),
        (LIFT_URDF.replace("optical", "lens"), "camera_frame"),
        (LIFT_URDF.replace("0.1 0.2 0.3", "0.1 0.2"), "'mount'.*three numbers"),
        (LIFT_URDF.replace("0 0 2", "0 0 0"), "'spin'.*axis"),
        (LIFT_URDF.replace('upper="1"', 'upper="-1"'), "'rise'.*limit"),
        (LIFT_URDF.replace('<link name="twin"/>', ""), "'copy'.*link"),
        (LIFT_URDF.replace('<parent link="floor"/>', '<parent link="arm"/>'), "one tree"),
    ],
)
def test_invalid_urdf_error_identifies_the_cause(text, message):
    with pytest.raises(UserError, match=message):
        Head.from_urdf(text)


def test_unknown_camera_frame_error_suggests_a_name():
    with pytest.raises(UserError, match="did you mean 'r_eye_optical_frame'"):
        Head.load("icub_head", "r_eye_optical")
