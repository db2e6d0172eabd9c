"""Accuracy on real images of clutter, and the keypoint baseline."""

import csv

from avision_ros import Detection, Detector
from avision_ros.experiments.detection.scenes import generate_scene, generate_views
from avision_ros.experiments.detection.sift import SiftBaseline
from avision_ros.experiments.scoring import score_detections
from avision_ros.records import compute_iou


def read_boxes(path, file):
    with path.open() as table:
        rows = [row for row in csv.DictReader(table) if row["file"] == file.name and row["label"]]
    return [Detection(row["label"], 1, tuple(int(row[key]) for key in "xywh")) for row in rows]


def test_finds_textureless_objects_in_real_clutter(data):
    directory, detector = data / "clutter" / "lmo", Detector()
    for views in sorted((directory / "teach").iterdir()):
        detector.teach(views.name, sorted(views.iterdir())[::4])
    files = sorted((directory / "scenes").iterdir())[1::34]
    scores = score_detections(
        [detector.detect(file) for file in files],
        [read_boxes(directory / "labels.csv", file) for file in files],
        [read_boxes(directory / "ignored.csv", file) for file in files],
    )
    assert scores["precision"] > 0.75
    assert scores["recall"] > 0.55
    other_room = sorted((data / "clutter" / "desk" / "scenes").iterdir())[1]
    assert not [detection for detection in detector.detect(other_room) if detection.label]


def test_the_sift_baseline_finds_a_textured_object():
    baseline = SiftBaseline()
    baseline.teach("object", generate_views(3, 1))
    image, (box,) = generate_scene(320, 240, {(160, 120): 3}, 150)
    (detection,) = baseline.detect(image)
    assert detection.label == "object"
    assert compute_iou(detection.box, box) > 0.4
