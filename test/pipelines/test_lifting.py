import math
from dataclasses import replace

import pytest

pytest.importorskip("pybullet")

from avision_ros.experiments.tabletop.lifting import SimulatedRobot
from avision_ros.head.simulation import Simulator, SimulatorSettings
from avision_ros.io.configuration import Configuration
from avision_ros.outcomes import RequestError, Status
from avision_ros.pipelines.grasping import find_grasp
from avision_ros.pipelines.lifting import Lifter
from avision_ros.pipelines.tabletop import SETTINGS
from avision_ros.tabletop import TabletopSettings

TABLETOP = TabletopSettings()


@pytest.fixture
def simulator():
    settings = SimulatorSettings(seed=3, arm=True, arm_error=0.05, table_offset=0.06, noise=2)
    with Simulator(settings) as simulator:
        yield simulator


@pytest.fixture
def robot(simulator):
    return SimulatedRobot(simulator, Configuration(SETTINGS, "default"))


def find_object(robot, label):
    return find_grasp(label, robot.capture_view, TABLETOP.search_places, TABLETOP)


def get_centre(simulator, label):
    return next(truth.centre for truth in simulator.objects if truth.name == label)


@pytest.mark.parametrize("depth", [False, True])
def test_range_locates_tall_and_flat_objects_without_known_heights(simulator, robot, depth):
    simulator.settings = simulator.settings.changed(depth=depth)
    settings = TABLETOP.changed(statures=(), upright_objects=())
    for label in ("capsicum", "knife"):
        grasp = find_grasp(label, robot.capture_view, settings.search_places, settings)
        assert grasp.position[2] == pytest.approx(-0.22, abs=0.007)
        assert math.dist(grasp.position[:2], get_centre(simulator, label)[:2]) < 0.015


def test_the_egg_is_lifted_despite_the_mount_error_and_is_put_back(simulator, robot):
    initial, steps = get_centre(simulator, "egg"), []
    lifter = Lifter(robot.capture_view, robot, steps.append)
    lifter.lift_object("egg", find_object(robot, "egg"), TABLETOP)
    simulator.step(1)
    assert steps == ["position", "align", "verify", "open", "grasp", "lift"]
    assert get_centre(simulator, "egg")[2] > initial[2] + 0.1
    lifter.move_to_home()
    assert math.dist(get_centre(simulator, "egg"), initial) < 0.02
    assert find_object(robot, "egg")


def test_without_alignment_the_gripper_misses_and_reports_it(simulator, robot):
    initial = get_centre(simulator, "egg")
    with pytest.raises(RequestError, match="gripper is empty"):
        Lifter(robot.capture_view, robot).lift_object(
            "egg", find_object(robot, "egg"), TABLETOP, align=False
        )
    assert get_centre(simulator, "egg")[2] < initial[2] + 0.01


def test_an_object_that_is_not_verified_is_not_touched(simulator, robot):
    initial = get_centre(simulator, "egg")
    with pytest.raises(RequestError, match="no longer below") as error:
        Lifter(robot.capture_view, robot).lift_object("kiwi", find_object(robot, "egg"), TABLETOP)
    assert error.value.status is Status.TARGET_LOST
    assert get_centre(simulator, "egg") == pytest.approx(initial, abs=0.003)


@pytest.mark.parametrize("change", [{"width": 0.19}, {"position": (1.5, 0, -0.22)}])
def test_an_object_that_is_too_wide_or_far_is_refused_before_the_arm_moves(robot, change):
    grasp, initial = replace(find_object(robot, "egg"), **change), dict(robot.get_positions())
    with pytest.raises(RequestError) as error:
        Lifter(robot.capture_view, robot).lift_object("egg", grasp, TABLETOP)
    assert error.value.status is Status.OUT_OF_REACH
    assert robot.get_positions() == initial
