import json

import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.records import SECOND

RED, GREEN = ("red", (0.8, 0.2, 0)), ("green", (1.0, -0.2, 0.1))


def test_depth_gives_position_size_and_cloud(world):
    entry = world.get_object("red")
    assert entry.position == pytest.approx(RED[1], abs=0.005)
    assert entry.size[1:] == pytest.approx([0.1, 0.1], abs=0.015)
    points, colours = world.pipeline.get_cloud(entry.id)
    assert np.linalg.norm(points - RED[1], axis=1).max() < 0.06
    assert (colours == (30, 30, 220)).all()
    record = json.loads(json.dumps(world.pipeline.create_scene_record()))
    assert (record["frame"], record["objects"][0]["uncertainty"] < 0.02) == ("map", True)


def test_poses_without_depth_triangulate(create_world):
    world = create_world(GREEN, depth=False)
    assert world.get_object("green").estimate.uncertainty > 0.15
    world.drive_base((0, 0.4, 0), -0.4, 2)
    entry = world.get_object("green")
    assert entry.position == pytest.approx(GREEN[1], abs=0.03)
    assert entry.estimate.uncertainty < 0.05


@pytest.mark.parametrize("depth", [True, False])
def test_a_tracked_move_is_reported_once_and_keeps_the_id(create_world, depth):
    world = create_world(RED, depth=depth)
    object_id = world.get_object("red").id
    world.move(world.balls[0], (0.8, -0.1, 0.1), 1.5)
    assert world.run(3).get_events() == [("moved", "red")]
    assert world.get_object("red").id == object_id


@pytest.mark.parametrize("score", [0.99, 0.75])
def test_an_object_found_elsewhere_is_the_same_one_moved(world, score):
    object_id, world.backend.score = world.get_object("red").id, score
    world.balls[0].position = (0.9, 0, -0.2)
    assert world.run(3).get_events()[-1] == ("moved", "red")
    entry = world.get_object("red")
    assert (entry.id, entry.position) == (object_id, pytest.approx((0.9, 0, -0.2), abs=0.01))


def test_an_object_out_of_view_is_removed_only_when_its_position_is_seen(world):
    world.drive_base((0, 0, 0), -1.0, 1)
    del world.balls[0]
    assert world.run(3).get_events() == []
    world.drive_base((0, 0, 0), 0.0, 1)
    assert world.run(2).get_events() == [("removed", "red")]


@pytest.mark.parametrize("depth", [True, False])
def test_an_occluded_object_is_not_removed(create_world, create_ball, depth):
    world = create_world(RED, depth=depth)
    world.balls.append(create_ball("hand", (0.4, 0.1, 0), 0.06))
    assert (world.run(4).get_labels(), world.get_events()) == ([], [])
    world.balls.pop()
    assert world.run(0).get_labels() == ["red"]


def test_two_instances_are_two_objects_but_a_weak_lookalike_is_unknown(create_world, create_ball):
    world = create_world(RED, ("red", GREEN[1]))
    assert world.get_labels() == ["red", "red"]
    world.backend.score = 0.6
    world.balls.append(create_ball("red", (1.0, 0, -0.25)))
    assert world.run(3).get_labels() == ["red", "red"]
    assert len(world.step.detections) == 3


def test_the_map_is_bounded_and_forgets_what_has_gone(create_world):
    world = create_world(RED, GREEN, ("blue", (1.0, 0, -0.2)), capacity=2, forget_time=3)
    assert [entry.label for entry in world.pipeline.objects] == ["red", "green"]
    world.balls.clear()
    assert len(world.run(2).pipeline.objects) == 2
    assert world.run(2).pipeline.objects == []


def test_zero_stamps_keep_the_map_and_a_looped_stream_reuses_no_id(create_world):
    world = create_world(("blue", RED[1]))
    first_id = world.step.detections[0].id
    world.stamp_step = 0
    assert world.run(1).step.detections[0].id == first_id
    world.stamp -= 2 * SECOND
    assert world.run(1).step.detections[0].id > first_id


@pytest.mark.parametrize("is_closed", [True, False], ids=["closed", "killed"])
def test_a_restart_reloads_the_map_unverified_and_reuses_no_id(create_world, tmp_path, is_closed):
    path = tmp_path / "objects.map"
    first = create_world(RED, GREEN, ("blue", (1.0, 0, -0.2)), map_path=path).run(6)
    ids = {entry.label: entry.id for entry in first.pipeline.objects}
    if is_closed:
        first.pipeline.close()

    second = type(first)(*first.balls[::2], map_path=path)
    second.yaw = 2.0
    loaded = [(e.label, e.id, e.is_verified) for e in second.run(1).pipeline.objects]
    assert loaded == [("red", ids["red"], False), ("green", ids["green"], False)]
    second.drive_base((0, 0, 0), 0.0, 1)
    assert second.run(3).get_events() == [("removed", "green")]
    assert (second.get_object("red").id, second.get_object("red").is_verified) == (ids["red"], True)
    assert second.get_object(None).id > max(ids.values())


def test_a_damaged_map_file_is_refused_and_kept(create_world, tmp_path):
    (path := tmp_path / "objects.map").write_text("notes")
    with pytest.raises(UserError, match=r"objects\.map"):
        create_world(map_path=path)
    assert path.read_text() == "notes"


def test_a_reloaded_object_has_no_teach_sessions(create_world, tmp_path):
    path = tmp_path / "objects.map"
    first = create_world(RED, map_path=path)
    first.get_object("red").sessions = {1: "red"}
    first.pipeline.close()
    assert create_world(RED, map_path=path).get_object("red").sessions == {}


def test_a_triangulated_position_is_saved_without_close(create_world, tmp_path):
    path = tmp_path / "objects.map"
    first = create_world(GREEN, depth=False, map_path=path)
    first.drive_base((0, 0.4, 0), -0.4, 2)
    first.run(3)
    second = type(first)(depth=False, map_path=path)
    second.yaw = 2.0
    assert second.run(0).get_object("green").position == pytest.approx(GREEN[1], abs=0.03)


def test_a_reloaded_map_drops_labels_that_are_no_longer_taught(create_world, tmp_path):
    path = tmp_path / "map.npz"
    first = create_world(("red", (0.8, 0.2, 0)), ("green", (1.0, -0.2, 0)), map_path=path)
    first.pipeline.close()
    world = type(first)(map_path=path)
    world.yaw = 2.0
    del world.backend.names["red"]
    assert [entry.label for entry in world.run(1).pipeline.objects] == [None, "green"]
