"""The hit rate of the first fixation, which is often the only one that a robot has time for."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from avision_ros.experiments.attention.comparison import (
    AttentionModel,
    Models,
    compute_fixation_array,
)
from avision_ros.experiments.attention.datasets import ImageSample, select_evenly
from avision_ros.experiments.attention.stimuli import generate_off_centre_placements
from avision_ros.io.datasets import read_boxes
from avision_ros.io.images import read_image
from avision_ros.records import Array, Box, Image
from avision_ros.visualization.progress import show_progress
from avision_ros.visualization.report import Report

_PADDING = 4


def is_first_fixation_in_mask(model: AttentionModel, image: Image, mask: Array) -> bool:
    return any(mask[round(y), round(x)] for x, y, _ in compute_fixation_array(model, image, 1))


def is_first_fixation_in_box(model: AttentionModel, image: Image, box: Box) -> bool:
    left, top, width, height = box
    return any(
        -_PADDING <= x - left <= width + _PADDING and -_PADDING <= y - top <= height + _PADDING
        for x, y, _ in compute_fixation_array(model, image, 1)
    )


def report_off_centre(report: Report, models: Models, samples: Sequence[ImageSample]) -> None:
    masked_samples = [(sample, sample.mask) for sample in samples if sample.mask is not None]
    if not masked_samples:
        return
    report.add_heading("First fixation on off-centre images")
    hits = np.array(
        [
            [
                [is_first_fixation_in_mask(model, *placement) for model in models.values()]
                for placement in generate_off_centre_placements(sample.image, mask)
            ]
            for sample, mask in show_progress(masked_samples, "Off-centre images")
        ]
    ).mean(axis=1)
    held_out = np.array([sample.held_out for sample, _ in masked_samples])
    rows = []
    for name, hit_rates in zip(models, 100 * hits.T, strict=True):
        row = {"Model": name, "Inside the mask %": hit_rates.mean()}
        if held_out.any() and not held_out.all():
            row["Held out %"] = hit_rates[held_out].mean()
        rows.append(row)
    report.add_table(
        "off-centre",
        rows,
        f"First fixation on {len(masked_samples)} images, each placed near the four corners "
        "of a grey canvas 1.5 times its size, to remove centre bias. Target: at least 75%.",
    )


def report_tabletop(report: Report, models: Models, directory: Path, max_count: int) -> None:
    """Add the hit rates on `directory`, which contains boxes.csv; only on `test/` if it exists."""
    report.add_heading("First fixation on an iCub's table")
    boxes = list(read_boxes(directory / "boxes.csv").items())
    test_boxes = [(file, box) for file, box in boxes if directory / "test" in file.parents]
    hits = []
    for file, box in show_progress(select_evenly(test_boxes or boxes, max_count), "iCub frames"):
        image = read_image(file)
        hits.append([is_first_fixation_in_box(model, image, box) for model in models.values()])
    hit_rates = 100 * np.mean(hits, axis=0)
    report.add_table(
        "icub",
        [{"Model": name, "Inside the box %": s} for name, s in zip(models, hit_rates, strict=True)],
        f"First fixation on {len(hits)} iCub frames, in the object's box padded by {_PADDING} px. "
        "Target: at least 99%.",
    )
