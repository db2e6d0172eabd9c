import math
from functools import cache
from itertools import pairwise

import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.head.checks.axes import check_axes
from avision_ros.head.checks.trials import run_axis_trials
from avision_ros.head.gaze_solver import GazeSolver
from avision_ros.head.kinematics import Head
from avision_ros.head.simulation import Simulator, SimulatorSettings
from avision_ros.io.calibration import Calibration
from avision_ros.resources import find_resource

pytest.importorskip("pybullet")

URDFS = {
    name: find_resource("urdf", name, ".urdf").read_text("utf-8")
    for name in ("pan_tilt", "icub_head")
}
OPTICAL = 'rpy="-1.570796327 0 -1.570796327"'


@pytest.fixture(scope="module")
def simulators():
    with (
        Simulator(SimulatorSettings(urdf="pan_tilt")) as pan_tilt,
        Simulator(SimulatorSettings(urdf="icub_head")) as icub,
    ):
        yield {"pan_tilt": pan_tilt, "icub_head": icub}


@cache
def render_cached_image(sim, **positions):
    return sim.render_positions(positions)


class FakeDriver:
    """Instantaneous joints; `map_positions` converts the reported positions to the true ones."""

    def __init__(self, sim, map_positions=dict, filter_image=lambda image: image):
        self.sim, self.map_positions, self.filter_image = sim, map_positions, filter_image
        self.positions, self.commands = sim.positions, []

    def move_joints(self, goal, seconds):
        self.positions = dict(goal)
        self.commands.append((self.positions, seconds))

    def capture_state(self):
        return self.positions, self.filter_image(
            render_cached_image(self.sim, **self.map_positions(self.positions))
        )


def find_faults(driver, urdf, calibration=None):
    head, calibration = Head.from_urdf(urdf), calibration or driver.sim.calibration
    trials = list(run_axis_trials(driver, GazeSolver(head), driver.positions, calibration))
    findings = list(check_axes(head, calibration, trials))
    assert {trial.joint for trial in trials} <= {finding.subject for finding in findings}
    return {subject: detail for state, subject, detail in findings if state == "FAULT"}


def flip_axis(urdf, joint):
    start = urdf.index('<axis xyz="', urdf.index(f'<joint name="{joint}"')) + len('<axis xyz="')
    end = urdf.index('"', start)
    return urdf[:start] + " ".join(str(-float(n)) for n in urdf[start:end].split()) + urdf[end:]


def roll_camera(urdf, degrees):
    """Return `urdf` with its camera rolled clockwise, as seen from behind."""
    angle = math.radians(degrees)
    return urdf.replace(OPTICAL, f'rpy="{-math.pi / 2} {angle} {-math.pi / 2}"')


@pytest.mark.parametrize("name", URDFS)
def test_correct_urdf_passes_within_travel_and_speed_limits(simulators, name):
    driver = FakeDriver(simulators[name])
    home = driver.positions
    assert find_faults(driver, URDFS[name]) == {}
    assert driver.positions == home
    for (before, _), (after, seconds) in pairwise([(home, 0), *driver.commands]):
        for joint, position in after.items():
            assert abs(position - home[joint]) <= math.radians(6.51)
            assert abs(position - before[joint]) / seconds <= math.radians(10.01)


@pytest.mark.parametrize(
    ("name", "joint"),
    [
        *(("pan_tilt", joint) for joint in ("pan", "tilt")),
        *(("icub_head", joint) for joint in ("neck_roll", "neck_yaw", "eyes_tilt")),
    ],
)
def test_flipped_sign_is_attributed_to_its_joint(simulators, name, joint):
    faults = find_faults(FakeDriver(simulators[name]), flip_axis(URDFS[name], joint))
    assert list(faults) == [joint]
    assert "sign is flipped" in faults[joint]


def test_swapped_axes_are_detected(simulators):
    urdf = URDFS["pan_tilt"].replace('"pan"', '"x"').replace('"tilt"', '"pan"')
    faults = find_faults(FakeDriver(simulators["pan_tilt"]), urdf.replace('"x"', '"tilt"'))
    assert "swapped with tilt" in faults["pan"]
    assert faults.keys() == {"pan", "tilt"}


