"""One evolutionary run, deterministic for a seed and resumable from a checkpoint."""

import hashlib
import time
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from threadpoolctl import threadpool_limits

from avision_ros.errors import UserError
from avision_ros.gaze.encodings import CentredEncoding, Encoding, PaperEncoding
from avision_ros.gaze.network import MOTOR_COUNT, Network
from avision_ros.gaze.optimisers import GeneticSearch, SeparableCma
from avision_ros.gaze.protocols import PROTOCOLS, TaskProtocol
from avision_ros.gaze.scan_paths import ScanPath, ScanPathEncoding
from avision_ros.gaze.settings import EvolutionSettings
from avision_ros.gaze.task import Task
from avision_ros.gaze.warm_start import create_centred_encoding, refit_classifier
from avision_ros.io.model_files import load_model, save_model
from avision_ros.records import Array
from avision_ros.visualization.progress import show_progress

CHECKPOINT_INTERVAL = 5.0  # seconds
VALIDATION_INTERVAL = 10  # generations
VALIDATION_TRIAL_COUNT = 480
FITNESS_WEIGHT = 0.1  # In `ValidationResult.score`.


class ValidationResult(NamedTuple):
    """The accuracy of the best genotype after `evaluation_count` evaluations."""

    evaluation_count: int
    training_accuracy: float
    validation_accuracy: float
    score: float  # A weighted mean of validation accuracy and fitness, which breaks ties.


class EvolutionResult(NamedTuple):
    """The network with the best validation score, and the history of the run."""

    network: Network
    best: ValidationResult
    validations: list[ValidationResult]
    fitness: Array  # generations x genotypes
    waypoints: Array | None = None  # 1 x count x 2, if the gaze followed a fixed scan path


