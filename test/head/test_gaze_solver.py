"""The selection and validation of the commanded joints."""

import pytest

from avision_ros.errors import UserError
from avision_ros.head.kinematics import Head
from avision_ros.resources import find_resource

ICUB, PAN_TILT = (
    find_resource("urdf", name, ".urdf").read_text("utf-8") for name in ("icub_head", "pan_tilt")
)
ROBOT = ICUB.replace(
    "</robot>",
    """<link name="floor"/><link name="hand"/>
    <joint name="torso" type="prismatic"><parent link="floor"/><child link="head_base"/>
      <axis xyz="0 0 1"/><limit upper="1" velocity="1"/></joint>
    <joint name="arm" type="continuous"><parent link="head_base"/><child link="hand"/></joint>
    </robot>""",
)


def test_only_the_listed_joints_are_commanded(create_harness):
    head_joints = list(Head.from_urdf(ICUB).joints)
    harness = create_harness(ROBOT, joints=head_joints)
    harness.positions["torso"] = 0.8
    saccade = harness.initialise_inputs().look_at((1, 0.3, 0.6))
    assert saccade.names == tuple(head_joints)
    assert harness.compute_error(harness.positions | saccade.goal, (1, 0.3, 0.6)) < 0.05


def test_look_at_rejects_a_frame_without_joint_states(create_harness):
    harness = create_harness(ROBOT, joints=list(Head.from_urdf(ICUB).joints))
    del harness.positions["torso"]
    assert harness.initialise_inputs().look_at((1, 0, 0), "head_base")
    with pytest.raises(UserError, match="torso"):
        harness.look_at((1, 0, 0), "floor")


@pytest.mark.parametrize(
    ("urdf", "joints", "message"),
    [
        (ROBOT, "", "set joints"),
        (PAN_TILT.replace('xyz="0 0 0.035"', 'xyz="0 0 0.5"'), "", "set joints"),
        (PAN_TILT.replace('axis xyz="0 0 -1"', 'axis xyz="0 1 0"'), "", "set joints"),
        (ROBOT, "neck_yaw, torso", "prismatic"),
        (ROBOT, "neck_jaw", "did you mean 'neck_yaw'"),
        (ROBOT, "arm", "None of the joints"),
    ],
    ids=["robot", "waist", "elbow", "prismatic", "misspelt", "other_chain"],
)
def test_invalid_or_ambiguous_head_joints_are_rejected(create_harness, urdf, joints, message):
    with pytest.raises(UserError, match=message):
        create_harness(urdf, joints=joints)
