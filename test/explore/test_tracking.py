from dataclasses import replace

import numpy as np
import pytest

from avision_ros.explore.change_map import ChangeMap
from avision_ros.head.robot_pose import RobotPoseSource
from avision_ros.records import compute_box_centre, contains_point

RED, GREEN = ("red", (0.8, 0.2, 0)), ("green", (1.0, -0.2, 0.1))


def get_box_error(world, ball):
    (detection,) = [d for d in world.step.detections if d.label == ball.colour]
    return np.linalg.norm(compute_box_centre(detection.box) - world.project(ball.position)[0])


def test_a_static_scene_is_searched_once(world):
    world.run(5)
    assert world.get_labels() == ["green", "red"]
    assert (len(world.backend.queries), world.backend.verification_count) == (1, 0)


@pytest.mark.parametrize("depth", [True, False])
def test_boxes_follow_camera_motion_between_detections(create_world, depth):
    world = create_world(RED, GREEN, depth=depth, detect_period=100)
    for step in range(1, 7):
        world.drive_base((0.03 * step, 0.03 * step, 0), -0.04 * step, 0.2)
        assert max(get_box_error(world, ball) for ball in world.balls) < 3
    assert len(world.backend.queries) == 1
    assert world.run(2).get_events() == []


def test_a_late_detection_is_carried_to_where_the_object_is_now(create_world):
    world = create_world(latency=14)
    world.balls += create_world(RED).balls
    world.move(world.balls[0], (0.8, -0.15, 0), 3.5)
    assert get_box_error(world, world.balls[0]) < 4
    assert len(world.pipeline.objects) == 1


@pytest.mark.parametrize("depth", [True, False])
@pytest.mark.parametrize("replacement", ["yellow", "blue", None])
def test_a_label_leaves_its_box_in_the_frame_that_its_content_changes(
    create_world, depth, replacement
):
    world = create_world(RED, depth=depth, latency=8).run(1)
    old_id = world.get_object("red").id
    world.balls = create_world((replacement, RED[1])).balls if replacement else []
    assert world.run(0).get_labels() == []
    world.run(4)
    assert world.get_events() == [("removed", "red")]
    assert len(world.step.detections) == len(world.balls)
    assert old_id not in [detection.id for detection in world.step.detections]


def test_a_search_skips_tracked_objects_and_a_new_one_is_named_without_one(world, create_ball):
    world.balls.append(create_ball("yellow", (1.0, 0, -0.2)))
    assert world.run(0.2).get_labels() == ["green", "red", "yellow"]
    assert len(world.run(2).backend.queries) == 1
    world.drive_base((0, 0.3, 0), -0.3, 1.5)
    assert len(world.backend.queries[-1].exclude) == 3


def test_hand_held_video_without_poses_reports_no_move(create_world):
    world = create_world(RED, GREEN, depth=False)
    world.pipeline.pose_source = RobotPoseSource(None, world.pipeline.settings)
    ids = {world.run(1).get_object(label).id for label in ("red", "green")}
    for position, yaw in (((0.1, 0.25, 0), -0.2), ((0, 0, 0), 0.9), ((0.1, -0.1, 0), 0.1)):
        world.drive_base(position, yaw, 2)
        world.run(1.5)
    assert world.get_events() == []
    assert {detection.id for detection in world.step.detections} == ids


def test_the_instance_mask_holds_each_id_on_its_object(world):
    mask = world.pipeline.create_instance_mask()
    for ball in world.balls:
        x, y = world.project(ball.position)[0].astype(int)
        assert mask[y, x] == world.get_object(ball.colour).id
    assert mask[0, 0] == 0


def test_an_object_that_starts_to_move_between_two_saccades_is_tracked(create_world):
    world = create_world(RED, detect_period=100)
    (ball,) = world.balls
    for yaw_step, shift in [(0.1, 0), *[(0, 0)] * 2, *[(0, 0.011)] * 2, *[(-0.05, 0.015)] * 3]:
        world.yaw += yaw_step
        ball.position = np.add(ball.position, (0, -shift, 0))
        assert world.run(0).get_labels() == ["red"]
        assert get_box_error(world, ball) < 3


def test_a_match_during_a_saccade_does_not_erase_the_evidence_of_absence(create_world):
    world = create_world(RED, detect_period=100, missing_time=1.0)
    balls, world.balls = world.balls, []
    assert world.run(0.8).get_events() == []
    world.balls = balls  # As a blurred background resembles a plain template.
    world.yaw += 0.1
    assert world.run(0).get_labels() == []
    world.balls = []
    assert world.run(0.8).get_events() == [("removed", "red")]


def test_an_object_that_returns_before_its_removal_keeps_its_id(create_world):
    world = create_world(RED, missing_time=1.0)
    object_id, balls, world.balls = world.get_object("red").id, world.balls, []
    world.run(0.5)
    world.balls = balls
    assert world.run(0.2).get_labels() == ["red"]
    assert (world.get_object("red").id, world.run(2).get_events()) == (object_id, [])


@pytest.mark.parametrize(("refresh_period", "expected"), [(0, ["red"]), (2, ["red", "yellow"])])
def test_an_object_too_small_to_show_as_a_change_is_found_by_a_periodic_search(
    create_world, create_ball, refresh_period, expected
):
    world = create_world(RED, depth=False, refresh_period=refresh_period)
    world.balls.append(create_ball("yellow", (0.8, 0.2 - 0.05, 0.05), 0.012))
    assert world.run(3).get_labels() == expected


@pytest.mark.parametrize("yaw", [0, 0.05])
def test_depth_shows_the_arrival_of_an_object_of_the_background_colour(world, create_ball, yaw):
    change_map = ChangeMap()
    change_map.add_view(world.pipeline.view)
    world.drive_base((0, 0, 0), yaw, 0.5)
    view = world.pipeline.view
    assert change_map.compare_view(view, 1.0).find_boxes([]) == []
    world.balls.append(create_ball("yellow", (1.0, 0, -0.2)))
    camouflaged = replace(view, frame=replace(view.frame, depth=world.render().depth))
    (box,) = change_map.compare_view(camouflaged, 1.0).find_boxes([])
    assert contains_point(box, world.project(world.balls[-1].position)[0])


@pytest.mark.parametrize(
    ("max_colour_difference", "expected"), [(0.14, ["yellow"]), (2.0, ["red"])]
)
def test_max_colour_difference_decides_whether_a_recoloured_track_continues(
    create_world, max_colour_difference, expected
):
    world = create_world(RED, max_colour_difference=max_colour_difference, min_correlation=0.3)
    world.balls[0].colour = "yellow"
    assert world.run(0).get_labels() == expected


@pytest.mark.parametrize(("min_motion_degrees", "is_moving"), [(1.0, True), (20.0, False)])
def test_min_motion_degrees_decides_whether_a_track_is_moving(
    create_world, min_motion_degrees, is_moving
):
    world = create_world(RED, min_motion_degrees=min_motion_degrees)
    world.move(world.balls[0], (0.8, 0.15, 0), 0.5)
    assert world.get_object("red").track.is_moving == is_moving


def test_max_unknown_count_bounds_the_unlabelled_tracks(create_world):
    balls = [("blue", (1.0, y, 0)) for y in (-0.3, 0, 0.3)]
    assert len(create_world(*balls, max_unknown_count=2).step.detections) == 2
