import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from avision_ros.head.frame_tree import find_root, plan_transforms
from avision_ros.head.head_state import FIXED_CAMERA
from avision_ros.head.kinematics import Head

HEAD = Head.load("pan_tilt")
HEAD_TREE = {joint.child: joint.parent for joint in HEAD.get_chain()}


@pytest.mark.parametrize(
    ("image_frame", "head", "parents", "expected_root"),
    [
        ("usb_cam", None, {}, "head_base"),
        ("usb_cam", None, {"laser": "base"}, "head_base"),
        ("rgb_optical", None, {"rgb_optical": "rgb", "rgb": "sensor"}, "sensor"),
        ("camera_optical_frame", HEAD, HEAD_TREE | {"base_link": "odom"}, "odom"),
        ("usb_cam", HEAD, HEAD_TREE, "base_link"),
        ("camera_optical_frame", HEAD, {"camera_optical_frame": "camera_link"}, "camera_link"),
        ("camera_optical_frame", HEAD, {}, "camera_optical_frame"),
    ],
    ids=["no TF", "other TF", "driver's TF", "robot", "unknown frame", "no joints", "URDF only"],
)
def test_the_fixed_frame_is_connected_and_no_frame_is_reparented(
    image_frame, head, parents, expected_root
):
    transforms = plan_transforms(image_frame, head, parents, "fixed")
    added = {transform.child: transform.parent for transform in transforms}
    assert added.keys().isdisjoint([*parents, *parents.values(), *(head.links if head else ())])
    assert added["fixed"] == expected_root
    assert find_root("fixed", parents | added) == find_root(image_frame, parents | added)


def test_a_camera_without_geometry_faces_forward_in_an_upright_frame():
    (camera,) = plan_transforms("usb_cam", None, {}, "")
    (fixed,) = plan_transforms(HEAD.camera_frame, HEAD, {}, "fixed")
    assert np.allclose(Rotation.from_quat(camera.rotation).as_matrix(), FIXED_CAMERA[:3, :3])
    assert np.allclose(Rotation.from_quat(fixed.rotation).as_matrix(), FIXED_CAMERA[:3, :3].T)


@pytest.mark.parametrize("fixed_frame", ["map", "odom", "table"])
def test_a_frame_of_the_robot_is_never_published_as_the_fixed_frame(fixed_frame):
    parents = HEAD_TREE | {"table": "base_link"}
    assert plan_transforms(HEAD.camera_frame, HEAD, parents, fixed_frame) == []


def test_a_cycle_in_tf_terminates():
    assert find_root("a", {"a": "b", "b": "a"}) == "b"
