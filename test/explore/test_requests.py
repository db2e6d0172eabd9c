from dataclasses import replace

import pytest

from avision_ros.explore import Status
from avision_ros.head.kinematics import Head

RED, BLUE = ("red", (0.8, 0.2, 0)), ("blue", (1.0, -0.2, 0.1))


def select(world, ball):
    return world.pipeline.select([tuple(world.project(ball.position)[0])]).outcome.object["id"]


def test_find_returns_the_position_of_a_freshly_verified_object(world):
    outcome = world.run_request(world.pipeline.find("green"))
    assert (outcome.status, outcome.frame) == (Status.SUCCEEDED, "map")
    assert outcome.object["position"] == pytest.approx((1.0, -0.2, 0.1), abs=0.01)
    assert world.backend.verification_count == 1


def test_find_succeeds_with_a_backend_that_takes_six_seconds(create_world):
    world = create_world(RED, latency=90).run(6)
    assert world.run_request(world.pipeline.find("red")).status is Status.SUCCEEDED


def test_find_does_not_trust_the_map_alone(world):
    world.backend.names["blue"] = world.backend.names.pop("red")  # Its verification now fails.
    assert world.run_request(world.pipeline.find("red", 3)).status is Status.NOT_FOUND


@pytest.mark.parametrize(("head", "status"), [(None, "OUT_OF_REACH"), ("pan_tilt", "HEAD_HELD")])
def test_find_says_why_it_cannot_look(world, head, status):
    world.head = head and Head.load(head)
    world.run(1).drive_base((0, 0, 0), -1.0, 1)
    outcome = world.run_request(world.pipeline.find("red"))
    assert outcome.status is Status[status]
    assert outcome.object["position"] == pytest.approx(RED[1], abs=0.01)


def test_find_refuses_an_untaught_label_and_can_be_cancelled(world):
    outcome = world.pipeline.find("gren").outcome
    assert (outcome.status, "green" in outcome.message) == (Status.UNKNOWN_LABEL, True)
    request = world.pipeline.find("yellow", request_id="a")
    assert world.run(1).pipeline.create_scene_record()["requests"][0]["state"] == "searching"
    assert (world.pipeline.cancel("a"), request.outcome.status) == (1, Status.CANCELLED)


def test_a_paused_pipeline_does_no_work_and_says_so(world):
    world.pipeline.paused = True
    world.balls.clear()
    assert (world.run(2).step.detections, len(world.backend.queries)) == ([], 1)
    assert world.pipeline.find("red").outcome.status is Status.NO_FRAMES


@pytest.mark.parametrize("latency", [0, 5])
def test_a_selected_object_is_tracked_until_it_is_named(create_world, latency):
    world = create_world(RED, BLUE, depth=False, latency=latency)
    region = select(world, world.balls[1])
    world.move(world.balls[1], (0.9, 0, -0.2), 4)
    outcome = world.run(6).run_request(world.pipeline.teach("cup", region))
    assert (outcome.status, outcome.views, outcome.object["label"]) == (0, (7,), "cup")
    assert world.backend.changes == [("teach", "cup", {"blue"})]


@pytest.mark.parametrize("has_region", [True, False])
def test_a_selected_object_that_was_swapped_for_its_twin_is_refused(create_world, has_region):
    world = create_world(BLUE, depth=False)
    region, balls, world.balls = select(world, world.balls[0]), world.balls, []
    world.run(2).balls = balls
    request = world.run(2).pipeline.teach("cup", region if has_region else None)
    assert (world.run_request(request).status, world.backend.changes) == (Status.TARGET_LOST, [])


def test_with_no_target_teach_asks_or_takes_what_was_brought_in(create_world, create_ball):
    world = create_world(RED, ("green", BLUE[1]), depth=False).run(1)
    assert world.pipeline.teach("cup").outcome.status is Status.NO_TARGET
    world.balls.append(create_ball("blue", (0.7, 0, -0.25)))
    world.move(world.balls[-1], (0.7, 0, -0.1), 1)
    assert world.run_request(world.pipeline.teach("cup")).status is Status.SUCCEEDED
    assert world.backend.changes == [("teach", "cup", {"blue"})]


def test_a_second_name_waits_and_a_cancelled_one_learns_nothing(create_world):
    world = create_world(RED, BLUE)
    regions = [select(world, ball) for ball in world.balls]
    first, second = (world.pipeline.teach(*pair) for pair in zip("ab", regions, strict=True))
    world.run(0.5)
    assert (first.state, second.state) == ("collecting", "queued")
    first.cancel()
    assert world.run_request(second).status is Status.SUCCEEDED
    assert world.backend.changes == [("cancel", "a"), ("teach", "b", {"blue"})]


@pytest.mark.parametrize("method", ["correct", "teach"])
def test_a_new_name_moves_the_sessions_that_were_taught_on_that_object(create_world, method):
    world = create_world(RED, BLUE)
    region = select(world, world.balls[1])
    world.run_request(world.pipeline.teach("mug", region))
    outcome = world.run_request(getattr(world.pipeline, method)("aubergine", region))
    assert world.backend.changes[1:] == [("correct", "aubergine", [1])]
    assert "was 'mug'" in outcome.message
    assert world.run(2).get_labels() == ["aubergine", "red"]


