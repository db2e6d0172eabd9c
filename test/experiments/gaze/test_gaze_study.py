import csv
from pathlib import Path

import numpy as np
import pytest

from avision_ros.experiments.gaze import reproduce
from avision_ros.experiments.gaze.baselines import compute_torch_fitness
from avision_ros.experiments.gaze.statistics import (
    compute_anova,
    compute_bonferroni_tests,
    compute_mgsi,
)
from avision_ros.experiments.gaze.studies import generate_studies
from avision_ros.gaze import EvolutionSettings
from avision_ros.gaze.encodings import PaperEncoding
from avision_ros.gaze.image_scenes import ImageScene
from avision_ros.gaze.model_selection import TrainingRun
from avision_ros.gaze.synthetic_images import SYNTHETIC_OBJECTS
from avision_ros.gaze.task import Task
from avision_ros.io.configuration import Configuration
from avision_ros.io.images import write_image
from avision_ros.pipelines.gaze import SETTINGS
from avision_ros.visualization.report import Report


def test_mgsi_matches_known_values():
    classes = np.array([0, 0, 0, 1, 1, 1])
    assert compute_mgsi(np.array([[0.0], [1], [2], [10], [11], [12]]), classes).tolist() == [1, 1]
    overlapping = compute_mgsi(np.array([[0.0], [1], [11.4], [10], [11], [12.1]]), classes)
    assert overlapping == pytest.approx([(1 / 2 + 1 / 2 + 0) / 3, 1 / 2])


def test_anova_matches_known_values():
    row = compute_anova({"a": [1, 2, 3], "b": [2, 3, 4], "c": [6, 7, 8]})
    assert (row["SS between"], row["SS within"], row["F"]) == pytest.approx((42, 6, 21))
    assert (row["df"], round(row["F critical"], 2)) == ("2, 6", 5.14)
    assert "F" not in compute_anova({"a": [100, 100], "b": [100, 100]})


def test_bonferroni_divides_alpha_by_pair_count():
    groups = {"a": [0, 0, 0, 0], "b": [1, 2, 3, 4], "c": [9, 10, 9, 10]}
    weak, strong, _ = compute_bonferroni_tests(groups)
    assert 0.05 / 3 < weak["p"] < 0.05
    assert (weak["At 0.05"], strong["At 0.01"]) == ("no", "significant")


def test_torch_baseline_matches_kernel():
    pytest.importorskip("torch")
    rng, motion = np.random.default_rng(0), EvolutionSettings().create_motion_model("pictures")
    task = Task.from_scenes(
        [ImageScene(name) for name in SYNTHETIC_OBJECTS], list(SYNTHETIC_OBJECTS), "hog", motion
    )
    encoding, trials = PaperEncoding(task, 5), task.sample_trials(40, rng)
    networks = encoding.decode(rng.normal(0.5, 0.05, (6, encoding.gene_count)))
    expected = task.run_trials(networks, trials, steps=20, noise=0).fitness.mean(axis=1)
    assert compute_torch_fitness(task, networks, trials, 20, 0) == pytest.approx(
        expected, abs=0.003
    )


def test_panorama_folds_partition_data_without_leakage(tmp_path):
    for label, index in np.ndindex(2, 7):
        write_image(tmp_path / f"c{label}" / f"{index}.png", np.zeros((4, 8, 3), np.uint8))
    *_, study = generate_studies(tmp_path, 0, False)
    all_test_files = []
    for fold in range(5):
        dataset, test_scenes = study.create_splits(EvolutionSettings(), fold, 0)
        test_files = {scene.panorama for scene in test_scenes}
        assert not test_files & {
            scene.panorama for scene in (*dataset.training, *dataset.validation)
        }
        all_test_files += test_files
    assert sorted(all_test_files) == sorted(tmp_path.resolve().glob("*/*.png"))


def test_study_reports_both_presets_and_reuses_cached_runs(tmp_path, monkeypatch):
    values = {
        "tasks": "pictures",
        "descriptor": "grey",
        "evaluations": 100,
        "steps": 40,
        "trials": 16,
    }
    config = Configuration(SETTINGS).with_values(values | {"default_runs": 1})
    reproduce.reproduce(report := Report("", tmp_path), config, None, quick=True)
    report.save()
    table = Path(tmp_path, "tables", "pictures-0-accuracy.csv")
    table_text = table.read_text(encoding="utf-8-sig")
    rows = {(r["Preset"], r["Descriptor"]): r for r in csv.DictReader(table_text.splitlines())}
    default = rows["default", "grey"]
    assert float(default["Mean"]) > 90 > float(default["Frozen eye"])
    assert rows["paper", "grey"]["Paper's mean"] == "95.77"
    assert abs(float(default["Gain"])) < 10  # The warm start is already accurate.
    convergence_text = Path(tmp_path, "tables", "pictures-0-evaluations.csv").read_text(
        encoding="utf-8-sig"
    )
    assert next(csv.DictReader(convergence_text.splitlines()))["Search"] == "no warm start"

    monkeypatch.delattr(TrainingRun, "train_model")
    reproduce.reproduce(report := Report("", tmp_path), config, None, quick=True)
    report.save()
    assert table.read_text(encoding="utf-8-sig") == table_text
