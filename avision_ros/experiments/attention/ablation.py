"""Ablation of the `paper` preset over alternative interpretations of the paper."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from avision_ros.attention import Nlook, NlookSettings
from avision_ros.experiments.attention import accuracy, repeatability
from avision_ros.experiments.attention.comparison import (
    compute_fixation_array,
    compute_nearest_errors,
)
from avision_ros.experiments.attention.datasets import ImageSample
from avision_ros.experiments.attention.stimuli import centre_on_canvas, generate_circle_image
from avision_ros.visualization.progress import show_progress
from avision_ros.visualization.report import Report

VARIANTS: Sequence[Mapping[str, Any]] = (
    {},
    {"normalisation": "level"},
    {"rectify": False},
    {"inhibition_width": 1},
    {"normalisation": "level", "rectify": False, "inhibition_width": 1},
    {"decouple_hue": False},
    {"orientation_weight": 0},
    {"peaks_only": True},
)


def report_ablation(
    report: Report,
    settings: NlookSettings,
    samples: Sequence[ImageSample],
    image_count: int,
    seed: int,
) -> None:
    """Add a table of §4.2's errors and §4.1's spacing for each of `VARIANTS`.

    Parameters
    ----------
    report : Report
        Receives the table "ablation".
    settings : NlookSettings
        The `paper` preset, to which each variant is applied.
    samples : sequence of ImageSample
        The images for spacing; if empty, that column is omitted.
    image_count, seed : int
        The number of circle images, and the seed that generates them.
    """
    rng = np.random.default_rng(seed)
    trials = [generate_circle_image(rng) for _ in range(image_count)]
    canvases = [centre_on_canvas(sample.image) for sample in samples]
    rows = []
    for changes in show_progress(VARIANTS, "Ablation"):
        model = Nlook(settings.changed(**changes))
        errors = [
            compute_nearest_errors(
                circles, compute_fixation_array(model, image, accuracy.FIXATION_COUNT), image
            )
            for image, circles in trials
        ]
        drift, radius_error = np.mean(errors, axis=(0, 2))
        label = ", ".join(f"{name}={value}".lower() for name, value in changes.items())
        row = {"Change": label or "none", "Drift px": drift, "Radius error px": radius_error}
        if canvases:
            fixations = (
                compute_fixation_array(model, canvas, repeatability.FIXATION_COUNT)
                for canvas in canvases
            )
            row["Spacing px"] = np.concatenate(
                list(map(repeatability.compute_spacings, fixations))
            ).mean()
        rows.append(row)
    report.add_heading("Ablation of the paper preset")
    report.add_table("ablation", rows, "Errors on the circles of §4.2, and the spacing of §4.1.")
