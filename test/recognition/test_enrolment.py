from concurrent.futures import wait

import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.recognition import Recogniser, RecogniserSettings
from avision_ros.recognition.enrolment import EnrolmentSession
from avision_ros.recognition.samples import Sample
from avision_ros.records import SECOND

LEFT, RIGHT = (32, 32, 128, 128), (224, 32, 128, 128)


@pytest.fixture
def recogniser(tiny):
    return Recogniser(tiny, RecogniserSettings(lesson_time=1, lesson_crops=5))


@pytest.fixture
def frames(views):
    """Object 0 on the left and object 1 on the right."""
    return [np.hstack(pair) for pair in zip(views(0, 40), views(1, 40), strict=True)]


def feed_frames(session, frames, regions=lambda _: {}, period=SECOND // 10):
    for index, frame in enumerate(frames):
        session.add_frame(frame, index * period, regions(index))
        if session.is_complete:
            break
    return index if frames else None


def test_session_tracks_object_across_fixation_and_id_changes(recogniser, frames, views):
    region_sequence = [{}, {1: LEFT, 2: RIGHT}, {2: RIGHT, 1: LEFT}, {2: RIGHT}, {2: RIGHT}]
    session = EnrolmentSession(recogniser, "left")
    assert (
        feed_frames(session, frames, lambda i: region_sequence[i] if i < 5 else {2: RIGHT, 9: LEFT})
        == 10
    )
    assert session.finish().kept == 5
    expected_views = {view.tobytes() for view in views(0, 40)}
    assert all(
        min(
            np.abs(sample.crop().ravel() - np.frombuffer(view, np.uint8).astype(int)).mean()
            for view in expected_views
        )
        < 3
        for sample in recogniser.objects["left"]
    )


def test_box_and_centre_modes_need_no_regions_or_stamps(recogniser, frames, views):
    for label, where, inputs in (("right", RIGHT, frames), ("middle", "centre", views(2, 40))):
        session = EnrolmentSession(recogniser, label, where)
        assert feed_frames(session, inputs, period=0) in (30, 31)
        assert session.finish().kept == 5
    assert recogniser.recognise(views(1)[0]).label == "right"
    assert recogniser.recognise(views(2)[0]).label == "middle"


def test_static_scene_yields_one_crop(recogniser, frames):
    session = EnrolmentSession(recogniser, "still", LEFT)
    feed_frames(session, frames[:1] * 20)
    result = session.finish()
    assert (result.kept, result.duplicates) == (1, 4)


@pytest.mark.parametrize(
    ("where", "count", "message"),
    [("centre", 0, "No frames"), ("fixation", 20, "No region"), ((900, 0, 9, 9), 20, "misses")],
)
def test_session_without_views_raises_with_cause(recogniser, frames, where, count, message):
    session = EnrolmentSession(recogniser, "a", where)
    feed_frames(session, frames[:count])
    with pytest.raises(UserError, match=message):
        session.finish()
    assert recogniser.labels == []


@pytest.mark.parametrize("inputs", [[0] * 20, [0] * 5 + [1] * 15])
def test_precomputed_augmentations_are_reused_by_finish(tiny, frames, inputs, monkeypatch):
    vectors = []
    for precompute_count in (0, 8):
        recogniser = Recogniser(tiny, RecogniserSettings(lesson_time=1, lesson_crops=5))
        session = EnrolmentSession(recogniser, "still", LEFT)
        for index, frame_index in enumerate(inputs):
            session.add_frame(frames[frame_index], index * SECOND // 10, {})
            wait(session._encoded)
            for _ in range(precompute_count):
                session.precompute_augmentation(8)
        if precompute_count:
            monkeypatch.setattr(
                Sample, "create_hard_negative", None
            )  # Any further encoding would call it.
        session.finish(8)
        vectors.append([sample.vectors for sample in recogniser.objects["still"]])
    np.testing.assert_array_equal(*vectors)
