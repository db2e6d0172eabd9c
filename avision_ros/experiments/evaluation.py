"""Scores a classifier on labelled images."""

import json
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from avision_ros.errors import UserError
from avision_ros.io.files import write_text
from avision_ros.io.images import read_image, write_image
from avision_ros.records import Detection, Image
from avision_ros.visualization.confusion import compute_confusion_matrix, report_confusion
from avision_ros.visualization.drawing import create_thumbnail
from avision_ros.visualization.progress import show_progress
from avision_ros.visualization.report import Report

_log = logging.getLogger(__name__)
_MAX_GALLERY_SIZE = 48

LabelledPrediction = tuple[Path, str, Detection]  # Image path, true label, prediction.


def compute_metrics(truth: Sequence[str], predicted: Sequence[str | None]) -> dict[str, Any]:
    """Return accuracy, macro F1 over the true classes, and per-class metrics. None is an error."""
    labels, _, counts = compute_confusion_matrix(truth, predicted)
    correct_counts, image_counts, prediction_counts = (
        counts.diagonal(),
        counts.sum(1),
        counts.sum(0)[: len(labels)],
    )
    columns = {
        "images": image_counts,
        "precision": correct_counts / np.maximum(prediction_counts, 1),
        "recall": correct_counts / image_counts,
        "f1": 2 * correct_counts / (image_counts + prediction_counts),
    }
    return {
        "accuracy": float(correct_counts.sum() / len(truth)),
        "macro_f1": float(columns["f1"].mean()),
        "images": len(truth),
        "unknown": sum(prediction is None for prediction in predicted),
        "classes": {
            label: {name: values[row].item() for name, values in columns.items()}
            for row, label in enumerate(labels)
        },
    }


def evaluate_classifier(
    classify: Callable[[Image], Detection], classes: Mapping[str, Sequence[Path]], report: Report
) -> dict[str, Any]:
    """Classify every image, add the results to `report`, and write `metrics.json` beside it.

    Parameters
    ----------
    classify : callable
        Maps a BGR image to a Detection.
    classes : mapping of str to sequence of Path
        The images of each true label. Unreadable ones are skipped with a warning.
    report : Report

    Returns
    -------
    dict
        The contents of `metrics.json`.

    Raises
    ------
    UserError
        If no image can be read.
    """
    return _report_predictions(*_classify_images(classify, classes), report)


def evaluate_trials(
    trials: Iterable[tuple[Image, str, Detection]], report: Report
) -> dict[str, Any]:
    """As `evaluate_classifier`, for simulator `trials` of (last image, true label, prediction)."""
    predictions = []
    with TemporaryDirectory() as directory:
        for index, (view, label, detection) in enumerate(trials):
            predictions.append((path := Path(directory, f"trial-{index}.png"), label, detection))
            write_image(path, view)
        return _report_predictions(predictions, [], report, lambda path: path.stem)


def _report_predictions(
    predictions: Sequence[LabelledPrediction],
    read_errors: Sequence[str],
    report: Report,
    format_path: Callable[[Path], str] = str,
) -> dict[str, Any]:
    truth, predicted = (
        [label for _, label, _ in predictions],
        [detection.label for *_, detection in predictions],
    )
    metrics: dict[str, Any] = compute_metrics(truth, predicted) | {"skipped": len(read_errors)}
    overall = {key.replace("_f", " F"): value for key, value in metrics.items() if key != "classes"}
    report.add_table("summary", [overall], "A prediction of unknown is counted as an error.")
    for read_error in read_errors:
        report.add_text(f"Skipped: {read_error}")
    report.add_heading("By class")
    report_confusion(
        report, "confusion", truth, predicted, "Confusion matrix of true and predicted labels."
    )
    rows = [
        {"label": label, **class_metrics} for label, class_metrics in metrics["classes"].items()
    ]
    report.add_table("classes", rows, "Precision, recall and F1 of each class.")
    _report_errors(
        report,
        [prediction for prediction in predictions if prediction[1] != prediction[2].label],
        format_path,
    )
    write_text(report.directory / "metrics.json", json.dumps(metrics, indent=2))
    return metrics


def _classify_images(
    classify: Callable[[Image], Detection], classes: Mapping[str, Sequence[Path]]
) -> tuple[list[LabelledPrediction], list[str]]:
    predictions, read_errors = [], []
    labelled_paths = [(path, label) for label, paths in classes.items() for path in paths]
    for path, label in show_progress(labelled_paths, "evaluate"):
        try:
            image = read_image(path)
        except UserError as error:
            _log.warning("Skipped: %s", error)
            read_errors.append(str(error))
        else:
            predictions.append((path, label, classify(image)))
    if not predictions:
        raise UserError("None of the images could be read; see the warnings above.")
    return predictions, read_errors


def _report_errors(
    report: Report, errors: Sequence[LabelledPrediction], format_path: Callable[[Path], str]
) -> None:
    report.add_heading("Errors")
    if not errors:
        report.add_text("There were none.")
        return
    errors = sorted(
        errors, key=lambda prediction: (prediction[2].label is None, -prediction[2].score)
    )
    thumbnails = [
        (
            create_thumbnail(read_image(path), 320),
            f"{label}, predicted as {detection.label or 'unknown'} ({detection.score:.2f}): "
            f"{path.name}",
        )
        for path, label, detection in errors[:_MAX_GALLERY_SIZE]
    ]
    report.add_text(f"{len(thumbnails)} of {len(errors)}, the most confident first.")
    report.add_gallery("mistake", thumbnails)
    rows = [
        {
            "file": format_path(path),
            "truth": label,
            "prediction": detection.label,
            "score": detection.score,
        }
        for path, label, detection in errors
    ]
    report.add_table("mistakes", rows, "Every misclassified image.")
