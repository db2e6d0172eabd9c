from collections import deque

import numpy as np
import pytest

pytest.importorskip("pybullet", reason="the simulator needs the `sim` extra")

from avision_ros.experiments.explore.harness import SimulationHarness
from avision_ros.head.simulation import Simulator, SimulatorSettings
from avision_ros.records import SECOND


@pytest.mark.parametrize(
    ("stamp_image", "delay_frames", "expected_offset"),
    [(lambda time: time - SECOND, 0, 1.0), (lambda _: 0, 2, -0.2)],
    ids=["stamps 1 s early", "zero stamps and 0.2 s of latency"],
)
def test_directions_are_within_2_degrees(
    config, match_objects, monkeypatch, stamp_image, delay_frames, expected_offset
):
    with Simulator(SimulatorSettings(seed=106, urdf="pan_tilt", noise=2)) as simulator:
        images, render = deque(maxlen=delay_frames + 1), simulator.render
        monkeypatch.setattr(simulator, "render", lambda: images.append(render()) or images[0])
        harness = SimulationHarness(config, simulator, None, stamp_image)
        harness.run(9)
        errors = match_objects(harness)[1]
    offset = harness.explorer.pose_source.head_state.clock_offset / SECOND
    assert offset == pytest.approx(expected_offset, abs=0.02)
    assert np.median(errors) < 2
