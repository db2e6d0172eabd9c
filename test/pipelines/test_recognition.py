import cv2
import numpy as np
import pytest

from avision_ros.attention import Nlook
from avision_ros.cli.main import main
from avision_ros.errors import UserError
from avision_ros.io.cache import get_cache_directory
from avision_ros.io.configuration import Configuration
from avision_ros.io.images import read_image, write_image
from avision_ros.pipelines import recognition
from avision_ros.pipelines.recognition import PIPELINE
from avision_ros.recognition import Recogniser
from avision_ros.recognition.negative_samples import generate_dead_leaves
from avision_ros.records import Frame

pytest.importorskip("timm", reason="the default encoder needs the `networks` extra")

CONFIG = Configuration(recognition.SETTINGS)


def create_scene(**positions):
    image = np.full((240, 320, 3), 90, np.uint8)
    for shape, (x, y) in positions.items():
        if shape == "ball":
            cv2.circle(image, (x, y), 16, (30, 30, 230), -1, cv2.LINE_AA)
        else:
            cv2.rectangle(image, (x - 20, y - 10), (x + 20, y + 10), (40, 220, 40), -1)
    return image


def create_close_up(number, shift):
    return np.roll(
        cv2.resize(generate_dead_leaves(np.random.default_rng(number), 300), (240, 240)),
        shift,
        axis=1,
    )


def write_classes(directory, classes):
    for label, images in classes.items():
        for index, image in enumerate(images):
            write_image(directory / label / f"{index}.png", image)
    return directory


@pytest.fixture
def scenes(tmp_path):
    positions = [(60, 60), (250, 180)]
    images_by_label = {
        shape: [create_scene(**{shape: position}) for position in positions]
        for shape in ("ball", "brick")
    }
    return write_classes(tmp_path / "scenes", images_by_label)


@pytest.fixture
def close_ups(tmp_path):
    posters = {f"poster {n}": [create_close_up(n, shift) for shift in (0, 20)] for n in (1, 2)}
    return write_classes(tmp_path / "close-ups", posters)


def test_each_object_gets_one_region():
    image = create_scene(ball=(70, 70), brick=(220, 160))
    boxes = recognition.find_object_regions(image, Nlook().fixations(image, 10), 5).values()
    assert np.allclose(sorted(boxes), [(54, 54, 33, 33), (200, 150, 41, 21)], atol=4)


def test_one_store_supports_both_scenes_and_close_ups(scenes, close_ups, tmp_path):
    model = tmp_path / "model"
    assert "cropped from scenes" in PIPELINE.train(scenes, model, CONFIG)
    found = PIPELINE.create_processor(CONFIG, model)(
        Frame(create_scene(ball=(250, 50), brick=(90, 170)))
    )
    labelled = sorted((d for d in found.detections if d.label), key=lambda d: d.box)
    assert [d.label for d in labelled] == ["brick", "ball"]
    assert labelled[1].mask[50, 250]  # Only the detector segments.
    assert "whole images" in PIPELINE.train(close_ups, model, CONFIG)
    classify, step = (
        PIPELINE.create_classifier(CONFIG, model),
        PIPELINE.create_processor(CONFIG, model),
    )
    for image, label in (
        (create_scene(ball=(40, 200)), "ball"),
        (create_close_up(2, 10), "poster 2"),
    ):
        assert classify(image).label == step(Frame(image)).detections[0].label == label
    assert classify(create_scene()).label is None
    assert step(Frame(create_scene())).detections == []


def test_detector_label_tracks_an_object_in_a_video(tmp_path):
    crops = {"ball": [create_scene(ball=(60, 60))[40:80, 40:80]], "poster": [create_close_up(1, 0)]}
    data, model = write_classes(tmp_path / "data", crops), tmp_path / "model"
    PIPELINE.train(data, model, CONFIG.with_values({"framing": "picture"}))
    step = PIPELINE.create_processor(CONFIG.with_values({"steady_time": 0}), model)
    images = [create_scene(ball=(250 + shift, 50), brick=(90, 170)) for shift in (0, 3, 6)]
    labels = [
        [d.label for d in step(Frame(image, index * 10**8, continues=index > 0)).detections]
        for index, image in enumerate([*images, create_scene(brick=(90, 170))])
    ]
    assert [[label for label in row if label] for row in labels] == [["ball"]] * 3 + [[]]


