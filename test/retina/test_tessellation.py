import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.retina import Retina, Tessellation
from avision_ros.retina.annealing import build_nearest_node_grid, generate_schedule, update_nodes


def test_an_iteration_equals_brute_force_search():
    rng = np.random.default_rng(1)
    points = rng.random(400) * np.exp(2j * np.pi * rng.random(400))
    nearest_nodes = build_nearest_node_grid(points)
    for gain, shift, rate in generate_schedule(0.1, 60, rng):
        copies = points * gain + shift
        inside = copies[np.abs(copies) <= 1]
        nearest = np.abs(inside[:, None] - points).argmin(axis=1)
        expected = points.copy()
        np.add.at(expected, nearest, rate * (inside - points[nearest]))
        update_nodes(points, copies, rate, nearest_nodes)
        np.testing.assert_allclose(points, expected, atol=1e-12)


def test_generation_is_deterministic_for_a_seed():
    first, repeated, other = (Tessellation.generate(100, 0.1, 200, seed) for seed in (0, 0, 1))
    assert first.fingerprint == repeated.fingerprint != other.fingerprint


def test_a_wider_fovea_increases_foveal_spacing():
    narrow, wide = (Tessellation.generate(500, fovea, 2000) for fovea in (0.05, 0.5))
    assert wide.spacing[:25].mean() > 1.3 * narrow.spacing[:25].mean()
    assert (
        max(narrow.compute_unevenness(), wide.compute_unevenness()) < 0.12
    )  # random points give over 0.3


@pytest.mark.parametrize(("name", "node_count"), [("4k", 4196), ("50k", 50_000)])
def test_standard_tessellations_are_even_and_foveated(name, node_count):
    tessellation = Tessellation.load(name)
    radii = np.hypot(*tessellation.points.T)
    assert (len(tessellation), tessellation.name) == (node_count, name)
    assert np.diff(radii).min() > -1e-6
    assert 0.97 < radii.max() < 1
    assert tessellation.compute_unevenness() < 0.06
    assert tessellation.spacing[radii > 0.8].mean() > 3 * tessellation.spacing[radii < 0.05].mean()


def test_a_retina_from_a_file_has_one_pixel_foveal_spacing(tmp_path):
    Tessellation.generate(500, iterations=1000).save(tmp_path / "eye.npz")
    retina = Retina.standard(tmp_path / "eye.npz")
    assert retina.tessellation.spacing[:25].mean() * retina.field / 2 == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    "arguments", [(3,), (10**7,), (100, 0), (100, float("nan")), (100, 0.1, 0), (100, 0.1, 200, -1)]
)
def test_out_of_range_arguments_raise_user_error(arguments):
    with pytest.raises(UserError):
        Tessellation.generate(*arguments)


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(UserError, match="4k or 50k"):
        Tessellation.load("5k")
