import pytest

from avision_ros.recognition import Prediction, RecogniserSettings
from avision_ros.recognition.temporal_smoothing import TemporalSmoother
from avision_ros.records import SECOND

BOX = (10, 10, 20, 20)
CUP, PEN, UNKNOWN = (
    Prediction("cup", 0.9, "cup"),
    Prediction("pen", 0.6, "pen"),
    Prediction(None, 0.1, "cup"),
)


def smooth_predictions(smoother, predictions, start=0.0, region=1):
    """Return the detection after each of `predictions`, at 10 Hz."""
    return [
        smoother.step(round((start + index / 10) * SECOND), {region: BOX}, [prediction])[0]
        for index, prediction in enumerate(predictions)
    ]


@pytest.fixture
def smoother():
    return TemporalSmoother(RecogniserSettings(steady_time=1.0))


def test_transient_label_is_suppressed_and_persistent_label_wins(smoother):
    detections = smooth_predictions(smoother, [CUP] * 4 + [PEN, UNKNOWN] + [CUP] * 6 + [PEN] * 10)
    assert [detection.label for detection in detections] == ["cup"] * 16 + ["pen"] * 6
    assert detections[4].score == pytest.approx(0.9 * 4 / 5)


def test_votes_are_per_region_and_expire(smoother):
    smooth_predictions(smoother, [CUP] * 5)
    assert smooth_predictions(smoother, [PEN], start=0.5, region=2)[0].label == "pen"
    assert smooth_predictions(smoother, [PEN], start=0.6)[0].label == "cup"
    assert smooth_predictions(smoother, [UNKNOWN], start=5)[0].label is None


@pytest.mark.parametrize(
    ("seconds", "expected"), [(10.4, "cup"), (10.15, "cup"), (9.9, "cup"), (10, "pen"), (3, "pen")]
)
def test_only_a_restarted_stream_drops_the_votes(smoother, seconds, expected):
    smooth_predictions(smoother, [CUP] * 5, start=10)
    assert smooth_predictions(smoother, [PEN], start=seconds)[0].label == expected
