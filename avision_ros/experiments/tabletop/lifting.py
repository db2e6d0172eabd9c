"""The paper's Figure 7 on the simulator: lift an object from a table of unknown height."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from avision_ros.errors import UserError
from avision_ros.head.arm import Arm
from avision_ros.head.kinematics import Positions
from avision_ros.head.simulation import Simulator, SimulatorSettings
from avision_ros.io.configuration import Configuration
from avision_ros.pipelines.grasping import Position, View, find_grasp
from avision_ros.pipelines.lifting import Lifter
from avision_ros.pipelines.tabletop import create_stages
from avision_ros.records import Image
from avision_ros.tabletop import TabletopSettings
from avision_ros.tabletop.simulated_data import aim_head
from avision_ros.tabletop.stereo import CameraImage
from avision_ros.visualization.progress import show_progress
from avision_ros.visualization.report import Report

MIN_LIFT_HEIGHT = 0.1  # metres that an object's centre must have risen
HOLD_TIME = 1.0  # seconds after the lift, at which the height is measured
MAX_TABLE_OFFSET = 0.08  # metres above or below the nominal height
_SETTLING_TIME = 0.1  # seconds after a trajectory


class SimulatedRobot:
    """A simulator's head and `ArmController`. Range is depth if that is on, else stereo."""

    def __init__(self, simulator: Simulator, config: Configuration) -> None:
        if simulator.arm is None:
            raise UserError("The simulator has no arm; set arm to true.")
        self._simulator, self._arm = simulator, simulator.arm
        self._segmenter, self._classifier = create_stages(config, None)

    def capture_view(self, point: Position | None) -> View:
        simulator, head = self._simulator, self._simulator.head
        if point:
            aim_head(simulator, point)
        image, calibration = simulator.render(), simulator.calibration
        segments, depth, second = self._segmenter.segments(image), None, None
        if simulator.settings.depth:
            depth = simulator.render_depth()
        else:
            pose = head.pose(simulator.positions, head.second_camera_frame)
            second = CameraImage(simulator.render_second_camera(), calibration, pose)
        detections, camera = self._classifier.detect(segments), head.pose(simulator.positions)
        return View(segments, detections, calibration, camera, image, depth, second)

    def get_positions(self) -> Positions:
        return self._arm.positions

    def follow_trajectory(
        self, names: Sequence[str], waypoints: Sequence[tuple[float, Sequence[float]]]
    ) -> None:
        self._arm.follow(names, waypoints)
        self._simulator.step(waypoints[-1][0] + _SETTLING_TIME)


@dataclass(frozen=True)
class Trial:
    """One command. Errors are in metres, and NaN if the object was not found."""

    label: str
    is_lifted: bool  # by the simulator's physics
    failure: str  # the controller's own report; empty for success
    position_error: float
    table_error: float


def run_trials(
    table: SimulatorSettings, config: Configuration, align: bool = True
) -> Iterator[Trial]:
    """Command a lift of each object that fits the gripper, each from the initial arrangement."""
    settings, max_opening = config[TabletopSettings], Arm().max_opening
    with Simulator(table) as simulator:
        robot = SimulatedRobot(simulator, config)
        for index, truth in enumerate(simulator.objects):
            if min(truth.size[:2]) > max_opening:
                continue
            simulator.reset_arm()
            errors, failure = (math.nan, math.nan), ""
            try:
                grasp = find_grasp(truth.name, robot.capture_view, settings.search_places, settings)
                table_height = truth.centre[2] - truth.size[2] / 2
                errors = (
                    math.dist(grasp.position[:2], truth.centre[:2]),
                    abs(grasp.position[2] - table_height),
                )
                Lifter(robot.capture_view, robot).lift_object(truth.name, grasp, settings, align)
            except UserError as error:
                failure = str(error)
            simulator.step(HOLD_TIME)
            rise = simulator.objects[index].centre[2] - truth.centre[2]
            yield Trial(truth.name, rise >= MIN_LIFT_HEIGHT, failure, *errors)