def test_retraining_adds_no_duplicates_and_skips_an_unreadable_image(close_ups, tmp_path, caplog):
    model = tmp_path / "model"
    PIPELINE.train(close_ups, model, CONFIG)
    (close_ups / "poster 1" / "bad.png").write_text("damaged")
    assert "from 0 new" in PIPELINE.train(close_ups, model, CONFIG)
    assert caplog.text.count("Skipped") == 1
    assert "bad.png" in caplog.text


def test_class_without_a_readable_image_leaves_the_store_unchanged(close_ups, tmp_path):
    model = tmp_path / "model"
    PIPELINE.train(close_ups, model, CONFIG)
    write_classes(close_ups, {"a": [create_close_up(3, 0)], "z": [create_close_up(4, 0)]})
    (close_ups / "z" / "0.png").write_text("damaged")
    with pytest.raises(UserError, match=r"No image in .*z can be read"):
        PIPELINE.train(close_ups, model, CONFIG)
    assert [len(samples) for samples in Recogniser.load(model).objects.values()] == [2, 2]


def test_scene_framing_is_selected_if_crops_separate_the_classes_better(tmp_path, monkeypatch):
    monkeypatch.setattr(recognition, "is_scene", lambda *_: False)
    random = np.random.default_rng(0)

    def create_cluttered_scene(shape):
        clutter = cv2.resize(generate_dead_leaves(random, 300), (320, 240)) // 2 + 40
        isolated = create_scene(**{shape: random.integers(40, 200, 2).tolist()})
        return np.where((isolated != 90).any(axis=2, keepdims=True), isolated, clutter)

    images_by_label = {
        shape: [create_cluttered_scene(shape) for _ in range(8)] for shape in ("ball", "brick")
    }
    directory = write_classes(tmp_path / "data", images_by_label)
    config = CONFIG.with_values({"max_views": 1})
    assert "cropped from scenes" in PIPELINE.train(directory, tmp_path / "model", config)


def test_two_images_per_class_reach_80_percent_accuracy(data, tmp_path):
    directories = sorted((data / "grocery_products" / "train").iterdir())[::8]
    images_by_class = {
        f.name: [read_image(path) for path in sorted(f.iterdir())[:7]] for f in directories
    }
    small_data_set = write_classes(
        tmp_path / "few", {name: samples[:2] for name, samples in images_by_class.items()}
    )
    PIPELINE.train(small_data_set, tmp_path / "model", CONFIG)
    classify = PIPELINE.create_classifier(CONFIG, tmp_path / "model")
    is_correct = [
        classify(i).label == name for name, samples in images_by_class.items() for i in samples[2:]
    ]
    assert np.mean(is_correct) >= 0.8


def test_framing_setting_is_not_inherited_by_the_next_training(scenes, close_ups, tmp_path):
    PIPELINE.train(scenes, tmp_path / "model", CONFIG.with_values({"framing": "scene"}))
    assert "whole images" in PIPELINE.train(close_ups, tmp_path / "model", CONFIG)


def test_saved_settings_include_those_stored_in_the_model(close_ups, tmp_path, monkeypatch):
    monkeypatch.setenv("AVISION_CACHE", str(get_cache_directory()))
    monkeypatch.setenv("HOME", str(tmp_path))
    shared = ["recognition", str(close_ups), "--model=~/model"]
    assert main(["train", *shared, "--set", "pooling=average"]) == 0
    assert main(["evaluate", *shared, "--out", str(tmp_path / "out")]) == 0
    assert "pooling: average" in (tmp_path / "out" / "settings.yaml").read_text()


def test_given_settings_override_those_stored_in_the_model(close_ups, tmp_path):
    trained = CONFIG.with_values({"pooling": "average", "augmentation": "none"})
    PIPELINE.train(close_ups, tmp_path / "model", trained)
    given = CONFIG.with_values({"augmentation": "mix"})
    features, settings = recognition.load_recognition_settings(given, tmp_path / "model")
    assert (features.pooling, settings.augmentation) == ("average", "mix")


def test_missing_model_error_suggests_train():
    with pytest.raises(UserError, match="avision train"):
        PIPELINE.create_processor(CONFIG, None)


@pytest.mark.parametrize(
    ("name", "expected"), [("icub_tabletop", True), ("grocery_products", False)]
)
def test_is_scene_separates_real_scenes_from_close_ups(data, name, expected):
    paths = sorted((data / name / "train").glob("*/*.jpg"))
    found = [recognition.is_scene(read_image(path), Nlook()) for path in paths[:: len(paths) // 20]]
    assert found.count(expected) >= 0.9 * len(found)
