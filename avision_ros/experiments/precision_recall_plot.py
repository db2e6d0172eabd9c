"""The precision-recall curves of an evaluation report."""

import math
from typing import Any

import numpy as np

from avision_ros.experiments.average_precision import RECALL_LEVELS
from avision_ros.experiments.scoring import ScoreAccumulator
from avision_ros.records import Array
from avision_ros.visualization.report import Report

_MAX_LABEL_COUNT = 11
_MAX_TITLE_LENGTH = 28
_CURVE_IOU = 0.5


def plot_precision_recall(report: Report, score: ScoreAccumulator, min_iou: float) -> None:
    """Add the mean curve and each label's curve to `report`, if any label has a true box.

    Parameters
    ----------
    report : Report
    score : Score
    min_iou : float
        The IoU at which `score` counted precision and recall. The operating points are drawn only
        if it is 0.5, the IoU of the curves.
    """
    results = score.get_average_precision()
    if not results:
        return
    labels = sorted(sorted(results, key=lambda label: results[label].ap50)[:_MAX_LABEL_COUNT])
    metrics = score.compute_label_metrics() if min_iou == _CURVE_IOU else {}
    caption = "Interpolated precision against recall, at IoU 0.5."
    if metrics:
        caption += " A dot marks the precision and recall at the threshold in use."
    if len(labels) < len(results):
        caption += f" Of {len(results)} labels, the {len(labels)} with the lowest AP50 are shown."
    panel_count = len(labels) + 1
    row_count = math.ceil(panel_count / 4)
    column_count = math.ceil(panel_count / row_count)
    with report.add_plot(
        "precision_recall", caption, rows=row_count, columns=column_count, height=2.7
    ) as grid:
        mean_axes, *label_axes = np.ravel(grid)
        mean_curve = np.mean([result.precision_curve for result in results.values()], axis=0)
        _draw_curve(mean_axes, "Mean of all labels", mean_curve, "black")
        for axes, label in zip(label_axes, labels, strict=False):
            _draw_curve(axes, label, results[label].precision_curve, "C0")
            if metrics and metrics[label]["precision"] is not None:
                axes.plot(metrics[label]["recall"], metrics[label]["precision"], "o", color="C1")
        for axes in label_axes[len(labels) :]:
            axes.remove()


def _draw_curve(axes: Any, title: str, precision: Array, colour: str) -> None:
    if len(title) > _MAX_TITLE_LENGTH:
        title = f"{title[: _MAX_TITLE_LENGTH - 1]}…"
    axes.step(RECALL_LEVELS, precision, where="pre", color=colour)
    axes.set_title(f"{title}: AP50 {precision.mean():.2f}", fontsize="medium")
    axes.set(xlabel="recall", ylabel="precision", xlim=(-0.03, 1.03), ylim=(-0.04, 1.04))
    axes.grid(alpha=0.3)
