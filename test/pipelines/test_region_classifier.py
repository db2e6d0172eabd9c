import cv2
import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.pipelines.region_classifier import WHOLE_IMAGE_ID, RegionClassifier, uses_detector
from avision_ros.pipelines.teaching import Teacher
from avision_ros.recognition import FeatureSettings, Recogniser, RecogniserSettings
from avision_ros.recognition.crops import extract_crop
from avision_ros.recognition.enrolment import EnrolmentSession
from avision_ros.recognition.negative_samples import generate_dead_leaves
from avision_ros.records import SECOND, Frame

pytest.importorskip("timm", reason="the default encoder needs the `networks` extra")

CORNER = {1: (10, 10, 40, 40)}


def create_image(number):
    return cv2.resize(generate_dead_leaves(np.random.default_rng(number), 300), (320, 240))


class RecogniserHarness:
    def __init__(self):
        self.recogniser = Recogniser(settings=RecogniserSettings(lesson_crops=3, steady_time=0))
        self.classifier = RegionClassifier(self.recogniser)
        self.teacher = Teacher(self.recogniser, self.classifier)

    def classify_image(self, image, boxes=CORNER):
        vectors = self.recogniser.extractor.encode_boxes(image, list(boxes.values()))
        self.detections = self.classifier.step(Frame(image), boxes, vectors)
        return self.classifier.get_focus_label()[1]

    def teach_object(self, label, image, where, boxes=CORNER):
        session = EnrolmentSession(self.recogniser, label, where, seconds=1)
        for index in range(3):
            session.add_frame(np.roll(image, 3 * index, axis=1), index * SECOND // 3, boxes)
        session.finish()


@pytest.fixture
def harness():
    return RecogniserHarness()


def test_focus_label_distinguishes_its_four_outcomes(harness):
    assert harness.classify_image(create_image(1)) == "nothing taught"
    harness.teach_object("corner", create_image(1), "fixation")
    assert harness.classify_image(create_image(1)) == "corner"
    assert harness.classify_image(create_image(2), {1: (100, 60, 120, 120)}) == "unknown"
    assert harness.classify_image(create_image(1), {}) == "no region"
    with pytest.raises(UserError, match="no detection to correct"):
        harness.teacher.correct("anything")


@pytest.mark.parametrize("where", ["centre", (70, 30, 180, 180)])
def test_close_up_label_takes_precedence_over_its_regions(harness, where):
    harness.teach_object("poster", create_image(1), where)
    assert harness.classify_image(create_image(1)) == "poster"
    assert list(harness.detections) == [WHOLE_IMAGE_ID, 1]


def test_object_taught_in_a_loose_box_is_recognised_in_a_tight_region(harness):
    tight = {1: (40, 40, 24, 24)}
    harness.teach_object("detail", create_image(1), (5, 5, 130, 130), tight)
    assert harness.classify_image(create_image(1), tight) == "detail"


def test_a_corrected_close_up_stays_a_close_up(harness):
    harness.teach_object("wrong", create_image(1), "centre")
    harness.classify_image(create_image(2))
    harness.teacher.correct("second")
    assert harness.classify_image(create_image(2), {}) == "second"
    assert "Forgot 'second'" in harness.teacher.correct("third").message
    assert harness.classify_image(create_image(2), {}) == "third"


def test_a_part_that_resembles_another_close_up_does_not_outrank_the_whole(harness):
    part = {1: (20, 20, 60, 60)}
    harness.recogniser.teach("detail", extract_crop(create_image(1), part[1]))
    harness.teach_object("poster", create_image(1), "centre")
    assert (
        harness.classify_image(np.roll(create_image(1), 12, axis=0), {1: (20, 32, 60, 60)})
        == "poster"
    )
    assert harness.detections[1].label == "detail"


@pytest.mark.parametrize("order", [("centre", "fixation"), ("fixation", "centre")])
def test_later_object_wins_between_two_confident_predictions(harness, order):
    for where in order:
        harness.teach_object(where, create_image(1), where)
        assert harness.classify_image(create_image(1)) == where


def test_another_region_than_the_focus_can_be_corrected(harness):
    central_region = {2: (100, 60, 120, 120)}
    harness.classify_image(create_image(1), CORNER | central_region)
    harness.teacher.correct("middle", region=2)
    assert harness.classify_image(create_image(1), central_region) == "middle"


def test_whole_image_is_not_encoded_without_close_up_samples(harness, monkeypatch):
    harness.teach_object("corner", create_image(1), "fixation")
    monkeypatch.setattr(harness.recogniser, "recognise", None)
    assert harness.classify_image(create_image(1)) == "corner"


def test_the_sharpness_threshold_does_not_deselect_the_detector():
    assert uses_detector(FeatureSettings(), RecogniserSettings(min_relative_sharpness=0.3))
