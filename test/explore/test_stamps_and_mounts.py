import math

import cv2
import numpy as np
import pytest

from avision_ros.explore import ExploreSettings
from avision_ros.head.head_state import HeadState
from avision_ros.head.kinematics import Head
from avision_ros.head.settings import SaccadeSettings
from avision_ros.io.configuration import Configuration
from avision_ros.pipelines import explore
from avision_ros.records import SECOND, Frame
from avision_ros.resources import get_share_directory
from avision_ros.ros.node_settings import NODE_SETTINGS

PITCHED_CAMERA = f"""<robot name="stand"><link name="stand"/><link name="cam_optical"/>
<joint name="mount" type="fixed"><parent link="stand"/><child link="cam_optical"/>
<origin rpy="{-math.radians(120)} 0 {-math.pi / 2}"/></joint></robot>"""


def create_explorer(head):
    config = explore.apply_node_defaults(Configuration(explore.SETTINGS))
    return explore.OfflineExplorer(config, None, head)


def create_image():
    return cv2.circle(np.full((240, 320, 3), 120, np.uint8), (160, 120), 16, (30, 30, 220), -1)


@pytest.mark.parametrize(
    ("step_seconds", "is_kept"), [(0, True), (-0.01, True), (-0.9, True), (-3, False)]
)
def test_the_map_is_reset_only_by_a_looped_stream(world, step_seconds, is_kept):
    entry = world.run(3).get_object("red")
    world.stamp_step = round(step_seconds * SECOND)
    assert (entry in world.run(0).pipeline.objects) is is_kept


@pytest.mark.parametrize("stamp", [0, 7])
def test_time_follows_the_arrivals_of_frames_whose_stamps_are_constant(stamp):
    explorer = create_explorer(Head.load("pan_tilt"))
    for index in range(11):
        arrival = 100 * SECOND + index * SECOND // 10
        explorer.step(Frame(create_image(), stamp, continues=True, arrival=arrival))
    assert explorer.pipeline.view.time == pytest.approx(1.0, abs=0.1)


def test_a_fixed_camera_uses_the_frame_and_pitch_of_its_urdf():
    explorer = create_explorer(Head.from_urdf(PITCHED_CAMERA))
    explorer.step(Frame(create_image()))
    scene = explorer.create_scene_record()
    assert scene["frame"] == "stand"
    assert np.degrees(scene["objects"][0]["elevation"]) == pytest.approx(-30, abs=0.5)


@pytest.mark.parametrize("shape", [(1, 1), (3, 700), (700, 3), (240, 320)])
def test_a_blank_frame_of_any_size_holds_nothing(shape):
    explorer, image = create_explorer(None), np.full((*shape, 3), 90, np.uint8)
    frames = [Frame(image, index * SECOND // 5, continues=True) for index in range(6)]
    assert [explorer.step(frame).detections for frame in frames] == [[]] * 6


def test_the_settle_time_of_a_robot_file_applies_to_the_scene_memory():
    path = get_share_directory() / "config" / "robots" / "pan_tilt" / "avision.yaml"
    config = Configuration(explore.SETTINGS).with_file(path, (*NODE_SETTINGS, SaccadeSettings))
    body = HeadState(Head.load("pan_tilt"), explore.apply_node_defaults(config)[ExploreSettings])
    for index in range(200):
        body.observe_joints(index * SECOND // 100, {"pan": min(index, 100) / 100, "tilt": 0.0})
    assert [body.get_camera_pose(round(time * SECOND))[1] for time in (1.2, 1.26)] == [False, True]
