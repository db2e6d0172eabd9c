import cv2
import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.gaze import describe
from avision_ros.gaze.descriptors import DESCRIPTOR_LENGTHS, describe_image, describe_windows
from avision_ros.gaze.image_scenes import (
    ImageScene,
    create_fold_scenes,
    create_window,
    letterbox_image,
)
from avision_ros.gaze.motion import MotionModel
from avision_ros.gaze.synthetic_images import draw_object
from avision_ros.io.images import write_image
from avision_ros.records import Fixation

QUANTISATION_TOLERANCE = 0.51 / 255


@pytest.fixture
def patch():
    return cv2.cvtColor(draw_object("soft toy"), cv2.COLOR_BGR2GRAY)[50:100, 120:170]


def split_quadrants(image):
    return [cell for half in np.vsplit(image, 2) for cell in np.hsplit(half, 2)]


def test_grey_descriptor_is_inverted_cell_mean(patch):
    expected = 1 - patch.reshape(5, 10, 5, 10).mean(axis=(1, 3)).ravel() / 255
    assert describe(patch, "grey") == pytest.approx(expected, abs=QUANTISATION_TOLERANCE)


def test_hog_matches_reference_implementation(patch):
    dy, dx = (part[1:-1, 1:-1] for part in np.gradient(patch.astype(float)))
    cells = zip(
        split_quadrants(np.degrees(np.arctan2(dy, dx)) % 360),
        split_quadrants(np.hypot(dx, dy)),
        strict=True,
    )
    expected = np.concatenate([np.histogram(a, 9, (0, 360), weights=m)[0] for a, m in cells])
    assert describe(patch, "hog") == pytest.approx(expected / np.linalg.norm(expected), abs=0.004)


def test_ulbp_matches_reference_implementation(patch):
    blurred = cv2.GaussianBlur(patch, (3, 3), 0)[1:-1, 1:-1]
    neighbour_offsets = [(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)]
    transition_counts = [
        sum(c >> i & 1 != c >> (i + 1) % 8 & 1 for i in range(8)) for c in range(256)
    ]
    uniform_codes = [code for code in range(256) if transition_counts[code] <= 2]
    labels = np.zeros((46, 46), int)
    for y, x in np.ndindex(46, 46):
        bits = [
            blurred[y + 1 + v, x + 1 + u] >= blurred[y + 1, x + 1] for v, u in neighbour_offsets
        ]
        code = sum(int(bit) << i for i, bit in enumerate(bits))
        labels[y, x] = uniform_codes.index(code) if code in uniform_codes else 58
    counts = [np.bincount(cell.ravel(), minlength=59) for cell in split_quadrants(labels)]
    expected = np.concatenate([count / np.linalg.norm(count) for count in counts])
    assert describe(patch, "ulbp") == pytest.approx(expected, abs=QUANTISATION_TOLERANCE)


@pytest.mark.parametrize("name", DESCRIPTOR_LENGTHS)
def test_describe_windows_matches_individual_crops(name, rng):
    grey = rng.integers(0, 256, (70, 90), np.uint8)
    lefts, tops = np.array([0, 1, 17, 53]), np.array([0, 9, 39])
    table = describe_windows(grey, name, (37, 31), lefts, tops)
    assert table.shape == (3, 4, DESCRIPTOR_LENGTHS[name])
    for row, column in np.ndindex(3, 4):
        window = grey[tops[row] :, lefts[column] :][:31, :37]
        assert (table[row, column] == describe_image(window, name)).all()


@pytest.mark.parametrize("size", [(320, 240), (1280, 720), (101, 333), (7, 5)])
def test_describe_matches_view_table_at_any_image_size(size, tmp_path, rng):
    image = cv2.resize(draw_object("hammer"), size)
    write_image(tmp_path / "a.png", image)
    motion = MotionModel.from_window(50, 5, 24, True)
    table, _ = ImageScene("", tmp_path / "a.png").compute_views("hog", motion)
    assert letterbox_image(image).shape == (240, 320, 3)
    for position in [(0, 0), (1, 1), *rng.random((5, 2))]:
        column, row = motion.to_cell(position)
        window = create_window(motion.to_point(position), 50, size)
        assert (np.rint(255 * describe(image, "hog", window)) == table[row, column]).all()


def test_out_of_bounds_window_is_clamped():
    image = draw_object("hammer")
    outside, corner = Fixation(-400, -9, 25, 1), Fixation(24.5, 24.5, 25, 1)
    assert (describe(image, "grey", outside) == describe(image, "grey", corner)).all()


def test_hog_of_uniform_image_is_zero():
    assert not describe(np.full((50, 50, 3), 90, np.uint8), "hog").any()


def test_off_object_flag_is_set_only_without_edges():
    _, is_off_object = ImageScene("remote control").compute_views(
        "grey", MotionModel.from_window(50, 5, 24, True)
    )
    assert is_off_object[:, :10].all()
    assert not is_off_object[:, 27].any()


def test_fold_scales_and_rotations_match_paper():
    scenes = create_fold_scenes({"hammer": None}, 1)
    assert sorted({s.scale for s in scenes}) == pytest.approx([0.7, 0.8, 0.9, 1, 1.1, 1.2, 1.3])
    assert np.degrees(sorted({s.angle for s in scenes})) == pytest.approx([-9, -4.5, 0, 4.5, 9])


@pytest.mark.parametrize(
    ("name", "window", "message"),
    [
        ("hgo", None, "hog"),
        ("hog", Fixation(9, 9, 2, 1), "too small"),
        ("hog", Fixation(9, 9, 0, 1), "too small"),
        ("hog", Fixation(9, 9, -30, 1), "too small"),
        ("hog", Fixation(np.nan, 9, 25, 1), "finite"),
    ],
)
def test_invalid_descriptor_or_window_raises_user_error(name, window, message):
    with pytest.raises(UserError, match=message):
        describe(draw_object("hammer"), name, window)
