import errno
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from avision_ros.errors import UserError
from avision_ros.io.model_files import load_model, save_model

META = {"labels": ["杯子"]}
WEIGHTS = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.fixture
def model(tmp_path):
    save_model(tmp_path / "model", "retina", 2, META, {"layer/weights": WEIGHTS})
    return tmp_path / "model"


def assert_model_intact(path):
    meta, arrays = load_model(path, "retina", 2)
    assert meta == META
    assert np.array_equal(arrays["layer/weights"], WEIGHTS)


def test_model_round_trips_and_opens_with_numpy(model):
    assert_model_intact(model)
    with np.load(model) as archive:
        assert archive["layer/weights"].dtype == np.float32


@pytest.mark.parametrize(
    ("kind", "version", "message"), [("gaze", 2, "a retina model"), ("retina", 1, "newer format")]
)
def test_another_model_is_neither_loaded_nor_replaced(model, kind, version, message):
    with pytest.raises(UserError, match=message):
        load_model(model, kind, version)
    with pytest.raises(UserError, match=f"{message}.*left as it is"):
        save_model(model, kind, version, {}, {})
    assert_model_intact(model)


def test_non_model_file_is_not_replaced(tmp_path):
    (tmp_path / "thesis").write_text("years of work")
    with pytest.raises(UserError, match="not a model"):
        save_model(tmp_path / "thesis", "retina", 2, {}, {})
    assert (tmp_path / "thesis").read_text() == "years of work"


def test_missing_model_error_suggests_training(tmp_path):
    with pytest.raises(UserError, match="avision train"):
        load_model(tmp_path / "model", "retina", 2)


def test_objects_are_never_pickled(model):
    with pytest.raises(ValueError, match="allow_pickle"):
        save_model(model, "retina", 2, {}, {"a": np.array([object()])})
    assert_model_intact(model)


def test_corruption_is_detected_or_has_no_effect(model):
    original = model.read_bytes()

    @given(st.integers(0, len(original) - 1), st.booleans())
    def check_corruption(offset, is_truncated):
        rest = b"" if is_truncated else bytes([original[offset] ^ 0x41]) + original[offset + 1 :]
        model.write_bytes(original[:offset] + rest)
        try:
            assert_model_intact(model)
        except UserError:
            return
        assert not is_truncated

    check_corruption()


def test_full_disk_preserves_the_model_and_removes_temporary_files(model, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(UserError, match="No space left"):
        save_model(model, "retina", 2, {}, {})
    assert_model_intact(model)
    assert list(model.parent.iterdir()) == [model]


def test_killed_save_preserves_the_model_and_next_save_cleans_up(model):
    script = (
        "import os, sys; from avision_ros.io.model_files import save_model;"
        "os.fsync = lambda _: os._exit(9); save_model(sys.argv[1], 'retina', 2, {}, {})"
    )
    assert subprocess.run([sys.executable, "-c", script, model]).returncode == 9
    assert_model_intact(model)
    save_model(model, "retina", 2, {}, {})
    assert list(model.parent.iterdir()) == [model]
