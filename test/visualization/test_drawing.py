import numpy as np
import pytest

from avision_ros.records import Detection, Fixation, Result
from avision_ros.visualization.drawing import (
    draw_caption,
    draw_detections,
    draw_fixations,
    draw_result,
    render_heat_map,
)

BLANK = np.zeros((120, 160, 3), np.uint8)


def test_fixations_and_scan_path_are_drawn_on_a_copy():
    drawn = draw_fixations(BLANK, [Fixation(40, 60, 20, 1), Fixation(120, 60, 10, 1)])
    assert all(drawn[y, x].any() for x, y in [(40, 80), (120, 70), (80, 60)])
    assert not drawn[100:].any()
    assert not BLANK.any()


def test_box_is_drawn_on_its_boundary_pixels():
    drawn = draw_detections(BLANK, [Detection(None, 0.5, (20, 40, 50, 30))])
    assert np.flatnonzero(drawn[60].any(axis=1)).tolist() == [20, 69]


@pytest.mark.parametrize("pair", [("чашка", "ложка"), ("杯子", "勺子")])
def test_non_latin_captions_render_distinctly(pair):
    assert not np.array_equal(*(draw_caption(BLANK, text) for text in pair))


@pytest.mark.parametrize("shape", [(1, 1, 3), (7, 300, 3), (120, 160)])
def test_out_of_bounds_results_are_drawn_at_any_frame_size(shape):
    fixations, detections = [Fixation(-5, 900, 0, 1)], [Detection("a" * 999, 1, (-9, -9, 500, 500))]
    views = {"grey": np.full((5, 9), 255, np.uint8), "": BLANK}
    drawn = draw_result(np.zeros(shape, np.uint8), Result("", 0, fixations, detections, views))
    assert drawn.shape[::2] == (shape[0], 3)
    assert drawn.shape[1] > shape[1]


def test_heat_map_is_monotonic_and_accepts_nan():
    assert (np.diff(render_heat_map(np.array([[-3, 0, 4, 9.0]])).sum(axis=2, dtype=int)) > 0).all()
    assert render_heat_map(np.full((2, 2), np.nan)).max() < 10


def test_mask_tints_only_its_pixels():
    image, mask = np.zeros((200, 200, 3), np.uint8), np.zeros((200, 200), bool)
    mask[100:130, 100:160] = True
    drawn = draw_detections(image, [Detection("mug", 0.9, (100, 100, 60, 60), mask)])
    assert drawn[115, 130].any()
    assert not drawn[145, 130].any()
    assert not image.any()
