import cv2
import numpy as np
import pytest

BLUE, GREEN, RED, YELLOW = (200, 0, 0), (0, 200, 0), (0, 0, 200), (0, 200, 200)
ON, OFF = 0, 1


def compute_responses(retina, background, spot=None):
    image = np.full((200, 200, 3), background, np.uint8)
    cv2.circle(image, (100, 100), 1, spot or background, -1)
    return retina.ganglion(image, (100, 100))


@pytest.mark.parametrize("level", [0, 128])
def test_no_cell_responds_to_uniform_grey_or_the_border(retina, level):
    cells = retina.ganglion(np.full((100, 100), level, np.uint8), (20.5, 70))
    assert max(response.max() for response in cells.values()) < 1e-5


def test_uniform_colour_activates_only_single_opponent_cells(retina):
    cells = compute_responses(retina, RED)
    for name, side in [("red_green", ON), ("red_centre", ON), ("green_centre", OFF)]:
        assert cells[name][:, side].min() > 0.99
        assert not cells[name][:, 1 - side].any()
    assert cells["double_red_green"].max() < 1e-5
    assert compute_responses(retina, BLUE)["blue_centre"][:, ON].min() > 0.99
    assert compute_responses(retina, BLUE)["yellow_centre"][:, OFF].min() > 0.99


@pytest.mark.parametrize(
    ("cell", "spot", "background"),
    [
        ("intensity", (255, 255, 255), (0, 0, 0)),
        ("double_red_green", RED, GREEN),
        ("double_blue_yellow", BLUE, YELLOW),
    ],
)
def test_reversing_contrast_swaps_on_and_off_responses(retina, cell, spot, background):
    on, off = (
        compute_responses(retina, background, spot)[cell][0],
        compute_responses(retina, spot, background)[cell][0],
    )
    assert on[ON] > 0.1
    assert on[OFF] == 0
    np.testing.assert_allclose(off, on[::-1], atol=1e-4)
