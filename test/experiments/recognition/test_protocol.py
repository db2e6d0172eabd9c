from pathlib import Path

import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.experiments.recognition import reproduce
from avision_ros.experiments.recognition.feature_cache import encode_files
from avision_ros.experiments.recognition.layouts import find_object_images
from avision_ros.experiments.recognition.protocol import RandomSplits
from avision_ros.io.configuration import Configuration
from avision_ros.io.images import write_image
from avision_ros.pipelines.recognition import SETTINGS
from avision_ros.recognition import FeatureExtractor, FeatureSettings
from avision_ros.recognition.negative_samples import generate_dead_leaves
from avision_ros.visualization.report import Report

LAYOUTS = {
    "class directories": ["{}1/a.png", "{}1/b.png"],
    "splits": ["train/{}1/a.png", "test/{}1/a.png"],
    "iCubWorld28": ["train/day1/{0}/{0}1/00000001.ppm", "test/day4/{0}/{0}1/00000001.ppm"],
    "Transformations": [
        "part1/{0}/{0}1/MIX/day5/left/1.jpg",
        "part1/{0}/{0}1/ROT2D/day6/right/1.jpg",
    ],
}


@pytest.fixture
def encoder(tmp_path, monkeypatch):
    """The path of an identity ONNX model, with an empty cache."""
    onnx = pytest.importorskip("onnx")
    monkeypatch.setenv("AVISION_CACHE", str(tmp_path / "cache"))
    graph = "g (float[1,3,24,24] x) => (float[1,3,24,24] y) { y = Identity(x) }"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 12]> {graph}')
    onnx.save(model, tmp_path / "identity.onnx")
    return str(tmp_path / "identity.onnx")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_merges_splits_and_days(layout, tmp_path):
    for category in ("mug", "soap"):
        for name in LAYOUTS[layout]:
            write_image(tmp_path / name.format(category), np.zeros((4, 4, 3), np.uint8))
    assert {k: len(files) for k, files in find_object_images(tmp_path).items()} == {
        "mug1": 2,
        "soap1": 2,
    }


@pytest.mark.parametrize(
    ("count", "test_size", "sizes"),
    [(1300, 400, [10, 20, 50, 100, 200, 400, 600]), (40, 16, [2, 5, 10, 20]), (2, 1, [1])],
)
def test_feasible_sizes_have_disjoint_train_and_test_sets(count, test_size, sizes):
    objects = {label: [Path(f"{label}{i}") for i in range(count)] for label in "ab"}
    splits = RandomSplits.from_objects(objects, seed=0, quick=False)
    assert (splits.test_size, splits.sizes, len(splits.folds)) == (test_size, sizes, 4)
    assert all(len(set(paths)) >= test_size + sizes[-1] for fold in splits.folds for paths in fold)


def test_class_with_one_image_raises():
    with pytest.raises(UserError, match="'b' has only one"):
        RandomSplits.from_objects(
            {"a": [Path("1"), Path("2")], "b": [Path("3")]}, seed=0, quick=False
        )


def test_feature_cache_is_keyed_by_file_and_illumination(encoder, tmp_path, monkeypatch):
    extractor, path, calls = (
        FeatureExtractor(FeatureSettings(encoder=encoder)),
        tmp_path / "a.png",
        [],
    )
    encode_crop = extractor.encode_crop
    monkeypatch.setattr(extractor, "encode_crop", lambda crop: calls.append(1) or encode_crop(crop))
    write_image(path, generate_dead_leaves(np.random.default_rng(0), 9))
    assert np.array_equal(encode_files(extractor, [path]), encode_files(extractor, [path]))
    assert len(calls) == 1
    encode_files(extractor, [path], "γ 0.4")
    write_image(path, generate_dead_leaves(np.random.default_rng(1), 30))
    encode_files(extractor, [path])
    assert len(calls) == 3


def test_the_report_has_the_papers_tables_and_plots(encoder, tmp_path):
    for index in range(3):
        image = generate_dead_leaves(np.random.default_rng(index), 20)[::4, ::4]
        for shift in range(4):
            write_image(tmp_path / f"data/{index}/{shift}.png", np.roll(image, shift, axis=0))
    report = Report("", tmp_path / "out")
    config = Configuration(SETTINGS).with_values({"encoder": encoder})
    reproduce.reproduce(report, config, tmp_path / "data", quick=False)
    assert "only the sizes that fit" in report.save().read_text(encoding="utf-8")
    names = ["fusion", "linear", "non-linear", "sample-size"]
    assert sorted(path.stem for path in report.directory.glob("plots/*.pdf")) == names
    assert sorted(path.stem for path in report.directory.glob("tables/*.csv")) == names
    two_crops = next(iter(report.tables.values()))[1]
    assert (two_crops["Crops"], two_crops["default %"], two_crops["paper %"]) == (2, 100, 100)
