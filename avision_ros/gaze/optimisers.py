"""The paper's genetic algorithm and separable CMA-ES, behind an ask-and-tell interface."""

import warnings
from functools import partial

import numpy as np
from numpy.random import Generator

from avision_ros.evolution import create_next_generation, mutate_reals
from avision_ros.records import Array


class GeneticSearch:
    """The GA of section 3.4: one elite, and roulette selection among the `parent_count` best."""

    def __init__(
        self,
        gene_count: int,
        population_size: int,
        parent_count: int,
        mutation_probability: float,
        rng: Generator,
        *,
        crossover_probability: float,
        mutation_sigma: float,
        by_rank: bool,
    ) -> None:
        self._population = rng.random((population_size, gene_count), np.float32)
        self._create_next_generation = partial(
            create_next_generation,
            rng=rng,
            crossover_probability=crossover_probability,
            mutate=partial(
                mutate_reals, probability=mutation_probability, sigma=mutation_sigma, rng=rng
            ),
            parent_count=parent_count,
            by_rank=by_rank,
        )

    def ask(self) -> Array:
        """Return the current population, shape (N, gene_count)."""
        return self._population

    def tell(self, fitness: Array) -> None:
        """Create the next generation from the `fitness` (N,) of the rows of `ask`."""
        self._population = self._create_next_generation(self._population, fitness)

    @property
    def best_genotype(self) -> Array:
        """The last generation's elite."""
        return self._population[0]


class SeparableCma:
    """CMA-ES with a diagonal covariance, whose cost is linear in `gene_count`."""

    def __init__(self, gene_count: int, population_size: int, sigma: float, rng: Generator) -> None:
        with warnings.catch_warnings():  # cma warns on import if matplotlib is missing.
            warnings.simplefilter("ignore")
            import cma

        options = {
            "CMA_diagonal": True,
            "popsize": population_size,
            "randn": lambda *shape: rng.standard_normal(shape),
            "seed": np.nan,  # Does not reseed NumPy's global generator.
            "signals_filename": "",  # Does not read options from the working directory.
            "verbose": -9,
        }
        self._strategy = cma.CMAEvolutionStrategy(np.zeros(gene_count), sigma, options)

    def ask(self) -> Array:
        """Sample a new population, shape (N, gene_count)."""
        self._candidates = self._strategy.ask()
        return np.array(self._candidates)

    def tell(self, fitness: Array) -> None:
        """Update the distribution from the `fitness` (N,) of the last `ask`; higher is better."""
        with warnings.catch_warnings():  # cma warns about long steps that it then clips itself.
            warnings.filterwarnings("ignore", "elements of z2")
            self._strategy.tell(self._candidates, (-fitness).tolist())

    @property
    def best_genotype(self) -> Array:
        """The distribution's mean, which is less affected by trial noise than the best sample."""
        return np.array(self._strategy.mean)
