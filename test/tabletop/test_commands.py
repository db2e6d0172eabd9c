"""The tabletop commands of `avision`, on synthetic images."""

import json
import re
import subprocess
import sys

import cv2
import numpy as np
import pytest
import yaml

from avision_ros.cli.main import main
from avision_ros.errors import UserError
from avision_ros.io.configuration import Configuration
from avision_ros.io.model_files import save_model
from avision_ros.pipelines.tabletop import SETTINGS, create_stages
from avision_ros.tabletop import Segmenter, SegmenterSettings, TabletopClassifier
from avision_ros.visualization.report import Report

CLASS_ELLIPSES = {
    "bean": (30, 10, (40, 170, 40)),
    "cherry": (14, 14, (30, 30, 220)),
    "corn": (30, 12, (20, 220, 240)),
}


@pytest.fixture
def data_directory(draw_table, tmp_path):
    rng = np.random.default_rng(0)
    for split, count in (("train", 6), ("test", 2)):
        for label, (semi_major, semi_minor, colour) in CLASS_ELLIPSES.items():
            for index in range(count):
                x, y, degrees, elongation = (
                    int(n) for n in rng.integers((45, 45, 0, 0), (115, 75, 180, 4))
                )
                image, mask = draw_table(
                    (x, y, semi_major + elongation, semi_minor, degrees, colour), size=(160, 120)
                )
                for subdirectory, pixels in ((split, image), ("masks", mask.astype(np.uint8))):
                    (tmp_path / subdirectory / label).mkdir(parents=True, exist_ok=True)
                    cv2.imwrite(
                        str(tmp_path / subdirectory / label / f"{split}-{index}.png"), pixels
                    )
    return tmp_path


def run_cli(*arguments):
    return main([str(argument) for argument in arguments])


def test_train_drops_and_reports_mislabelled_image(data_directory):
    (data_directory / "train/bean/train-0.png").rename(data_directory / "train/cherry/stray.png")
    model = data_directory / "toys.npz"
    assert run_cli("train", "tabletop", data_directory / "train", "--model", model) == 0
    dropped = (data_directory / "toys.npz.report/tables/dropped.csv").read_text(encoding="utf-8")
    assert [line.endswith("stray.png") for line in dropped.splitlines()] == [False, True]
    assert (data_directory / "toys.npz.report/figures/dropped-0.jpg").is_file()
    assert (
        run_cli(
            "evaluate",
            "tabletop",
            data_directory / "test",
            "--model",
            model,
            "--out",
            data_directory / "out",
        )
        == 0
    )
    assert json.loads((data_directory / "out/metrics.json").read_text())["accuracy"] == 1


def test_retraining_replaces_dropped_samples_table(data_directory):
    csv_path = data_directory / "toys.npz.report/tables/dropped.csv"
    earlier_report = Report("Earlier training", data_directory / "toys.npz.report")
    earlier_report.add_table("dropped", [{"sample": 1, "source": "stray.png"}], "")
    earlier_report.save()
    assert "stray" in csv_path.read_text(encoding="utf-8")
    assert (
        run_cli(
            "train", "tabletop", data_directory / "train", "--model", data_directory / "toys.npz"
        )
        == 0
    )
    assert "stray" not in csv_path.read_text(encoding="utf-8")


def test_features_csv_and_images_train_identical_models(data_directory):
    assert run_cli("features", data_directory / "train", "--out", data_directory / "toys.csv") == 0
    assert run_cli("features", data_directory / "train", "--out", data_directory / "toys.csv") == 2
    for name in ("train", "toys.csv"):
        assert (
            run_cli(
                "train",
                "tabletop",
                data_directory / name,
                "--model",
                data_directory / f"{name}.npz",
            )
            == 0
        )
    assert (data_directory / "train.npz").read_bytes() == (
        data_directory / "toys.csv.npz"
    ).read_bytes()


