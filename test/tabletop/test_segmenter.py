import math

import cv2
import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.tabletop import Segment, Segmenter, SegmenterSettings, get_vector_length
from avision_ros.tabletop.augmentation import perturb_illumination
from avision_ros.tabletop.features import FEATURE_NAMES
from avision_ros.tabletop.segmenter_tuning import (
    compute_ious,
    compute_mask_iou,
    find_mask_pairs,
    read_masked_image,
)

PINK = (170, 60, 230)
ELLIPSE = (90, 80, 50, 15, 30, PINK)
CIRCLE = (230, 160, 20, 20, 0, (20, 230, 240))


@pytest.mark.parametrize(
    "colour", [(150, 120, 90), (235, 235, 235), (120, 120, 120), (20, 25, 20), (70, 115, 160)]
)
def test_segmentation_excludes_shadows_for_any_table_colour(draw_table, colour):
    image, mask = draw_table(ELLIPSE, CIRCLE, colour=colour)
    segmentation = Segmenter().segment_image(image)
    assert len(segmentation.segments) == 2
    assert compute_mask_iou(segmentation.regions > 0, mask) > 0.93


@pytest.mark.parametrize("grey", [25, 190])
def test_achromatic_object_is_segmented_by_edges(draw_table, grey):
    image, mask = draw_table((150, 120, 40, 25, 0, (grey,) * 3), colour=(120, 120, 120))
    assert compute_mask_iou(Segmenter().segment_image(image).regions > 0, mask) > 0.85


@pytest.mark.parametrize("scale", [1, 4])
def test_geometry_is_in_input_image_coordinates(draw_table, scale):
    image = cv2.resize(draw_table(ELLIPSE)[0], None, fx=scale, fy=scale)
    (segment,) = Segmenter().segments(image)
    assert np.add(segment.centroid, 0.5) / scale == pytest.approx((90.5, 80.5), abs=1)
    assert segment.angle == pytest.approx(math.radians(30), abs=0.03)
    assert segment.width / scale == pytest.approx(31, abs=2.5)
    assert segment.inscribed_circle[2] / scale == pytest.approx(15.5, abs=1.5)
    assert np.ptp(segment.hull_points, axis=0) == pytest.approx(segment.box[2:], abs=2 * scale)
    assert not segment.cut


def test_paper_features_match_analytic_ellipse(draw_table):
    (segment,) = Segmenter(SegmenterSettings.preset("paper")).segments(draw_table(ELLIPSE)[0])
    ratio, area = 50.5 / 15.5, math.pi * 50.5 * 15.5
    invariants = np.array([ratio + 1 / ratio, ratio - 1 / ratio]) / (4 * math.pi)
    expected = [*invariants, *np.divide(PINK[::-1], 255), area / 76800, 228 / math.sqrt(76800)]
    assert segment.features == pytest.approx(expected, rel=0.07)
    rich = Segmenter().segments(draw_table(ELLIPSE)[0])[0].features
    assert len(rich) == len(FEATURE_NAMES["rich"])
    assert np.array_equal(rich[:7], segment.features)


def test_feature_augmentation_matches_image_gain(draw_table, monkeypatch):
    monkeypatch.setattr("avision_ros.tabletop.augmentation._GLARE_STD_FACTOR", 0)
    image = draw_table((90, 80, 50, 15, 30, (120, 60, 170)))[0]
    before = Segmenter().segments(image)[0].features
    (predicted,) = perturb_illumination(before[None], np.random.default_rng(1), gain_std=0.1)
    gains = predicted[2:5] / before[2:5]
    after = Segmenter().segments((image * gains[::-1]).clip(0, 255).astype(np.uint8))[0].features
    colours = slice(FEATURE_NAMES["rich"].index("luma_low"), FEATURE_NAMES["rich"].index("texture"))
    assert abs(after - before)[colours].max() > 0.03
    assert predicted[colours] == pytest.approx(after[colours], abs=0.01)


def test_augmentation_varies_shading_and_preserves_shape():
    image = np.full((120, 160, 3), (150, 120, 90), np.uint8)
    image[40:80, 50:110] = np.linspace(0.6, 1, 60)[:, None] * (40, 200, 230)
    before = Segmenter().segments(image)[0].features
    copies = perturb_illumination(
        np.tile(before, (200, 1)), np.random.default_rng(0), gain_std=0.06
    )
    low, high = map(FEATURE_NAMES["rich"].index, ("luma_low", "luma_high"))
    assert np.std(np.log(copies[:, high] - copies[:, low])) > 0.3
    assert (copies[:, 5:low] == before[5:low]).all()


def test_thin_ridge_is_included_in_segment(draw_table):
    image, _ = draw_table((100, 120, 12, 7, 0, (205, 200, 200)))
    image[119:121, 110:150] = (205, 200, 200)
    (spoon,) = Segmenter().segments(image)
    assert spoon.box[0] + spoon.box[2] == pytest.approx(150, abs=2)


def test_wall_is_excluded_and_truncated_object_is_flagged(draw_table):
    image, _ = draw_table((312, 170, 25, 25, 0, PINK), (100, 180, 18, 18, 0, PINK))
    image[:110] = 165
    segmentation = Segmenter().segment_image(image)
    assert sorted(segment.cut for segment in segmentation.segments) == [False, True]
    assert segmentation.segments[segmentation.main_index].centroid == pytest.approx(
        (100, 180), abs=1
    )


def test_nested_object_is_separate_segment(draw_table):
    image, _ = draw_table((160, 120, 12, 12, 0, PINK))
    cv2.circle(image, (160, 120), 60, (20, 230, 240), 12)
    ring, disc = Segmenter().segments(image)
    assert disc.box[2] < 30 < 120 < ring.box[2]
    assert ring.inscribed_circle[2] < 9


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 900, 3), (5, 4), (240, 320, 3)])
def test_blank_and_noise_images_give_valid_segments(shape):
    assert Segmenter().segments(np.zeros(shape, np.uint8)) == []
    noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    segments = Segmenter(SegmenterSettings(least_area=0, most_segments=5)).segments(noise)
    assert len(segments) <= 5
    assert all(np.isfinite(segment.vector).all() for segment in segments)


def test_float_image_raises_user_error():
    with pytest.raises(UserError, match="uint8"):
        Segmenter().segments(np.zeros((8, 8, 3)))


def test_segment_vector_round_trip(draw_table):
    (segment,) = Segmenter().segments(draw_table(ELLIPSE)[0])
    assert segment.vector.shape == (get_vector_length("rich"),)
    decoded = Segment.from_vector(segment.box, segment.vector)
    for name, value in vars(segment).items():
        assert getattr(decoded, name) == pytest.approx(value, abs=1e-4)
    with pytest.raises(UserError, match="not a segment"):
        Segment.from_vector(segment.box, segment.vector[1:])


def test_mask_iou_on_eth80(data):
    pairs = find_mask_pairs(data / "eth80/train", data / "eth80/masks")[::25]
    assert (
        np.mean(compute_ious(SegmenterSettings(), [read_masked_image(*pair) for pair in pairs]))
        > 0.95
    )


def test_max_image_side_sets_working_resolution(draw_table):
    image, mask = draw_table((600, 400, 7, 7, 0, PINK), size=(1280, 960))
    for max_side, expected_shape in ((640, (480, 640)), (1280, (960, 1280))):
        settings = SegmenterSettings(max_image_side=max_side, least_area=0)
        assert Segmenter(settings).segment_image(image).regions.shape == expected_shape
        assert compute_ious(settings, [(image, mask)])[0] > 0.5
