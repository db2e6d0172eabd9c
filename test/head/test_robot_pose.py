import cv2
import numpy as np
import pytest

from avision_ros.head.head_state import FIXED_CAMERA, FIXED_FRAME
from avision_ros.head.kinematics import Head
from avision_ros.head.robot_pose import RobotPoseSource
from avision_ros.head.settings import PoseSettings
from avision_ros.io.calibration import Calibration
from avision_ros.records import SECOND, Frame, Transform

CALIBRATION = Calibration.from_field_of_view(32, 24, 1.0)
HEAD = Head.load("pan_tilt")
JOINTS = dict.fromkeys(HEAD.camera_joints, 0.2)


def create_pose(x=0.0, yaw=0.0):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[0, 3] = cv2.Rodrigues(np.array([0, 0, float(yaw)]))[0], x
    return matrix


def create_transform(seconds, parent, child, x=0.0, yaw=0.0, **flags):
    return Transform(round(seconds * SECOND), parent, child, create_pose(x, yaw), **flags)


def create_static_transform(parent, child, x=0.0):
    return create_transform(0, parent, child, x, is_static=True)


def get_pose(source, seconds, *transforms, frame_id="optical", joints=None):
    stamp = round(seconds * SECOND)
    frame = Frame(
        np.zeros((24, 32, 3), np.uint8),
        stamp,
        continues=True,
        joints=[(stamp, joints)] if joints else (),
        frame_id=frame_id,
        transforms=transforms,
    )
    return source.get_pose(frame, CALIBRATION)


def create_source(head=None, **values):
    return RobotPoseSource(head, PoseSettings(**values))


@pytest.mark.parametrize(
    ("frames", "fixed_frame", "expected"),
    [
        (["earth", "map", "odom", "base_link"], "", ("map", 3, True)),
        (["robot/odom", "robot/base_link"], "", ("robot/odom", 2, False)),
        (["cell", "base_link"], "", ("cell", 2, False)),
        (["cell", "base_link"], "cell", ("cell", 2, True)),
        (["map", "odom", "base_link"], "odom", ("odom", 2, False)),
        (["map", "base_link"], "table", ("table", -3, True)),
    ],
)
def test_the_fixed_frame_is_map_else_odom_else_the_root(frames, fixed_frame, expected):
    edges = zip(frames, [*frames[1:], "optical"], strict=True)
    transforms = [create_static_transform(parent, child, 1.0) for parent, child in edges]
    transforms += [
        create_static_transform(frames[0], "table", 5.0),
        create_static_transform("world", "other_robot"),
    ]
    pose = get_pose(create_source(fixed_frame=fixed_frame), 10, *transforms)
    assert (pose.frame, pose.camera[0, 3], pose.is_persistent) == expected


def test_a_disconnected_fixed_frame_gives_no_pose_and_one_warning(caplog):
    source = create_source(fixed_frame="map")
    poses = [
        get_pose(source, 10 + i, create_static_transform("odom", "optical")) for i in range(25)
    ]
    assert poses == [None] * 25
    assert caplog.text.count("fixed_frame 'map'") == 1


def test_with_no_geometry_the_pose_is_estimated():
    pose = get_pose(create_source(HEAD), 10)
    assert (pose.frame, pose.base, pose.head, pose.is_estimated) == (FIXED_FRAME, None, None, True)
    np.testing.assert_array_equal(pose.camera, FIXED_CAMERA)


def test_unanchored_camera_starts_at_its_mount_and_follows_image_motion():
    source, mount = create_source(), create_static_transform("camera_link", "optical", 0.02)
    cells = np.random.default_rng(0).integers(0, 255, (20, 30, 3), np.uint8)
    image = cv2.resize(cells, (240, 160), interpolation=cv2.INTER_CUBIC)
    calibration = Calibration.from_field_of_view(200, 160, 1.0)
    first, second = (
        source.get_pose(
            Frame(image[:, x : x + 200], continues=True, frame_id="optical", transforms=[mount]),
            calibration,
        )
        for x in (0, 6)
    )
    np.testing.assert_array_equal(first.camera, mount.matrix)
    assert (first.frame, first.is_estimated, first.drift) == ("camera_link", False, 0)
    assert (second.frame, second.is_estimated) == ("camera_link", True)
    assert second.drift == pytest.approx(6 / calibration.matrix[0, 0], rel=0.2)


