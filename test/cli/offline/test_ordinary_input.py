"""Every pipeline on images of varied formats and sizes, and on directories with extra files."""

import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image as Pillow

from avision_ros.io.images import read_image, write_image

HIDDEN_FILES = (
    ".DS_Store",
    "corn/._0.png",
    "corn/Thumbs.db",
    "__MACOSX/corn/0.png",
    "@eaDir/0.png",
)
SIZES = ((1, 1), (2, 3), (3000, 1), (121, 333), (3840, 2160))


def read_records(out):
    lines = (out / "results.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines]


def test_data_set_with_hidden_and_corrupt_files_is_trained_and_scored(
    trainable, classes, avision, tmp_path, caplog
):
    for hidden_file in HIDDEN_FILES:
        (classes / hidden_file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(classes / "corn/0.png", classes / hidden_file)
    (classes / "corn/broken.JPG").touch()
    (classes / "corn/phone.HEIC").touch()
    (classes / "corn/1.png").rename(classes / "corn/épi n° 1.PNG")
    write_image(classes / "=синяя 杯子/only.png", read_image(classes / "cherry/0.png")[..., ::-1])
    data = (trainable.name, classes, "--model", tmp_path / "new", *trainable.options)

    assert avision("train", *data)[0] == 0
    assert all(name in caplog.text for name in ("broken.JPG", "phone.HEIC"))
    assert avision("evaluate", *data, "--out", tmp_path / "out")[0] == 0
    scores = json.loads((tmp_path / "out/metrics.json").read_text(encoding="utf-8"))["classes"]
    counts = {label: score["images"] for label, score in scores.items()}
    assert counts == {"cherry": 3, "corn": 3, "=синяя 杯子": 1}
    assert "'=синяя 杯子" in (tmp_path / "out/tables/classes.csv").read_text(encoding="utf-8")


def test_single_class_is_accepted_only_by_recognition(trainable, classes, avision, tmp_path):
    shutil.rmtree(classes / "corn")
    model = ("--model", tmp_path / "new", *trainable.options)
    code, message = avision("train", trainable.name, classes, *model)
    assert (code, "class" in message) == (
        (0, False) if trainable.name == "recognition" else (2, True)
    )


@pytest.fixture(scope="module")
def image_directory(released, tmp_path_factory):
    """One image in five formats, then a blank image, then unusual sizes."""
    directory, plain = tmp_path_factory.mktemp("images"), Pillow.open(released / "cherry.png")
    exif = Pillow.Exif()
    exif[0x0112] = 6
    plain.rotate(90, expand=True).save(directory / "1.png", exif=exif)
    plain.convert("RGBA").save(directory / "2.PNG")
    plain.convert("CMYK").save(directory / "3.tif")
    plain.quantize().save(directory / "4.gif")
    image = read_image(released / "cherry.png")
    write_image(directory / "5.png", image.astype(np.uint16) * 257)
    write_image(directory / "6.png", np.zeros_like(image))
    for number, size in enumerate(SIZES, 7):
        write_image(directory / f"{number}.jpg", cv2.resize(image, size))
    return directory


def assert_results_valid(results):
    first, *others = [{**record, "source": ""} for record in results[:5]]
    assert others == [first] * 4
    for record, (width, height) in zip(results[6:], SIZES, strict=True):
        for x, y, box_width, box_height in (found["box"] for found in record.get("detections", [])):
            assert 0 <= x < x + box_width <= width
            assert 0 <= y < y + box_height <= height


def test_any_image_format_or_size_is_classified(trainable, image_directory, avision, tmp_path):
    model = ("--model", trainable.model, *trainable.options)
    assert avision("run", trainable.name, image_directory, *model, "--out", tmp_path)[0] == 0
    assert_results_valid(read_records(tmp_path))


def test_attention_accepts_any_image_format_or_size(image_directory, avision, tmp_path):
    assert avision("run", "attention", image_directory, "--out", tmp_path)[0] == 0
    assert_results_valid(read_records(tmp_path))


def test_video_with_a_resolution_change_is_fully_processed(trainable, released, avision, tmp_path):
    image, sizes = read_image(released / "cherry.png"), [(160, 120)] * 2 + [(91, 161)] * 2
    frames = (cv2.imencode(".jpg", cv2.resize(image, size))[1].tobytes() for size in sizes)
    (video := tmp_path / "turned.mjpeg").write_bytes(b"".join(frames))
    model = ("--model", trainable.model, *trainable.options)
    assert avision("run", trainable.name, video, *model, "--out", tmp_path / "out")[0] == 0
    assert len(read_records(tmp_path / "out")) == 4


def test_tune_skips_an_unreadable_mask(classes, avision, tmp_path, caplog):
    red = read_image(classes / "cherry/0.png")[..., 2] > 200
    write_image(tmp_path / "masks/cherry/0.png", red.astype(np.uint8))
    (tmp_path / "masks/cherry/1.png").touch()
    out = ("--out", tmp_path / "tuned.yaml", "--set", "generations=1")
    assert avision("tune", classes, tmp_path / "masks", *out)[0] == 0
    assert "1.png" in caplog.text


def test_a_path_may_begin_with_a_tilde(classes, avision, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(classes)
    assert avision("features", "~/classes", "--out=~/features.csv")[0] == 0
    assert (tmp_path / "features.csv").is_file()
