import colorsys

import numpy as np
import pytest

from avision_ros.recognition.illumination import (
    VALUE_OFFSETS,
    change_gamma,
    change_value,
    create_illumination_copies,
)
from avision_ros.recognition.illumination_normalisation import normalise_illumination


@pytest.mark.parametrize("fraction", VALUE_OFFSETS)
def test_linear_model_shifts_value_and_preserves_hue_and_saturation(fraction):
    pixels = np.random.default_rng(0).integers(0, 256, (1, 200, 3), np.uint8)
    pixels[0, :2] = [[0], [255]]
    hsv = (colorsys.rgb_to_hsv(*pixel) for pixel in pixels[0] / 255)
    expected = [colorsys.hsv_to_rgb(h, s, np.clip(v + fraction, 0, 1)) for h, s, v in hsv]
    assert np.abs(change_value(pixels, fraction)[0] - 255 * np.array(expected)).max() <= 0.51


def test_a_gamma_below_one_darkens():
    greys = np.array([[[0, 64, 255]]], np.uint8)
    assert change_gamma(greys, 0.5).tolist() == [[[0, 16, 255]]]
    assert change_gamma(greys, 2.0).tolist() == [[[0, 128, 255]]]


@pytest.mark.parametrize(
    ("model", "count"), [("none", 1), ("linear", 3), ("non-linear", 3), ("mix", 5), ("posed", 5)]
)
def test_copy_count_matches_paper_and_uniform_image_stays_uniform(model, count):
    copies = create_illumination_copies(np.full((40, 50, 3), 100, np.uint8), model)
    assert len({int(copy[0, 0, 0]) for copy in copies}) == len(copies) == count
    assert all(np.ptp(copy) == 0 for copy in copies)


@pytest.mark.parametrize(
    "change",
    [
        lambda image: change_gamma(image, 0.5),
        lambda image: np.uint8(image * [0.7, 0.85, 1.0]),
        lambda image: np.uint8(image * np.linspace(0.4, 1, 192)[:, None]),
    ],
    ids=["gamma", "cast", "shadow"],
)
def test_normalisation_halves_illumination_difference(change):
    image = np.random.default_rng(0).integers(40, 220, (16, 16, 3), np.uint8)
    image = image.repeat(12, axis=0).repeat(12, axis=1)
    before = np.abs(change(image) - image.astype(float)).mean()
    after = np.abs(
        normalise_illumination(change(image)) - normalise_illumination(image).astype(float)
    ).mean()
    assert after < 0.5 * before


def test_adaptive_denoising_affects_only_noisy_images(monkeypatch):
    clean = np.full((96, 96, 3), 150, np.uint8)
    clean[:, 48:] = 60
    noisy = (clean + np.random.default_rng(0).normal(0, 10, clean.shape)).astype(np.uint8)
    adaptive = normalise_illumination(clean), normalise_illumination(noisy)
    monkeypatch.setattr(
        "avision_ros.recognition.illumination_normalisation._MIN_NOISE_SIGMA", np.inf
    )
    assert np.array_equal(adaptive[0], normalise_illumination(clean))
    steps = [
        np.diff(image[..., 1].astype(int), axis=0).std()
        for image in (adaptive[1], normalise_illumination(noisy))
    ]
    assert steps[0] < steps[1] / 2


def test_normalisation_preserves_saturated_colour_and_black():
    blue, green, red = normalise_illumination(np.full((64, 64, 3), (30, 30, 200), np.uint8))[32, 32]
    assert red > 1.5 * max(blue, green)
    assert not normalise_illumination(np.zeros((64, 64, 3), np.uint8)).any()
