"""The metrics are correct on known cases, and the default preset meets its targets."""

import cv2
import numpy as np
import pytest

from avision_ros.attention import Nlook, NlookSettings
from avision_ros.experiments.attention import comparison, repeatability, stimuli
from avision_ros.experiments.attention.accuracy import extract_mask_targets
from avision_ros.experiments.attention.baselines import Nvt, Safe, SiftKeypoints
from avision_ros.experiments.attention.datasets import find_dataset_images, read_samples
from avision_ros.experiments.attention.first_fixation import (
    is_first_fixation_in_box,
    is_first_fixation_in_mask,
)
from avision_ros.experiments.attention.human_gaze import compute_nss_and_auc
from avision_ros.io.datasets import read_boxes
from avision_ros.io.images import read_image
from avision_ros.records import Fixation


class ConstantModel:
    """Returns the same fixations for every image."""

    def __init__(self, *positions):
        self.positions = positions

    def fixations(self, _image, count):
        return [Fixation(x, y, 5.0, 1.0) for x, y in self.positions[:count]]


def test_each_transform_moves_points_as_it_moves_pixels():
    canvas = np.full((416, 416, 3), stimuli.GREY, np.uint8)
    cv2.circle(canvas, (150, 260), 5, (255, 255, 255), cv2.FILLED)
    transforms = stimuli.create_paper_transforms()
    assert len(transforms) == 25
    for transform in transforms:
        spot = cv2.moments(transform.warp_image(canvas)[..., 0] - float(stimuli.GREY))
        centroid = spot["m10"] / spot["m00"], spot["m01"] / spot["m00"]
        assert transform.transform_points(np.array([150, 260])) == pytest.approx(centroid, abs=0.2)


def test_drift_includes_gross_errors_and_no_fixations_give_maximum_error():
    shifts = [t for t in stimuli.create_paper_transforms() if t.name.startswith("vertical shift")]
    canvas = np.zeros((416, 416, 3), np.uint8)
    errors = repeatability.measure_transform_errors(
        ConstantModel((100, 100), (300, 100)), canvas, shifts
    )
    np.testing.assert_allclose(errors, [[0, 1], [0, 4], [0, 9], [0, 16], [100, 27]])
    assert (
        repeatability.measure_transform_errors(ConstantModel(), canvas, shifts)[:, 0] == 100
    ).all()


def test_spacing_is_the_distance_to_the_nearest_other_fixation():
    assert repeatability.compute_spacings(np.array([[0, 0], [3, 4], [3, 24]])).tolist() == [
        5,
        5,
        20,
    ]


def test_off_centre_placement_keeps_the_mask_aligned():
    mask = np.zeros((90, 120), bool)
    mask[40:50, 50:70] = True
    placements = list(
        stimuli.generate_off_centre_placements(np.dstack([mask * np.uint8(255)] * 3), mask)
    )
    assert len({placed.argmax() for _, placed in placements}) == 4
    assert all(np.array_equal(canvas[..., 0] == 255, placed) for canvas, placed in placements)


def test_mask_targets_are_centroids_and_radii_of_large_components():
    mask = cv2.circle(np.zeros((100, 100), np.uint8), (40, 60), 20, (1,), cv2.FILLED)
    mask[2, 2] = 1
    np.testing.assert_allclose(extract_mask_targets(mask), [[40, 60, 20]], atol=0.1)


def test_a_box_is_padded_by_four_pixels():
    box = (10, 10, 20, 20)
    assert is_first_fixation_in_box(ConstantModel((6, 34)), None, box)
    assert not is_first_fixation_in_box(ConstantModel((5.9, 20)), None, box)
    assert not is_first_fixation_in_box(ConstantModel(), None, box)


def test_nss_and_auc_of_a_perfect_and_a_uniform_map():
    saliency = np.zeros((10, 10), np.float32)
    assert compute_nss_and_auc(saliency, np.array([[7, 2]])) == (0, 0.5)
    saliency[2, 7] = 1
    assert compute_nss_and_auc(saliency, np.array([[7, 2]])) == pytest.approx((np.sqrt(99), 0.995))


