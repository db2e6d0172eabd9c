"""Selection, crossover and mutation. Arguments are not modified; higher fitness is better."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from avision_ros.records import Array


def select_fittest(fitness: Array, count: int) -> Array:
    """Return the indices of the `count` fittest, best first; ties keep their order."""
    return np.argsort(-np.asarray(fitness, float), kind="stable")[:count]


def select_by_roulette(fitness: Array, count: int, rng: Generator) -> Array:
    """Select parents with replacement, in proportion to their fitness.

    Parameters
    ----------
    fitness : ndarray, shape (N,)
        Non-negative. If all are zero, the draw is uniform.
    count : int
        The number of draws.
    rng : Generator

    Returns
    -------
    ndarray of int, shape (count,)
        Indices into `fitness`.
    """
    total = np.sum(fitness, dtype=float)
    return rng.choice(len(fitness), count, p=np.asarray(fitness, float) / total if total else None)


def apply_crossover(
    first_parents: Array, second_parents: Array, probability: float, rng: Generator
) -> Array:
    """Apply single-point crossover to each pair of parents.

    Parameters
    ----------
    first_parents, second_parents : ndarray, shape (pair_count, gene_count)
        The sources of the genes before and after the crossover point.
    probability : float
        The probability that a pair is crossed; otherwise the child is a copy of the first parent.
    rng : numpy.random.Generator

    Returns
    -------
    ndarray, shape (pair_count, gene_count)
    """
    count, gene_count = first_parents.shape
    crossover_points: Array = rng.integers(1, max(2, gene_count), size=(count,))
    crossover_points[rng.random(count) >= probability] = gene_count
    return np.where(
        np.arange(gene_count) < crossover_points[:, None], first_parents, second_parents
    )


def mutate_reals(population: Array, probability: float, sigma: float, rng: Generator) -> Array:
    """Add Gaussian noise to randomly selected genes.

    Parameters
    ----------
    population : ndarray of float, shape (N, genes)
    probability : float
        Of mutation, for each gene independently.
    sigma : float
        The standard deviation of the noise.
    rng : Generator

    Returns
    -------
    ndarray, shape (N, genes)
        A copy, with every gene clipped to [0, 1].
    """
    mutated = population.copy()
    is_mutated = rng.random(population.shape) < probability
    mutated[is_mutated] += rng.normal(0, sigma, np.count_nonzero(is_mutated))
    return mutated.clip(0, 1)


def mutate_bits(population: Array, probability: float, rng: Generator) -> Array:
    """Flip randomly selected genes (Jafari & Jarvis 2005, §3.1).

    Parameters
    ----------
    population : ndarray of bool, shape (N, genes)
    probability : float
        Of a flip, for each gene independently.
    rng : Generator

    Returns
    -------
    ndarray of bool, shape (N, genes)
    """
    return population ^ (rng.random(population.shape) < probability)


def create_next_generation(
    population: Array,
    fitness: Array,
    rng: Generator,
    *,
    crossover_probability: float,
    mutate: Callable[[Array], Array],
    elite_count: int = 1,
    parent_count: int | None = None,
    by_rank: bool = False,
) -> Array:
    """Create the next generation by elitism, selection, crossover and mutation.

    Parameters
    ----------
    population : ndarray, shape (size, gene_count)
    fitness : ndarray, shape (size,)
        Non-negative, unless `by_rank`.
    rng : numpy.random.Generator
    crossover_probability : float
        The probability that a pair of parents is crossed.
    mutate : callable
        Maps an array of children to their mutated genotypes.
    elite_count : int
        The number of best genotypes that are copied unchanged.
    parent_count : int, optional
        Only this many of the best genotypes reproduce; by default all do.
    by_rank : bool
        Select in proportion to rank among the parents (1 for the worst) instead of fitness. Rank is
        invariant to the offset and scale of the fitness.

    Returns
    -------
    ndarray, shape (size, gene_count)
        The elites, best first, followed by the children.
    """
    parent_indices = select_fittest(fitness, parent_count or len(population))
    weights = np.arange(len(parent_indices), 0, -1) if by_rank else fitness[parent_indices]
    first_parents, second_parents = (
        population[parent_indices[select_by_roulette(weights, len(population) - elite_count, rng)]]
        for _ in range(2)
    )
    children = mutate(apply_crossover(first_parents, second_parents, crossover_probability, rng))
    return np.concatenate([population[select_fittest(fitness, elite_count)], children])
