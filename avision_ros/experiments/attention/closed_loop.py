"""Closed-loop attention on simulated tables: the fraction of objects centred per saccade."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from avision_ros.attention import NlookSettings
from avision_ros.attention.stage import Attention, AttentionSettings
from avision_ros.errors import format_install_hint
from avision_ros.head.camera import compute_angle, compute_angular_radii, rays
from avision_ros.head.saccades import Saccade, Saccades, SaccadeSettings
from avision_ros.io.configuration import Configuration
from avision_ros.records import SECOND, Array, Frame
from avision_ros.resources import find_resource
from avision_ros.visualization.progress import show_progress
from avision_ros.visualization.report import Report, Row

if TYPE_CHECKING:
    from avision_ros.head.simulation import Simulator

SACCADE_COUNT = 20
MAX_CENTRING_ERROR = math.radians(2)
_TIME_STEP = SECOND // 30
_SETTINGS = (NlookSettings, AttentionSettings, SaccadeSettings)


@dataclass(frozen=True)
class TrialResult:
    """The first `SACCADE_COUNT` saccades of one head over one table."""

    objects: list[str]
    reasons: list[str]
    angular_errors: Array  # saccades x objects: the angle from the optical axis to the true centre

    @property
    def centred(self) -> Array:
        """Boolean, saccades x objects: whether the object was centred by that saccade."""
        return np.minimum.accumulate(self.angular_errors) <= MAX_CENTRING_ERROR


def report_closed_loop(report: Report, config: Configuration, quick: bool) -> None:
    """Add the experiment to `report`, for both presets and both packaged heads."""
    report.add_heading("Closed loop on simulated tables")
    if find_spec("pybullet") is None:
        report.add_text(f"Skipped: the simulator needs PyBullet; {format_install_hint('sim')}.")
        return
    seeds = range(config.seed, config.seed + (2 if quick else 20))
    selected_preset = "default" if config.preset == "paper" else config.preset
    conditions = [
        (selected_preset, "icub_head"),
        ("paper", "icub_head"),
        (selected_preset, "pan_tilt"),
    ]
    results = {
        (preset, urdf): [
            run_trial(apply_pipeline_defaults(config.with_preset(preset)), urdf, seed)
            for seed in show_progress(seeds, f"Tables, {preset}, {urdf}")
        ]
        for preset, urdf in conditions
    }
    report.add_table(
        "tables",
        [
            {"Preset": preset, "Head": urdf, **_summarise_trials(trials)}
            for (preset, urdf), trials in results.items()
        ],
        f"Objects centred within 2° in the first {SACCADE_COUNT} saccades, corrective ones counted,"
        f" on {len(seeds)} random tables. The target is 90%.",
    )
    report.add_table(
        "tables-by-object",
        [
            {"Preset": preset, "Head": urdf, **_summarise_by_object(trials)}
            for (preset, urdf), trials in results.items()
        ],
        "The same by object, in per cent.",
    )
    with report.add_plot("tables", "Cumulative percentage of objects centred, by saccade.") as axes:
        for label, trials in results.items():
            percentages = 100 * np.hstack([result.centred for result in trials]).mean(axis=1)
            axes.plot(range(SACCADE_COUNT + 1), [0, *percentages], label=", ".join(label))
        axes.set(xlabel="Saccades", ylabel="Objects centred, %", ylim=(0, 100))
        axes.set_xticks(range(0, SACCADE_COUNT + 1, 5))
        axes.legend()


def apply_pipeline_defaults(config: Configuration) -> Configuration:
    """Return `config` with the defaults of the live attention pipeline."""
    return replace(config, classes=_SETTINGS).with_defaults(
        find_resource("config", "attention", ".yaml")
    )


def run_trial(config: Configuration, urdf: str, seed: int) -> TrialResult:
    """Run attention and saccades on one table, rendering only the frames that would be used."""
    from avision_ros.head.simulation import Simulator, SimulatorSettings

    with Simulator(SimulatorSettings(urdf=urdf, seed=seed)) as simulator:
        attention = Attention(config[NlookSettings], config[AttentionSettings])
        settings = config[SaccadeSettings].changed(held=False, joints=())
        saccades = Saccades(simulator.head, settings)
        centres = np.array([scene_object.centre for scene_object in simulator.objects])
        reasons: list[str] = []
        angular_errors = []
        now = SECOND
        while len(reasons) < SACCADE_COUNT:
            saccades.observe_joints(now, simulator.positions)
            saccade = (
                _process_frame(simulator, attention, saccades, now)
                if saccades.is_frame_usable(now)
                else None
            )
            step_count = 1
            if saccade:
                simulator.follow(saccade.names, saccade.waypoints)
                step_count = math.ceil(saccade.duration * SECOND / _TIME_STEP)
            simulator.step(step_count * _TIME_STEP / SECOND)
            now += step_count * _TIME_STEP
            if saccade:
                camera = simulator.head.pose(simulator.positions)
                reasons.append(saccade.reason)
                angular_errors.append(compute_angle(camera[:3, 2], centres - camera[:3, 3]))
        return TrialResult(
            [scene_object.name for scene_object in simulator.objects],
            reasons,
            np.array(angular_errors),
        )


def _process_frame(
    simulator: "Simulator", attention: Attention, saccades: Saccades, now: int
) -> Saccade | None:
    fixations = attention.step(Frame(simulator.render(), now, continues=True))
    points = [(fixation.x, fixation.y) for fixation in fixations]
    radii = compute_angular_radii(
        simulator.calibration, points, [fixation.radius for fixation in fixations]
    )
    saliencies = [fixation.saliency for fixation in fixations]
    return saccades.observe_fixations(
        now, rays(simulator.calibration, points), radii, saliencies, now
    )


def _summarise_trials(results: list[TrialResult]) -> Row:
    percentages = [100 * result.centred[-1].mean() for result in results]
    reasons = Counter(reason for result in results for reason in result.reasons)
    nearest = np.concatenate([result.angular_errors.min(axis=0) for result in results])
    return {
        "Centred, %": np.mean(percentages),
        "Worst table, %": min(percentages),
        "Median miss, °": np.degrees(np.median(nearest)),
        "Corrections a table": reasons["correction"] / len(results),
        "Searches a table": reasons["search"] / len(results),
    }


def _summarise_by_object(results: list[TrialResult]) -> Row:
    outcomes: dict[str, list[bool]] = {}
    for result in results:
        for name, centred in zip(result.objects, result.centred[-1], strict=True):
            outcomes.setdefault(name, []).append(centred)
    return {name: 100 * np.mean(centred) for name, centred in outcomes.items()}
