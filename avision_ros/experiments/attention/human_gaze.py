"""Agreement between saliency maps and human fixations."""

import csv
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

import cv2
import numpy as np

from avision_ros.errors import UserError
from avision_ros.experiments.attention.datasets import select_evenly
from avision_ros.io.images import read_image
from avision_ros.records import Array, Image
from avision_ros.visualization.progress import show_progress
from avision_ros.visualization.report import Report

_PIXELS_PER_DEGREE = 24  # Of the observers' visual angle.


def compute_nss_and_auc(saliency: Array, points: Array) -> tuple[float, float]:
    """Return the NSS and AUC of `saliency` at `points` (x, y), with all pixels as the negatives."""
    x, y = np.clip(np.rint(points), 0, np.subtract(saliency.shape[::-1], 1)).astype(int).T
    fixated_values, ranked = saliency[y, x], np.sort(saliency, axis=None)
    nss = (fixated_values.mean() - saliency.mean()) / (saliency.std() or 1)
    below, up_to = (
        ranked.searchsorted(fixated_values, "left"),
        ranked.searchsorted(fixated_values, "right"),
    )
    return float(nss), float(np.mean(below + up_to) / (2 * ranked.size))


def compute_centre_bias(image: Image) -> Array:
    """Return the centre-bias baseline: a Gaussian map that depends only on the image size."""
    rows, columns = (cv2.getGaussianKernel(side, side / 4) for side in image.shape[:2])
    return (rows @ columns.T * image.size).astype(np.float32)


def report_human_gaze(
    report: Report, maps: Mapping[str, Callable[[Image], Array]], directory: Path, max_count: int
) -> None:
    """Add NSS and AUC for `maps`. `directory` contains images/ and fixations.csv, as in OSIE."""
    report.add_heading("Agreement with human fixations")
    gaze_records = select_evenly(list(_read_gaze(directory / "fixations.csv").items()), max_count)
    scores = defaultdict(list)
    for file, points in show_progress(gaze_records, "Human fixations"):
        image = read_image(directory / "images" / file)
        for name, compute_saliency in {**maps, "Image centre": compute_centre_bias}.items():
            saliency = compute_saliency(image)
            smooth = cv2.GaussianBlur(saliency, (0, 0), _PIXELS_PER_DEGREE)
            scores[name].append(
                [*compute_nss_and_auc(saliency, points), *compute_nss_and_auc(smooth, points)]
            )
    columns = ("NSS", "AUC", "NSS, blurred", "AUC, blurred")
    report.add_table(
        "human-gaze",
        [
            {"Model": name} | dict(zip(columns, np.mean(values, axis=0), strict=True))
            for name, values in scores.items()
        ],
        f"Saliency at human fixations on {len(gaze_records)} images, raw and blurred by one "
        f"degree (σ = {_PIXELS_PER_DEGREE} px). Chance is 0 for NSS and 0.5 for AUC.",
    )


def _read_gaze(path: Path) -> dict[str, Array]:
    points = defaultdict(list)
    with path.open(newline="", encoding="utf-8-sig") as file:
        try:
            for row in csv.DictReader(file):
                points[row["image"]].append((float(row["x"]) - 1, float(row["y"]) - 1))
        except (KeyError, TypeError, ValueError):
            raise UserError(f"{path} needs the columns image, x and y, counted from 1.") from None
    return {image: np.array(positions) for image, positions in points.items()}
