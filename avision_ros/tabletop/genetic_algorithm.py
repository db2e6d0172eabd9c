"""The genetic algorithm that tunes both the training subset and the segmenter's settings."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.random import Generator

from avision_ros.evolution import create_next_generation
from avision_ros.records import Array
from avision_ros.tabletop.settings import TunerSettings
from avision_ros.visualization.progress import show_progress


@dataclass(frozen=True, eq=False)
class EvolutionResult:
    """The best chromosome, and all fitness values, shape (generations, population)."""

    best: Array
    fitness: Array


def evolve_population(
    population: Array,
    compute_fitness: Callable[[Array], float],
    mutate: Callable[[Array], Array],
    settings: TunerSettings,
    rng: Generator,
) -> EvolutionResult:
    """Run roulette selection, crossover and mutation with one elite. Fitness values are cached."""
    compute_cached_fitness = cache(
        lambda key: compute_fitness(np.frombuffer(key, population.dtype))
    )
    history: list[Array] = []
    for generation in show_progress(range(settings.generations + 1), "evolve"):
        if generation:
            population = create_next_generation(
                population,
                history[-1],
                rng,
                crossover_probability=settings.crossover,
                mutate=mutate,
                parent_count=settings.parents,
            )
        history.append(
            np.array([compute_cached_fitness(chromosome.tobytes()) for chromosome in population])
        )
        earlier_history = history[: -settings.patience]
        if earlier_history and history[-1].max() <= earlier_history[-1].max():
            break
    return EvolutionResult(population[history[-1].argmax()], np.array(history))