@pytest.mark.parametrize("position", [BLUE[1], (0.9, 0, -0.2)])
def test_a_lookalike_that_replaces_a_taught_object_gets_none_of_its_sessions(
    create_world, create_ball, position
):
    world = create_world(BLUE)
    world.run_request(world.pipeline.teach("salt", select(world, world.balls[0])))
    world.balls.clear()
    world.run(0.45).balls.append(create_ball("blue", position))
    world.run_request(world.run(3).pipeline.correct("sugar", world.get_object("salt").id))
    assert world.backend.changes[1:] == [("correct", "sugar", [])]


def test_a_rejected_name_leaves_the_object(world):
    world.run_request(world.pipeline.reject(world.get_object("red").id))
    assert (world.backend.changes, world.run(1).get_labels()) == ([("reject", "red")], ["green"])


def test_renaming_and_forgetting_reach_objects_out_of_view(world):
    world.drive_base((0, 0, 0), 2.0, 1)
    world.backend.names = {"red": "apple"}
    world.pipeline.update_labels({"red": "apple", "green": None})
    assert [entry.label for entry in world.pipeline.objects] == ["apple", None]


@pytest.mark.parametrize("arguments", [{}, {"points": [(-5, 3)]}, {"box": (900, 0, 5, 5)}])
def test_a_bad_selection_is_refused(world, arguments):
    assert world.pipeline.select(**arguments).outcome.status is Status.INVALID_REQUEST


def move_ball_into_view(world, ball):
    world.balls.append(ball)
    world.move(ball, (0.7, 0, -0.1), 1)


@pytest.mark.parametrize("request_name", ["ask", "find"])
def test_teach_prefers_a_new_object_to_one_that_was_asked_about(
    create_world, create_ball, request_name
):
    world = create_world(BLUE)
    world.run_request(world.pipeline.teach("mug", select(world, world.balls[0])))
    if request_name == "ask":
        assert world.run(1).pipeline.ask().label == "mug"
    else:
        assert world.run_request(world.pipeline.find("mug")).status is Status.SUCCEEDED
    del world.backend.names["yellow"]
    move_ball_into_view(world, create_ball("yellow", (0.7, 0, -0.25)))
    world.run_request(world.pipeline.teach("cup"))
    assert world.backend.changes[1:] == [("teach", "cup", {"yellow"})]


def test_a_late_correction_applies_to_the_asked_object_or_is_refused(create_world, create_ball):
    world = create_world(RED)
    attended_object = world.pipeline.ask()
    move_ball_into_view(world.run(16), create_ball("green", (0.7, 0, -0.25)))
    assert world.pipeline.correct("apple").outcome.status is Status.NO_TARGET
    world.run(2).pipeline.look(region=attended_object.id)
    assert (
        world.run_request(world.run(16).pipeline.correct("apple")).object["id"]
        == attended_object.id
    )


@pytest.mark.parametrize("is_paused", [True, False])
def test_an_object_that_was_unobserved_keeps_no_sessions(create_world, is_paused):
    world = create_world(BLUE)
    world.run_request(world.pipeline.teach("salt", select(world, world.balls[0])))
    world.pipeline.paused = is_paused
    world.drive_base((0, 0, 0), 1.5, 1)
    world.run(2).drive_base((0, 0, 0), 0, 1)
    world.pipeline.paused = False
    world.run_request(world.run(2).pipeline.correct("sugar", world.get_object("salt").id))
    assert world.backend.changes[1:] == [("correct", "sugar", [])]


def test_a_refined_contour_survives_background_searches(create_world):
    world = create_world(RED, BLUE)
    region, segment = select(world, world.balls[1]), world.backend.segment

    def segment_left_part(*arguments):
        detection = segment(*arguments)
        x, y, width, height = detection.box
        detection.mask[:, x + width * 7 // 10 :] = False
        return replace(detection, box=(x, y, width * 7 // 10, height))

    world.backend.segment = segment_left_part
    x, y = world.project(BLUE[1])[0]
    box = world.pipeline.select([], [(x + 10, y)], region=region).outcome.object["box"]
    world.run(5).move(world.balls[0], (0.8, 0.3, 0), 1)
    assert world.run(4).pipeline.scene.get_object(region).track.box == pytest.approx(box, abs=1)


def test_an_object_that_was_hidden_while_taught_can_be_corrected(create_world, create_ball):
    world = create_world(RED, BLUE)
    request = world.pipeline.teach("mug", region := select(world, world.balls[1]))
    world.run(0.5).balls.append(create_ball("hand", (0.5, -0.1, 0.05), 0.06))
    world.run(1.5).balls.pop()
    assert world.run_request(request).status is Status.SUCCEEDED
    assert (
        world.run_request(world.run(2).pipeline.correct("cup", region)).status is Status.SUCCEEDED
    )


def test_an_object_that_was_fixated_is_not_reported_as_out_of_reach(create_world):
    world = create_world(RED, missing_time=60)
    world.head, world.pipeline.can_command_head = Head.load("pan_tilt"), True
    world.run(1).balls.clear()
    request = world.pipeline.find("red", 8)
    world.run(2).drive_base((0, 0, 0), -1.5, 1)
    assert world.run_request(request).status is Status.NOT_FOUND
