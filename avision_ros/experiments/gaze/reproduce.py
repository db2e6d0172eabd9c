"""`avision reproduce gaze`: the paper's three tasks and their analysis, then the cue task."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np

from avision_ros.experiments.gaze import cue_study, figures, tables
from avision_ros.experiments.gaze.replicates import Arrays, Replicate
from avision_ros.experiments.gaze.studies import Study, generate_studies
from avision_ros.gaze.model_selection import TrainingRun
from avision_ros.gaze.scan_paths import ScanPath
from avision_ros.gaze.settings import EvolutionSettings, StudySettings
from avision_ros.io.configuration import Configuration
from avision_ros.parallel import map_jobs
from avision_ros.visualization.report import Report

QUICK_RUN_COUNT = 2
QUICK_EVALUATION_COUNTS = (1000, 6000, 3000)  # with the paper preset
COLD_START_RUN_COUNT = 5
SCAN_PATH_RUN_COUNT = 2  # Per initial path; the total equals the free gaze's run count.

_BUDGET_INDICES = {"pictures": 0, "cues": 0, "objects": 1, "panoramas": 2}  # in paper_evaluations


def reproduce(report: Report, config: Configuration, data: Path | None, quick: bool) -> None:
    """Run the selected studies and add them to `report`. Runs are cached in its `runs/`."""
    runner = _StudyRunner(config, report.directory / "runs", quick)
    selected_studies = [
        s
        for s in generate_studies(data, config.seed, quick)
        if s.kind in runner.study_settings.tasks
    ]
    presets: Sequence[str] = runner.study_settings.compared_presets
    results = [
        (s, {preset: runner.run_preset(s, preset) for preset in presets}) for s in selected_studies
    ]
    report.add_text(
        "Accuracy is the fraction of steps, in the second half of test trials with input "
        "noise, at which the true class has the highest output. Each run's controller was "
        "selected on validation trials. The paper selected on its test trials, which biases "
        "its figures upwards, and it used different images."
    )
    if quick:
        report.add_text(
            "Quick mode: fewer runs and scenes, a coarser lattice, and fewer evaluations for "
            "the paper preset."
        )
    for study, by_preset in results:
        report.add_heading(study.title)
        tables.report_accuracy(report, study, by_preset)
        tables.report_significance(report, study, by_preset)
        if study.kind == "pictures":
            cold_start_runs = (
                {"no warm start": runner.run_cold_start(study)} if "default" in presets else {}
            )
            tables.report_convergence(report, study, cold_start_runs | by_preset)
        curves = {
            preset: {name: [result for _, result in runs] for name, runs in groups.items()}
            for preset, groups in by_preset.items()
        }
        figures.plot_fitness_curves(report, study.name, curves)
        for preset, groups in by_preset.items():
            best = [
                max(runs, key=lambda run: figures.get_validation_score(run[1]))[0]
                for runs in groups.values()
            ]
            behaviours = map_jobs(Replicate.get_behaviour, best, config[EvolutionSettings])
            figures.report_behaviour(
                report, study.name, preset, list(zip(best, behaviours, strict=True))
            )
    if "cues" in runner.study_settings.tasks:
        study = cue_study.create_cue_study(config.seed)
        controllers = {
            preset: _merge_groups(runner.run_preset(study, preset)) for preset in presets
        }
        scan_paths = runner.evolve_scan_paths(study)
        report.add_heading(study.title)
        cue_study.report_cue_study(report, controllers, scan_paths)


def _merge_groups(groups: tables.ByDescriptor) -> tables.Runs:
    return [run for runs in groups.values() for run in runs]


class _StudyRunner:
    """Creates and executes the replicates of a study."""

    def __init__(self, config: Configuration, directory: Path, quick: bool) -> None:
        self.study_settings = config[StudySettings]
        self._config, self._directory, self._quick = config, directory, quick

    def run_preset(self, study: Study, preset: str) -> tables.ByDescriptor:
        settings = self._get_settings(study, preset)
        run_count = (
            self.study_settings.paper_runs
            if preset == "paper"
            else self.study_settings.default_runs
        ) or study.run_count
        if preset == "paper":
            evaluations = (
                QUICK_EVALUATION_COUNTS if self._quick else self.study_settings.paper_evaluations
            )
            max_evaluations = min(settings.evaluations, evaluations[_BUDGET_INDICES[study.kind]])
            settings = settings.changed(evaluations=max_evaluations)
        if self._quick:
            run_count = min(run_count, QUICK_RUN_COUNT)
        return self._run_replicates(study, settings, range(study.fold_count), run_count)

    def run_cold_start(self, study: Study) -> tables.ByDescriptor:
        """Run CMA-ES from zero on the first fold, as an ablation of the warm start."""
        settings = self._config.with_preset("default")[EvolutionSettings]
        settings = settings.changed(head_start=False, stop_after=0)
        if self._quick:
            settings = settings.changed(evaluations=min(settings.evaluations, 4800))
        run_count = 1 if self._quick else self.study_settings.default_runs or COLD_START_RUN_COUNT
        return self._run_replicates(study, settings, [0], min(run_count, COLD_START_RUN_COUNT))

    def evolve_scan_paths(self, study: Study) -> dict[str, tables.Runs]:
        """Evolve a fixed scan path and its readout from each of `INITIAL_SCAN_PATHS`."""
        settings = self._get_settings(study, "default").changed(optimiser="cma")
        run_count = (
            1
            if self._quick
            else min(self.study_settings.default_runs or study.run_count, SCAN_PATH_RUN_COUNT)
        )
        return {
            name: _merge_groups(self._run_replicates(study, settings, [0], run_count, scan_path))
            for name, scan_path in cue_study.INITIAL_SCAN_PATHS.items()
        }

    def _get_settings(self, study: Study, preset: str) -> EvolutionSettings:
        if study.kind == "cues":
            return cue_study.get_cue_settings(self._config, preset)
        settings = self._config.with_preset(preset)[EvolutionSettings]
        return settings.changed(window_spacing=5, eye_spacing=8) if self._quick else settings

    def _run_replicates(
        self,
        study: Study,
        settings: EvolutionSettings,
        folds: Sequence[int],
        run_count: int,
        scan_path: ScanPath = (),
    ) -> tables.ByDescriptor:
        replicates = list(self._generate_replicates(study, settings, folds, run_count, scan_path))
        groups: dict[str, list[tuple[Replicate, Arrays]]] = {}
        for item in zip(
            replicates, map_jobs(Replicate.get_result, replicates, settings), strict=True
        ):
            groups.setdefault(item[0].run.descriptor, []).append(item)
        return groups

    def _generate_replicates(
        self,
        study: Study,
        settings: EvolutionSettings,
        folds: Sequence[int],
        run_count: int,
        scan_path: ScanPath,
    ) -> Iterator[Replicate]:
        for run_index, fold in product(range(run_count), folds):
            dataset, test_scenes = study.create_splits(settings, fold, run_index)
            trial_count = int(np.ceil(study.trial_count / len(test_scenes))) * len(test_scenes)
            for descriptor in settings.descriptors:
                seed = (self._config.seed, run_index, fold)
                run = TrainingRun(dataset, descriptor, settings, seed, scan_path=scan_path)
                yield Replicate(run, fold, run_index, test_scenes, trial_count, self._directory)
