import numpy as np
import pytest

from avision_ros.experiments.drift import FILES, LATENCY, MEMORY, Drift, report_drift
from avision_ros.visualization.report import Report

SECONDS = 1800
TIMES = np.arange(0, SECONDS, 2.0)
NOISE = np.random.default_rng(0).normal(size=len(TIMES))


def create_series(values):
    return list(zip(TIMES, values, strict=False))


@pytest.mark.parametrize(
    ("metric", "values", "is_stable"),
    [
        pytest.param(MEMORY, 200 + 3 * NOISE, True, id="noise"),
        pytest.param(MEMORY, 100 + np.minimum(TIMES, 400), True, id="warm-up"),
        pytest.param(MEMORY, 200 + TIMES % 60, True, id="sawtooth"),
        pytest.param(MEMORY, 400 - TIMES / 10, True, id="shrinking"),
        pytest.param(MEMORY, 200 + 3 * NOISE + TIMES / 60, False, id="a megabyte a minute"),
        pytest.param(MEMORY, 200 + 30 * (TIMES > 1200), False, id="a late step"),
        pytest.param(LATENCY, 30 + 900 * (NOISE > 1.5), True, id="spikes"),
        pytest.param(LATENCY, 30 + TIMES / 50, False, id="a growing queue"),
        pytest.param(LATENCY, np.full(600, 30), False, id="samples stop"),
        pytest.param(LATENCY, [], False, id="no samples"),
        pytest.param(FILES, 20 + TIMES // 120, False, id="a file every two minutes"),
    ],
)
def test_drift_is_detected_only_for_sustained_growth(metric, values, is_stable):
    assert Drift.from_series(create_series(values), metric, SECONDS).is_stable == is_stable


def test_report_lists_drifting_series(tmp_path):
    report = Report("Soak", tmp_path)
    readings = {
        MEMORY: {"retina": create_series(200 + TIMES), "saccade": create_series(90 + NOISE)}
    }
    assert report_drift(report, readings, SECONDS) == ["retina (Memory, MB)"]
    assert "Not flat: retina (Memory, MB)." in report.save().read_text(encoding="utf-8")
    assert (tmp_path / "plots" / "series-0.png").is_file()
