"""Genetic-algorithm operators. A population is an array with one genotype in each row."""

from avision_ros.evolution.operators import (
    apply_crossover,
    create_next_generation,
    mutate_bits,
    mutate_reals,
    select_by_roulette,
    select_fittest,
)

__all__ = [
    "apply_crossover",
    "create_next_generation",
    "mutate_bits",
    "mutate_reals",
    "select_by_roulette",
    "select_fittest",
]
