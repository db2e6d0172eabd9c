import numpy as np
import pytest

pytest.importorskip("pybullet", reason="the simulator needs the `sim` extra")

from avision_ros.experiments.explore.harness import SimulationHarness
from avision_ros.head.simulation import Simulator, SimulatorSettings


def get_changes(harness):
    events = harness.pipeline.scene.map.events
    return [(event.kind, event.id) for event in events if event.kind != "added"]


@pytest.mark.parametrize(("urdf", "depth"), [("icub_head", False), ("pan_tilt", True)])
def test_the_head_maps_a_table_and_notices_what_is_taken(config, match_objects, urdf, depth):
    with Simulator(SimulatorSettings(seed=106, urdf=urdf, noise=2, depth=depth)) as simulator:
        harness = SimulationHarness(config, simulator, None)
        assert len(simulator.visible_objects()) < len(simulator.objects)
        harness.run(12)
        entries, errors = match_objects(harness)
        assert (np.median(errors) < 1.5, errors.max() < 6) == (True, True)
        assert get_changes(harness) == []

        mug = entries[[truth.name for truth in simulator.objects].index("mug")]
        harness.pipeline.look(region=mug.id)
        harness.run(2)
        simulator.settings = simulator.settings.changed(absent=("mug",))
        harness.run(3, until=lambda: not mug.is_present)
        assert get_changes(harness) == [("removed", mug.id)]


def test_the_head_follows_a_moving_object_smoothly(config, match_objects):
    with Simulator(SimulatorSettings(seed=103)) as simulator:
        harness = SimulationHarness(config, simulator, None)
        index = [truth.name for truth in simulator.objects].index("kiwi")
        simulator.settings = simulator.settings.changed(moving="kiwi", moving_speed=0.0)
        harness.run(0.1)
        harness.pipeline.look_at_point(np.array(simulator.objects[index].centre))
        harness.run(2)
        harness.pipeline.follow(match_objects(harness)[0][index].id)
        simulator.settings = simulator.settings.changed(moving_speed=0.08)
        harness.run(1.5)
        saccade_count, errors = harness.saccade_count, []
        for _ in range(8):
            harness.run(0.2)
            position = np.array(simulator.objects[index].position)
            errors.append(harness.pipeline.view.compute_eccentricity(position))
        assert np.degrees(np.median(errors)) < 2.5
        assert harness.saccade_count <= saccade_count + 1


@pytest.mark.parametrize("seed", [113, 162])
def test_nothing_on_an_untouched_table_is_reported_while_the_base_moves(config, seed):
    with Simulator(SimulatorSettings(seed=seed, depth=seed == 113)) as simulator:
        harness = SimulationHarness(config, simulator, None)
        harness.run(6)
        harness.drive_to(simulator.generate_base_poses(1, seed, 1.5)[0])
        harness.run(4)
        assert get_changes(harness) == []
