import math

import pytest

from avision_ros.errors import UserError
from avision_ros.head.kinematics import Head
from avision_ros.simulation.servos import Servos

JOINTS = Head.load("pan_tilt").joints


@pytest.fixture
def servos():
    return Servos(JOINTS, {"tilt": 0.3})


def test_waypoints_are_reached_on_time_and_other_joints_stay(servos):
    servos.set_trajectory(["pan"], [(1.0, [0.4]), (2.0, [-0.2])])
    for position, velocity in [(0.2, 0.4), (0.4, 0.4), (0.1, -0.6), (-0.2, -0.6), (-0.2, 0)]:
        servos.step(0.5)
        assert servos.positions == pytest.approx({"pan": position, "tilt": 0.3})
        assert servos.velocities == pytest.approx({"pan": velocity, "tilt": 0})


def test_speed_and_position_limits_are_enforced(servos):
    servos.set_trajectory(["tilt", "pan"], [(0.0, [-9, 9])])
    servos.step(0.1)
    assert servos.positions["pan"] == pytest.approx(0.1 * JOINTS["pan"].velocity)
    servos.step(1e6)
    assert servos.positions == {"pan": JOINTS["pan"].upper, "tilt": JOINTS["tilt"].lower}


def test_result_is_independent_of_step_size(servos):
    small_step_servos = Servos(JOINTS, {"tilt": 0.3})
    for instance in (servos, small_step_servos):
        instance.set_trajectory(["pan"], [(0.1, [1.5]), (0.3, [-1.5])])
    servos.step(0.4)
    for _ in range(40):
        small_step_servos.step(0.01)
    assert servos.positions == pytest.approx(small_step_servos.positions, abs=0.03)


@pytest.mark.parametrize("replacement", [([], []), (["pan"], []), (["tilt"], [(0.1, [0.3])])])
def test_new_trajectory_replaces_the_previous_one(servos, replacement):
    servos.set_trajectory(["pan"], [(1.0, [1.0])])
    servos.step(0.25)
    servos.set_trajectory(*replacement)
    servos.step(1)
    assert servos.positions["pan"] == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("names", "waypoints", "message"),
    [
        (["pann"], [(1, [0])], "did you mean 'pan'"),
        (["pan", "pan"], [(1, [0, 0])], "twice"),
        (["pan"], [(1, [0, 0])], "2 positions for 1 joints"),
        (["pan"], [(1, [math.nan])], "NaN"),
        (["pan"], [(math.inf, [0])], "NaN"),
        (["pan"], [(2, [0]), (1, [0])], "1 s precedes 2 s"),
    ],
)
def test_invalid_trajectory_is_rejected_and_the_previous_one_continues(
    servos, names, waypoints, message
):
    servos.set_trajectory(["pan"], [(1.0, [1.0])])
    with pytest.raises(UserError, match=message):
        servos.set_trajectory(names, waypoints)
    servos.step(1)
    assert servos.positions["pan"] == pytest.approx(1)
