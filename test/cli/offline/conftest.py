"""Fixtures for running the offline commands in process, on small models and synthetic images."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from avision_ros.cli.main import main
from avision_ros.io.images import read_image, write_image

RELEASED = Path(__file__).with_name("released")
REQUIRED_MODULES = {"recognition": "onnxruntime", "retina": "torch"}
FAST_SETTINGS = {
    "recognition": {"encoder": RELEASED / "encoder.onnx"},
    "retina": {"trunk": "", "input_side": 16, "epochs": 1, "channels": 4, "training_fixations": 1},
    "gaze": {"descriptor": "grey", "evaluations": 48, "runs": 1, "window": 80},
    "tabletop": {"feature_set": "paper", "generations": 0},
}


@dataclass(frozen=True)
class TrainablePipeline:
    """A pipeline, a copy of its released model, and the options that make it fast."""

    name: str
    model: Path
    options: list[str]


@pytest.fixture(scope="session")
def released():
    return RELEASED


@pytest.fixture
def avision(capsys):
    """Return a function that runs a command, and returns its exit code and standard error."""

    def run_command(*arguments):
        return main([str(argument) for argument in arguments]), capsys.readouterr().err

    return run_command


@pytest.fixture(params=FAST_SETTINGS)
def trainable(request, tmp_path):
    name = request.param
    if name in REQUIRED_MODULES:
        pytest.importorskip(REQUIRED_MODULES[name])
    (tmp_path / "models").mkdir()
    model = Path(shutil.copy(next(RELEASED.glob(f"{name}.*")), tmp_path / "models"))
    return TrainablePipeline(
        name, model, [f"--set={key}={value}" for key, value in FAST_SETTINGS[name].items()]
    )


@pytest.fixture
def classes(tmp_path):
    """Two class directories of three images."""
    for label in ("cherry", "corn"):
        for number in range(3):
            moved = np.roll(read_image(RELEASED / f"{label}.png"), 9 * number - 9, axis=1)
            write_image(tmp_path / "classes" / label / f"{number}.png", moved)
    return tmp_path / "classes"
