"""`capture`, `train` and `evaluate`, with a pipeline that classifies by mean brightness."""

import json
from typing import override

import numpy as np
import pytest

from avision_ros.cli import options
from avision_ros.cli.main import main
from avision_ros.io.datasets import list_class_images
from avision_ros.io.images import read_image, write_image
from avision_ros.io.model_files import load_model, save_model
from avision_ros.pipelines.protocol import FrameProcessor, Pipeline
from avision_ros.records import SECOND, Detection, Result
from avision_ros.visualization.video import VideoWriter


class BrightnessProcessor(FrameProcessor):
    def __init__(self, classify_image):
        self._classify_image = classify_image

    @override
    def __call__(self, frame):
        return Result(frame.source, frame.stamp, detections=[self._classify_image(frame.image)])


class BrightnessPipeline(Pipeline):
    name, settings_classes, is_trainable = "retina", (), True

    @override
    def train(self, data, model, config):
        classes = list_class_images(data)
        levels = {label: read_image(paths[0]).mean() for label, paths in classes.items()}
        save_model(model, "brightness", 1, levels, {})
        return f"Trained on {len(levels)} classes."

    @override
    def create_classifier(self, config, model):
        levels, _ = load_model(model, "brightness", 1)
        return lambda image: Detection(
            min(levels, key=lambda label: abs(levels[label] - image.mean())), 1.0, (0, 0, 16, 16)
        )

    @override
    def create_processor(self, config, model):
        return BrightnessProcessor(self.create_classifier(config, model))


def run_avision(*arguments):
    return main([str(argument) for argument in arguments])


@pytest.fixture
def video(tmp_path):
    with VideoWriter(tmp_path / "dawn.mp4") as writer:
        for second, level in enumerate([20, 30, 200, 210]):
            writer.write(np.full((16, 16, 3), level, np.uint8), second * SECOND)
    return writer.path


def test_capture_train_evaluate_and_run_end_to_end(video, tmp_path, monkeypatch):
    monkeypatch.setattr(options, "load_pipeline", lambda _: BrightnessPipeline())
    data, model, out = tmp_path / "data", tmp_path / "model", tmp_path / "out"
    assert run_avision("capture", video, "../dark", "--out", data, "--end", 2) == 0
    assert run_avision("capture", video, "<день>", "--out", data, "--start", 2) == 0
    assert run_avision("train", "retina", data, "--model", model) == 0
    dark = list_class_images(data)["../dark"][0].parent
    write_image(dark / "wrong.png", np.full((16, 16, 3), 255, np.uint8))
    (dark / "broken.png").touch()

    assert run_avision("evaluate", "retina", data, "--model", model, "--out", out) == 0
    metrics = json.loads((out / "metrics.json").read_text())
    assert (metrics["accuracy"], metrics["skipped"]) == (0.8, 1)
    html = (out / "report.html").read_text(encoding="utf-8")
    assert "../dark, predicted as &lt;день&gt; (1.00): wrong.png" in html

    assert run_avision("run", "retina", video, "--model", model, "--out", out / "run") == 0
    labels = (out / "run" / "tables" / "labels.csv").read_text(encoding="utf-8-sig")
    assert "<день>,2,1.0,2.0 s" in labels


def test_capture_adds_to_a_class_at_the_interval(video, tmp_path):
    for _ in range(2):
        assert run_avision("capture", video, "sky", "--out", tmp_path, "--interval", 1.5) == 0
    levels = [read_image(path).mean() for path in list_class_images(tmp_path)["sky"]]
    assert levels == pytest.approx([20, 200, 20, 200], abs=3)


def test_attention_is_not_trainable(tmp_path, capsys):
    assert run_avision("train", "attention", tmp_path, "--model", tmp_path / "model") == 2
    assert "not trainable" in capsys.readouterr().err
