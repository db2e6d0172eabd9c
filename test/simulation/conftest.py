from contextlib import ExitStack

import pytest
import yaml

from avision_ros.head.simulation import Simulator, SimulatorSettings


@pytest.fixture
def simulate(tmp_path):
    """A factory of simulators, for the name of a built-in world or a world as a mapping."""
    with ExitStack() as stack:

        def create_simulator(world=None, **settings):
            if isinstance(world, str):
                settings["world"] = world
            elif world is not None:
                path = tmp_path / "world.yaml"
                path.write_text(yaml.safe_dump(world))
                settings["world"] = str(path)
            return stack.enter_context(Simulator(SimulatorSettings(**settings)))

        yield create_simulator
