import pytest

from avision_ros.cli.main import main
from avision_ros.io.model_files import back_up_model, read_model_kind, save_model
from avision_ros.pipelines.gaze import GazePipeline


@pytest.fixture
def run_training(monkeypatch, tmp_path):
    """Run `avision train` with training replaced by a no-op, and the given seed."""
    monkeypatch.setattr(GazePipeline, "train", lambda *_: "")
    model = str(tmp_path / "model")
    return lambda seed: main(["train", "gaze", "data", "--model", model, f"--seed={seed}"])


def test_unedited_settings_are_replaced(run_training, tmp_path):
    assert (run_training(1), run_training(2)) == (0, 0)
    (path,) = tmp_path.iterdir()
    assert "seed: 2" in path.read_text()


@pytest.mark.parametrize("is_edited_copy", [False, True])
def test_edited_settings_file_is_preserved(run_training, tmp_path, is_edited_copy):
    run_training(1)
    path = tmp_path / "model.settings.yaml"
    text = path.read_text().replace("\n", "\n# mine\n", 1) if is_edited_copy else "mine"
    path.write_text(text)
    assert (run_training(2), run_training(3)) == (0, 0)
    assert path.read_text() == text
    assert "seed: 3" in (tmp_path / "model.settings-2.yaml").read_text()


def test_model_backup_does_not_overwrite_a_user_file(tmp_path):
    save_model(tmp_path / "model", "gaze", 1, {}, {})
    (tmp_path / "model.previous").write_text("mine")
    back_up_model(tmp_path / "model")
    assert (tmp_path / "model.previous").read_text() == "mine"
    assert read_model_kind(tmp_path / "model.previous-2") == "gaze"
