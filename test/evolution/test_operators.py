import numpy as np
import pytest

from avision_ros.evolution import (
    apply_crossover,
    create_next_generation,
    mutate_bits,
    mutate_reals,
    select_by_roulette,
    select_fittest,
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_select_fittest_is_a_stable_descending_sort():
    assert select_fittest(np.array([1, 3, 2, 3]), 3).tolist() == [1, 3, 2]


@pytest.mark.parametrize(
    ("fitness", "expected"), [([0, 1, 3], [0, 0.25, 0.75]), ([0, 0], [0.5, 0.5])]
)
def test_roulette_selection_is_proportional_to_fitness(rng, fitness, expected):
    indices = select_by_roulette(np.array(fitness), 10_000, rng)
    assert np.bincount(indices) / 10_000 == pytest.approx(expected, abs=0.02)


def test_crossover_is_single_point_with_the_given_probability(rng):
    children = apply_crossover(np.zeros((5000, 6)), np.ones((5000, 6)), 0.3, rng)
    assert (np.diff(children) >= 0).all()
    assert not children[:, 0].any()
    assert children[:, -1].mean() == pytest.approx(0.3, abs=0.02)


def test_real_mutation_has_the_given_rate_and_sigma_and_is_clipped(rng):
    population = np.full((200, 200), 0.5)
    change = mutate_reals(population, 0.05, 0.1, rng) - population
    assert (change != 0).mean() == pytest.approx(0.05, abs=0.005)
    assert change[change != 0].std() == pytest.approx(0.1, abs=0.005)
    saturated = mutate_reals(population, 1, 10, rng)
    assert (saturated.min(), saturated.max()) == (0, 1)


def test_bit_mutation_flips_both_ways(rng):
    population = rng.random((200, 200)) < 0.5
    flipped = mutate_bits(population, 0.1, rng) != population
    assert flipped[population].mean() == pytest.approx(0.1, abs=0.01)
    assert flipped[~population].mean() == pytest.approx(0.1, abs=0.01)


def test_the_elite_is_copied_and_only_the_best_are_parents(rng):
    population = np.arange(50.0)[:, None].repeat(3, axis=1)
    offspring = create_next_generation(
        population,
        np.arange(50.0),
        rng,
        crossover_probability=0.5,
        mutate=np.negative,
        parent_count=10,
    )
    assert offspring.shape == population.shape
    assert (offspring[0] == 49).all()
    assert (offspring[1:] <= -40).all()


@pytest.mark.parametrize(
    ("by_rank", "expected"), [(False, [1 / 3] * 3), (True, [1 / 6, 2 / 6, 3 / 6])]
)
def test_rank_selection_separates_nearly_equal_fitness(rng, by_rank, expected):
    population, fitness = np.arange(6000)[:, None], np.zeros(6000)
    fitness[:3] = 0.440, 0.441, 0.442
    children = create_next_generation(
        population,
        fitness,
        rng,
        crossover_probability=0,
        mutate=np.copy,
        parent_count=3,
        by_rank=by_rank,
    )
    assert np.bincount(children.ravel()) / 6000 == pytest.approx(expected, abs=0.03)


def test_generations_solve_one_max(rng):
    population = rng.random((30, 20)) < 0.2
    for _ in range(80):
        population = create_next_generation(
            population,
            population.sum(axis=1),
            rng,
            crossover_probability=0.5,
            mutate=lambda children: mutate_bits(children, 0.03, rng),
            parent_count=10,
        )
    assert population[0].all()
