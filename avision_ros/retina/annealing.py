"""Clippingdale and Wilson's self-similar neural network, which arranges a retina's nodes.

Each iteration makes a dilated, translated and rotated copy of the nodes, and moves every node
towards the copies for which it is the nearest. Translation makes the fovea uniform, and dilation
reduces the density of the periphery.
"""

from collections.abc import Iterator

import numpy as np
from numba import njit
from scipy.spatial import KDTree

from avision_ros.jit import compile_kernel
from avision_ros.records import Array
from avision_ros.visualization.progress import show_progress

MAX_DILATION = 8.0
INITIAL_RATE, FINAL_RATE = 0.1, 0.0005
CELLS_PER_NODE = 3


def anneal_nodes(node_count: int, fovea: float, iteration_count: int, seed: int) -> Array:
    """Return `node_count` positions in the unit disc, as complex numbers."""
    rng = np.random.default_rng(seed)
    points = rng.random(node_count) * np.exp(2j * np.pi * rng.random(node_count))
    nearest_nodes = build_nearest_node_grid(points)
    for gain, shift, rate in show_progress(
        generate_schedule(fovea, iteration_count, rng), "Annealing", iteration_count
    ):
        update_nodes(points, points * gain + shift, rate, nearest_nodes)
    return points


def generate_schedule(
    fovea: float, iteration_count: int, rng: np.random.Generator
) -> Iterator[tuple[complex, complex, float]]:
    """Generate the random transforms and learning rates of an annealing run.

    Parameters
    ----------
    fovea : float
        The maximum shift, as a fraction of the retina's radius.
    iteration_count : int
    rng : Generator

    Returns
    -------
    iterator of (complex, complex, float)
        Each iteration's gain (dilation and rotation), shift and learning rate.
    """
    rotations, directions = np.exp(2j * np.pi * rng.random((2, iteration_count)))
    gains = rotations * MAX_DILATION ** rng.uniform(-1, 1, iteration_count)
    shifts = directions * rng.uniform(0, fovea, iteration_count)
    rates = np.interp(np.linspace(0, 1, iteration_count), [0.25, 1], [INITIAL_RATE, FINAL_RATE])
    return zip(gains, shifts, rates, strict=True)


def build_nearest_node_grid(points: Array) -> Array:
    """Return a square grid over the disc with the index of the node nearest to each cell centre."""
    side = int(np.sqrt(CELLS_PER_NODE * len(points)))
    centres = (np.arange(side) + 0.5) * 2 / side - 1
    tree = KDTree(np.column_stack([points.real, points.imag]))
    return tree.query(np.dstack(np.meshgrid(centres, centres)))[1].astype(np.uint32)


@compile_kernel()
def update_nodes(points: Array, copies: Array, rate: float, nearest_nodes: Array) -> None:
    """Move each node in place towards the `copies` inside the disc for which it is the nearest.

    The search is exact. `nearest_nodes` caches each cell's last result, which bounds the search
    radius.
    """
    side = len(nearest_nodes)
    starts, members = _sort_by_cell(points, side)
    sorted_points = points[members]
    updates = np.zeros_like(points)
    for index in members:  # Cell order, for cache locality.
        copy = copies[index]
        if _compute_squared_norm(copy) > 1:
            continue
        cell_index = _get_cell_index(copy.imag, side), _get_cell_index(copy.real, side)
        nearest = nearest_nodes[cell_index]
        min_distance = _compute_squared_norm(points[nearest] - copy)
        search_radius = np.sqrt(min_distance)
        left, right = (
            _get_cell_index(copy.real - search_radius, side),
            _get_cell_index(copy.real + search_radius, side),
        )
        for row in range(
            _get_cell_index(copy.imag - search_radius, side),
            _get_cell_index(copy.imag + search_radius, side) + 1,
        ):
            for candidate in range(starts[row * side + left], starts[row * side + right + 1]):
                distance = _compute_squared_norm(sorted_points[candidate] - copy)
                nearest = members[candidate] if distance < min_distance else nearest
                min_distance = min(min_distance, distance)
        nearest_nodes[cell_index] = nearest
        updates[nearest] += copy - points[nearest]
    points += rate * updates


@compile_kernel()
def _sort_by_cell(points: Array, side: int) -> tuple[Array, Array]:
    """Counting sort: cell c contains the nodes `members[starts[c] : starts[c + 1]]`."""
    cells = np.empty(len(points), np.uint32)
    starts = np.zeros(side * side + 1, np.uint32)
    for index, point in enumerate(points):
        cells[index] = _get_cell_index(point.imag, side) * side + _get_cell_index(point.real, side)
        starts[cells[index]] += 1
    for cell in range(side * side):
        starts[cell + 1] += starts[cell]
    members = np.empty(len(points), np.uint32)
    for index, cell_index in enumerate(cells):
        starts[cell_index] -= 1
        members[starts[cell_index]] = index
    return starts, members


@njit(inline="always")
def _get_cell_index(coordinate: float, side: int) -> int:
    return min(max(int((coordinate + 1) * 0.5 * side), 0), side - 1)


@njit(inline="always")
def _compute_squared_norm(offset: complex) -> float:
    return offset.real * offset.real + offset.imag * offset.imag
