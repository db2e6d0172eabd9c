"""Scores whole images of a real iCub's table, where each object must be located and labelled."""

from collections.abc import Sequence
from pathlib import Path

from avision_ros.io.datasets import read_boxes
from avision_ros.io.images import read_image
from avision_ros.pipelines.explore import OfflineExplorer
from avision_ros.records import Box, Detection, Frame, Image, compute_box_centre, contains_point
from avision_ros.visualization.drawing import draw_detections
from avision_ros.visualization.progress import show_progress
from avision_ros.visualization.report import Row

_MAX_FAULT_IMAGE_COUNT = 12


def score_frames(
    explorer: OfflineExplorer, files: Sequence[Path], boxes_file: Path
) -> tuple[Row, list[tuple[Image, str]]]:
    """Return the scores and a sample of the faulty frames. A file's directory gives its label."""
    boxes = read_boxes(boxes_file)
    faults: list[tuple[Image, str]] = []
    found_count = named_count = false_count = false_label_count = 0
    files = [file for file in files if file in boxes]
    for file in show_progress(files, "Whole frames"):
        image = read_image(file)
        detections = list(explorer(Frame(image)).detections or ())
        match = next((d for d in detections if _matches_box(d, boxes[file])), None)
        is_named = match is not None and match.label == file.parent.name
        extra = [detection for detection in detections if detection is not match]
        found_count, named_count, false_count = (
            found_count + (match is not None),
            named_count + is_named,
            false_count + len(extra),
        )
        false_label_count += sum(detection.label is not None for detection in extra)
        if (extra or not is_named) and len(faults) < _MAX_FAULT_IMAGE_COUNT:
            faults.append((draw_detections(image, detections), file.parent.name))
    return {
        "Frames": len(files),
        "Found, %": 100 * found_count / len(files),
        "Found and named, %": 100 * named_count / len(files),
        "False objects a frame": false_count / len(files),
        "Of those, with a name": false_label_count / len(files),
    }, faults


def _matches_box(detection: Detection, box: Box) -> bool:
    """The data set's boxes are loose, so it suffices that each contains the other's centre."""
    return contains_point(box, compute_box_centre(detection.box)) and contains_point(
        detection.box, compute_box_centre(box)
    )
