"""The report and `metrics.json` of a pipeline that was scored on whole frames."""

import base64
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from avision_ros.errors import UserError
from avision_ros.experiments.precision_recall_plot import plot_precision_recall
from avision_ros.experiments.scoring import BACKGROUND_LABEL, ScoreAccumulator, ScoringSettings
from avision_ros.io.files import write_text
from avision_ros.records import Detection, Frame, Image, Result
from avision_ros.visualization.confusion import report_confusion
from avision_ros.visualization.drawing import create_thumbnail, draw_result
from avision_ros.visualization.report import Report

_MAX_GALLERY_SIZE = 24
_COLUMN_TITLES = {"ap": "AP", "ap50": "AP50", "time_to_find": "time to find (s)"}
_BOX_RULES = (
    "A detection is correct if it has a true box's label and an intersection over union "
    "(IoU) of at least {:g} with it. Precision is the fraction of labelled detections that "
    "are correct, and recall the fraction of objects with a correct detection. Accuracy is "
    "the confusion matrix's trace divided by its sum. AP is COCO's average precision over "
    "IoU 0.50 to 0.95, and AP50 that at IoU 0.5; both are means over labels, and include the "
    "candidates below the threshold."
)
_FIXATION_RULES = (
    "A fixation inside a true box is a hit. Accuracy is the fraction of frames with objects "
    "whose first fixation hits, precision the fraction of all fixations that hit, and recall "
    "the fraction of objects that are hit."
)
_TIME_RULE = (
    " Time to find is the median time from a label's first frame to its first correct detection."
)


class ErrorGallery:
    """An evenly spaced sample of the frames that have errors, as captioned thumbnails."""

    def __init__(self) -> None:
        self.frame_count = 0
        self.thumbnails: list[tuple[Image, str]] = []
        self._stride = 1

    def add_frame(
        self,
        location: str,
        errors: Sequence[tuple[str, str]],
        frame: Frame,
        truth: Sequence[Detection],
        result: Result,
    ) -> None:
        """Count a frame with `errors`, pairs of true and predicted labels, and possibly keep it."""
        if self.frame_count % self._stride == 0:
            image = frame.image.copy()
            for x, y, width, height in (true_box.box for true_box in truth):
                thickness = max(1, image.shape[1] // 300)
                cv2.rectangle(image, (x, y), (x + width - 1, y + height - 1), (255,) * 3, thickness)
            fixations = result.fixations if result.detections is None else None
            drawn = draw_result(image, replace(result, fixations=fixations, views={}))
            description = ", ".join(_format_error(*error) for error in errors)
            self._add_thumbnail(create_thumbnail(drawn), f"{location}: {description}")
        self.frame_count += 1

    def to_record(self) -> dict[str, Any]:
        """Return the gallery as JSON-compatible values, with the images as base64 PNG."""
        thumbnails = [
            (base64.b64encode(cv2.imencode(".png", image)[1].tobytes()).decode(), caption)
            for image, caption in self.thumbnails
        ]
        return {"frame_count": self.frame_count, "stride": self._stride, "thumbnails": thumbnails}

    def merge_record(self, record: Mapping[str, Any]) -> None:
        """Append the frames of another gallery's `to_record`, keeping the sampling even."""
        for index, (text, caption) in enumerate(record["thumbnails"]):
            if self.frame_count + index * record["stride"] >= len(self.thumbnails) * self._stride:
                png = np.frombuffer(base64.b64decode(text), np.uint8)
                self._add_thumbnail(np.asarray(cv2.imdecode(png, cv2.IMREAD_COLOR)), caption)
        self.frame_count += record["frame_count"]

    def _add_thumbnail(self, image: Image, caption: str) -> None:
        self.thumbnails.append((image, caption))
        if len(self.thumbnails) > _MAX_GALLERY_SIZE:
            self.thumbnails, self._stride = self.thumbnails[::2], 2 * self._stride


def report_scores(
    report: Report,
    scores: Mapping[str, ScoreAccumulator],
    error_gallery: ErrorGallery,
    settings: ScoringSettings,
    warnings: Sequence[str],
) -> dict[str, Any]:
    """Add the results to `report`, write `metrics.json`, and return the summary table's row."""
    total = ScoreAccumulator.from_scores(scores.values())
    overall, labels = total.compute_metrics(), total.compute_label_metrics()
    if overall["accuracy"] is None:
        raise UserError("Every labelled frame is empty, so no fixation can hit; label an object.")
    rules = _BOX_RULES.format(settings.least_overlap) if total.has_detections else _FIXATION_RULES
    report.add_table(
        "summary", [_format_column_titles(overall)], rules + _TIME_RULE * bool(total.find_times)
    )
    if warnings:
        report.add_heading("Warnings")
        for warning in warnings:
            report.add_text(warning)
    report.add_heading("By label")
    report.add_table("labels", _create_rows("label", labels), "Metrics by label.")
    if total.has_detections:
        plot_precision_recall(report, total, settings.least_overlap)
        truth, predictions = zip(*total.pairs.elements(), strict=True)
        caption = f"Confusion matrix. The row {BACKGROUND_LABEL} holds the false positives, and "
        report_confusion(
            report, "confusion", truth, predictions, f"{caption}that column the misses."
        )
    if len(scores) > 1:
        report.add_heading("By bag")
        bags = {name: score.compute_metrics() for name, score in scores.items()}
        report.add_table("bags", _create_rows("bag", bags), "Metrics by bag.")
    report.add_heading("Frames with errors")
    caption_text = (
        f"{len(error_gallery.thumbnails)} of {error_gallery.frame_count}. The true boxes are white."
    )
    report.add_text(caption_text if error_gallery.frame_count else "There were none.")
    report.add_gallery("fault", error_gallery.thumbnails)
    metrics = {
        **_collect_metrics(total),
        "scored": "detections" if total.has_detections else "fixations",
        **settings.model_dump(),
        "inputs": {name: _collect_metrics(score) for name, score in scores.items()},
        "warnings": list(warnings),
    }
    write_text(report.directory / "metrics.json", json.dumps(metrics, indent=2))
    return _format_column_titles(overall)


def _format_error(label: str, prediction: str) -> str:
    if label == BACKGROUND_LABEL:
        return f"a false {prediction}"
    return (
        f"{label} missed"
        if prediction == BACKGROUND_LABEL
        else f"{label} predicted as {prediction}"
    )


def _collect_metrics(score: ScoreAccumulator) -> dict[str, Any]:
    confusion: dict[str, dict[str, int]] = {}
    for (label, prediction), count in sorted(score.pairs.items()):
        confusion.setdefault(label, {})[prediction] = count
    return score.compute_metrics() | {
        "classes": score.compute_label_metrics(),
        "confusion": confusion,
    }


def _create_rows(title: str, metrics: Mapping[str, Mapping[str, Any]]) -> list[dict[str, Any]]:
    return [
        {title: name, **_format_column_titles(row_metrics)} for name, row_metrics in metrics.items()
    ]


def _format_column_titles(metrics: Mapping[str, Any]) -> dict[str, Any]:
    return {_COLUMN_TITLES.get(key, key.replace("_", " ")): value for key, value in metrics.items()}