@pytest.mark.parametrize(
    ("name", "degrees", "expected_text"),
    [
        ("pan_tilt", 180, "upside down"),
        ("pan_tilt", 90, "anticlockwise"),
        ("pan_tilt", -20, "° clockwise"),
        ("icub_head", 180, "upside down"),
    ],
)
def test_camera_roll_is_detected_with_its_correction(simulators, name, degrees, expected_text):
    faults = find_faults(FakeDriver(simulators[name]), roll_camera(URDFS[name], degrees))
    assert list(faults) == ["camera mount"]
    assert expected_text in faults["camera mount"]
    correction = float(faults["camera mount"].split(" by ")[1].split()[0])
    assert abs(math.remainder(correction + math.radians(degrees), math.tau)) < 0.05


def test_non_optical_camera_frame_is_detected(simulators):
    faults = find_faults(
        FakeDriver(simulators["icub_head"]), URDFS["icub_head"].replace(OPTICAL, "")
    )
    assert any("z forward" in detail for detail in faults.values())


@pytest.mark.parametrize(("name", "nominal"), [("pan_tilt", 0.8), ("icub_head", 1.5)])
def test_wrong_field_of_view_is_measured(simulators, name, nominal):
    calibration = Calibration.from_field_of_view(320, 240, nominal)
    faults = find_faults(FakeDriver(simulators[name]), URDFS[name], calibration)
    assert list(faults) == ["field of view"]
    assert float(faults["field of view"].split()[-1]) == pytest.approx(1.1, abs=0.1)


@pytest.mark.parametrize(
    ("gear_ratio", "expected_text"), [(0, "no motion"), (0.5, "0.5 times as far")]
)
def test_wrong_gear_ratio_is_detected(simulators, gear_ratio, expected_text):
    driver = FakeDriver(
        simulators["pan_tilt"], lambda positions: positions | {"pan": gear_ratio * positions["pan"]}
    )
    faults = find_faults(driver, URDFS["pan_tilt"])
    assert list(faults) == ["pan"]
    assert expected_text in faults["pan"]


@pytest.mark.parametrize("noise", [0, 8, 40])
def test_textureless_scene_is_reported(simulators, noise):
    rng = np.random.default_rng(0)

    def render_noise(image):
        return rng.normal(128, noise, image.shape).clip(0, 255).astype(np.uint8)

    faults = find_faults(
        FakeDriver(simulators["pan_tilt"], filter_image=render_noise), URDFS["pan_tilt"]
    )
    assert all("too little texture" in faults[joint] for joint in ("pan", "tilt"))


def test_inactive_controller_is_detected(simulators):
    driver = FakeDriver(simulators["pan_tilt"])
    driver.move_joints = lambda *_: None
    assert "controller is active" in find_faults(driver, URDFS["pan_tilt"])["pan"]


def test_joint_at_its_limit_moves_away_from_it(simulators):
    driver = FakeDriver(simulators["pan_tilt"])
    driver.positions["pan"] = 0.1
    assert find_faults(driver, URDFS["pan_tilt"].replace('upper="1.570796"', 'upper="0.1"')) == {}
    assert max(goal["pan"] for goal, _ in driver.commands) == 0.1


def test_interrupt_or_excess_travel_aborts_and_restores_the_start_positions(simulators):
    def raise_interrupt():
        raise KeyboardInterrupt

    driver = FakeDriver(simulators["pan_tilt"])
    home = driver.positions

    def capture_in_degrees():
        return driver.positions | {"pan": math.degrees(driver.positions["pan"])}, None

    for driver.capture_state, error in (
        (raise_interrupt, KeyboardInterrupt),
        (capture_in_degrees, UserError),
    ):
        driver.commands.clear()
        with pytest.raises(error):
            find_faults(driver, URDFS["pan_tilt"])
        assert [goal == home for goal, _ in driver.commands] == [False, True]
