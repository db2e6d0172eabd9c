import pytest

from avision_ros.experiments.pursuit import simulate_pursuit
from avision_ros.head.simulation import Simulator, SimulatorSettings

pytest.importorskip("pybullet")


@pytest.mark.parametrize("urdf", ["icub_head", "pan_tilt"])
def test_pursuit_has_lower_tracking_error_than_saccades(urdf):
    settings = SimulatorSettings(urdf=urdf, width=16, height=16, moving="egg")
    errors = {}
    for method in ("pursuit", "saccades"):
        with Simulator(settings) as simulator:
            errors[method] = simulate_pursuit(simulator, method, rate=15, seconds=2.5)[0].mean()
    assert errors["pursuit"] < min(0.8, 0.7 * errors["saccades"])
