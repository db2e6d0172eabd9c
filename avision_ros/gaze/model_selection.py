"""Trains independent runs, and selects the model with the best validation score."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from avision_ros.gaze.datasets import Dataset
from avision_ros.gaze.descriptors import Descriptor
from avision_ros.gaze.model import FILE_KIND, FILE_VERSION, GazeModel
from avision_ros.gaze.protocols import PROTOCOLS
from avision_ros.gaze.scan_paths import ScanPath
from avision_ros.gaze.settings import EvolutionSettings
from avision_ros.gaze.task import Task
from avision_ros.gaze.training import EvolutionResult, ValidationResult, evolve_network
from avision_ros.io.model_files import back_up_model, check_replaceable
from avision_ros.parallel import map_jobs


@dataclass(frozen=True)
class TrainingRun:
    """The picklable inputs of one run. A worker reads the images from the paths in `dataset`."""

    dataset: Dataset
    descriptor: Descriptor
    settings: EvolutionSettings
    seed: tuple[int, ...]
    checkpoint: Path | None = None
    scan_path: ScanPath = ()

    def train_model(self) -> tuple[GazeModel, EvolutionResult]:
        """Tabulate the dataset's views, and evolve a network on them."""
        dataset = self.dataset.limit_to_memory(self.descriptor, self.settings)
        task_arguments = (
            dataset.labels,
            self.descriptor,
            self.settings.create_motion_model(dataset.kind),
        )
        training = Task.from_scenes(dataset.training, *task_arguments)
        validation = Task.from_scenes(dataset.validation, *task_arguments)
        result = evolve_network(
            training,
            validation,
            dataset.kind,
            self.settings,
            self.seed,
            self.checkpoint,
            self.scan_path,
        )
        model = GazeModel(
            result.network, *task_arguments, self.settings.steps, dataset.kind, dataset.world
        )
        return model, result


def train_best_model(
    dataset: Dataset, path: Path, settings: EvolutionSettings, seed: int = 0
) -> tuple[GazeModel, EvolutionResult]:
    """Evolve a controller for each window size, descriptor and run, and save the best.

    Parameters
    ----------
    dataset : Dataset
    path : Path
        The model file. Until it is written, checkpoints are kept in `<path>.checkpoints/`, from
        which a repeated call resumes.
    settings : EvolutionSettings
    seed : int
        Determines the result, whatever the number of threads or workers.

    Returns
    -------
    model : GazeModel
    result : EvolutionResult
        The history of the selected run.

    Raises
    ------
    UserError
        If `path` exists and is not a gaze model.
    """
    check_replaceable(path, FILE_KIND, FILE_VERSION)
    directory = path.resolve().with_name(f"{path.name}.checkpoints")
    window_sizes = dict.fromkeys(
        settings.window if dataset.kind == "pictures" else settings.window[:1]
    )
    checkpoints = {
        combination: directory / "{}-{}-{}.npz".format(*combination)
        for combination in product(window_sizes, settings.descriptors, range(settings.runs))
    }
    runs = [
        TrainingRun(
            dataset,
            descriptor,
            settings.changed(window=[window_size]),
            (seed, run_index),
            checkpoint,
        )
        for (window_size, descriptor, run_index), checkpoint in checkpoints.items()
    ]
    try:
        results = map_jobs(TrainingRun.train_model, runs, settings)
    except KeyboardInterrupt:
        raise KeyboardInterrupt("The same command resumes the evolution.") from None
    model, result = max(
        results, key=lambda item: compute_selection_score(item[1].best, dataset.kind)
    )
    back_up_model(path)
    model.save(path)
    for checkpoint in checkpoints.values():
        checkpoint.unlink(missing_ok=True)
    with suppress(OSError):  # The directory contains other files.
        directory.rmdir()
    return model, result


def compute_selection_score(best: ValidationResult, task_kind: str) -> float:
    """Return the validation score, plus the training accuracy if the task `has_few_scenes`."""
    return best.score + PROTOCOLS[task_kind].has_few_scenes * best.training_accuracy
