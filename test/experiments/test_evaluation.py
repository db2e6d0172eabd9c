import numpy as np
import pytest

from avision_ros.experiments.evaluation import compute_metrics, evaluate_trials
from avision_ros.records import Detection
from avision_ros.visualization.report import Report


def test_metrics_match_hand_computed_values():
    metrics = compute_metrics(["a", "a", "a", "b", "b", "c"], ["a", "a", "b", "b", None, "z"])
    assert (metrics["accuracy"], metrics["unknown"]) == (0.5, 1)
    assert metrics["macro_f1"] == pytest.approx(np.mean([0.8, 0.5, 0]))
    assert metrics["classes"]["a"] == pytest.approx(
        {"images": 3, "precision": 1, "recall": 2 / 3, "f1": 0.8}
    )


def test_trials_write_only_figures_that_the_report_links_to(tmp_path):
    view, report = np.zeros((8, 8, 3), np.uint8), Report("Trials", tmp_path)
    trials = [(view, label, Detection("cup", 1.0, (0, 0, 8, 8))) for label in ("cup", "pen")]
    assert evaluate_trials(trials, report)["accuracy"] == 0.5
    report.save()
    assert [path.name for path in tmp_path.glob("figures/*")] == ["mistake-0.jpg"]
    assert "\ntrial-1,pen,cup" in (tmp_path / "tables/mistakes.csv").read_text("utf-8-sig")
