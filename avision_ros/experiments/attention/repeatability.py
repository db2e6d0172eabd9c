"""§4.1: repeatability of fixations under similarity transforms, and their spacing."""

from collections.abc import Sequence

import numpy as np

from avision_ros.experiments.attention.baselines import NVT_RADIUS
from avision_ros.experiments.attention.comparison import (
    AttentionModel,
    Models,
    Scores,
    compute_distances,
    compute_fixation_array,
    compute_nearest_errors,
    report_comparison,
    report_fixations,
)
from avision_ros.experiments.attention.datasets import ImageSample
from avision_ros.experiments.attention.stimuli import (
    Transform,
    centre_on_canvas,
    create_paper_transforms,
)
from avision_ros.records import Array, Image
from avision_ros.visualization.progress import show_progress
from avision_ros.visualization.report import Report, Row

FIXATION_COUNT = 10
_PUBLISHED_SPACING = {"NLOOK paper": (49.15, 15.59), "NVT": (45.92, 27.95), "SAFE": (30.12, 26.17)}


def measure_transform_errors(
    model: AttentionModel, canvas: Image, transforms: Sequence[Transform]
) -> Array:
    """Return a row per transform: the gross error rate in percent, and the mean drift in pixels.

    Both include every fixation, even one that the transform moves outside `canvas`.
    """
    original = compute_fixation_array(model, canvas, FIXATION_COUNT)
    if not len(original):  # A model with no fixations gets the maximum error.
        return np.tile([100, np.hypot(*canvas.shape[:2])], (len(transforms), 1))
    errors = []
    for transform in transforms:
        expected = np.column_stack([transform.transform_points(original[:, :2]), original[:, 2]])
        drifts, _ = compute_nearest_errors(
            expected,
            compute_fixation_array(model, transform.warp_image(canvas), FIXATION_COUNT),
            canvas,
        )
        errors.append((100 * np.mean(drifts > NVT_RADIUS), drifts.mean()))
    return np.array(errors)


def compute_spacings(fixations: Array) -> Array:
    """Return each fixation's nearest-neighbour distance; [0] if there are fewer than two."""
    if len(fixations) < 2:
        return np.zeros(1)
    return np.sort(compute_distances(fixations, fixations), axis=1)[:, 1]


def report_repeatability(report: Report, models: Models, samples: Sequence[ImageSample]) -> None:
    report.add_heading("Similarity transforms (§4.1)")
    report.add_text(
        f"{len(samples)} images at 320×240, feathered into a grey 416×416 canvas; "
        f"{FIXATION_COUNT} fixations; 25 transforms. A gross error is a fixation with no "
        "match within 17 px after the transform; drift includes gross errors. The paper "
        "ranks NLOOK first on nearly every transform, then SAFE, then NVT; of its values, "
        "only the spacings are available."
    )
    canvases = [centre_on_canvas(sample.image) for sample in samples]
    transforms = create_paper_transforms()
    gross, drift, spacing = {}, {}, {}
    for name, model in models.items():
        errors = [
            measure_transform_errors(model, f, transforms)
            for f in show_progress(canvases, f"§4.1, {name}")
        ]
        gross[name], drift[name] = np.moveaxis(np.array(errors), 2, 0)
        spacing[name] = [
            compute_spacings(compute_fixation_array(model, canvas, FIXATION_COUNT))
            for canvas in canvases
        ]

    held_out = np.array([sample.held_out for sample in samples])
    rows = []
    for name in models:
        row: dict[str, object] = {"Model": name}
        row |= {"Gross error %": gross[name].mean(), "Drift px": drift[name].mean()}
        if held_out.any() and not held_out.all():
            row["Held out: gross error %"] = gross[name][held_out].mean()
            row["Held out: drift px"] = drift[name][held_out].mean()
        rows.append(row)
    caption = "Repeatability over all transforms. Targets: at most 2.5% and 2 px."
    report.add_table("repeatability", rows, caption)
    report.add_table(
        "redundancy",
        [_create_spacing_row(name, np.concatenate(values)) for name, values in spacing.items()],
        "Redundancy: distance from each fixation to its nearest neighbour. Target: at least 35 px.",
    )
    report.add_table(
        "drift", _tabulate_by_transform(drift, transforms), "Mean drift in px (Table 1)."
    )
    report.add_table(
        "gross-error", _tabulate_by_transform(gross, transforms), "Gross error in % (Table 2)."
    )
    report_comparison(
        report, "transforms", "Transforms", {"Drift px": drift, "Gross error %": gross}
    )
    report.add_text("One image, and the same image rotated by 45° (Figure 14).")
    report_fixations(report, "upright", models, canvases[0], FIXATION_COUNT)
    report_fixations(
        report, "turned", models, transforms[2].warp_image(canvases[0]), FIXATION_COUNT
    )


def _create_spacing_row(name: str, values: Array) -> Row:
    mean, deviation = _PUBLISHED_SPACING.get(name, (None, None))
    measured = {"Model": name, "Spacing px": values.mean(), "SD": values.std()}
    return measured | {"Published spacing px": mean, "Published SD": deviation}


def _tabulate_by_transform(scores: Scores, transforms: Sequence[Transform]) -> list[Row]:
    # Rounding hides float error.
    means = {name: s.mean(axis=0).round(2) for name, s in scores.items()}
    rows: list[Row] = [
        {"Transform": transform.name} | {name: mean[index] for name, mean in means.items()}
        for index, transform in enumerate(transforms)
    ]
    rows.append({"Transform": "mean"} | {name: s.mean() for name, s in scores.items()})
    rows.append({"Transform": "SD"} | {name: s.std() for name, s in scores.items()})
    return rows
