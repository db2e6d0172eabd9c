from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from avision_ros.errors import UserError
from avision_ros.retina import Retina


def test_a_field_is_the_gaussian_that_the_paper_describes(retina, noise):
    vector = retina.sample(noise, (130.25, 99.5))
    for node in range(0, len(retina), 97):
        spacing = max(1, retina.tessellation.spacing[node] * 84)
        centre = np.rint(32 * (retina.points[node] + (130.25, 99.5))) / 32
        width = int(np.ceil(2.4 * spacing))
        x, y = (np.floor(centre - width / 2 + 1).astype(int) + np.arange(width)[:, None]).T
        squares = (x - centre[0]) ** 2 + (y[:, None] - centre[1]) ** 2
        weights = np.exp(-squares / (2 * (spacing / 2) ** 2))
        expected = np.tensordot(weights / weights.sum(), noise[np.ix_(y, x)], 2)
        np.testing.assert_allclose(vector[node], expected, atol=1.5)  # sigmas are tabulated


@pytest.mark.parametrize("field", [40, 168, 501])
def test_the_kernels_equal_sparse_products(retina, field):
    retina = replace(retina, field=field, overlap=field == 40)
    image = np.random.default_rng(0).integers(0, 256, (560, 570, 3), np.uint8)
    vector = retina.sample(image, (280.4, 277.9))
    weights = retina.fields.gaussians.to_sparse_matrix(image.shape, (280.4, 277.9))
    np.testing.assert_allclose(vector, weights @ image.reshape(-1, 3), atol=1e-3)
    for renderer in (retina.cortex, retina.backprojector):
        expected = renderer.to_sparse_matrix() @ vector
        np.testing.assert_allclose(
            renderer.render_vector(vector).reshape(-1, 3), expected, atol=0.501
        )


@pytest.mark.parametrize("fixation", [(120, 120), (120.5, 119.25), (117.87, 123.31)])
def test_a_ramp_gives_each_node_its_own_position(retina, fixation):
    y, x = np.indices((240, 240), np.uint8)
    errors = retina.sample(np.dstack([x, y, x]), fixation)[:, :2] - retina.points - fixation
    assert np.abs(errors).max() < 0.1
    assert np.abs(errors.mean(axis=0)).max() < 0.02


@given(st.integers(1, 120), st.integers(1, 120), st.floats(-0.5, 1.5), st.floats(-0.5, 1.5))
def test_border_fields_are_renormalised(retina, height, width, x_fraction, y_fraction):
    image, (x, y) = (
        np.full((height, width, 3), 200, np.uint8),
        (x_fraction * width, y_fraction * height),
    )
    vector = retina.sample(image, (x, y))
    assert set(np.unique(vector.round(2))) <= {0, 200}
    rows, columns = np.indices((height, width))
    in_view = np.hypot(columns - x, rows - y) < 81
    assert (retina.in_frame(vector, (x, y), image.shape)[in_view] == 200).all()


def test_interior_nodes_are_independent_of_the_border(retina, noise):
    cropped = retina.sample(noise[90:, 120:], (10.5, 10))
    inside = (retina.points > -4).all(axis=1)
    np.testing.assert_allclose(
        cropped[inside], retina.sample(noise, (130.5, 100))[inside], atol=1e-3
    )
    assert not cropped[(retina.points < -18).any(axis=1)].any()


def test_grey_float_and_strided_images_agree_with_colour(retina, noise):
    colour = retina.sample(noise, (100, 90))
    grey = retina.sample(noise[..., 1], (100, 90))
    np.testing.assert_allclose(grey, colour[:, 1], atol=1e-3)
    np.testing.assert_allclose(retina.sample(noise / 255, (100, 90)), colour / 255, atol=1e-5)
    np.testing.assert_allclose(retina.sample(noise[..., ::-1], (100, 90)), colour[:, ::-1], 1e-5)
    assert np.array_equal(retina.cortical(grey), retina.cortical(np.tile(grey, (3, 1)).T)[..., 0])


@pytest.mark.parametrize("fixation", [(160, 120), (30.5, 200.25), np.uint8([60, 50])])
def test_the_back_projection_aligns_with_the_image(retina, scene, fixation):
    vector = retina.sample(scene, fixation)
    near = np.hypot(*(np.indices((240, 320)).T - fixation[::-1]).T) < 25
    errors = cv2.absdiff(retina.in_frame(vector, fixation, scene.shape), scene)
    assert errors[near].mean() < 1
    errors = cv2.absdiff(retina.backproject(vector), retina.mask_image(scene, fixation))
    assert errors[64:104, 64:104].mean() < 1


