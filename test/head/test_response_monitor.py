import math

import pytest

from avision_ros.head.response_monitor import ResponseMonitor
from avision_ros.records import SECOND

NAMES = ("pan", "tilt")


def run_command(goal, get_positions, state_count=100):
    """Command `goal` over 0.5 s, then report joint states for 2 s."""
    monitor = ResponseMonitor()
    monitor.observe_joints(0, {"pan": 0.0, "tilt": 0.0, "wheel": math.nan})
    monitor.observe_command(NAMES, goal, 0.5, 0)
    for index in range(1, state_count + 1):
        seconds = 2 * index / state_count
        positions = dict(zip(NAMES, get_positions(seconds), strict=True))
        monitor.observe_joints(round(seconds * SECOND), positions)
    return monitor


@pytest.mark.parametrize(
    ("goal", "get_positions", "expected"),
    [
        ((0.3, 0.2), lambda _: (0, 0), ["pan", "tilt"]),
        ((0.3, 0.2), lambda seconds: (0.003 * math.sin(40 * seconds), 0), ["pan", "tilt"]),
        ((0.3, 0.2), lambda seconds: (0.15 * seconds, 0), ["tilt"]),
        ((0.3, 0.2), lambda seconds: (0.02 * seconds, 0.02 * seconds), []),
        ((0.02, 0.0), lambda _: (0, 0), []),
    ],
    ids=["inactive", "inactive with jitter", "one joint", "slow", "inside the dead band"],
)
def test_unresponsive_joints(goal, get_positions, expected):
    assert run_command(goal, get_positions).unresponsive_joints == expected


def test_a_stalled_driver_is_not_an_unresponsive_controller():
    assert not run_command((0.3, 0.2), lambda _: (0, 0), state_count=2).unresponsive_joints


def test_only_motion_clears_the_fault():
    monitor = run_command((0.3, 0.0), lambda _: (0, 0))
    monitor.observe_command(NAMES, (0.0, 0.0), 0.02, 2 * SECOND)
    assert monitor.unresponsive_joints == ["pan"]
    monitor.observe_joints(3 * SECOND, {"pan": 0.05})
    assert not monitor.unresponsive_joints


def test_replacing_a_command_does_not_extend_the_deadline():
    monitor = ResponseMonitor()
    for stamp in range(0, 2 * SECOND, SECOND // 15):
        monitor.observe_joints(stamp, {"pan": 0.0})
        monitor.observe_command(["pan"], [0.2], 0.4, stamp)
    assert monitor.unresponsive_joints == ["pan"]