def test_only_a_real_difference_is_significant():
    scores = np.random.default_rng(0).random((20, 3))
    worse, same = comparison.compute_significance(
        "x", {"NLOOK": scores, "A": scores + 1, "B": scores}
    )
    assert (worse["Difference"], same["p"]) == pytest.approx((-1, 1))
    assert worse["p"] < 0.001
    assert comparison.apply_holm_correction(np.array([0.04, 0.01, 0.03])) == pytest.approx(
        [0.06, 0.03, 0.06]
    )


@pytest.mark.parametrize("model", [Nvt(), Safe(), SiftKeypoints()])
def test_each_baseline_fixates_a_disc_and_nothing_in_a_uniform_image(model):
    image = np.full((240, 320, 3), 100, np.uint8)
    assert model.fixations(image, 5) == []
    cv2.circle(image, (200, 100), 18, (60, 230, 255), cv2.FILLED)
    first = model.fixations(image, 5)[0]
    assert np.hypot(first.x - 200, first.y - 100) < 18


def test_the_default_meets_the_targets_on_circles():
    rng = np.random.default_rng(7)
    errors = [
        comparison.compute_nearest_errors(
            circles, comparison.compute_fixation_array(Nlook(), image, 15), image
        )
        for image, circles in (stimuli.generate_circle_image(rng) for _ in range(30))
    ]
    drift, radius_error = np.mean(errors, axis=(0, 2))
    assert drift <= 2
    assert radius_error <= 1


def measure_circle_errors(model):
    rng = np.random.default_rng(7)
    errors = [
        comparison.compute_nearest_errors(
            circles, comparison.compute_fixation_array(model, image, 15), image
        )
        for image, circles in (stimuli.generate_circle_image(rng) for _ in range(15))
    ]
    return np.mean(errors, axis=(0, 2))


def test_the_paper_preset_reaches_the_published_accuracy_on_circles():
    drift, radius_error = measure_circle_errors(Nlook(NlookSettings.preset("paper")))
    assert drift <= 10
    assert radius_error <= 3


def test_normalising_each_level_moves_fixations_off_the_circle_centres():
    settings = NlookSettings.preset("paper", normalisation="level")
    assert measure_circle_errors(Nlook(settings))[0] > 20


def test_the_paper_preset_reaches_the_published_spacing(data):
    model = Nlook(NlookSettings.preset("paper"))
    canvases = [
        stimuli.centre_on_canvas(sample.image)
        for sample in read_samples(find_dataset_images(data), 20)
    ]
    assert (
        np.mean(
            [
                repeatability.compute_spacings(comparison.compute_fixation_array(model, f, 10))
                for f in canvases
            ]
        )
        >= 40
    )


def test_the_default_meets_the_targets_on_natural_images(data):
    samples, model = read_samples(find_dataset_images(data), 100), Nlook()
    placed = [
        pair
        for sample in samples
        for pair in stimuli.generate_off_centre_placements(sample.image, sample.mask)
    ]
    assert np.mean([is_first_fixation_in_mask(model, *pair) for pair in placed]) >= 0.75
    canvases = [stimuli.centre_on_canvas(sample.image) for sample in samples]
    transforms = stimuli.create_paper_transforms()
    errors = [
        repeatability.measure_transform_errors(model, canvas, transforms) for canvas in canvases
    ]
    gross_error, drift = np.mean(errors, axis=(0, 1))
    assert gross_error <= 2.5
    assert drift <= 2
    assert (
        np.mean(
            [
                repeatability.compute_spacings(comparison.compute_fixation_array(model, f, 10))
                for f in canvases
            ]
        )
        >= 35
    )


def test_the_default_finds_the_object_on_an_icubs_table(data):
    boxes = read_boxes(data / "icub_tabletop" / "boxes.csv").items()
    hits = [
        is_first_fixation_in_box(Nlook(), read_image(f), box)
        for f, box in boxes
        if "test" in f.parts[-3:]
    ]
    assert np.mean(hits) >= 0.99
