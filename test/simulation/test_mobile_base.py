import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.head.simulation import SimulatorSettings
from avision_ros.simulation.mobile_base import MobileBase, generate_base_poses
from avision_ros.simulation.world import load_world


def test_the_base_drives_round_the_table_facing_it_within_the_speed_limit():
    world = load_world("clutter")[0]
    goals = generate_base_poses(world, 3, seed=1)
    assert goals == generate_base_poses(world, 3, seed=1) != generate_base_poses(world, 3, seed=2)
    base = MobileBase((0, 0, 0), world.table)
    for goal in goals:
        base.set_goal(goal)
        while base.is_driving:
            base.step(0.1, 0.4)
            offset = world.table.centre - base.pose[:2]
            assert (np.abs(offset) - np.divide(world.table.size, 2)).max() > 0.1
            assert np.cos(np.arctan2(*offset[::-1]) - base.pose[2]) > 0.98
            assert np.hypot(*base.velocity[:2]) <= 0.4 + 1e-9
        assert base.pose[:2] == pytest.approx(goal[:2])
        assert np.cos(base.pose[2] - goal[2]) == pytest.approx(1)


def test_a_velocity_command_follows_an_arc_and_times_out():
    base = MobileBase((0, 0, np.pi / 2), None)
    base.set_velocity((0.2, 0, 0.8))
    base.step(0.1, 0.4)
    assert base.velocity == pytest.approx((0.2, 0, 0.8), abs=1e-3)
    base.step(5, 0.4)
    expected = (0.25 * (np.cos(0.4) - 1), 0.25 * np.sin(0.4), np.pi / 2 + 0.4)
    assert base.pose == pytest.approx(expected)
    assert not base.is_driving


def test_invalid_poses_and_velocities_are_rejected():
    with pytest.raises(UserError, match="x, y and yaw"):
        SimulatorSettings.preset(base=(1, 2))
    with pytest.raises(UserError, match="finite"):
        MobileBase((0, 0, 0), None).set_velocity((np.nan, 0, 0))


def test_the_base_setting_moves_the_head_and_leaves_the_objects(simulate):
    pytest.importorskip("pybullet")
    simulator, goal = simulate(world="clutter"), (1.4, 0.2, 3.0)
    before, outside = simulator.objects, simulator.render_outside(160, 120)
    simulator.settings = simulator.settings.changed(base=goal)
    assert simulator.objects == before
    simulator.step(30)
    for old, new in zip(before, simulator.objects, strict=True):
        assert new.position == old.position
        assert (simulator.base_pose @ (*new.centre, 1))[:3] == pytest.approx(new.position)
    assert np.abs(simulator.render() - simulate(world="clutter", base=goal).render()).mean() < 0.01
    assert not np.array_equal(simulator.render_outside(160, 120), outside)