def create_table(seed: int) -> SimulatorSettings:
    """Return the settings of a table with an arm, sensor noise and a seeded height."""
    offset = np.random.default_rng(seed).uniform(-MAX_TABLE_OFFSET, MAX_TABLE_OFFSET)
    return SimulatorSettings.preset(
        seed=seed, arm=True, table_offset=offset, noise=2, depth_noise=0.002
    )


def report_lifts(report: Report, config: Configuration, seeds: Sequence[int]) -> None:
    """Add Figure 7, and the success rate of each preset on the tables of `seeds`."""
    tables = [create_table(seed) for seed in seeds]
    _report_sequence(report, config.with_preset("default"), tables[0])
    rows, failures = [], Counter[tuple[str, str, str]]()
    for preset in ("default", "paper"):
        run = partial(run_trials, config=config.with_preset(preset))
        trials = [
            trial for table in show_progress(tables, f"lift, {preset}") for trial in run(table)
        ]
        for label in (None, *dict.fromkeys(trial.label for trial in trials)):
            selected = [trial for trial in trials if label in (None, trial.label)]
            rows.append(
                {"preset": preset, "object": label or "(all)", **summarise_trials(selected)}
            )
        failures.update((preset, t.label, t.failure or "(none)") for t in trials if not t.is_lifted)
    report.add_table(
        "lifts",
        rows,
        f"Lifts on {len(tables)} new tables, from stereo at 320×240. Each table is up to"
        f" {100 * MAX_TABLE_OFFSET:g} cm from the nominal height, and the arm is mounted"
        f" {100 * tables[0].arm_error:g} cm from its URDF; the controller is told neither. An"
        f" object is lifted if it is {100 * MIN_LIFT_HEIGHT:g} cm higher {HOLD_TIME:g} s after the"
        " command ends. The plate is wider than the gripper, and is left out. Position errors are"
        " from the centre of the object's own box.",
    )
    columns = ("preset", "object", "reply", "count")
    if failures:
        failure_rows = [dict(zip(columns, (*key, n), strict=True)) for key, n in failures.items()]
        report.add_table(
            "lift-failures", failure_rows, "The error for each object that was not lifted."
        )


def summarise_trials(trials: Sequence[Trial]) -> dict[str, object]:
    """Return the columns of the report's table for `trials`."""
    found = [trial for trial in trials if not math.isnan(trial.position_error)]

    def compute_mean(get_error: Callable[[Trial], float]) -> float | None:
        return 1e3 * float(np.mean([get_error(trial) for trial in found])) if found else None

    return {
        "trials": len(trials),
        "lifted %": 100 * float(np.mean([trial.is_lifted for trial in trials])),
        "false success": sum(not (trial.is_lifted or trial.failure) for trial in trials),
        "position mm": compute_mean(lambda trial: trial.position_error),
        "table height mm": compute_mean(lambda trial: trial.table_error),
    }


def _report_sequence(report: Report, config: Configuration, table: SimulatorSettings) -> None:
    settings, frames = config[TabletopSettings], list[tuple[Image, str]]()
    with Simulator(table) as simulator:
        robot = SimulatedRobot(simulator, config)

        def add_frame(step: str) -> None:
            views = simulator.render(), simulator.render_outside(table.width, table.height)
            frames.append((np.vstack(views), f"{len(frames) + 1}: {step}"))

        try:
            grasp = find_grasp("egg", robot.capture_view, settings.search_places, settings)
            add_frame("find")
            Lifter(robot.capture_view, robot, add_frame).lift_object("egg", grasp, settings)
        except UserError as error:
            add_frame(str(error))
    report.add_text("Figure 7, 'grasp the egg': the left eye and an outside view after each step.")
    report.add_gallery("grasp-sequence", frames)
