"""When `Saccades` withholds commands: hold, stale input, unsettled joints, and `stop`."""

import math

import pytest

from avision_ros.errors import UserError
from avision_ros.head.saccades import SaccadeSettings


def test_head_is_held_by_default(create_harness, targets):
    harness = create_harness(targets=targets, held=SaccadeSettings().held)
    harness.run(1)
    assert harness.commands == []
    with pytest.raises(UserError, match="held"):
        harness.look_at((1, 0, 0))
    harness.stage.set_held(False)
    harness.run(0.1)
    assert harness.commands


def test_replacing_settings_keeps_the_hold(create_harness):
    harness = create_harness().initialise_inputs()
    harness.stage.set_held(True)
    harness.stage.settings = harness.stage.settings.changed(dwell=1)
    assert "held" in harness.stage.blocked(harness.now)


@pytest.mark.parametrize(("topic", "message"), [("joints", "Joint states"), ("images", "Images")])
def test_stale_input_blocks_commands_and_stop_keeps_the_current_position(
    create_harness, targets, topic, message
):
    harness = create_harness(targets=targets, speed_scale=0.05).initialise_inputs()
    harness.look_at((0.5, 0.5, 0))
    harness.run(0.7, **{topic: False})
    assert f"{message} are stale" in harness.stage.blocked(harness.now)
    assert harness.stage.stop().goal == pytest.approx(harness.positions)
    assert harness.stage.stop() is None
    harness.run(5, **{topic: False})
    assert len(harness.commands) == 1


def test_stop_returns_none_at_rest(create_harness):
    harness = create_harness().initialise_inputs()
    assert harness.stage.stop() is None
    harness.run(harness.look_at((1, 0.5, 0)).duration + 0.1)
    assert harness.stage.stop() is None


def test_frame_captured_during_external_motion_is_ignored(create_harness, targets):
    harness = create_harness(targets=targets).initialise_inputs()
    for _ in range(5):
        harness.positions["neck_yaw"] += 0.02
        harness.run(0.02, images=False)
    moving_stamp = harness.now - harness.PERIOD
    harness.run(0.2, images=False)
    assert harness.send_fixations(moving_stamp) is None
    assert harness.send_fixations(harness.now) is not None


def test_frames_are_ignored_until_the_goal_timeout(create_harness, targets):
    harness = create_harness(targets=targets, dwell=0)
    harness.run(0.02)
    harness.active_command = None
    harness.run(harness.commands[0].duration + 0.5)
    assert len(harness.commands) == 1
    harness.run(0.7)
    assert len(harness.commands) > 1


def test_joint_states_from_several_publishers_are_merged(create_harness, targets):
    harness = create_harness(targets=targets)
    harness.stage.observe_joints(
        harness.now, {n: 0 for n in harness.positions if "neck" in n} | {"wheel": 1}
    )
    harness.stage.observe_joints(harness.now, {"eyes_tilt": math.nan})
    assert "eyes_tilt" in harness.stage.blocked(harness.now)
    harness.stage.observe_joints(
        harness.now - harness.PERIOD, {n: 0 for n in harness.positions if "eye" in n}
    )
    assert harness.send_fixations(harness.now) is not None


@pytest.mark.parametrize(("tolerance", "is_usable"), [(1, False), (3, True)])
def test_goal_tolerance_admits_a_steady_state_error(create_harness, tolerance, is_usable):
    harness = create_harness(click_dwell=0, goal_tolerance_degrees=tolerance).initialise_inputs()
    saccade = harness.look_at((1, 0.5, 0))
    harness.active_command = None
    harness.positions = {name: goal + math.radians(2) for name, goal in saccade.goal.items()}
    harness.run(saccade.duration + 0.3, images=False)
    assert harness.stage.is_frame_usable(harness.now) == is_usable