def evolve_network(
    training: Task,
    validation: Task,
    kind: str,
    settings: EvolutionSettings,
    seed: Sequence[int],
    checkpoint: Path | None = None,
    scan_path: ScanPath = (),
) -> EvolutionResult:
    """Evolve a network until `settings.evaluations` is reached or validation stops improving.

    Parameters
    ----------
    training, validation : Task
    kind : str
        A key of `PROTOCOLS`.
    settings : EvolutionSettings
    seed : sequence of int
    checkpoint : Path, optional
        Stores only fitness values and validation results. The optimiser is deterministic given
        those, so resuming replays them and needs none of its internal state.
    scan_path : ScanPath
        If not empty, the gaze ignores the motor outputs and follows waypoints that evolve from this
        path.

    Returns
    -------
    EvolutionResult

    Raises
    ------
    UserError
        If `settings.hidden` is too small for the warm start, or `scan_path` is used with the GA.
    """
    setup_rng, search_rng, trial_rng = map(
        np.random.default_rng, np.random.SeedSequence(seed).spawn(3)
    )
    protocol = PROTOCOLS[kind]
    population_size = max(settings.population or protocol.population_size, 4)
    with threadpool_limits(1):  # BLAS rounding can depend on the thread count.
        encoding, optimiser = _create_optimiser(
            training, protocol, settings, population_size, setup_rng, search_rng, scan_path
        )
    state = _Checkpoint(checkpoint, (training, validation), settings, seed, scan_path)
    validation_trials = [
        (task, task.sample_trials(VALIDATION_TRIAL_COUNT, setup_rng))
        for task in (training, validation)
    ]
    steps, noise = settings.steps, settings.noise
    generation_count = max(1, settings.evaluations // population_size)
    min_improvement = protocol.min_improvement if settings.optimiser == "cma" else 0
    best_genotype, validations, best = optimiser.best_genotype, [], ValidationResult(0, 0, 0, -1)

    def validate_best_genotype(evaluation_count: int) -> ValidationResult:
        network = encoding.decode(optimiser.best_genotype[None])
        waypoints = encoding.decode_waypoints(optimiser.best_genotype[None])
        training_scores, validation_scores = (
            task.run_trials(network, trials, steps=steps, noise=noise, waypoints=waypoints)
            for task, trials in validation_trials
        )
        accuracy, fitness = validation_scores.accuracy, validation_scores.fitness
        score = (1 - FITNESS_WEIGHT) * accuracy + FITNESS_WEIGHT * fitness
        means = (float(values.mean()) for values in (training_scores.accuracy, accuracy, score))
        return ValidationResult(evaluation_count, *means)

    for generation in show_progress(
        range(generation_count + 1), f"Evolving ({training.descriptor})"
    ):
        evaluation_count = generation * population_size
        if generation % VALIDATION_INTERVAL == 0 or generation == generation_count:
            if evaluation_count not in state.validations:
                state.validations[evaluation_count] = validate_best_genotype(evaluation_count)
            latest = state.validations[evaluation_count]
            validations.append(latest)
            if latest.score > best.score + min_improvement:
                best_genotype, best = optimiser.best_genotype, latest
            if (
                generation == generation_count
                or 0 < settings.stop_after <= evaluation_count - best.evaluation_count
            ):
                break
        genotypes = optimiser.ask()
        trials = training.sample_trials(settings.trials or protocol.trial_count, trial_rng)
        if generation == len(state.fitness):
            scores = training.run_trials(
                encoding.decode(genotypes),
                trials,
                max_lost_steps=settings.lost_steps,
                steps=steps,
                noise=noise,
                waypoints=encoding.decode_waypoints(genotypes),
            )
            state.fitness.append(scores.fitness.mean(axis=1))
            state.save_if_due()
        optimiser.tell(state.fitness[generation])

    state.save()
    if protocol.has_few_scenes and settings.head_start and isinstance(encoding, CentredEncoding):
        with threadpool_limits(1):
            refit_classifier(
                encoding,
                training.concatenate_scenes(validation),
                protocol.warm_start,
                steps,
                noise,
                setup_rng,
            )
    network = encoding.decode(best_genotype[None]).select_members(0)
    fitness = np.array(state.fitness[:generation])
    return EvolutionResult(
        network, best, validations, fitness, encoding.decode_waypoints(best_genotype[None])
    )


def _create_optimiser(
    task: Task,
    protocol: TaskProtocol,
    settings: EvolutionSettings,
    population_size: int,
    setup_rng: Generator,
    search_rng: Generator,
    scan_path: ScanPath,
) -> tuple[Encoding, GeneticSearch | SeparableCma]:
    min_hidden_count = MOTOR_COUNT + len(task.labels)
    hidden_count = settings.hidden or min_hidden_count
    if settings.optimiser != "cma":
        if scan_path:
            raise UserError(f"A fixed scan path needs optimiser=cma, not {settings.optimiser}.")
        paper_encoding = PaperEncoding(task, hidden_count)
        parent_count = population_size * protocol.parent_count // protocol.population_size
        by_rank = settings.optimiser == "genetic_rank"
        return paper_encoding, GeneticSearch(
            paper_encoding.gene_count,
            population_size,
            parent_count,
            protocol.mutation_probability,
            search_rng,
            crossover_probability=settings.crossover_probability,
            mutation_sigma=settings.mutation_sigma,
            by_rank=by_rank,
        )
    if settings.head_start and hidden_count < min_hidden_count:
        raise UserError(
            f"head_start=true needs {min_hidden_count} hidden neurons, but "
            f"hidden={hidden_count}; increase hidden or set head_start=false."
        )
    initialisation = protocol.warm_start if settings.head_start else protocol.cold_start
    centred = create_centred_encoding(
        task, hidden_count, initialisation, settings.steps, settings.noise, setup_rng
    )
    encoding = ScanPathEncoding(centred, scan_path) if scan_path else centred
    return encoding, SeparableCma(
        encoding.gene_count, population_size, initialisation.sigma, search_rng
    )


class _Checkpoint:
    """The scores of a run so far. A file from other scenes, settings or seed is ignored."""

    _FORMAT = ("gaze checkpoint", 1)

    def __init__(
        self,
        path: Path | None,
        tasks: Iterable[Task],
        settings: EvolutionSettings,
        seed: Sequence[int],
        scan_path: ScanPath,
    ) -> None:
        self.fitness: list[Array] = []
        self.validations: dict[int, ValidationResult] = {}
        self._path, self._save_time = path, time.monotonic()
        if path is None:
            return
        task_checksums = [(zlib.crc32(task.table.data), task.classes.tolist()) for task in tasks]
        # The stopping criteria are excluded, so that a run can resume with a larger budget.
        parameters = settings.get_run_parameters() | {"evaluations": 0, "stop_after": 0}
        self._run_digest = hashlib.sha256(
            repr((task_checksums, parameters, seed, *scan_path)).encode()
        ).hexdigest()
        if path.is_file():
            metadata, arrays = load_model(path, *self._FORMAT)
            if metadata["run"] == self._run_digest:
                self.fitness = list(arrays["fitness"])
                self.validations = {
                    values[0]: ValidationResult(*values) for values in metadata["checks"]
                }

    def save_if_due(self) -> None:
        if time.monotonic() - self._save_time >= CHECKPOINT_INTERVAL:
            self.save()

    def save(self) -> None:
        if self._path:
            metadata = {"run": self._run_digest, "checks": list(self.validations.values())}
            save_model(self._path, *self._FORMAT, metadata, {"fitness": np.array(self.fitness)})
        self._save_time = time.monotonic()
