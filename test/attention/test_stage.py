import cv2
import numpy as np
import pytest

from avision_ros.attention import Nlook, NlookSettings
from avision_ros.attention.stage import Attention, AttentionSettings
from avision_ros.io.configuration import Configuration
from avision_ros.pipelines import attention as pipeline
from avision_ros.records import SECOND, Frame


def draw_scene(shift=0, size=(240, 320)):
    image = np.full((*size, 3), 128, np.uint8)
    for x, y, colour in [(60, 60, (0, 0, 255)), (200, 80, (0, 200, 0)), (120, 180, (200, 40, 0))]:
        cv2.circle(image, (x + shift, y), 14, colour, cv2.FILLED, cv2.LINE_AA)
    return image


def create_stage(**values):
    return Attention(NlookSettings(), AttentionSettings(**{"count": 3, **values}))


def process_frames(attention, stamps):
    return [attention.step(Frame(draw_scene(), stamp, continues=True)) for stamp in stamps]


def test_a_still_image_is_independent_of_earlier_frames():
    step = pipeline.AttentionProcessor(Configuration(pipeline.SETTINGS))
    for second in range(3):
        step(Frame(draw_scene(30), second * SECOND, continues=True))
    result = step(Frame(draw_scene(), 3 * SECOND, "a.png"))
    assert (result.source, result.fixations) == ("a.png", Nlook().fixations(draw_scene(), 10))


def test_moving_objects_keep_their_ids_while_the_focus_cycles():
    attention = create_stage(focus_time=0.45)
    frames = [
        attention.step(Frame(draw_scene(3 * n), SECOND + n * SECOND // 10, continues=n > 0))
        for n in range(15)
    ]
    assert len({(f.id, round(f.y / 20)) for fixations in frames for f in fixations}) == 3
    assert [fixations[0].id for fixations in frames] == [0] * 5 + [1] * 5 + [2] * 5


def test_saliency_is_not_inhibited():
    first, *_, last = process_frames(create_stage(), [SECOND, 2 * SECOND])
    assert first != last
    assert set(first) == set(last)


@pytest.mark.parametrize("stamp", [0, 7 * SECOND])
def test_the_focus_advances_with_constant_timestamps(stamp):
    assert process_frames(create_stage(focus_time=0.1), [stamp] * 5)[-1][0].id == 1


def test_a_backward_time_jump_resets_tracking():
    first, second, looped = process_frames(create_stage(), [SECOND, 2 * SECOND, SECOND])
    assert first == looped != second


def test_a_resolution_change_resets_tracking():
    attention, larger = create_stage(), draw_scene(size=(300, 400))
    process_frames(attention, [SECOND, 2 * SECOND])
    assert attention.step(Frame(larger, 3 * SECOND, continues=True)) == Nlook().fixations(larger, 3)


def test_configure_applies_immediately_and_keeps_the_focus():
    attention = create_stage()
    focus = process_frames(attention, [SECOND, 2 * SECOND])[-1][0]
    attention.configure(NlookSettings(intensity_weight=0.9), AttentionSettings(count=4))
    fixations = process_frames(attention, [2 * SECOND + 1])[0]
    assert fixations[0].id == focus.id
    assert fixations[0].saliency != focus.saliency


def test_whole_objects_gives_a_bar_one_fixation_at_its_centre():
    image = np.full((240, 320, 3), 128, np.uint8)
    image[110:126, 60:240] = (0, 220, 250)
    fixations = create_stage(whole_objects=True).step(Frame(image))
    on_bar = [(f.x, f.y) for f in fixations if 60 <= f.x < 240 and 110 <= f.y < 126]
    assert on_bar == [pytest.approx((149.5, 117.5), abs=2)]


def test_a_blank_frame_has_no_fixations():
    assert create_stage(whole_objects=True).step(Frame(np.zeros((48, 64, 3), np.uint8))) == []


def test_a_small_timestamp_regression_keeps_the_inhibition():
    stamps = [5 * SECOND + index * SECOND // 10 for index in range(15)]
    jittered_stamps = [stamp + SECOND * (index % 10 >= 5) for index, stamp in enumerate(stamps)]
    focus_ids = [fixations[0].id for fixations in process_frames(create_stage(), jittered_stamps)]
    assert focus_ids == [0] * 5 + [1] * 8 + [2] * 2


@pytest.mark.parametrize(("min_gate", "expected"), [(0.04, 1), (0.1, 0)])
def test_min_gate_bounds_the_displacement_of_a_track(min_gate, expected):
    attention = create_stage(count=1, min_gate=min_gate)
    attention.step(Frame(draw_scene(), SECOND))
    assert attention.step(Frame(draw_scene(25), 2 * SECOND, continues=True))[0].id == expected
