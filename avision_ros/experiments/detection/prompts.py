"""Measures the detector's accuracy for point and box prompts, on labelled scenes."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from avision_ros.detection import Detector
from avision_ros.io.annotations.data_set import read_data_set
from avision_ros.io.annotations.records import AnnotatedImage
from avision_ros.io.datasets import list_class_images
from avision_ros.io.images import read_image
from avision_ros.records import (
    Box,
    Image,
    Point,
    compute_box_centre,
    compute_intersection_area,
    compute_iou,
)
from avision_ros.visualization.progress import show_progress
from avision_ros.visualization.report import Report, Row

_SCENES = slice(1, None, 4)  # The weights were fitted on scenes with even indices.
_MAX_CLICK_OFFSET = 0.2  # From the box's centre, as a fraction of its width and height.
_MIN_IOU = 0.5


def report_prompts(report: Report, directories: Sequence[Path]) -> None:
    """Add the table "prompts", which scores `Detector.segment` and `Detector.verify`.

    Parameters
    ----------
    report : Report
    directories : sequence of Path
        Data sets, each with `teach/<label>/`, `scenes/` and `labels.csv`.
    """
    rows = []
    for directory in directories:
        data_set = read_data_set(directory / "scenes", "evaluate", labels=directory / "labels.csv")
        assert data_set is not None
        scenes = sorted(data_set.images, key=lambda scene: scene.path)[_SCENES]
        detector = Detector()
        for label, files in list_class_images(directory / "teach").items():
            detector.teach(label, files)
        clicks, boxes = score_clicks(detector, scenes), score_verification(detector, scenes)
        rows.append({"Set": directory.name, **clicks, **boxes})
    report.add_table(
        "prompts",
        rows,
        "Every fourth scene. One click at a random point of the central 40% of each true box; a hit"
        " is a mask whose box has an IoU of 0.5. Targets: 85% hits, 1 s for a frame's first"
        " click and 0.3 s for a refinement. `verify` is given each true box, and a box of that size"
        " at a random position that overlaps no true box.",
    )


def score_clicks(detector: Detector, scenes: Sequence[AnnotatedImage]) -> Row:
    """Click once in each true box, and time a second, refining click once per scene."""
    rng = np.random.default_rng(0)
    hits, click_seconds, refinement_seconds = [], [], []
    for scene in show_progress(scenes, "Clicks"):
        image = read_image(scene.path)
        for index, truth in enumerate(scene.read_boxes()[0]):
            point = _sample_click(rng, truth.box, image)
            start_time = time.perf_counter()
            hits.append(compute_iou(detector.segment(image, [point]).box, truth.box) >= _MIN_IOU)
            if index == 0:
                click_seconds.append(time.perf_counter() - start_time)
                points = [point, _sample_click(rng, truth.box, image)]
                start_time = time.perf_counter()
                detector.segment(image, points)
                refinement_seconds.append(time.perf_counter() - start_time)
    return {
        "Boxes": len(hits),
        "Click hits, %": 100 * np.mean(hits),
        "First click, s": np.median(click_seconds),
        "Refinement, s": np.median(refinement_seconds),
    }


def score_verification(detector: Detector, scenes: Sequence[AnnotatedImage]) -> Row:
    """Call `verify` on each true box, and on a random box of its size that overlaps none."""
    rng = np.random.default_rng(0)
    correct, wrong, false_positives = [], [], []
    for scene in show_progress(scenes, "Boxes"):
        image, truths = read_image(scene.path), scene.read_boxes()[0]
        for truth in truths:
            label = detector.verify(image, truth.box).label
            correct.append(label == truth.label)
            wrong.append(label not in (truth.label, None))
            x, y = rng.random(2) * np.subtract(image.shape[1::-1], truth.box[2:])
            box = (int(x), int(y), truth.box[2], truth.box[3])
            if not any(compute_intersection_area(box, other.box) for other in truths):
                false_positives.append(detector.verify(image, box).label is not None)
    return {
        "Verified, %": 100 * np.mean(correct),
        "Wrong name, %": 100 * np.mean(wrong),
        "Random boxes": len(false_positives),
        "Of those, named": sum(false_positives),
    }


def _sample_click(rng: np.random.Generator, box: Box, image: Image) -> Point:
    offset = rng.uniform(-_MAX_CLICK_OFFSET, _MAX_CLICK_OFFSET, 2) * box[2:]
    x, y = np.clip(offset + compute_box_centre(box), 0, np.subtract(image.shape[1::-1], 1))
    return float(x), float(y)
