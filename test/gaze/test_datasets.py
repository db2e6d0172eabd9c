from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.gaze import EvolutionSettings
from avision_ros.gaze.datasets import create_image_dataset, load_dataset
from avision_ros.gaze.task import get_table_shape
from avision_ros.io.images import write_image

SETTINGS = EvolutionSettings()


def get_image_files(scenes):
    return {file for scene in scenes for file in scene.files if file.suffix != ".yaml"}


@pytest.mark.parametrize(
    ("values", "expected"), [({}, (16, 4, 20)), ({"validation_fraction": 0.5}, (10, 10, 20))]
)
def test_validation_images_are_disjoint_from_training(values, expected, rng):
    files = {label: [Path(f"{label}{i}") for i in range(10)] for label in "ab"}
    dataset = create_image_dataset(files, SETTINGS.changed(**values), rng)
    training_files, validation_files = (
        get_image_files(dataset.training),
        get_image_files(dataset.validation),
    )
    assert (
        len(training_files),
        len(validation_files),
        len(training_files | validation_files),
    ) == expected


def test_memory_limit_drops_scenes_of_largest_class(rng, caplog):
    files = {"many": [Path(f"{i}") for i in range(20_000)], "few": [Path("only")]}
    settings = SETTINGS.changed(table_megabytes=200)
    dataset = create_image_dataset(files, settings, rng).limit_to_memory("ulbp", settings)
    scene_bytes = np.prod(get_table_shape("ulbp", settings.create_motion_model("pictures")))
    assert 199e6 < scene_bytes * (len(dataset.training) + len(dataset.validation)) <= 200e6
    assert Counter(scene.label for scene in dataset.training)["few"] == 100
    assert "table_megabytes" in caplog.text
    with pytest.raises(UserError, match="table_megabytes to 3"):
        dataset.limit_to_memory("ulbp", settings.changed(table_megabytes=1))


def test_panoramas_are_detected_by_aspect_ratio(tmp_path):
    for label in "ab":
        write_image(tmp_path / label / "p.png", np.zeros((32, 64, 3), np.uint8))
    dataset = load_dataset(tmp_path, SETTINGS, 0)
    assert dataset.kind == "panoramas"
    assert not set(dataset.training) & set(dataset.validation)
    assert load_dataset(tmp_path, SETTINGS.changed(panoramas="never"), 0).kind == "pictures"


def test_world_dataset_labels_are_object_names():
    pytest.importorskip("pybullet")
    dataset = load_dataset(Path("solids"), SETTINGS, 0)
    assert dataset.labels == ("sphere", "cube", "cone", "torus")
    for scene in dataset.validation[:2]:
        with scene.create_simulator() as simulator:
            assert [item.name for item in simulator.objects] == [scene.label]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("table", "'eye'"),
        ("panorama", "'objects'"),
        ("solid", "solids"),
        ("no/where", "does not exist"),
    ],
)
def test_invalid_world_raises_user_error(data, message):
    with pytest.raises(UserError, match=message):
        load_dataset(Path(data), SETTINGS, 0)


def test_single_class_or_image_raises_user_error(tmp_path):
    write_image(tmp_path / "a" / "p.png", np.zeros((9, 9, 3), np.uint8))
    for data, message in (
        (tmp_path, "2 to 40 classes"),
        (tmp_path / "a" / "p.png", "not a directory"),
    ):
        with pytest.raises(UserError, match=message):
            load_dataset(data, SETTINGS, 0)
