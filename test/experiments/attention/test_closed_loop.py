import pytest

from avision_ros.attention.stage import AttentionSettings
from avision_ros.experiments.attention import closed_loop
from avision_ros.io.configuration import Configuration
from avision_ros.visualization.report import Report

CONFIG = Configuration((AttentionSettings,))


@pytest.mark.parametrize("urdf", ["icub_head", "pan_tilt"])
def test_the_head_centres_most_objects(urdf):
    pytest.importorskip("pybullet")
    result = closed_loop.run_trial(closed_loop.apply_pipeline_defaults(CONFIG), urdf, seed=1000)
    assert result.angular_errors.shape == (20, 10)
    assert result.centred[-1].mean() >= 0.8


def test_user_settings_override_pipeline_defaults():
    def get_whole_objects(config):
        return closed_loop.apply_pipeline_defaults(config)[AttentionSettings].whole_objects

    assert get_whole_objects(CONFIG)
    assert not get_whole_objects(CONFIG.with_values({"whole_objects": False}))
    assert not get_whole_objects(CONFIG.with_preset("paper"))


def test_the_report_notes_a_missing_simulator(tmp_path, monkeypatch):
    monkeypatch.setattr(closed_loop, "find_spec", lambda _: None)
    report = Report("Attention", tmp_path)
    closed_loop.report_closed_loop(report, CONFIG, quick=True)
    assert "needs PyBullet" in report.save().read_text()
