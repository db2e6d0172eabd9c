"""Computes and plots confusion matrices."""

from collections.abc import Sequence

import numpy as np

from avision_ros.records import Array
from avision_ros.visualization.report import Report

UNKNOWN_LABEL = "(unknown)"
_MAX_ANNOTATED_CLASS_COUNT = 30  # With more classes, the cells are too small for their counts.
_MAX_TICK_LABEL_COUNT = 80


def compute_confusion_matrix(
    truth: Sequence[str], predicted: Sequence[str | None]
) -> tuple[list[str], list[str], Array]:
    """Count each pair of true and predicted label. A prediction of None is `UNKNOWN_LABEL`.

    Returns
    -------
    labels : list of str
        The true labels, sorted.
    columns : list of str
        `labels`, followed by the other predicted labels.
    counts : ndarray of int, shape (len(labels), len(columns))
    """
    labels = sorted(set(truth))
    predictions = [UNKNOWN_LABEL if prediction is None else prediction for prediction in predicted]
    columns = labels + sorted(set(predictions) - set(labels))
    indices = {label: index for index, label in enumerate(columns)}
    counts = np.zeros((len(labels), len(columns)), int)
    for label, prediction in zip(truth, predictions, strict=True):
        counts[indices[label], indices[prediction]] += 1
    return labels, columns, counts


def report_confusion(
    report: Report, name: str, truth: Sequence[str], predicted: Sequence[str | None], caption: str
) -> None:
    """Add a plot of the row-normalised confusion matrix to `report`. None is an unknown label."""
    labels, columns, counts = compute_confusion_matrix(truth, predicted)
    row_fractions = counts / counts.sum(axis=1, keepdims=True)
    height = min(11.0, 3.2 + 0.28 * len(labels))
    with report.add_plot(name, caption, height=height) as axes:
        axes.figure.set_figwidth(height + 1)
        axes.imshow(row_fractions, cmap="Blues", vmin=0, vmax=1)
        axes.set(xlabel="predicted label", ylabel="true label")
        if len(columns) <= _MAX_TICK_LABEL_COUNT:
            font_size = min(10, 450 / len(columns))
            axes.set_xticks(
                range(len(columns)),
                _truncate_labels(columns),
                rotation=45,
                ha="right",
                fontsize=font_size,
            )
            axes.set_yticks(range(len(labels)), _truncate_labels(labels), fontsize=font_size)
        if len(columns) <= _MAX_ANNOTATED_CLASS_COUNT:
            for row, column in np.argwhere(counts):
                text_colour = "white" if row_fractions[row, column] > 0.5 else "black"
                axes.text(
                    column, row, counts[row, column], ha="center", va="center", color=text_colour
                )


def _truncate_labels(labels: Sequence[str]) -> list[str]:
    return [label if len(label) <= 32 else f"{label[:15]}…{label[-16:]}" for label in labels]