def test_train_on_world_uses_object_labels(tmp_path):
    pytest.importorskip("pybullet")
    objects = [{"shape": "egg", "position": [0.5, 0.1]}, {"shape": "kiwi", "position": [0.5, -0.1]}]
    world = {"head": {"look_at": [0.5, 0, 0.75]}, "table": {}, "objects": objects}
    (tmp_path / "world.yaml").write_text(yaml.safe_dump(world))
    model = tmp_path / "model.npz"
    assert (
        run_cli(
            "train", "tabletop", tmp_path / "world.yaml", "--model", model, "--set", "whole_poses=2"
        )
        == 0
    )
    assert TabletopClassifier.load(model).labels == ("egg", "kiwi")


def test_tune_improves_mask_iou(data_directory, capsys):
    insensitive = ["colour_tolerance=40", "tint_tolerance=0.6", "edge_contrast=120", "halo=0.8"]
    settings = [
        argument
        for s in (*insensitive, "population=6", "generations=2")
        for argument in ("--set", s)
    ]
    assert (
        run_cli(
            "tune",
            data_directory / "test",
            data_directory / "masks",
            "--out",
            data_directory / "p.yaml",
            *settings,
        )
        == 0
    )
    before, after = map(float, re.findall(r"[01]\.\d{3}\b", capsys.readouterr().out)[:2])
    assert after > before
    image_path = data_directory / "test/corn/test-0.png"
    assert (
        run_cli(
            "run",
            "tabletop",
            image_path,
            "--params",
            data_directory / "p.yaml",
            "--out",
            data_directory / "out",
        )
        == 0
    )


def test_user_settings_override_model_segmenter_settings(data_directory):
    model = data_directory / "toys.npz"
    assert (
        run_cli(
            "train", "tabletop", data_directory / "train", "--model", model, "--set", "halo=0.5"
        )
        == 0
    )
    config = Configuration(SETTINGS).with_values({"smoothing": 2})
    assert create_stages(config, model)[0].settings == SegmenterSettings(halo=0.5, smoothing=2)
    assert create_stages(config.with_values({"halo": 0.2}), model)[0].settings.halo == 0.2


def test_reproduce_accepts_custom_dataset(data_directory, monkeypatch):
    monkeypatch.setattr("avision_ros.experiments.tabletop.reproduce.find_spec", lambda _: None)
    out = data_directory / "out"
    assert (
        run_cli(
            "reproduce",
            "tabletop",
            "--data",
            data_directory,
            "--quick",
            "--set",
            "population=3",
            "--out",
            out,
        )
        == 0
    )
    tables = {path.stem for path in out.glob("tables/*.csv")}
    assert tables == {"pictures-accuracy", "pictures-classifiers", "corruption", "segmentation"}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("nowhere", "does not exist"),
        ("bare", "No object was found"),
        ("one", "fewer than 2 labels"),
    ],
)
def test_invalid_training_data_exits_with_error(draw_table, tmp_path, capsys, data, message):
    for subdirectory, objects in (
        ("bare/egg", []),
        ("one/egg", [(99, 99, 20, 20, 0, (0, 0, 255))]),
    ):
        (tmp_path / subdirectory).mkdir(parents=True)
        cv2.imwrite(str(tmp_path / subdirectory / "1.png"), draw_table(*objects)[0])
    assert run_cli("train", "tabletop", tmp_path / data, "--model", tmp_path / "model") == 2
    assert message in capsys.readouterr().err


def test_model_rejects_wrong_feature_set_and_empty_file(draw_table, tmp_path):
    segments = Segmenter(SegmenterSettings.preset("paper")).segments(
        draw_table((99, 99, 20, 20, 0, (0, 0, 255)))[0]
    )
    assert len(TabletopClassifier.shipped("paper").detect(segments)) == 1
    with pytest.raises(UserError, match="feature_set=rich"):
        TabletopClassifier.shipped().detect(segments)
    save_model(tmp_path / "model", "tabletop", 1, {}, {})
    with pytest.raises(UserError, match="train it again"):
        TabletopClassifier.load(tmp_path / "model")


def test_inference_does_not_import_sklearn_numba_or_scipy():
    program = (
        "import sys, numpy; from avision_ros.pipelines.tabletop import TabletopClassifier as T;"
        "T.shipped().ensemble.classify_with_scores(numpy.zeros((1, 29)));"
        "sys.exit(any(name in sys.modules for name in ('sklearn', 'numba', 'scipy')))"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
