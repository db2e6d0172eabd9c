"""One cluttered simulator scene: explore, drive, rearrange, search, and count the events."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from avision_ros.detection import Detector
from avision_ros.experiments.explore.harness import SimulationHarness
from avision_ros.explore import MapObject, Status
from avision_ros.explore.view import compute_bearing
from avision_ros.head.gaze_solver import GazeSolver
from avision_ros.head.simulation import Simulator, SimulatorSettings
from avision_ros.io.configuration import Configuration
from avision_ros.recognition import Recogniser
from avision_ros.recognition.crops import extract_crop
from avision_ros.records import Array, Image
from avision_ros.simulation.scene import ObjectTruth
from avision_ros.visualization.drawing import draw_detections

EXPLORATION_TIME, SEARCH_COUNT, MOVED_COUNT, TAUGHT_VIEW_COUNT = 8.0, 10, 3, 3
BASE_ARC = math.radians(90)

_ABSENT_SEARCH_TIME = 6.0
_SENSOR = {"depth": True, "depth_noise": 0.002, "noise": 2.0, "exposure": 0.01}
_POSITION_MARGIN = 0.02  # Metres beyond an object's extent.


@dataclass(frozen=True)
class SearchResult:
    """`is_false`: it reported success at a position that the object is not at."""

    label: str
    is_found: bool
    is_false: bool
    saccade_count: int
    raster_saccade_count: int


@dataclass(frozen=True)
class SceneResult:
    """The measurements of one scene.

    Attributes
    ----------
    errors : list of float
        For each object, metres from its centre to its named entry after the first exploration;
        infinite if it has none.
    reported_changes : list of bool
        For each move or removal, whether the map reported it as such in the end.
    false_events : list of str
        The labels of other named objects that were reported as moved or removed.
    """

    errors: list[float]
    searches: list[SearchResult]
    has_found_absent: bool
    reported_changes: list[bool]
    false_events: list[str]
    unchanged_count: int
    image: Image


def run_scene(config: Configuration, model: Detector | Recogniser, seed: int) -> SceneResult:
    """Run the protocol in the world of `seed`. `model` is emptied, and taught its objects."""
    random = np.random.default_rng(seed)
    with Simulator(SimulatorSettings(world="clutter", seed=seed, **_SENSOR)) as simulator:
        teach_objects(simulator, model)
        poses = simulator.generate_base_poses(3, seed + 1, BASE_ARC)
        simulator.set_base_pose(poses[0])
        harness = SimulationHarness(config, simulator, model)
        harness.run(EXPLORATION_TIME)
        errors = [measure_error(harness.pipeline.objects, truth) for truth in simulator.objects]
        harness.drive_to(poses[1])

        removed, *labels = random.permutation([truth.name for truth in simulator.objects]).tolist()
        moved = labels[:MOVED_COUNT]
        simulator.settings = simulator.settings.changed(absent=(removed,), displaced=tuple(moved))
        searches = []
        for index, label in enumerate(np.resize(random.permutation(labels), SEARCH_COUNT).tolist()):
            if index == SEARCH_COUNT // 2:
                harness.drive_to(poses[2])
            searches.append(_search_object(harness, label))
        image = draw_detections(simulator.render(), harness.step.detections)
        outcome = harness.run_request(harness.pipeline.find(removed, _ABSENT_SEARCH_TIME))

    events = [e for e in harness.pipeline.scene.map.events if e.kind in ("moved", "removed")]
    last_kinds = {event.label: event.kind for event in events if event.label}
    expected = {removed: "removed"} | dict.fromkeys(moved, "moved")
    return SceneResult(
        errors,
        searches,
        outcome.status is Status.SUCCEEDED,
        [last_kinds.get(label) == kind for label, kind in expected.items()],
        [label for label in last_kinds if label not in expected],
        len(labels) - MOVED_COUNT,
        image,
    )


def teach_objects(simulator: Simulator, model: Detector | Recogniser) -> None:
    """Teach each object from its true box in a few views, from bases that the test does not use."""
    model.forget(*model.labels)
    rest, head = simulator.positions, simulator.head
    aiming = GazeSolver(head, list(rest))
    views: dict[str, list[tuple[Image, tuple[int, int, int, int]]]] = {}
    for pose in simulator.generate_base_poses(TAUGHT_VIEW_COUNT, simulator.settings.seed, BASE_ARC):
        simulator.set_base_pose(pose)
        for truth in simulator.objects:
            point = np.array(truth.centre)
            _set_posture(
                simulator, aiming.solve_eyes(aiming.solve_neck(aiming.rest_positions, point), point)
            )
            image = simulator.render()
            boxes = [
                found.box for found in simulator.visible_objects() if found.label == truth.name
            ]
            views.setdefault(truth.name, []).extend((image, box) for box in boxes)
    _set_posture(simulator, rest)
    for label, pairs in views.items():
        if isinstance(model, Detector):
            model.teach(label, [image for image, _ in pairs], [box for _, box in pairs])
        else:
            model.teach(label, [extract_crop(*pair) for pair in pairs])


def measure_error(entries: Sequence[MapObject], truth: ObjectTruth) -> float:
    """Return the metres from `truth` to the nearest present entry with its label."""
    named = (entry for entry in entries if entry.is_present and entry.label == truth.name)
    return min((math.dist(entry.position, truth.position) for entry in named), default=math.inf)


def count_raster_saccades(simulator: Simulator, target: ObjectTruth) -> int:
    """Count the saccades of a raster scan that never misses, and that ends centred on `target`.

    It is given the objects' positions, covers them row by row in steps of half a view, and names
    whatever is in the central half of each view.
    """
    camera = simulator.head.pose(simulator.positions)[:3, 3]
    bearings = np.array([compute_bearing(truth.centre - camera) for truth in simulator.objects])
    calibration = simulator.calibration
    steps = np.arctan(
        np.array([calibration.width, calibration.height]) / 2 / calibration.matrix[0, 0]
    )
    counts = np.maximum(np.ceil(np.ptp(bearings, axis=0) / steps), 1)
    start = (bearings.max(axis=0) + bearings.min(axis=0) + counts * steps) / 2
    offsets: Array = (start - compute_bearing(target.centre - camera)) / steps
    column, row = np.minimum(offsets.astype(int), counts - 1)
    stop_count = row * counts[0] + (counts[0] - column if row % 2 else column + 1)
    is_centred = np.hypot(*((offsets - (column + 0.5, row + 0.5)) * steps)) < math.radians(3)
    return int(stop_count) + (not is_centred)


def _search_object(harness: SimulationHarness, label: str) -> SearchResult:
    initial_count = harness.saccade_count
    outcome = harness.run_request(harness.pipeline.find(label))
    truth = next(truth for truth in harness.simulator.objects if truth.name == label)
    is_success, is_at_true_position = outcome.status is Status.SUCCEEDED, False
    if is_success and outcome.object:
        error = math.dist(outcome.object["position"], truth.position)
        is_at_true_position = error < max(truth.size) / 2 + _POSITION_MARGIN
    return SearchResult(
        *(
            label,
            is_at_true_position,
            is_success and not is_at_true_position,
            harness.saccade_count - initial_count,
        ),
        count_raster_saccades(harness.simulator, truth),
    )


def _set_posture(simulator: Simulator, positions: dict[str, float]) -> None:
    simulator.follow(list(positions), [(0.0, list(positions.values()))])
    simulator.step(60.0)
