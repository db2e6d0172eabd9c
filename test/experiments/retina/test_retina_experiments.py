import cv2
import numpy as np
import pytest
from sklearn.metrics import f1_score

from avision_ros.errors import UserError
from avision_ros.experiments.retina.bench import SHAPE, measure_kernels
from avision_ros.experiments.retina.bootstrap import Bootstrap
from avision_ros.experiments.retina.networks import rotate_and_scale
from avision_ros.experiments.retina.reproduce import reproduce, split_dataset
from avision_ros.io.configuration import Configuration
from avision_ros.io.images import write_image
from avision_ros.pipelines.retina import SETTINGS
from avision_ros.visualization.report import Report

CONFIG = Configuration(SETTINGS, "paper")


@pytest.fixture
def dataset_directory(tmp_path):
    rng = np.random.default_rng(0)
    for label, colour in {"blue": (150, 0, 0), "red": (0, 0, 150)}.items():
        for index in range(5):
            patches = (rng.integers(0, 100, (8, 8, 3)) + colour).astype(np.uint8)
            write_image(tmp_path / "set" / label / f"{index}.png", cv2.resize(patches, (80, 80)))
    return tmp_path / "set"


def test_the_bootstrap_gives_macro_f1_and_is_paired():
    rng = np.random.default_rng(0)
    true_classes = np.arange(200) % 4
    predictions = np.where(rng.random((3, 200, 2)) < 0.6, true_classes[:, None], 0)
    scores = Bootstrap(true_classes, seed_count=3).compute_f1(predictions)
    expected = [
        f1_score(true_classes.repeat(2), seed.ravel(), average="macro") for seed in predictions
    ]
    assert scores[0] == pytest.approx(np.mean(expected))
    assert 0.005 < scores[1:].std() < 0.05
    assert np.array_equal(scores, Bootstrap(true_classes, seed_count=3).compute_f1(predictions))


def test_rotation_and_scaling_are_about_the_fixation():
    image = cv2.circle(np.zeros((200, 200), np.uint8), (100, 120), 2, 255, -1)
    moved = cv2.GaussianBlur(rotate_and_scale(image, (80, 120), 90, 1.5), (0, 0), 2)
    assert cv2.minMaxLoc(moved)[3] == (80, 90)


def test_a_dataset_is_split_by_image_and_cropped_to_its_boxes(dataset_directory):
    (dataset_directory / "boxes.csv").write_text("file,x,y,w,h\nred/0.png,1,2,77,78\n")
    training, test = split_dataset(dataset_directory, CONFIG)
    assert (len(training), len(test), len({*training, *test})) == (8, 2, 10)
    assert [item.read_cropped().shape for item in training + test if item.box] == [(78, 77, 3)]


def test_a_custom_dataset_produces_the_full_report(dataset_directory, tmp_path):
    pytest.importorskip("torch")
    report = Report("Retina", tmp_path / "out")
    config = CONFIG.with_values({"field": 32, "input_side": 24, "channels": (8,), "fixations": 2})
    reproduce(report, config, dataset_directory, quick=True)
    scores, *_, link = report.tables.values()
    assert {row["view"]: row["pooled"] for row in scores} == dict.fromkeys(
        ["cortical", "back-projected", "conventional"], 1.0
    )
    for link_row, jpeg in zip(link[::3], link[1::3], strict=True):
        assert jpeg["bytes"] <= link_row["bytes"]
    with pytest.raises(UserError, match="--data"):
        reproduce(report, config, None, quick=True)


def test_the_benchmarked_methods_give_equal_results():
    image = np.random.default_rng(0).integers(0, 256, SHAPE, np.uint8)
    for row in measure_kernels("4k", image):
        assert row["largest difference"] < 0.501
        assert row["against planes"] == row["by plane ms"] / row["ms"]
