"""Gaze shifts to a requested point: accuracy, limits and eye-neck coordination."""

import math
from itertools import pairwise

import numpy as np
import pytest

from avision_ros.errors import UserError


def test_look_at_converges_all_cameras_on_the_target(create_harness, urdf):
    for point in [(0.6, 0.4, -0.2), (0.5, -0.6, 0.3), (2, 0, 0.1), (0.3, 0, -0.25)]:
        harness = create_harness(urdf).initialise_inputs()
        saccade = harness.look_at(point)
        assert saccade.names == tuple(harness.head.joints)
        assert saccade.target == pytest.approx(point)
        assert all(
            harness.compute_error(saccade.goal, point, eye) < 0.05
            for eye in harness.head.optical_frames
        )


def test_waypoints_respect_position_and_speed_limits(create_harness, urdf):
    harness = create_harness(urdf, speed_scale=0.4).initialise_inputs()
    lower, upper, speed = np.array(
        [(j.lower, j.upper, j.velocity) for j in harness.head.joints.values()]
    ).T
    for point in np.random.default_rng(0).normal(0, 2, (25, 3)):
        start, before = (
            tuple(harness.positions.values()),
            harness.compute_error(harness.positions, point),
        )
        saccade = harness.look_at(point)
        for (previous_time, earlier), (time, later) in pairwise([(0, start), *saccade.waypoints]):
            assert ((lower <= later) & (later <= upper)).all()
            assert (
                np.abs(np.subtract(later, earlier)) <= 0.4001 * speed * (time - previous_time)
            ).all()
        assert harness.compute_error(saccade.goal, point) < before + 1e-6
        harness.run(saccade.duration + 0.1)


def test_eyes_lead_and_counter_rotate_while_the_neck_keeps_zero_roll(create_harness):
    harness, point = create_harness().initialise_inputs(), (0.6, 0.28, -0.15)
    start, saccade = dict(harness.positions), harness.look_at(point)
    landing = saccade.waypoints[0][0]
    assert landing < saccade.duration / 2
    assert saccade.interpolate_positions(start, landing)["neck_yaw"] == 0
    for time in np.linspace(landing, saccade.duration, 30):
        assert harness.compute_error(saccade.interpolate_positions(start, time), point) < 0.5
    assert saccade.goal["l_eye_pan_joint"] == pytest.approx(0, abs=0.01)
    assert harness.head.pose(saccade.goal)[2, 0] == pytest.approx(0, abs=0.01)


def test_target_within_eye_range_does_not_move_the_neck(create_harness):
    goal = create_harness().initialise_inputs().look_at((1, 0.1, 0.1)).goal
    assert [goal[f"neck_{axis}"] for axis in ("pitch", "roll", "yaw")] == [0, 0, 0]


def test_pan_takes_the_longer_rotation_to_avoid_its_limit(create_harness, pan_tilt_urdf):
    harness = create_harness(
        pan_tilt_urdf.replace('"-1.570796" upper="1.570796"', '"-3" upper="3"')
    )
    harness.positions["pan"] = 2.8
    point = (-1, 0.4, 0.1)
    assert harness.compute_error(harness.initialise_inputs().look_at(point).goal, point) < 0.05


def test_look_at_accepts_a_moving_frame(create_harness):
    harness = create_harness()
    harness.positions["neck_yaw"] = 0.5
    saccade = harness.initialise_inputs().look_at((0, 0, 1), "/l_eye_optical_frame")
    assert saccade.goal["neck_yaw"] == 0.5
    assert saccade.goal["l_eye_pan_joint"] == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize(
    ("point", "frame", "message"),
    [
        ((1, 0, 0), "map", "Unknown frame 'map'"),
        ((1, 0, 0), "", "no frame"),
        ((math.nan, 0, 0), "head_base", "not finite"),
        ((0, 0, 0), "l_eye_optical_frame", "inside the head"),
    ],
)
def test_look_at_rejects_an_invalid_point_or_frame(create_harness, point, frame, message):
    harness = create_harness().initialise_inputs()
    with pytest.raises(UserError, match=message):
        harness.stage.look_at(point, frame, harness.now)
