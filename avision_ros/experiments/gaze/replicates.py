"""One run of a study and its test evaluation, cached on disk so that a study can resume."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import numpy as np

from avision_ros import __version__
from avision_ros.experiments.gaze.statistics import compute_mgsi
from avision_ros.gaze.model_selection import TrainingRun
from avision_ros.gaze.network import Network
from avision_ros.gaze.task import GazeMode, Scene, Scores, Task, Trials
from avision_ros.io.model_files import load_model, save_model
from avision_ros.records import Array

Arrays = dict[str, Array]

_FORMAT = ("gaze result", 1)


@dataclass(frozen=True)
class Replicate:
    """A training run, and the test scenes on which its controller is evaluated."""

    run: TrainingRun
    fold: int
    run_index: int
    test_scenes: Sequence[Scene]
    trial_count: int
    directory: Path

    def get_result(self) -> Arrays:
        """Return the network, validation history, best fitness and test accuracy per gaze mode."""

        def compute_arrays() -> Arrays:
            checkpoint = self._get_cache_path("checkpoint")
            model, evolution = replace(self.run, checkpoint=checkpoint).train_model()
            checkpoint.unlink(missing_ok=True)
            task, trials = self._create_test_trials()
            controller = model.network._asdict()
            if evolution.waypoints is not None:
                controller["waypoints"] = evolution.waypoints
            return {
                **controller,
                "best": np.array(evolution.best),
                "checks": np.array(evolution.validations),
                "fitness": evolution.fitness.max(axis=1),
                "evaluations": np.array(evolution.fitness.size),
                **{
                    gaze_mode: self._run_controller(
                        task, trials, controller, gaze_mode
                    ).accuracy.mean()
                    for gaze_mode in get_args(GazeMode)
                },
            }

        return self._load_or_compute("outcome", compute_arrays)

    def get_behaviour(self) -> Arrays:
        """Return each test trial's scene and gaze path, and each class's MGSI at each step."""

        def compute_arrays() -> Arrays:
            result, (task, trials) = self.get_result(), self._create_test_trials()
            paths = self._run_controller(task, trials, result, "free").paths
            # Shuffling prevents ties between equal views from favouring the first classes.
            order = np.random.default_rng(0).permutation(len(paths))
            scenes, paths = trials.scenes[order], paths[order]
            step_views = (task.get_views(scenes, positions) for positions in paths.swapaxes(0, 1))
            separability = [compute_mgsi(views, task.classes[scenes]) for views in step_views]
            return {"scenes": scenes, "paths": paths, "mgsi": np.array(separability)}

        return self._load_or_compute("behaviour", compute_arrays)

    def _create_test_trials(self) -> tuple[Task, Trials]:
        dataset = self.run.dataset
        motion = self.run.settings.create_motion_model(dataset.kind)
        task = Task.from_scenes(self.test_scenes, dataset.labels, self.run.descriptor, motion)
        rng = np.random.default_rng([*self.run.seed, 1])
        scenes = np.sort(np.resize(np.arange(len(self.test_scenes)), self.trial_count))
        return task, Trials(
            scenes, motion.sample_starts(self.trial_count, rng), int(rng.integers(2**63))
        )

    def _run_controller(
        self, task: Task, trials: Trials, controller: Arrays, gaze_mode: GazeMode
    ) -> Scores:
        return task.run_trials(
            Network(*(controller[part] for part in Network._fields)).select_members(None),
            trials,
            steps=self.run.settings.steps,
            noise=self.run.settings.noise,
            gaze_mode=gaze_mode,
            waypoints=controller.get("waypoints"),
            trace=True,
        )

    def _load_or_compute(self, name: str, compute_arrays: Callable[[], Arrays]) -> Arrays:
        path = self._get_cache_path(name)
        if not path.is_file():
            save_model(path, *_FORMAT, {}, compute_arrays())
        return load_model(path, *_FORMAT)[1]

    def _get_cache_path(self, name: str) -> Path:
        """Return a path that hashes all inputs, so that any change invalidates the cache."""
        run = self.run
        scenes = (*run.dataset.training, *run.dataset.validation, *self.test_scenes)
        files = sorted({file for scene in scenes for file in scene.files})
        mtimes = [file.stat().st_mtime_ns for file in files]
        cache_key = (
            __version__,
            scenes,
            mtimes,
            run.settings.get_run_parameters(),
            run.seed,
            self.trial_count,
            *run.scan_path,
        )
        digest = hashlib.sha256(repr(cache_key).encode(errors="replace")).hexdigest()[:16]
        return self.directory / f"{run.dataset.kind}-{run.descriptor}-{digest}-{name}.npz"
