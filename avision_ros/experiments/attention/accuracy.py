"""§4.2 and §4.3: position and radius errors of fixations against known targets."""

from collections.abc import Sequence

import cv2
import numpy as np

from avision_ros.experiments.attention.comparison import (
    Models,
    compute_fixation_array,
    compute_nearest_errors,
    report_comparison,
    report_fixations,
)
from avision_ros.experiments.attention.datasets import ImageSample
from avision_ros.experiments.attention.stimuli import generate_circle_image
from avision_ros.records import Array, Image
from avision_ros.visualization.progress import show_progress
from avision_ros.visualization.report import Report

FIXATION_COUNT = 15
_PUBLISHED_RADIUS_ERROR = {"NLOOK paper": 2}  # in both experiments
_MIN_AREA_FRACTION = 0.05  # Of the mask's largest component; smaller ones are noise.


def report_circles(report: Report, models: Models, image_count: int, seed: int) -> None:
    report.add_heading("Synthetic circles (§4.2)")
    report.add_text(
        f"{image_count} images of 320×240, each with ten circles of random colour and a "
        f"radius of 5 to 25 px; {FIXATION_COUNT} fixations. Targets: at most 2 px of drift "
        "and 1 px of radius error."
    )
    rng = np.random.default_rng(seed)
    _report_accuracy(
        report, "circles", models, [generate_circle_image(rng) for _ in range(image_count)]
    )


def report_marked_objects(report: Report, models: Models, samples: Sequence[ImageSample]) -> None:
    report.add_heading("Natural images (§4.3)")
    trials = [(p.image, extract_mask_targets(p.mask)) for p in samples if p.mask is not None]
    if not trials:
        report.add_text(
            "Skipped: this experiment needs object masks. Put the images in images/, and a "
            "mask with the same name in masks/, with objects white on black."
        )
        return
    report.add_text(
        f"{len(trials)} images; {FIXATION_COUNT} fixations. Each component of a mask is a "
        "target, with its centroid and equivalent radius. The paper annotated small, round "
        "objects such as signs; larger, irregular objects such as animals give larger errors "
        "in pixels."
    )
    _report_accuracy(report, "objects", models, trials)


def extract_mask_targets(mask: Array) -> Array:
    """Return rows of (x, y, equivalent radius) for the connected components of `mask`."""
    _, _, statistics, centroids = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    areas = statistics[1:, cv2.CC_STAT_AREA]
    targets = np.column_stack([centroids[1:], np.sqrt(areas / np.pi)])
    return targets[areas >= _MIN_AREA_FRACTION * areas.max()]


def _report_accuracy(
    report: Report, name: str, models: Models, trials: Sequence[tuple[Image, Array]]
) -> None:
    rows, drifts, radius_errors = [], {}, {}
    for title, model in models.items():
        by_image = [
            np.array(
                compute_nearest_errors(
                    targets, compute_fixation_array(model, image, FIXATION_COUNT), image
                )
            )
            for image, targets in show_progress(trials, f"{name.capitalize()}, {title}")
        ]
        drifts[title], radius_errors[title] = np.array([e.mean(axis=1) for e in by_image]).T
        drift, radius_error = np.hstack(by_image)
        rows.append(
            {"Model": title, "Drift px": drift.mean(), "Drift SD": drift.std()}
            | {"Radius error px": radius_error.mean(), "Radius SD": radius_error.std()}
            | {"Published radius error px": _PUBLISHED_RADIUS_ERROR.get(title)}
        )
    subject = name.capitalize()
    report.add_table(name, rows, f"{subject}: from each target to the nearest fixation.")
    report_comparison(report, name, subject, {"Drift px": drifts, "Radius error px": radius_errors})
    report_fixations(report, name, models, trials[0][0], FIXATION_COUNT)
