from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.recognition import Prediction, Recogniser, RecogniserSettings, TeachResult
from avision_ros.recognition.illumination import CHANGES, EXTREMES


@pytest.fixture
def recogniser(tiny, views):
    recogniser = Recogniser(tiny)
    for index, label in enumerate("abc"):
        recogniser.teach(label, views(index))
    return recogniser


def predict_labels(recogniser, images):
    return [recogniser.recognise(image).label for image in images]


@pytest.mark.parametrize("classifier", ["ridge", "svm"])
def test_new_views_are_classified_and_blank_image_is_rejected(classifier, tiny, views):
    recogniser = Recogniser(tiny, RecogniserSettings(classifier=classifier))
    assert recogniser.recognise(views(0)[0]) == Prediction(None, 0.0)
    for index, label in enumerate("abc"):
        assert recogniser.teach(label, views(index, 9)).kept == 9
        for taught_index in range(index + 1):
            assert (
                predict_labels(recogniser, views(taught_index, 3, seed=1))
                == ["abc"[taught_index]] * 3
            )
    blank = recogniser.recognise(np.zeros((50, 50, 3), np.uint8))
    assert blank.label is None
    assert 0 <= blank.score < 0.5 < recogniser.recognise(views(0)[0]).score <= 1
    recogniser.settings = recogniser.settings.changed(strictness=0)
    assert recogniser.recognise(np.zeros((50, 50, 3), np.uint8)).label is not None


@pytest.mark.parametrize(("object_count", "crop_count"), [(1, 1), (1, 6), (3, 1)])
def test_default_encoder_is_illumination_invariant_with_few_samples(
    object_count, crop_count, views
):
    pytest.importorskip("timm")
    recogniser = Recogniser()
    for index in range(object_count):
        recogniser.teach(str(index), views(index, crop_count))
    unseen = views(0, 1, seed=1)[0]
    relit = [unseen, *(CHANGES[name](unseen) for name in EXTREMES["mix"])]
    assert predict_labels(recogniser, relit) == ["0"] * 5
    others = [views(index, 1)[0] for index in range(10, 15)]
    assert predict_labels(recogniser, [*others, np.full((99, 99, 3), 150, np.uint8)]) == [None] * 6


def test_hard_negatives_reject_other_hue_but_not_other_background():
    pytest.importorskip("timm")

    def draw_mug(colour, background, shift=0):
        image = np.full((160, 160, 3), background, np.uint8)
        cv2.circle(image, (110 + shift, 80), 22, colour, 8)
        return cv2.rectangle(image, (35 + shift, 30), (105 + shift, 130), colour, -1)

    red, grey = Recogniser(), Recogniser()
    red.teach("red", [draw_mug((30, 30, 210), 150, shift) for shift in (-8, 0, 8)])
    assert predict_labels(
        red, [draw_mug((30, 30, 210), 150, 4), draw_mug((210, 30, 30), 150, 4)]
    ) == ["red", None]
    grey.teach("grey", [draw_mug((220, 220, 220), (60, 90, 140), shift) for shift in (-8, 0, 8)])
    assert predict_labels(grey, [draw_mug((220, 220, 220), (140, 60, 90), 4)]) == ["grey"]


def test_blurred_and_repeated_crops_are_dropped_and_counted(tiny, views):
    recogniser, (*sharp, motion_blurred, defocused) = Recogniser(tiny), views(0, 8)
    blurred = [cv2.blur(motion_blurred, (21, 1)), cv2.GaussianBlur(defocused, (0, 0), 5)]
    noisy = np.uint8(
        np.clip(sharp[0] + np.random.default_rng(0).normal(0, 2, (192, 192, 3)), 0, 255)
    )
    result = recogniser.teach("a", [*sharp, *blurred, noisy])
    assert result == TeachResult("a", kept=6, blurred=2, duplicates=1)
    assert "2 blurred and 1 repeated" in str(result)
    assert recogniser.teach("a", sharp) == TeachResult("a", kept=0, duplicates=6)
    recogniser.settings = recogniser.settings.changed(min_relative_sharpness=0)
    assert recogniser.teach("b", [*sharp, *blurred]).kept == 8


def test_forget_and_rename(recogniser, views):
    recogniser.rename("a", "tasse à café/杯")
    recogniser.forget("b")
    assert recogniser.labels == ["tasse à café/杯", "c"]
    assert predict_labels(recogniser, views(0, 1)) == ["tasse à café/杯"]
    assert "b" not in predict_labels(recogniser, views(1))
    with pytest.raises(UserError, match="already taught"):
        recogniser.rename("c", "tasse à café/杯")
    with pytest.raises(UserError, match="Unknown object 'b'"):
        recogniser.forget("c", "b")
    recogniser.forget("c", "tasse a\u0300 cafe\u0301/杯")
    assert predict_labels(recogniser, views(0, 1)) == [None]


def test_correction_moves_mislabelled_view(recogniser, views):
    recogniser.teach("b", views(1, 40, seed=2))
    mislabelled = views(7, 1)
    recogniser.teach("a", mislabelled)
    assert predict_labels(recogniser, mislabelled) == ["a"]
    recogniser.correct("b", mislabelled)
    assert predict_labels(recogniser, [*mislabelled, views(0)[0], views(1)[0]]) == ["b", "a", "b"]
    assert len(recogniser.objects["a"]) == 6


def test_teach_accepts_grey_bgra_tiny_and_single_images(tiny, views):
    recogniser, image = Recogniser(tiny), views(0)[0]
    assert recogniser.teach("a", image).kept == 1
    assert recogniser.teach("b", (i for i in [image[..., 0]])).kept == 1
    assert recogniser.teach("c", [image[:1, :1]]).kept == 1
    assert predict_labels(recogniser, [cv2.cvtColor(image, cv2.COLOR_BGR2BGRA), image[..., 0]]) == [
        "a",
        "b",
    ]


@pytest.mark.parametrize(
    ("label", "images"),
    [
        (" ", np.zeros((9, 9, 3), np.uint8)),
        ("\udcff", np.zeros((9, 9, 3), np.uint8)),
        (7, np.zeros((9, 9, 3), np.uint8)),
        ("a", []),
        ("a", None),
        ("a", [None]),
        ("a", [np.zeros((9, 9, 3))]),
        ("a", [np.zeros((0, 9, 3), np.uint8)]),
    ],
)
def test_invalid_teach_arguments_raise_and_change_nothing(tiny, label, images):
    recogniser = Recogniser(tiny)
    with pytest.raises(UserError):
        recogniser.teach(label, images)
    assert recogniser.labels == []


def test_vectors_of_wrong_length_raise(recogniser):
    with pytest.raises(UserError, match="use one encoder"):
        recogniser.classify_vectors(np.ones((1, 5)))


def test_classify_runs_concurrently_with_teach(recogniser, views):
    vectors = recogniser.extractor.encode_crops(views(2, 1))

    def modify_library():
        recogniser.forget("a")
        for index in range(3, 7):
            recogniser.teach(str(index), views(index))

    with ThreadPoolExecutor(1) as executor:
        future, labels = executor.submit(modify_library), set()
        while not labels or not future.done():
            labels.add(recogniser.classify_vectors(vectors)[0].label)
        future.result()
    assert labels == {"c"}
