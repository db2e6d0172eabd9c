"""The genetic search for the training samples to keep (the paper's section 3.1)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from avision_ros.evolution import mutate_bits
from avision_ros.records import Array
from avision_ros.tabletop.genetic_algorithm import EvolutionResult, evolve_population
from avision_ros.tabletop.settings import TunerSettings

LabelledArrays = tuple[Array, Array]  # Features (N, F) and class indices (N,).
Learner = Callable[[LabelledArrays], Callable[[Array], Array]]  # samples -> (inputs -> outputs)


@dataclass(frozen=True, eq=False)
class SubsetSearch:
    """Selects the `candidates` that, with all `fixed` samples, give the best result on `tuning`."""

    candidates: LabelledArrays
    fixed: LabelledArrays
    tuning: LabelledArrays
    learn: Learner
    settings: TunerSettings

    def compute_fitness(self, chromosome: Array) -> float:
        """Train on one subset, and score it (§3.1.1, equations 7 to 11).

        The fitness is (w1 / (1 + MSE) + w2 / (1 + errors)) / (w1 + w2), where w1 is `error_weight`
        and w2 is `mistake_weight`. The errors are the misclassified `tuning` samples or, with
        `soft_errors`, their expected number in both sets, plus `drop_cost` for each dropped
        candidate.

        Parameters
        ----------
        chromosome : ndarray of bool, shape (candidates,)
            True for the candidates to train on.

        Returns
        -------
        float
            From 0 to 1; higher is better.
        """
        settings = self.settings
        inputs, classes = (
            np.concatenate([fixed, candidates[chromosome]])
            for fixed, candidates in zip(self.fixed, self.candidates, strict=True)
        )
        network = self.learn((inputs, classes))
        outputs, tuning_outputs = network(inputs), network(self.tuning[0])
        mean_squared_error = np.mean((outputs - np.eye(outputs.shape[1])[classes]) ** 2)
        if settings.soft_errors:
            error_count = _compute_expected_errors(
                tuning_outputs, self.tuning[1]
            ) + _compute_expected_errors(outputs, classes)
        else:
            error_count = float(np.sum(tuning_outputs.argmax(axis=1) != self.tuning[1]))
        error_count += settings.drop_cost * float(np.sum(~chromosome))
        w1, w2 = settings.error_weight, settings.mistake_weight
        return float((w1 / (1 + mean_squared_error) + w2 / (1 + error_count)) / (w1 + w2))

    def run(self, rng: Generator) -> EvolutionResult:
        settings, gene_count = self.settings, len(self.candidates[1])
        mutation_probability = min(settings.mutation, settings.most_flips / max(gene_count, 1))
        # Filtered candidates can be nearly all valid or invalid, so vary the initial density.
        keep_probability = (
            np.linspace(0, 1, settings.population)[:, None] if settings.screening else 0.5
        )
        return evolve_population(
            self._repair_population(
                rng.random((settings.population, gene_count)) < keep_probability, rng
            ),
            self.compute_fitness,
            lambda children: self._repair_population(
                mutate_bits(children, mutation_probability, rng), rng
            ),
            settings,
            rng,
        )

    def _repair_population(self, population: Array, rng: Generator) -> Array:
        """Enable a random candidate of each class that a chromosome would leave with no sample."""
        classes = self.candidates[1]
        for index in np.setdiff1d(classes, self.fixed[1]):
            members = np.flatnonzero(classes == index)
            for row in np.flatnonzero(~population[:, members].any(axis=1)):
                population[row, rng.choice(members)] = True
        return population


def _compute_expected_errors(outputs: Array, classes: Array) -> float:
    """Return the expected error count if predictions were sampled in proportion to `outputs`."""
    true_outputs = outputs[np.arange(len(classes)), classes]
    return float(np.sum(1 - true_outputs / (outputs.sum(axis=1) + 1e-9)))
