"""Target selection for the recognition pipeline's requests, on a cluttered background."""

import itertools
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import cv2
import numpy as np
import pytest

pytest.importorskip("onnxruntime", reason="recognition needs the `networks` extra")

from avision_ros.experiments.detection.scenes import draw_object, generate_clutter
from avision_ros.outcomes import RequestError, Status
from avision_ros.pipelines import teaching
from avision_ros.pipelines.new_object import NewObjectFinder
from avision_ros.pipelines.region_classifier import RegionClassifier
from avision_ros.recognition import FeatureSettings, Recogniser
from avision_ros.records import SECOND, Detection, Frame, compute_iou, contains_point

ENCODER = Path(__file__).parents[1] / "cli" / "offline" / "released" / "encoder.onnx"


class Scene:
    """A fixed camera. Attention's focus is always on a bag in the background."""

    def __init__(self, segment=None):
        self.recogniser = Recogniser(FeatureSettings(encoder=str(ENCODER)))
        self.classifier = RegionClassifier(self.recogniser)
        self.teacher = teaching.Teacher(self.recogniser, self.classifier, segment)
        self.background = generate_clutter(320, 240)
        self.regions = {
            1: draw_object(self.background, 0, (50, 50), 60),
            2: draw_object(self.background, 1, (270, 50), 60),
        }
        self.draw, self._indices = lambda *_: {}, itertools.count()
        self.show_frames()

    def show_frames(self, count=3):
        for index in itertools.islice(self._indices, count):
            image = self.background.copy()
            boxes = self.regions | self.draw(image, index)
            frame = Frame(image, index * SECOND // 8, continues=index > 0)
            vectors = self.recogniser.extractor.encode_boxes(image, list(boxes.values()))
            self.classifier.step(frame, boxes, vectors)
            self.teacher.add_frame(frame, boxes)

    def run_request(self, request, *arguments, **options):
        with ThreadPoolExecutor(1) as executor:
            future = executor.submit(request, *arguments, **options)
            while not wait([future], 0.02).done:
                self.show_frames(1)
        self.show_frames()
        return future.result()

    def get_label(self, region):
        return self.classifier.view.detections[region].label


def draw_toy(image, index):
    return {3: draw_object(image, 2, (150 + 3 * (index % 6), 150), 70, 4 * (index % 5))}


def create_box_drawer(text):
    def draw_box(image, _):
        cv2.rectangle(image, (120, 110), (199, 189), (240, 240, 240), cv2.FILLED)
        cv2.putText(image, text, (126, 155), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (20, 20, 20), 2)
        return {3: (120, 110, 80, 80)}

    return draw_box


def test_teach_targets_the_new_object_and_ask_returns_its_label():
    scene = Scene()
    scene.draw = draw_toy
    outcome = scene.run_request(scene.teacher.teach, "toy", seconds=0.5)
    assert outcome.views == tuple(view.id for view in scene.recogniser.list_views("toy"))
    assert [scene.get_label(region) for region in (1, 2, 3)] == [None, None, "toy"]
    assert scene.teacher.ask() == (True, "toy")


def test_teach_fails_with_no_target_if_no_object_is_new(monkeypatch):
    monkeypatch.setattr(teaching, "_TARGET_TIMEOUT", 0.2)
    scene = Scene()
    with pytest.raises(RequestError, match="No target object") as raised:
        scene.run_request(scene.teacher.teach, "toy")
    assert (raised.value.status, scene.recogniser.labels) == (Status.NO_TARGET, [])


def test_a_held_object_is_segmented_at_the_end_of_the_arm():
    scene, toy_box = Scene(), (125, 75, 60, 60)

    def segment(image, point):
        assert contains_point(toy_box, point)
        mask = np.zeros(image.shape[:2], bool)
        mask[75:135, 125:185] = True
        return Detection(None, 0.0, toy_box, mask)

    finder, image = NewObjectFinder(), scene.background.copy()
    cv2.rectangle(image, (142, 130), (168, 240), (200, 220, 255), cv2.FILLED)
    cv2.rectangle(image, (125, 75), (184, 134), (0, 0, 255), cv2.FILLED)
    for index, each in enumerate((scene.background, image)):
        finder.update(Frame(each, index * SECOND // 4, continues=index > 0))
    assert finder.find_object().find_box(segment) == toy_box
    assert compute_iou(finder.find_object().find_box(None), toy_box) > 0.7


def test_edge_of_a_shifted_object_is_not_a_whole_object():
    finder = NewObjectFinder()
    for index, x in enumerate((200, 207)):
        image = cv2.circle(np.full((240, 320, 3), 110, np.uint8), (x, 110), 24, (30, 30, 220), -1)
        cv2.circle(image, (x + 14, 110), 6, (160, 160, 255), -1)
        finder.update(Frame(image, index * SECOND // 4, continues=index > 0))
    new_object = finder.find_object()
    assert new_object is None or not new_object.is_whole


def test_camera_rotation_yields_no_new_object():
    finder, panorama = NewObjectFinder(), generate_clutter(480, 240)
    draw_object(panorama, 0, (200, 120), 60)
    for index in range(12):
        image = panorama[:, 4 * index : 4 * index + 320]
        finder.update(Frame(image, index * SECOND // 8, continues=index > 0))
        assert finder.find_object() is None


def test_correct_relabels_the_last_session_but_not_a_similar_object():
    scene = Scene()
    scene.draw = create_box_drawer("SALT")
    scene.run_request(scene.teacher.teach, "pepper", seconds=0.2)
    reply = scene.run_request(scene.teacher.correct, "salt").message
    assert reply.startswith("The 'pepper' at (160, 150) is now 'salt'. Moved ")
    salt_views = scene.recogniser.list_views("salt")
    scene.draw = create_box_drawer("SUGAR")
    scene.show_frames()
    scene.run_request(scene.teacher.correct, "sugar")
    assert scene.recogniser.labels == ["salt", "sugar"]
    assert scene.recogniser.list_views("salt") == salt_views


def test_correct_targets_the_object_of_the_last_ask_until_another_appears():
    scene = Scene()
    scene.teacher.ask()
    scene.regions = dict(reversed(scene.regions.items()))  # The focus moves by itself.
    scene.show_frames()
    scene.run_request(scene.teacher.correct, "bag")
    assert [scene.get_label(region) for region in (1, 2)] == ["bag", None]
    scene.teacher.ask()
    scene.draw = draw_toy
    scene.show_frames()
    scene.run_request(scene.teacher.correct, "toy")
    assert [scene.get_label(region) for region in (1, 2, 3)] == ["bag", None, "toy"]


def test_correct_fails_once_the_object_of_the_last_ask_is_out_of_view():
    scene = Scene()
    scene.draw = draw_toy
    scene.show_frames()
    scene.teacher.ask()
    scene.draw = lambda *_: {}
    scene.show_frames()
    with pytest.raises(RequestError, match="no longer in view"):
        scene.teacher.correct("toy")


def test_cancelled_session_stores_nothing_and_the_next_one_runs():
    scene = Scene()
    with ThreadPoolExecutor(1) as executor:
        first = executor.submit(scene.teacher.teach, "bag", 1, 120, request_id="first")
        while scene.teacher.cancel("first") != "Stopped.":
            scene.show_frames(1)
        scene.run_request(scene.teacher.teach, "hat", 2, 0.5)
    assert (first.exception().status, scene.recogniser.labels) == (Status.CANCELLED, ["hat"])
