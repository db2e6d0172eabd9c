"""The cue task: evolved controllers against fixed scan paths with the same readout."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from avision_ros.experiments.gaze import figures
from avision_ros.experiments.gaze.cue_scenes import CORNERS, LABELS, create_cue_scenes
from avision_ros.experiments.gaze.replicates import Arrays, Replicate
from avision_ros.experiments.gaze.studies import Study
from avision_ros.experiments.gaze.tables import Runs
from avision_ros.gaze.datasets import Dataset
from avision_ros.gaze.scan_paths import ScanPath
from avision_ros.gaze.settings import EvolutionSettings
from avision_ros.gaze.task import Scene
from avision_ros.gaze.training import ValidationResult
from avision_ros.io.configuration import Configuration
from avision_ros.visualization.report import Report, Row

_SCENE_COUNTS = (480, 240, 600)  # training, validation, test
_TEST_TRIAL_COUNT = 2400

# The gaze needs 7 to 16 steps to reach a corner, and 16 or 23 more to reach the next.
_TASK_SETTINGS = {"descriptor": "hog", "steps": 32, "window_spacing": 10}
_PRESET_SETTINGS: dict[str, dict[str, Any]] = {
    "default": {"population": 48, "trials": 48, "hidden": 8, "stop_after": 0},
    "paper": {},
}


def _create_corner_path(*corner_indices: int) -> ScanPath:
    """Place waypoints beyond the corners, so that a small mutation leaves the gaze in a corner."""
    return tuple((x, y) for x, y in (2 * CORNERS[list(corner_indices)] - 0.5).tolist())


# The scenes are symmetric under reflection, so every path can start at corner 0.
INITIAL_SCAN_PATHS: dict[str, ScanPath] = {
    "one corner": _create_corner_path(0, 0, 0, 0, 0, 0, 0, 0),
    "two corners, short side": _create_corner_path(0, 0, 0, 3, 3, 3, 3, 3),
    "two corners, long side": _create_corner_path(0, 0, 0, 1, 1, 1, 1, 1),
    "four corners": _create_corner_path(0, 0, 3, 3, 2, 2, 1, 1),
    "the centre": ((0.5, 0.5),) * 8,
}


def create_cue_study(seed: int) -> Study:
    """Create the study, whose training, validation and test scenes are independent."""
    create_splits = partial(_create_splits, seed)
    return Study("cues", "Cue task", "cues", 1, 10, _TEST_TRIAL_COUNT, create_splits)


def get_cue_settings(config: Configuration, preset: str) -> EvolutionSettings:
    """Get the settings of `preset` for this task. The user's values take precedence."""
    values = _TASK_SETTINGS | _PRESET_SETTINGS[preset]
    fallbacks = {f"{EvolutionSettings.section}.{key}": value for key, value in values.items()}
    settings = config.with_preset(preset).with_fallbacks(fallbacks)[EvolutionSettings]
    return settings.changed(head_start=False)


def report_cue_study(
    report: Report, controllers: Mapping[str, Runs], scan_paths: Mapping[str, Runs]
) -> None:
    """Add the accuracy table and the gaze paths to `report`.

    Parameters
    ----------
    report : Report
    controllers : mapping
        The runs with a free gaze, by preset.
    scan_paths : mapping
        The runs with a fixed scan path, by the name of the path that they started from.
    """
    groups = {f"evolved, {preset} preset": runs for preset, runs in controllers.items()}
    baseline = _select_best_run([run for runs in scan_paths.values() for run in runs])
    selected = {name: _select_best_run(runs) for name, runs in groups.items()}
    groups |= {f"fixed, from {name}": runs for name, runs in scan_paths.items()}
    baseline_accuracy = 100 * float(baseline[1]["free"])
    report.add_table(
        "cues-accuracy",
        [
            {"Gaze": name, **_summarise_runs(runs, baseline_accuracy)}
            for name, runs in groups.items()
        ],
        "Cue task. Accuracy (%) on unseen trials; chance is 33.3, and one corner allows 50. "
        "No run has a warm start. A fixed scan path evolves with its readout, under the default "
        "preset's network, search and budget. The selected run is the best on validation; its "
        "margin is over the fixed scan path that is best on validation.",
    )
    rows = [
        figures.draw_paths_by_cue(replicate, replicate.get_behaviour(), name)
        for name, (replicate, _) in (selected | {"best fixed scan path": baseline}).items()
    ]
    caption = "Gaze paths on unseen scenes, from the dot to the ring. The darkest corner is cued."
    report.add_image("cues-paths", np.vstack(rows), caption)


def _create_splits(
    seed: int, _settings: EvolutionSettings, *_indices: int
) -> tuple[Dataset, Sequence[Scene]]:
    training, validation, test = (
        create_cue_scenes(count, (seed, split_index))
        for split_index, count in enumerate(_SCENE_COUNTS)
    )
    return Dataset("cues", LABELS, training, validation), test


def _select_best_run(runs: Runs) -> tuple[Replicate, Arrays]:
    return max(runs, key=lambda run: ValidationResult(*run[1]["best"]).score)


def _summarise_runs(runs: Runs, baseline_accuracy: float) -> Row:
    accuracies = [100 * float(result["free"]) for _, result in runs]
    _, selected = _select_best_run(runs)
    return {
        "Runs": len(runs),
        "Evaluations": round(np.mean([result["evaluations"] for _, result in runs])),
        "Mean": np.mean(accuracies),
        "Max": max(accuracies),
        "Worst": min(accuracies),
        "Selected run": 100 * float(selected["free"]),
        "Margin": 100 * float(selected["free"]) - baseline_accuracy,
        "Frozen eye": 100 * float(selected["frozen"]),
        "Random eye": 100 * float(selected["random"]),
    }
