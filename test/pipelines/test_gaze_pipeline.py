import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from avision_ros.cli.main import main
from avision_ros.errors import UserError
from avision_ros.gaze import GazeModel
from avision_ros.gaze.image_scenes import ImageScene
from avision_ros.gaze.synthetic_images import draw_object
from avision_ros.gaze.unseen import unseen_trial
from avision_ros.io.configuration import Configuration
from avision_ros.io.images import write_image
from avision_ros.pipelines import gaze
from avision_ros.pipelines.gaze import PIPELINE
from avision_ros.records import Frame

CONFIG = Configuration(gaze.SETTINGS)


def run_avision(*arguments):
    return main(list(map(str, arguments)))


def test_train_evaluate_and_run_on_class_directories(tmp_path):
    for name in ("hammer", "microphone", "soft toy"):
        write_image(tmp_path / "train" / name / "a.png", draw_object(name))
        unseen = ImageScene(name, None, 0.85, 0.1).image()
        write_image(tmp_path / "test" / name / "a.jpg", cv2.resize(unseen, (640, 480)))
    model = ("--model", tmp_path / "model")
    fast_options = ("--set", "descriptor=hog", "--set", "evaluations=240")
    assert run_avision("train", "gaze", tmp_path / "train", *model, *fast_options) == 0
    assert run_avision("evaluate", "gaze", tmp_path / "test", *model, "--out", tmp_path / "e") == 0
    assert json.loads((tmp_path / "e" / "metrics.json").read_text())["accuracy"] == 1
    assert (
        run_avision("run", "gaze", tmp_path / "test" / "hammer", *model, "--out", tmp_path / "r")
        == 0
    )
    record = json.loads((tmp_path / "r" / "results.jsonl").read_text())
    assert record["detections"][0]["label"] == "hammer"
    assert record["fixations"][0]["x"] == pytest.approx(320, abs=10)


def test_the_fixations_of_a_trial_have_distinct_ids():
    image = np.random.default_rng(0).integers(0, 256, (240, 320, 3), np.uint8)
    ids = [
        fixation.id for fixation in PIPELINE.create_processor(CONFIG, None)(Frame(image)).fixations
    ]
    assert len(ids) > 1
    assert ids == list(range(len(ids)))


def test_train_and_classify_panoramas(tmp_path):
    rng = np.random.default_rng(0)

    def draw_stripes(label):
        line = rng.integers(0, 256, (1, 64) if label == "upright" else (64, 1), np.uint8)
        return cv2.cvtColor(cv2.resize(line, (512, 256)), cv2.COLOR_GRAY2BGR)

    for label in ("upright", "level"):
        write_image(tmp_path / "data" / label / "a.png", draw_stripes(label))
    small = {
        "descriptor": "hog",
        "evaluations": 48,
        "eye_spacing": 15,
        "panorama_world": "panorama_paper",
    }
    assert "panoramas" in PIPELINE.train(
        tmp_path / "data", tmp_path / "model", CONFIG.with_values(small)
    )
    classify = PIPELINE.create_classifier(CONFIG, tmp_path / "model")
    assert [classify(draw_stripes(label)).label for label in ("upright", "level")] == [
        "upright",
        "level",
    ]
    with pytest.raises(UserError, match="twice as wide"):
        classify(draw_object("hammer"))


def test_an_object_controller_is_evaluated_in_its_world(tmp_path, monkeypatch):
    monkeypatch.setattr(gaze, "WORLD_TRIAL_COUNT", 4)
    assert run_avision("evaluate", "gaze", "solids", "--model", "solids", "--out", tmp_path) == 0
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert (metrics["accuracy"], len(metrics["classes"])) == (1, 4)
    with pytest.raises(UserError, match="evaluate it on its world"):
        PIPELINE.create_classifier(CONFIG, Path("solids"))


def test_object_controller_classifies_a_recorded_view():
    view, label, _ = next(PIPELINE.run_world_trials(Path("solids"), Path("solids"), CONFIG))
    assert label == unseen_trial(GazeModel.load("solids"), 0).scene.label
    step = PIPELINE.create_processor(CONFIG, Path("solids"))
    labels = [step(Frame(view, continues=n > 0)).detections[0].label for n in range(100)]
    assert (labels[0], labels[-1]) == (None, label)


def test_video_advances_one_step_per_frame():
    step, image = PIPELINE.create_processor(CONFIG, None), draw_object("microphone")
    first, second = step(Frame(image)), step(Frame(image, continues=True))
    assert len(first.fixations) > len(second.fixations) == 1
    assert first.detections[0].label == second.detections[0].label == "microphone"


def test_training_does_not_overwrite_another_file_type(tmp_path):
    np.save(tmp_path / "mine.npy", np.arange(3))
    with pytest.raises(UserError, match="left as it is"):
        PIPELINE.train(Path("drawings"), tmp_path / "mine.npy", CONFIG)


def test_training_reports_classes_without_held_out_images(tmp_path):
    for name, count in (("hammer", 1), ("microphone", 5)):
        for number in range(count):
            write_image(tmp_path / "train" / name / f"{number}.png", draw_object(name))
    config = CONFIG.with_values({"descriptor": "grey", "window": [50], "evaluations": 24})
    summary = PIPELINE.train(tmp_path / "train", tmp_path / "my.gaze", config)
    assert "optimistic for hammer: too few" in summary