def test_a_late_transform_never_changes_the_frame():
    source = create_source()
    samples = [create_transform(t, "odom", "optical", t, t / 10) for t in (9.8, 9.9, 10.0)]
    get_pose(source, 10, create_transform(1, "map", "odom", 100), *samples)
    assert not source.is_pose_pending("optical", 10 * SECOND, 10 * SECOND)
    assert source.is_pose_pending("optical", SECOND * 101 // 10, 11 * SECOND)
    predicted = get_pose(source, 10.1)
    assert predicted.frame == "map"
    np.testing.assert_allclose(predicted.camera, create_pose(110.1, 1.01), atol=1e-9)
    assert get_pose(source, 11) is None
    assert get_pose(source, 12, create_transform(12, "odom", "optical")).frame == "map"
    assert get_pose(source, 20).frame == FIXED_FRAME  # The publisher has stopped.


def test_stationary_transform_is_not_pending():
    source = create_source()
    get_pose(source, 10, *(create_transform(t, "map", "optical", 1) for t in (9, 10)))
    assert not source.is_pose_pending("optical", 11 * SECOND, 11 * SECOND)
    assert get_pose(source, 11).camera[0, 3] == 1


def test_clock_regression_discards_old_samples():
    source = create_source()
    get_pose(source, 10, *(create_transform(t, "map", "optical", 7) for t in (8, 9, 10)))
    samples = [create_transform(t, "map", "optical", t) for t in (7.9, 8.1)]
    assert get_pose(source, 8, *samples).camera[0, 3] == pytest.approx(8)


@pytest.mark.parametrize("frame_id", [HEAD.camera_frame, "unlisted_camera", ""])
def test_joint_states_alone_give_poses_in_the_base_frame(frame_id):
    pose = get_pose(create_source(HEAD), 10, frame_id=frame_id, joints=JOINTS)
    assert (pose.frame, pose.head, pose.is_persistent) == (HEAD.base_frame, HEAD, False)
    np.testing.assert_allclose(pose.camera, HEAD.pose(JOINTS))
    np.testing.assert_allclose(pose.base, np.eye(4), atol=1e-12)


@pytest.mark.parametrize("is_odometry", [False, True])
def test_head_pose_composes_with_a_moving_base(is_odometry):
    moving = create_transform(10, "odom", "footprint", 2, 0.5, is_odometry=is_odometry)
    transforms = [moving, create_static_transform("footprint", HEAD.base_frame, 0.3)]
    pose = get_pose(create_source(HEAD), 10, *transforms, frame_id=HEAD.camera_frame, joints=JOINTS)
    base = create_pose(2, 0.5) @ create_pose(0.3)
    assert pose.frame == "odom"
    np.testing.assert_allclose(pose.base, base, atol=1e-12)
    np.testing.assert_allclose(pose.camera, base @ HEAD.pose(JOINTS), atol=1e-12)


def test_odometry_may_describe_any_link_of_the_head():
    odometry = create_transform(10, "odom", HEAD.camera_frame, 2, 0.5, is_odometry=True)
    pose = get_pose(create_source(HEAD), 10, odometry, frame_id=HEAD.camera_frame, joints=JOINTS)
    np.testing.assert_allclose(pose.camera, odometry.matrix, atol=1e-12)
    np.testing.assert_allclose(pose.base @ HEAD.pose(JOINTS), odometry.matrix, atol=1e-12)


def test_tf_takes_priority_over_odometry():
    odometry = create_transform(10, "odom", "optical", 1, is_odometry=True)
    pose = get_pose(create_source(), 10, odometry, create_transform(10, "odom", "optical", 2))
    assert pose.camera[0, 3] == 2


def test_a_camera_that_is_not_on_the_head_has_no_base():
    transforms = [
        create_static_transform("map", "optical", 3),
        create_static_transform("map", HEAD.base_frame),
    ]
    pose = get_pose(create_source(HEAD), 10, *transforms, joints=JOINTS)
    assert (pose.frame, pose.camera[0, 3], pose.base, pose.head) == ("map", 3, None, None)
