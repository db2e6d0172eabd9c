import cv2
import numpy as np
import pytest

from avision_ros.records import Detection
from avision_ros.visualization.video_composer import ObjectCard, VideoComposer

JPEG = cv2.imencode(".jpg", np.full((96, 96, 3), 90, np.uint8))[1].tobytes()


def has_red(composer):
    return (composer.canvas == (133, 133, 255)).all(axis=2).any()


@pytest.mark.parametrize("card_count", [1, 14, 200])
def test_incorrect_card_is_red_until_removed(card_count):
    composer = VideoComposer()
    composer.draw_object_cards([ObjectCard(JPEG, "█ a very long name", False, False)] * card_count)
    assert has_red(composer)
    composer.draw_object_cards([])
    assert not has_red(composer)


def test_failure_caption_is_red():
    composer = VideoComposer()
    composer.draw_caption("Find the mug", "Found the mug.", True)
    assert not has_red(composer)
    composer.draw_caption("Find the mug", "MISS: " + "far too long " * 20, False)
    assert has_red(composer)


@pytest.mark.parametrize("shape", [(240, 320), (320, 100), (100, 900)])
def test_box_is_aligned_with_its_object_at_any_aspect_ratio(shape):
    image, composer = np.zeros((*shape, 3), np.uint8), VideoComposer()
    image[40:80, 10:50] = (255, 0, 255)
    composer.draw_camera_view(image, [Detection("mug", 1.0, (10, 40, 40, 40))])
    object_pixels, box_pixels = (
        np.argwhere((composer.canvas == colour).all(axis=2))
        for colour in ((255, 0, 255), (156, 220, 79))
    )
    assert box_pixels[:, 0].max() == pytest.approx(object_pixels[:, 0].max(), abs=5)
    assert box_pixels[:, 1].min() == pytest.approx(object_pixels[:, 1].min(), abs=5)


def test_map_has_x_up_and_y_left():
    centres = []
    for position in [(0.4, 0.0), (0.8, 0.0), (0.4, 0.5), (50.0, -50.0)]:
        composer = VideoComposer()
        composer.draw_map([ObjectCard(JPEG, None, False, False, position)], (0, 0, 1), (1, 0, 0))
        centres.append(np.argwhere((composer.canvas == (133, 133, 255)).all(axis=2)).sum(axis=0))
    near, far, left, outside = centres
    assert (far[0] < near[0], far[1] == near[1]) == (True, True)
    assert (left[0] == near[0], left[1] < near[1]) == (True, True)
    assert not outside.any()
