"""Smooth pursuit through `Saccades.pursue`."""

import math
from itertools import pairwise

import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.records import SECOND


def create_circular_path(speed):
    """Return a target path, as a function of seconds, at `speed` degrees per second."""
    return lambda t: 0.8 * np.array([np.cos(a := np.radians(speed * t)), np.sin(a), 0.1])


def run_pursuit(harness, path, seconds, in_camera=False):
    """Observe `path` at 25 Hz with 40 ms of latency; return each gaze error in degrees."""
    start_time, errors, frame = (
        harness.now,
        [],
        harness.head.camera_frame if in_camera else harness.head.base_frame,
    )
    for _ in range(round(seconds * 25)):
        stamp, point = harness.now, path((harness.now - start_time) / SECOND)
        point = np.linalg.solve(harness.head.pose(harness.positions, frame), (*point, 1))[:3]
        harness.run(0.04)
        errors.append(
            harness.compute_error(harness.positions, path((harness.now - start_time) / SECOND))
        )
        harness.execute_command(harness.stage.pursue(point, frame, stamp, harness.now))
    return errors


def test_pursuit_catches_up_stays_centred_and_stops(create_harness, urdf):
    harness, path = create_harness(urdf, roam=False).initialise_inputs(), create_circular_path(20)
    errors = run_pursuit(harness, lambda t: path(t + 0.5), 2, in_camera=True)
    assert [harness.commands[0].reason, harness.commands[-1].reason] == ["catch_up", "pursuit"]
    assert max(errors[20:]) < 0.3
    harness.run(1)
    assert harness.positions == pytest.approx(harness.commands[-1].goal)
    assert harness.compute_error(harness.positions, path(2.5)) < 8
    assert harness.stage.stop() is None


def test_eyes_move_before_the_neck(create_harness):
    harness = create_harness(roam=False).initialise_inputs()
    run_pursuit(harness, create_circular_path(5), 1)
    assert harness.positions["neck_yaw"] == 0 > harness.positions["l_eye_pan_joint"]
    run_pursuit(harness, lambda t: create_circular_path(25)(t + 0.2), 1.6)
    assert harness.positions["neck_yaw"] > -harness.positions["l_eye_pan_joint"] > 0


def test_fast_target_respects_position_and_speed_limits(create_harness, urdf):
    harness = create_harness(urdf, roam=False, speed_scale=0.2).initialise_inputs()
    for step in range(20):
        harness.run(0.1)
        start = [harness.positions[name] for name in harness.head.joints]
        target = create_circular_path(90)(step / 10)
        command = harness.execute_command(
            harness.stage.pursue(target, harness.head.base_frame, harness.now, harness.now)
        )
        assert command.names == tuple(harness.head.joints)
        for (start_time, before), (end_time, after) in pairwise([(0, start), *command.waypoints]):
            assert end_time > start_time
            for joint, a, b in zip(harness.head.joints.values(), before, after, strict=True):
                assert joint.lower <= b <= joint.upper
                assert abs(b - a) <= 0.2 * joint.velocity * (end_time - start_time) + 1e-9


def test_filter_rejects_an_outlier_and_range_noise_but_follows_a_step(
    create_harness, pan_tilt_urdf
):
    harness, rng = (
        create_harness(pan_tilt_urdf, roam=False).initialise_inputs(),
        np.random.default_rng(0),
    )
    initial, displaced = np.array([0.8, 0, 0.115]), np.array([0.8, 0.3, 0])
    run_pursuit(harness, lambda _: (rng.uniform(0.5, 1.1), *initial[1:]), 0.6)
    run_pursuit(harness, lambda _: displaced, 0.04)
    assert max(run_pursuit(harness, lambda _: initial, 0.2)) < 0.05
    assert run_pursuit(harness, lambda _: displaced, 0.8)[-1] < 0.3


def test_hold_stale_input_and_look_at_preempt_pursuit_which_suspends_selection(
    create_harness, targets
):
    harness = create_harness(targets=targets).initialise_inputs()

    def send_observation(age=0.0, point=(1, 0.5, 0)):
        return harness.stage.pursue(
            point, "head_base", harness.now - round(age * SECOND), harness.now
        )

    assert harness.execute_command(send_observation())
    assert send_observation(0.02) is None
    with pytest.raises(UserError, match="stale"):
        send_observation(2)
    harness.run(0.04)
    with pytest.raises(UserError, match="not finite"):
        send_observation(point=(1, math.nan, 0))
    harness.stage.set_held(True)
    assert send_observation() is None
    assert harness.execute_command(harness.stage.stop()).goal == pytest.approx(harness.positions)
    harness.stage.set_held(False)
    harness.look_at((1, 0, 0))
    assert send_observation(0.02) is None
    harness.commands.clear()
    run_pursuit(harness, create_circular_path(0), 1.2)
    assert {command.reason for command in harness.commands} <= {"pursuit", "catch_up"}
    harness.run(1.2)
    assert "fixation" in {command.reason for command in harness.commands}
    harness.run(1, images=False)
    assert send_observation() is None


def test_matching_pursuit_noise_reduces_the_error_on_noisy_observations(create_harness):
    def measure_error(noise_degrees):
        harness = create_harness(roam=False, pursuit_noise_degrees=noise_degrees)
        target, rng, errors = np.array([1, 0, 0.1]), np.random.default_rng(0), []
        harness.initialise_inputs()
        for _ in range(50):
            run_pursuit(harness, lambda _: target + rng.normal(0, math.radians(2), 3), 0.04)
            errors.append(harness.compute_error(harness.positions, target))
        return np.mean(errors[15:])

    assert measure_error(2) < 0.7 * measure_error(0.3)