@pytest.mark.parametrize("name", ["4k", "50k"])
@pytest.mark.parametrize(("mapping", "alpha"), [("polar", 0.18), ("log_polar", 0.02)])
def test_the_cortex_has_two_halves_and_no_holes(name, mapping, alpha):
    retina = Retina.standard(name, mapping=mapping, alpha=alpha)
    cortical = retina.cortical(np.where(retina.points[:, 0] < 0, 100, 200))
    assert cortical.size == pytest.approx(retina.cortex_pixels, rel=0.02)
    positions = retina.to_retina(np.argwhere(np.ones_like(cortical))[:, ::-1]) / (retina.field / 2)
    side = np.sign(np.indices(cortical.shape)[1].ravel() - (cortical.shape[1] - 1) / 2)
    in_hemifield = (np.hypot(*positions.T) < 1) & (positions[:, 0] * side > 0)
    assert cortical.ravel()[in_hemifield].min() >= 100
    assert cortical[len(cortical) // 2, [10, -10]].tolist() == [100, 200]


@pytest.mark.parametrize("mapping", ["polar", "log_polar"])
def test_a_point_of_the_cortex_maps_back_to_the_image(retina, mapping):
    retina = replace(retina, mapping=mapping)
    image = cv2.circle(np.zeros((200, 200), np.uint8), (70, 120), 2, 255, -1)
    brightest = cv2.minMaxLoc(retina.cortical(retina.sample(image, (100, 100))))[3]
    np.testing.assert_allclose(retina.to_retina(np.array([brightest]))[0], (-30, 20), atol=1.5)


def test_overlapping_hemifields_both_show_the_meridian(retina):
    retina = replace(retina, mapping="log_polar", alpha=0.4, overlap=True)
    spot = 255 * (np.hypot(*(retina.points - (0, 50)).T) < 8)
    left, right = np.hsplit(retina.cortical(spot)[:, : retina.cortex.shape[1] // 2 * 2], 2)
    without_overlap = replace(retina, overlap=False).cortical(spot)
    assert left.sum() == pytest.approx(right.sum(), rel=0.1)
    assert left.sum() > 0.9 * without_overlap.sum()
    assert retina.cortical(np.full(len(retina), 255))[retina.cortex.mask].min() == 255


def test_log_polar_maps_rotation_and_scale_to_translation(retina):
    retina = replace(retina, mapping="log_polar", alpha=0.01)

    def locate_peak(spot):
        distances = np.abs(retina.points @ (1, 1j) - spot) / abs(spot)
        cortical = retina.cortical(255 * np.exp(-((distances / 0.15) ** 2)))
        return np.array(cv2.minMaxLoc(cortical)[3])

    shifts = [locate_peak(spot * 1.4 * np.exp(0.5j)) - locate_peak(spot) for spot in (20, 45 - 25j)]
    np.testing.assert_allclose(shifts[0], shifts[1], atol=2)
    assert shifts[0].min() > 5


def test_the_back_projection_has_no_holes_at_any_size(retina):
    for shape in [(9, 20), (97, 300), (700, 611)]:
        fitted = retina.fitted(shape)
        backprojection = fitted.backproject(np.full(len(retina), 255))
        assert backprojection.shape == (min(shape),) * 2
        radii = np.hypot(*(np.indices(backprojection.shape) - min(shape) // 2))
        assert (backprojection[radii < 0.49 * min(shape)] == 255).all()


def test_data_reduction_matches_the_published_values(retina):
    assert retina.data_reduction == pytest.approx(7, rel=0.05)
    assert Retina.standard("50k").data_reduction == pytest.approx(16.7, rel=0.05)


def test_invalid_input_raises_user_error(retina, noise):
    calls = [
        lambda: retina.sample(noise, (np.nan, 0)),
        lambda: retina.sample(noise, (1e12, 0)),
        lambda: retina.sample(None, (0, 0)),
        lambda: retina.sample(noise[:0], (0, 0)),
        lambda: retina.sample(np.zeros((9, 9, 4), np.uint8), (0, 0)),
        lambda: retina.sample(np.full((9, 9), np.inf), (0, 0)),
        lambda: retina.cortical(np.zeros((50_000, 3))),
        lambda: replace(retina, field=10**6),
        lambda: replace(retina, mapping="flat"),
    ]
    for call in calls:
        with pytest.raises(UserError):
            call()
