import json

import cv2
import numpy as np
import pytest

pytest.importorskip("onnxruntime", reason="the detector needs the `networks` extra")

from avision_ros.cli.main import main
from avision_ros.detection import Detector
from avision_ros.explore import Status
from avision_ros.io.configuration import Configuration
from avision_ros.io.images import write_image
from avision_ros.pipelines import explore
from avision_ros.recognition import Recogniser
from avision_ros.records import SECOND, Frame, compute_iou

CONFIG = explore.apply_node_defaults(Configuration(explore.SETTINGS))
BALL_BOX = (198, 58, 45, 45)


def create_scene(ball_centre=None):
    """A textured background with a blue brick, and a red ball at `ball_centre`."""
    texture = np.random.default_rng(1).integers(80, 150, (24, 32, 3), np.uint8)
    image = cv2.resize(texture, (320, 240), interpolation=cv2.INTER_CUBIC)
    cv2.rectangle(image, (40, 150), (95, 185), (220, 90, 20), -1)
    if ball_centre:
        cv2.circle(image, ball_centre, 22, (30, 30, 220), -1, cv2.LINE_AA)
        cv2.circle(image, np.subtract(ball_centre, 8).tolist(), 6, (160, 160, 255), -1, cv2.LINE_AA)
    return image


@pytest.fixture(scope="module")
def detector():
    """Taught the ball by a session with a fixed camera."""
    detector, frames = Detector(), create_frames(create_scene((220, 80)))
    explorer = explore.OfflineExplorer(CONFIG, detector)
    explorer.step(next(frames))
    outcome = wait_for_outcome(explorer, explorer.pipeline.teach("ball", box=BALL_BOX), frames)
    assert (outcome.status, len(outcome.views)) == (Status.SUCCEEDED, 2)
    return detector  # One view and its dimmed copy.


def wait_for_outcome(explorer, request, frames):
    while request.outcome is None:
        explorer.step(next(frames))
    return request.outcome


def create_frames(image):
    return (Frame(image, index * SECOND // 10, continues=index > 0) for index in range(60))


def count_calls(monkeypatch, detector, name):
    calls, method = [], getattr(detector, name)
    monkeypatch.setattr(detector, name, lambda *a, **k: calls.append(a) or method(*a, **k))
    return calls


def test_a_session_with_a_fixed_camera_does_not_learn_the_background(detector):
    assert not any(detection.label for detection in detector.detect(create_scene()))
    assert detector.verify(create_scene(), BALL_BOX).label is None
    assert detector.verify(create_scene((220, 80)), BALL_BOX).label == "ball"


def test_a_session_generalises_to_half_the_light(detector):
    assert detector.verify(create_scene((220, 80)) // 2, BALL_BOX).label == "ball"


def test_corrected_label_gives_the_same_detections_after_reloading(detector, tmp_path):
    image = create_scene((220, 80))
    with Detector.open(tmp_path / "objects.db") as corrected:
        explorer, frames = explore.OfflineExplorer(CONFIG, corrected), create_frames(image)
        explorer.step(next(frames))
        outcome = wait_for_outcome(explorer, explorer.pipeline.teach("mug", box=BALL_BOX), frames)
        wait_for_outcome(explorer, explorer.pipeline.correct("ball", outcome.object["id"]), frames)
    reopened = Detector.load(tmp_path / "objects.db")
    assert (reopened.labels, reopened.detect(image)) == (["ball"], detector.detect(image))


def test_static_video_is_searched_once_and_its_object_is_tracked(detector, monkeypatch):
    searches = count_calls(monkeypatch, detector, "detect")
    verifications = count_calls(monkeypatch, detector, "verify")
    explorer = explore.OfflineExplorer(CONFIG, detector)
    for frame in create_frames(create_scene((150, 60))):
        result = explorer.step(frame)
    ((label, box),) = [(d.label, d.box) for d in result.detections if d.label]
    assert label == "ball"
    assert compute_iou(box, (128, 38, 45, 45)) > 0.8
    assert len(searches) == 1
    assert len(verifications) <= 3 * len(explorer.pipeline.objects)


def test_run_reports_the_detections_of_a_still_image_unchanged(tmp_path, monkeypatch):
    monkeypatch.setattr(Recogniser, "__init__", None)  # Its network must not be loaded.
    image, model = create_scene((150, 60)), tmp_path / "objects.db"
    write_image(tmp_path / "objects" / "ball" / "0.png", create_scene((220, 80))[52:108, 192:248])
    write_image(tmp_path / "scene.png", image)
    shared = [f"--model={model}", "--set=fixation_count=5"]
    assert main(["train", "explore", str(tmp_path / "objects"), *shared]) == 0
    output = tmp_path / "out"
    assert main(["run", "explore", str(tmp_path / "scene.png"), shared[0], f"--out={output}"]) == 0

    reported = json.loads((output / "results.jsonl").read_text())["detections"]
    expected = json.loads(json.dumps([d.to_dict() for d in Detector.load(model).detect(image)]))
    assert reported[0]["label"] == "ball"
    assert len({detection.pop("id") for detection in reported}) == len(reported)
    assert reported[: len(expected)] == expected
    assert all((d["label"], d["score"]) == (None, 0) for d in reported[len(expected) :])
    assert "fixation_count: 5" in (output / "settings.yaml").read_text()
