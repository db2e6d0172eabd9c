"""Scores the object map and the boxes on a real RGB-D recording with known object positions."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from avision_ros.experiments.scoring import score_detections
from avision_ros.io.configuration import Configuration
from avision_ros.io.sources import open_source
from avision_ros.io.tables import read_table
from avision_ros.pipelines import explore
from avision_ros.records import Detection
from avision_ros.visualization.progress import show_progress
from avision_ros.visualization.report import Report, Row

_ERROR_HINT = "give the desk data set unchanged"


def report_desk(report: Report, config: Configuration, directory: Path) -> None:
    """Run the bag in `directory` offline with and without depth, and add the table to `report`."""
    rows = []
    with TemporaryDirectory() as scratch:
        model = Path(scratch, "objects.db")
        explore.train(directory / "teach", model, config)
        for name, depth_topic in (("With depth", ""), ("Without", "none")):
            explorer = explore.create_processor(
                config.with_values({"depth_topic": depth_topic}), model
            )
            with open_source(str(directory / "bag")) as source:
                explorer.start(source)
                frames = show_progress(source.read_frames(), name, source.frame_count)
                detections = [explorer.step(frame).detections for frame in frames]
            scores = score_map(explorer.create_scene_record(), directory)
            rows.append(
                {"Input": name, **scores, **score_boxes(dict(enumerate(detections, 1)), directory)}
            )
    report.add_table(
        "desk",
        rows,
        "Every frame, with the detector run inline. Targets: each object once and no event; with"
        " depth a median of 4 cm and a maximum of 8 cm, and without a median of 10 cm.",
    )


def score_map(scene: Mapping[str, Any], directory: Path) -> Row:
    """Compare a scene record with the positions in `directory`/objects.csv."""
    rows = read_table(directory / "objects.csv", ("label", "x", "y", "z"), _ERROR_HINT)
    truths = {row.get_text("label"): [row.parse_number(axis) for axis in "xyz"] for row in rows}
    named = [entry for entry in scene["objects"] if entry["present"] and entry["label"] in truths]
    errors = [100 * math.dist(entry["position"], truths[entry["label"]]) for entry in named]
    mapped_count = len({entry["label"] for entry in named})
    return {
        "Objects": f"{mapped_count} of {len(truths)}",
        "Duplicates": len(named) - mapped_count,
        "Median, cm": np.median(errors) if errors else "",
        "Maximum, cm": max(errors, default=""),
        "Moved or removed": sum(event["kind"] in ("moved", "removed") for event in scene["events"]),
    }


def score_boxes(detections: Mapping[int, Sequence[Detection]], directory: Path) -> Row:
    """Score `detections`, by frame number from 1, on the frames that `directory`/scenes holds."""
    numbers = [int(path.stem) for path in sorted((directory / "scenes").glob("*.jpg"))]
    truths, ignored = (_read_boxes(directory / name) for name in ("labels.csv", "ignored.csv"))
    found, expected, excluded = (
        [boxes.get(number, ()) for number in numbers] for boxes in (detections, truths, ignored)
    )
    scores = score_detections(found, expected, excluded)
    return {"Precision": scores["precision"], "Recall": scores["recall"]}


def _read_boxes(path: Path) -> dict[int, list[Detection]]:
    boxes: dict[int, list[Detection]] = {}
    for row in read_table(path, ("file", "label", "x", "y", "w", "h"), _ERROR_HINT):
        if row.get_text("x"):
            x, y, width, height = (row.parse_pixels(key) for key in "xywh")
            detection = Detection(row.get_text("label"), 1.0, (x, y, width, height))
            boxes.setdefault(int(Path(row.get_text("file")).stem), []).append(detection)
    return boxes
