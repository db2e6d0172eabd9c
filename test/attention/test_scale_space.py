"""The compiled filters agree with OpenCV, and octave coordinates map to the input plane."""

import cv2
import numpy as np
import pytest

from avision_ros.attention import NlookSettings
from avision_ros.attention.compactness import compute_colour_compactness
from avision_ros.attention.features import compute_gabor_energies
from avision_ros.attention.filters import blur_plane, downsample_bgr
from avision_ros.attention.scale_space import (
    compute_level_radii,
    generate_gaussian_octaves,
    sample_jet,
    sum_levels,
)

PAPER = NlookSettings.preset("paper")


@pytest.mark.parametrize("shape", [(40, 53), (3, 2)])
@pytest.mark.parametrize("sigma", [0.8, 1.9, 5.0])
def test_blur_agrees_with_opencv(shape, sigma):
    plane = np.random.default_rng(0).random(shape, np.float32)
    expected = cv2.GaussianBlur(plane, (0, 0), sigma, borderType=cv2.BORDER_REPLICATE)
    np.testing.assert_allclose(blur_plane(plane, sigma), expected, atol=1e-3)


@pytest.mark.parametrize("shape", [(20, 30), (21, 31)])
def test_downsampling_agrees_with_opencv(shape):
    image = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    taps = np.array([1, 3, 3, 1]) / 8
    smooth = cv2.sepFilter2D(
        image, cv2.CV_32F, taps, taps, anchor=(1, 1), borderType=cv2.BORDER_REPLICATE
    )
    planes = downsample_bgr(image.reshape(len(image), -1))
    np.testing.assert_allclose(planes.transpose(1, 2, 0), smooth[::2, ::2], atol=1e-3)


@pytest.mark.parametrize(("shape", "count"), [((240, 320), 5), ((416, 416), 6)])
def test_the_paper_preset_has_the_octaves_and_blurs_of_the_paper(shape, count):
    space = list(generate_gaussian_octaves(np.zeros(shape, np.float32), PAPER))
    assert len(space) == count
    steps = np.sqrt(np.diff(np.square([1.6, *space[-1].sigmas])))
    np.testing.assert_allclose(steps, [1.2263, 1.5450, 1.9466], atol=1e-3)


@pytest.mark.parametrize("margin", [0, 6])
def test_the_impulse_response_has_the_expected_centre_and_sigmas(margin):
    plane = np.zeros((201, 255), np.float32)
    plane[97, 130] = 1
    space = list(generate_gaussian_octaves(plane, PAPER, margin))[:4]
    sigmas = compute_level_radii(space) / np.sqrt(2)
    np.testing.assert_allclose(sample_jet(space, 130, 97), 1 / (2 * np.pi * sigmas**2), rtol=0.1)
    moments = cv2.moments(sum_levels(space, np.ones(len(sigmas), np.float32)))
    centre = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
    assert centre == pytest.approx((130, 97), abs=0.1)


@pytest.mark.parametrize("index", range(4))
def test_each_gabor_filter_responds_to_its_orientation(index):
    rows, columns = np.indices((60, 60))
    angle = np.pi * index / 4
    grating = 100 + 50 * np.cos(columns * np.cos(angle) + rows * np.sin(angle))
    energies = [energy[30, 30] for energy in compute_gabor_energies(grating.astype(np.float32))]
    assert energies[index] > 3 * np.delete(energies, index).max()


def test_a_clustered_colour_is_more_compact_than_a_scattered_one():
    planes = np.full((3, 60, 80), 100, np.float32)
    planes[2, 20:26, 30:36] = 255
    planes[0, 5::10, 10::12] = 255
    compactness = compute_colour_compactness(planes, content_radius=29)
    assert compactness[23, 33] > 0.9
    assert max(compactness[5, 10], compactness[0, 0]) < 0.12
