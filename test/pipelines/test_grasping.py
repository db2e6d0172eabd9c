import math

import pytest
import yaml

pytest.importorskip("pybullet")

from avision_ros.errors import UserError
from avision_ros.head.gaze_solver import GazeSolver
from avision_ros.head.simulation import Simulator, SimulatorSettings
from avision_ros.head.trajectories import plan_gaze_shift
from avision_ros.pipelines.grasping import View, find_grasp
from avision_ros.tabletop import Segmenter, TabletopClassifier
from avision_ros.tabletop.settings import TabletopSettings

SEARCH_POINTS = TabletopSettings().search_places


@pytest.fixture
def simulator():
    with Simulator(SimulatorSettings(seed=3)) as simulator:
        yield simulator


def get_labels(detection):
    return {detection.label, detection.nearest} - {None}


def create_view_capturer(simulator, hidden=None):
    segmenter, model = Segmenter(), TabletopClassifier.shipped()

    def capture_view(position):
        if position:
            goal = plan_gaze_shift(
                GazeSolver(simulator.head, []), simulator.positions, position, 0.2
            )[-1]
            simulator.follow(list(goal), [(0, list(goal.values()))])
            simulator.step(5)
        segments = segmenter.segments(simulator.render())
        segments = [s for s in segments if hidden not in get_labels(model.detect([s])[0])]
        camera = simulator.head.pose(simulator.positions)
        return View(segments, model.detect(segments), simulator.calibration, camera)

    return capture_view


def test_each_object_is_found_from_any_head_pose(simulator):
    for truth in simulator.objects:
        grasp = find_grasp(
            truth.name, create_view_capturer(simulator), SEARCH_POINTS, TabletopSettings()
        )
        assert math.dist(grasp.position[:2], truth.centre[:2]) < 0.02, truth.name


def test_absent_object_is_reported_as_not_found(simulator):
    with pytest.raises(UserError, match="The egg is not there"):
        find_grasp(
            "egg", create_view_capturer(simulator, hidden="egg"), SEARCH_POINTS, TabletopSettings()
        )


def test_unknown_object_is_not_grasped_as_its_nearest_class(tmp_path):
    cube = {"shape": "cube", "scale": 0.6, "colour": [0.1, 0.5, 0.1], "position": [0.5, 0]}
    table = {"colour": [0.4, 0.52, 0.62]}
    world = {"head": {"look_at": [0.5, 0, 0.75]}, "table": table, "objects": [cube]}
    (tmp_path / "world.yaml").write_text(yaml.safe_dump(world))
    with Simulator(SimulatorSettings(world=str(tmp_path / "world.yaml"))) as simulator:
        capture_view = create_view_capturer(simulator)
        (found,) = capture_view(None).detections
        assert found.label is None
        with pytest.raises(UserError, match=r"not there\. One candidate scored too low"):
            find_grasp(found.nearest, capture_view, SEARCH_POINTS, TabletopSettings())


def test_held_head_is_reported_instead_of_a_failed_search(simulator):
    view = create_view_capturer(simulator, hidden="egg")(None)
    with pytest.raises(UserError, match="head does not turn"):
        find_grasp("egg", lambda _: view, SEARCH_POINTS, TabletopSettings())
