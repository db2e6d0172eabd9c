import cv2
import numpy as np
import pytest

from avision_ros.attention.regions import centre_on_objects, grow_region, grow_regions
from avision_ros.records import Fixation

RED, GREEN = (30, 30, 220), (40, 180, 40)


def generate_background(size=(240, 320)):
    """Generate a shaded background with Gaussian noise."""
    shade = np.linspace(0.7, 1, size[1])[:, None] * (160, 130, 100)
    return (shade + np.random.default_rng(0).normal(0, 2, (*size, 3))).astype(np.uint8)


def create_fixation(x, y, radius=8):
    return Fixation(x, y, radius, 1.0)


@pytest.mark.parametrize("scale", [1, 4])
def test_a_region_covers_a_two_coloured_bar_from_one_end(scale):
    image = generate_background()
    image[100:116, 80:140], image[100:116, 140:220] = (20, 20, 20), (240, 240, 240)
    image = cv2.resize(image, None, fx=scale, fy=scale)
    region = grow_region(image, create_fixation(88 * scale, 108 * scale, 8 * scale))
    assert region.grown
    assert np.divide(region.box, scale) == pytest.approx((80, 100, 140, 16), abs=4)
    assert np.divide(region.centre, scale) == pytest.approx((149.5, 107.5), abs=1.5)


def test_a_shadow_is_excluded():
    image = generate_background()
    image[100:140, 160:200] = image[100:140, 160:200] * 0.65
    image[100:140, 120:160] = RED
    assert grow_region(image, create_fixation(140, 120)).box == pytest.approx(
        (120, 100, 40, 40), abs=3
    )


def test_a_large_low_contrast_part_is_included():
    image = np.full((240, 320, 3), (150, 160, 170), np.uint8)
    body = [(150, 70), (169, 70), (179, 110), (179, 189), (140, 189), (140, 110)]
    cv2.fillPoly(image, [np.array(body)], (160, 145, 130))
    image[50:70, 150:170] = (200, 30, 0)
    assert grow_region(image, create_fixation(160, 60)).box == pytest.approx(
        (140, 50, 40, 140), abs=3
    )


def test_a_truncated_object_is_segmented():
    image = generate_background()
    image[100:140, :50] = RED
    assert grow_region(image, create_fixation(40, 120)).box == pytest.approx(
        (0, 100, 50, 40), abs=3
    )


def test_adjacent_objects_of_different_colours_are_split():
    image = generate_background()
    cv2.circle(image, (130, 120), 30, RED, cv2.FILLED)
    cv2.circle(image, (186, 120), 30, GREEN, cv2.FILLED)
    left, right = grow_regions(image, [create_fixation(120, 120), create_fixation(195, 120)])
    assert left.centre == pytest.approx((130, 120), abs=4)
    assert right.centre == pytest.approx((186, 120), abs=4)


@pytest.mark.parametrize("clutter", [0, 255])
def test_failed_segmentation_returns_the_fixation_circle(clutter):
    tiles = np.random.default_rng(0).integers(0, clutter + 1, (24, 32, 3), np.uint8)
    region = grow_region(tiles.repeat(10, 0).repeat(10, 1), create_fixation(100, 80, 12))
    assert (region.grown, region.box, region.centre) == (False, (88, 68, 25, 25), (100, 80))


@pytest.mark.parametrize("size", [(1, 1), (2, 900), (5, 4), (240, 320)])
@pytest.mark.parametrize(
    "fixation", [create_fixation(0, 0, 0), create_fixation(-50, 2000), create_fixation(2, 2, 5000)]
)
def test_the_box_is_inside_the_image_and_never_empty(size, fixation):
    x, y, width, height = grow_region(generate_background(size), fixation).box
    assert 0 <= x < x + width <= size[1]
    assert 0 <= y < y + height <= size[0]


def test_fixations_on_one_object_merge_at_its_centre():
    image = generate_background()
    image[100:116, 80:220], image[170:200, 40:70] = RED, GREEN
    centred = centre_on_objects(
        image, [create_fixation(88, 108), create_fixation(55, 185), create_fixation(212, 108)]
    )
    positions = np.array([(fixation.x, fixation.y) for fixation in centred])
    assert positions == pytest.approx(np.array([(149.5, 107.5), (54.5, 184.5)]), abs=1.5)
