import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.head.robot_pose import RobotPoseSource
from avision_ros.head.settings import PoseSettings
from avision_ros.io.bags.writer import BagWriter, create_message
from avision_ros.io.calibration import Calibration
from avision_ros.io.sources import Selection, open_source

MS = 1_000_000
COLOUR, DEPTH = "/camera/color/image_raw", "/camera/aligned_depth_to_color/image_raw"
FRAME_TIMES = range(5000, 8000, 100)


def create_header(ms, frame_id):
    time = create_message("builtin_interfaces/Time", ms // 1000, ms % 1000 * MS)
    return create_message("std_msgs/Header", time, frame_id)


def create_image(ms, encoding="mono8", frame_id="optical"):
    """A depth image holds its stamp as millimetres."""
    samples = np.full(64, ms, np.uint16) if encoding == "16UC1" else np.zeros(64, np.uint8)
    data = samples.view(np.uint8)
    header = create_header(ms, frame_id)
    return create_message("sensor_msgs/Image", header, 8, 8, encoding, 0, len(data) // 8, data)


def create_tf(ms, parent, child, x):
    rotation = create_message("geometry_msgs/Quaternion", 0, 0, 0, 1)
    pose = create_message(
        "geometry_msgs/Transform", create_message("geometry_msgs/Vector3", x, 0, 0), rotation
    )
    stamped = create_message(
        "geometry_msgs/TransformStamped", create_header(ms, parent), child, pose
    )
    return create_message("tf2_msgs/TFMessage", [stamped])


def create_odometry(ms, x):
    zero, covariance = create_message("geometry_msgs/Vector3", 0, 0, 0), np.zeros(36)
    rotation = create_message("geometry_msgs/Quaternion", 0, 0, 0, 1)
    pose = create_message(
        "geometry_msgs/Pose", create_message("geometry_msgs/Point", x, 0, 0), rotation
    )
    twist = create_message("geometry_msgs/Twist", zero, zero)
    return create_message(
        "nav_msgs/Odometry",
        create_header(ms, "odom"),
        "base_link",
        create_message("geometry_msgs/PoseWithCovariance", pose, covariance),
        create_message("geometry_msgs/TwistWithCovariance", twist, covariance),
    )


def write_bag(path, entries, topic=None):
    """`entries` hold the recording time in milliseconds, the topic and the message."""
    colour = [(ms + 10, COLOUR, create_image(ms)) for ms in FRAME_TIMES]
    with BagWriter(path / "bag") as writer:
        for ms, name, content in sorted(colour + entries, key=lambda entry: entry[0]):
            writer.write_message(name, ms * MS, content)
    return open_source(str(path / "bag"), topic)


def list_depth(topic=DEPTH, frame_id="optical", delay=0, times=FRAME_TIMES):
    return [(ms + delay, topic, create_image(ms + 12, "16UC1", frame_id)) for ms in times]


@pytest.mark.parametrize("delay", [-300, 0, 300])
@pytest.mark.parametrize("selection", [Selection(), Selection(start=1.5, every=4)])
def test_depth_is_paired_by_stamp_with_no_topic_given(tmp_path, delay, selection):
    source = write_bag(tmp_path, list_depth(delay=delay))
    assert next(iter(source)).depth is None
    source.enable_geometry()
    for frame in source.read_frames(selection):
        assert frame.depth == pytest.approx(np.full((8, 8), (frame.stamp / MS + 12) / 1000))


def test_depth_is_none_without_a_matching_stamp(tmp_path):
    source = write_bag(tmp_path, list_depth(times=FRAME_TIMES[::2]))
    source.enable_geometry()
    assert [frame.depth is None for frame in source] == [False, True] * 15


def test_aligned_topic_is_selected_among_several(tmp_path):
    source = write_bag(tmp_path, list_depth("/a/depth", "infrared") + list_depth("/b/range"))
    source.enable_geometry()
    assert source.depth_topic == "/b/range"
    source.enable_geometry("none")
    assert next(iter(source)).depth is None


def test_unaligned_depth_is_never_used(tmp_path, caplog):
    source = write_bag(tmp_path, list_depth("/camera/depth/image_raw", "infrared"))
    source.enable_geometry()
    assert next(iter(source)).depth is None
    assert "not aligned" in caplog.text
    with pytest.raises(UserError, match="not aligned"):
        source.enable_geometry("/camera/depth/image_raw")
    with pytest.raises(UserError, match=r"no depth_topic /other.*/camera/depth/image_raw"):
        source.enable_geometry("/other")


@pytest.mark.parametrize("delay", [-200, 0, 300])
@pytest.mark.parametrize("selection", [Selection(), Selection(start=1.5, every=4)])
@pytest.mark.parametrize("frame_name", ["map", "odom"])
def test_poses_are_interpolated_at_the_image_stamps(tmp_path, delay, selection, frame_name):
    entries = [(7000, "/tf_static", create_tf(0, "base_link", "optical", 0.5))]
    for ms in range(4870, 8300, 230):
        x = (ms / 1000) ** 2
        pose_entry = ("/tf", create_tf(ms, "map", "base_link", x))
        pose_entry = pose_entry if frame_name == "map" else ("/odom", create_odometry(ms, x))
        entries.append((ms + delay, *pose_entry))
    source, poses = write_bag(tmp_path, entries), RobotPoseSource(None, PoseSettings())
    source.enable_geometry()
    samples = np.arange(4870, 8300, 230)
    for frame in source.read_frames(selection):
        pose = poses.get_pose(frame, Calibration.from_field_of_view(8, 8, 1.0))
        expected = np.interp(frame.stamp / MS, samples, (samples / 1000) ** 2) + 0.5
        assert (pose.frame, pose.camera[0, 3]) == (frame_name, pytest.approx(expected))


def test_desk_bag_has_depth_and_poses(data):
    source = open_source(str(data / "clutter/desk/bag"))
    source.enable_geometry()
    poses = RobotPoseSource(None, PoseSettings())
    for frame in source.read_frames(Selection(start=2, every=40)):
        pose = poses.get_pose(frame, source.calibration)
        assert (pose.frame, pose.is_persistent, pose.drift) == ("map", True, 0)
        assert frame.depth.shape == frame.image.shape[:2]
        assert 0.5 < np.nanmedian(frame.depth) < 2.5
