"""The reports run on a user's directory, or without data."""

import cv2
import numpy as np
import pytest

from avision_ros.attention import NlookSettings
from avision_ros.errors import UserError
from avision_ros.experiments.attention import bench, repeatability
from avision_ros.experiments.attention.datasets import find_dataset_images, read_samples
from avision_ros.experiments.attention.reproduce import report_still_images
from avision_ros.io.configuration import Configuration
from avision_ros.io.images import write_image
from avision_ros.visualization.report import Report

CONFIG = Configuration((NlookSettings,))


def draw_disc(colour, background=0):
    return cv2.circle(np.full((90, 120, 3), background, np.uint8), (70, 40), 12, colour, cv2.FILLED)


def run_report(tmp_path, data):
    report = Report("Attention", tmp_path / "out")
    report_still_images(report, CONFIG, data, quick=True)
    page = report.save().read_text("utf-8")
    return {file.stem for file in report.directory.glob("tables/*")}, page


def test_with_no_data_only_the_circles_run(tmp_path):
    tables, page = run_report(tmp_path, None)
    assert tables == {"circles", "circles-significance", "ablation"}
    assert "No images were given" in page


def test_images_with_masks_run_every_experiment_of_the_paper(tmp_path, monkeypatch):
    transforms = repeatability.create_paper_transforms()[:3]
    monkeypatch.setattr(repeatability, "create_paper_transforms", lambda: transforms)
    write_image(tmp_path / "mine/images/ball.jpg", draw_disc((0, 0, 255), background=110))
    write_image(tmp_path / "mine/masks/ball.png", draw_disc((1, 1, 1)))
    tables, page = run_report(tmp_path, tmp_path / "mine")
    assert tables >= {"repeatability", "redundancy", "drift", "circles", "objects", "off-centre"}
    assert "Held out" not in page


@pytest.mark.parametrize("name", ["a.png", "images/a.png", "cats/a.png"])
def test_images_are_found_without_masks(tmp_path, name):
    write_image(tmp_path / name, np.zeros((1000, 500, 3), np.uint8))
    (sample,) = read_samples(find_dataset_images(tmp_path), 5)
    assert (sample.image.shape, sample.mask) == ((400, 200, 3), None)


def test_a_directory_without_images_raises_user_error(tmp_path):
    with pytest.raises(UserError, match="contains no images"):
        run_report(tmp_path, tmp_path)


@pytest.mark.parametrize(
    ("mask", "cause"),
    [(draw_disc((255,) * 3)[:50], "not the size"), (draw_disc((0,) * 3), "is uniform")],
)
def test_an_unusable_mask_is_refused(tmp_path, mask, cause):
    write_image(tmp_path / "images/a.png", draw_disc((0, 0, 255)))
    write_image(tmp_path / "masks/a.png", mask)
    with pytest.raises(UserError, match=cause):
        read_samples(find_dataset_images(tmp_path), 5)


def test_the_benchmark_reports_a_missing_saliency_module(tmp_path, monkeypatch):
    monkeypatch.delattr(cv2, "saliency", raising=False)
    monkeypatch.setattr(bench, "SIZES", [(96, 64)])
    report = Report("Speed", tmp_path)
    bench.bench(report, CONFIG)
    page = report.save().read_text("utf-8")
    assert "no saliency module" in page
    assert "SIFT ÷ NLOOK" in page
    assert "Fine-grained ms" not in page


def test_an_unreadable_image_is_skipped(tmp_path, caplog):
    (tmp_path / "a.jpg").write_text("not an image")
    with pytest.raises(UserError, match="No image"):
        read_samples(find_dataset_images(tmp_path), 5)
    write_image(tmp_path / "b.png", draw_disc((0, 0, 255)))
    assert len(read_samples(find_dataset_images(tmp_path), 5)) == 1
    assert "a.jpg" in caplog.text
