import numpy as np
import pytest

from avision_ros.gaze import EvolutionSettings
from avision_ros.gaze.image_scenes import create_fold_scenes
from avision_ros.gaze.synthetic_images import SYNTHETIC_OBJECTS, draw_object
from avision_ros.gaze.task import Task
from avision_ros.io.images import write_image


@pytest.fixture(scope="session")
def folds():
    """The paper's two folds of the synthetic objects, as tasks with the grey descriptor."""
    motion = EvolutionSettings().create_motion_model("pictures")
    scenes = (create_fold_scenes(dict.fromkeys(SYNTHETIC_OBJECTS), fold) for fold in (0, 1))
    return [
        Task.from_scenes(fold_scenes, list(SYNTHETIC_OBJECTS), "grey", motion)
        for fold_scenes in scenes
    ]


@pytest.fixture
def class_directory(tmp_path):
    """Three classes with one synthetic image each."""
    for name in list(SYNTHETIC_OBJECTS)[:3]:
        write_image(tmp_path / "data" / name / "one.png", draw_object(name))
    return tmp_path / "data"


@pytest.fixture
def rng():
    return np.random.default_rng(0)
