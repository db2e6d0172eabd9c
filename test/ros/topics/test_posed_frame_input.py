import numpy as np
import pytest

pytest.importorskip("rclpy")

from sensor_msgs.msg import JointState
from std_msgs.msg import Bool

from avision_ros.head.settings import PoseSettings
from avision_ros.nodes.base import StageNode
from avision_ros.records import SECOND, Transform
from avision_ros.ros.messages.conversion import create_header, create_image_message
from avision_ros.ros.messages.geometry import create_depth_message, create_odometry_message
from avision_ros.ros.node_settings import ImageInputSettings
from avision_ros.ros.qos import LATCHED_QOS
from avision_ros.ros.topics.pause_listener import PAUSED_TOPIC
from avision_ros.ros.topics.posed_frame_input import PosedFrameInput

IMAGE = np.zeros((24, 32, 3), np.uint8)


class ReaderSettings(ImageInputSettings, PoseSettings):
    section = "reader"


class Reader(StageNode):
    OWN_SETTINGS = ReaderSettings

    def __init__(self, probe, **values):
        super().__init__(context=probe.node.context, namespace=probe.namespace)
        self.frames, self.poses, self.warnings = [], [], []
        self.log_warning = self.warnings.append
        self.input = PosedFrameInput(self, PoseSettings(**values), self._on_frame, 0.3)
        probe.client.executor.add_node(self)
        probe.stack.callback(self.destroy_node)

    def _on_frame(self, _header, frame, calibration):
        self.frames.append(frame)
        self.poses.append(self.input.pose_source.get_pose(frame, calibration))


class Robot:
    """Frame N has a depth of N + 1 millimetres, and its base is at x = N."""

    def __init__(self, probe, lag=0, depth_topic="depth/image_raw", depth_frame="optical"):
        self.probe, self.lag, self.index = probe, lag, 0
        self.depth_topic, self.depth_frame = depth_topic, depth_frame

    @staticmethod
    def get_index(frame):
        return frame.stamp * 10 // SECOND - 100

    def publish_frame(self):
        def create_frame_header(index, frame_id):
            return create_header((100 + index) * SECOND // 10, frame_id)

        self.index += 1
        index, pose = max(0, self.index - self.lag), np.eye(4)
        self.probe.publish(
            "image", create_image_message(create_frame_header(self.index, "optical"), IMAGE)
        )
        pose[0, 3] = index
        transform = Transform((100 + index) * SECOND // 10, "odom", "optical", pose)
        self.probe.publish("odom", create_odometry_message(transform))
        depth = np.full((12, 16), (index + 1) / 1000)
        header = create_frame_header(index, self.depth_frame)
        self.probe.publish(self.depth_topic, create_depth_message(header, depth))


@pytest.mark.parametrize("lag", [0, 2])
def test_each_image_gets_its_own_depth_and_pose_even_if_they_lag(probe, lag):
    reader, robot = Reader(probe), Robot(probe, lag)

    def list_complete():
        pairs = zip(reader.frames, reader.poses, strict=True)
        return [(f, p) for f, p in pairs if f.depth is not None and p and p.frame == "odom"]

    probe.wait_until(lambda: len(list_complete()) > 10, robot.publish_frame)
    for frame, pose in list_complete()[3:]:
        index = robot.get_index(frame)
        assert frame.depth == pytest.approx(np.full((24, 32), (index + 1) / 1000))
        assert pose.camera[0, 3] == pytest.approx(index)
    stamps = [frame.stamp for frame in reader.frames]
    assert stamps == sorted(set(stamps))


def test_a_backlog_of_joint_states_is_received_before_the_image(probe):
    reader = Reader(probe)
    body = reader.input.pose_source.head_state
    names = list(body.head.joints)

    def publish_joints(stamp):
        state = JointState(header=create_header(stamp), name=names, position=[0.0] * len(names))
        probe.publish("joint_states", state, 100)

    def publish_frame(stamp=10 * SECOND):
        publish_joints(stamp)
        probe.publish("image", create_image_message(create_header(stamp, "optical"), IMAGE))

    probe.wait_until(lambda: reader.frames and body.has_neck, publish_frame)
    probe.spin(0.2)
    for index in range(40):
        publish_joints(10 * SECOND + index * SECOND // 20)
    publish_frame(12 * SECOND)
    probe.wait_until(lambda: reader.frames[-1].stamp == 12 * SECOND)
    assert reader.poses[-1].is_still  # False for a frame that the joint states do not cover.


def test_image_is_delivered_without_depth_after_the_timeout(probe):
    reader, robot = Reader(probe, depth_topic="range"), Robot(probe, depth_topic="range")
    probe.wait_until(
        lambda: reader.frames and reader.frames[-1].depth is not None, robot.publish_frame
    )
    stamp = (105 + robot.index) * SECOND // 10
    probe.publish("image", create_image_message(create_header(stamp, "optical"), IMAGE))
    probe.wait_until(lambda: reader.frames[-1].stamp == stamp)
    assert reader.frames[-1].depth is None


def test_unaligned_depth_is_rejected_and_unsubscribed(probe):
    reader, robot = Reader(probe), Robot(probe, depth_frame="infrared")
    probe.wait_until(lambda: "not aligned" in "".join(reader.warnings), robot.publish_frame)
    probe.wait_until(
        lambda: not probe.node.count_subscribers("depth/image_raw"), robot.publish_frame
    )
    assert all(frame.depth is None for frame in reader.frames)


def test_a_pause_unsubscribes_from_the_depth(probe):
    reader, robot = Reader(probe), Robot(probe)
    probe.wait_until(
        lambda: reader.frames and reader.frames[-1].depth is not None, robot.publish_frame
    )
    probe.publish(PAUSED_TOPIC, Bool(data=True), LATCHED_QOS)
    probe.wait_until(
        lambda: not probe.node.count_subscribers("depth/image_raw"), robot.publish_frame
    )


def test_a_recording_plays_back_with_its_depth_and_poses(probe, tmp_path):

    recorder, robot = probe.start_node("recorder", folder=tmp_path / "bags"), Robot(probe)
    topics = ("image", "depth/image_raw", "odom")
    probe.wait_until(lambda: all(map(probe.node.count_subscribers, topics)), robot.publish_frame)
    last_index = robot.index + 20
    probe.wait_until(lambda: robot.index > last_index, robot.publish_frame)
    recorder.terminate()
    recorder.wait(60)
    for publisher in probe._publishers.values():
        probe.node.destroy_publisher(publisher)

    reader = Reader(probe)
    probe.start_node("camera", source=tmp_path / "bags")

    def list_complete():
        pairs = zip(reader.frames, reader.poses, strict=True)
        return [(f, p) for f, p in pairs if f.depth is not None and p and p.frame == "odom"]

    probe.wait_until(lambda: len(list_complete()) > 10)
    errors = [abs(p.camera[0, 3] + 1 - 1000 * f.depth[0, 0]) for f, p in list_complete()]
    assert np.median(errors) < 0.01
    assert reader.frames[-1].frame_id == "optical"


def test_the_desk_bag_plays_with_depth_in_map(probe, data):
    reader = Reader(probe)
    probe.start_node("camera", source=data / "clutter/desk/bag")
    probe.wait_until(
        lambda: (
            reader.frames
            and reader.frames[-1].depth is not None
            and reader.poses[-1]
            and reader.poses[-1].frame == "map"
        )
    )
    assert reader.poses[-1].is_persistent
