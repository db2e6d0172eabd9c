"""Shared by the experiments: the model protocol, fixation matching and statistical tests."""

from collections.abc import Mapping
from itertools import combinations
from typing import Protocol

import numpy as np

from avision_ros.records import Array, Fixation, Image
from avision_ros.visualization.drawing import draw_fixations
from avision_ros.visualization.report import Report, Row


class AttentionModel(Protocol):
    def fixations(self, image: Image, count: int) -> list[Fixation]: ...


type Models = Mapping[str, AttentionModel]
type Scores = Mapping[str, Array]  # model -> a row for each image, of one or more trials


def compute_fixation_array(model: AttentionModel, image: Image, count: int) -> Array:
    """Return the fixations of `model` as rows of (x, y, radius)."""
    return np.array([(f.x, f.y, f.radius) for f in model.fixations(image, count)]).reshape(-1, 3)


def compute_distances(points: Array, others: Array) -> Array:
    """Return the matrix of Euclidean distances in (x, y) from `points` (rows) to `others`."""
    return np.linalg.norm(points[:, None, :2] - others[None, :, :2], axis=2)


def compute_nearest_errors(targets: Array, fixations: Array, image: Image) -> tuple[Array, Array]:
    """Return each target's distance to the nearest fixation, and their absolute radius difference.

    If `fixations` is empty, the errors are the diagonal of `image` and the target's radius.
    """
    if not len(fixations):
        return np.full(len(targets), np.hypot(*image.shape[:2])), targets[:, 2]
    distances = compute_distances(targets, fixations)
    return distances.min(axis=1), np.abs(fixations[distances.argmin(axis=1), 2] - targets[:, 2])


def report_fixations(report: Report, name: str, models: Models, image: Image, count: int) -> None:
    """Add a gallery of each model's fixations on `image`."""
    images = [
        (draw_fixations(image, model.fixations(image, count)), title)
        for title, model in models.items()
    ]
    report.add_gallery(name, images)


def report_comparison(
    report: Report, name: str, subject: str, measures: Mapping[str, Scores]
) -> None:
    """Add a box plot of each measure, and a test of each difference between NLOOK and the rest."""
    caption = f"{subject}: median, quartiles and whiskers; the scale is logarithmic above 2."
    with report.add_plot(name, caption, columns=len(measures)) as axes:
        for axis, (measure, scores) in zip(np.ravel(axes), measures.items(), strict=True):
            axis.boxplot([np.ravel(values) for values in scores.values()], sym=".")
            labels = [model.replace(" ", "\n") for model in scores]
            axis.set_xticks(range(1, len(scores) + 1), labels)
            axis.set(ylabel=measure, yscale="symlog", ylim=(-0.1, None))
            axis.yaxis.set_major_formatter("{x:g}")
    report.add_table(
        f"{name}-significance",
        [
            row
            for measure, scores in measures.items()
            for row in compute_significance(measure, scores)
        ],
        f"{subject}: two-sided Wilcoxon signed-rank tests, paired by image, with Holm's "
        "correction within each measure.",
    )


def compute_significance(measure: str, scores: Scores) -> list[Row]:
    """Return the mean difference and corrected p-value of each model pair that includes NLOOK."""
    from scipy.stats import wilcoxon  # slow to import

    # Trials on one image are not independent, so the image is the unit.
    means = {
        model: np.reshape(rows, (len(rows), -1)).mean(axis=1) for model, rows in scores.items()
    }
    pairs = [(first, second) for first, second in combinations(means, 2) if "NLOOK" in first]
    differences = [means[first] - means[second] for first, second in pairs]
    p_values = apply_holm_correction(
        np.array([wilcoxon(d).pvalue if d.any() else 1.0 for d in differences])
    )
    return [
        {"Measure": measure, "Models": " − ".join(pair), "Difference": difference.mean(), "p": p}
        for pair, difference, p in zip(pairs, differences, p_values, strict=True)
    ]


def apply_holm_correction(p_values: Array) -> Array:
    """Return `p_values` adjusted for multiple comparisons by Holm's method."""
    order = np.argsort(p_values)
    corrected = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1)[np.argsort(order)]
