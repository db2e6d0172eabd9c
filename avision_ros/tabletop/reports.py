"""Visualisation of a segmentation, and the report of a tuning run."""

from collections.abc import Sequence
from contextlib import suppress

import cv2
import numpy as np

from avision_ros.errors import UserError
from avision_ros.io.images import read_image
from avision_ros.records import Array, Image
from avision_ros.tabletop.ensemble import UNKNOWN
from avision_ros.tabletop.samples import Sample, get_labels, to_arrays
from avision_ros.tabletop.segmenter import Segmentation
from avision_ros.tabletop.tuning import TuningResult
from avision_ros.visualization.drawing import letterbox_image
from avision_ros.visualization.report import Report

_MAX_GALLERY_SIZE = 60


def draw_scene_views(scene: Segmentation) -> dict[str, Image]:
    """Draw the edges and the false-colour regions, as in the paper's Figure 5 (b) and (c)."""
    hues = (np.arange(len(scene.segments) + 1) * 69 % 180).astype(np.uint8)  # golden angle
    hsv_colours = np.stack([hues, np.full_like(hues, 170), np.full_like(hues, 240)], axis=1)
    palette = cv2.cvtColor(hsv_colours[None], cv2.COLOR_HSV2BGR)[0]
    palette[0] = 40
    edges = cv2.cvtColor(scene.edges, cv2.COLOR_GRAY2BGR)
    return {"edges": edges, "segments": palette.take(scene.regions, axis=0)}


def report_fitness(report: Report, name: str, fitness: Array, caption: str) -> None:
    """Plot Figures 3 and 4 from `fitness`, shape (generations, population)."""
    with report.add_plot(name, caption, columns=2) as (history_axes, population_axes):
        history_axes.plot(fitness.max(axis=1), label="highest")
        history_axes.plot(fitness.mean(axis=1), label="average")
        history_axes.set(xlabel="generation", ylabel="fitness")
        ranks = np.arange(1, fitness.shape[1] + 1)
        population_axes.plot(ranks, np.sort(fitness[-1])[::-1], "o", label="end population")
        population_axes.plot(ranks, np.sort(fitness[0])[::-1], "x", label="start population")
        population_axes.set(xlabel="chromosome, fittest first", ylabel="fitness")
        for axes in (history_axes, population_axes):
            axes.locator_params(axis="x", integer=True)
            axes.legend()


def report_tuning(report: Report, samples: Sequence[Sample], tuning: TuningResult) -> None:
    """Add the dropped samples with their images, and each voter's fitness history, to `report`."""
    dropped = np.flatnonzero(~tuning.kept).tolist()
    report.add_heading("Dropped samples")
    report.add_text(f"A majority of voters dropped {len(dropped)} of the {len(samples)} samples.")
    if dropped:
        report.add_text(
            "A sample predicted as another class is probably mislabelled or badly segmented. "
            "One predicted as its own class may be valid: it had an outlier in one feature, "
            "or did not improve the fitness."
        )
    labels = get_labels(samples)
    predictions = tuning.ensemble.predict_classes(to_arrays(samples, labels)[0])
    rows = []
    gallery: list[tuple[Image, str]] = []
    for index in dropped:
        sample = samples[index]
        predicted_label = "unknown" if predictions[index] == UNKNOWN else labels[predictions[index]]
        rows.append(
            {
                "sample": index + 1,
                "label": sample.label,
                "taken for": predicted_label,
                "source": sample.source,
            }
        )
        if len(gallery) < _MAX_GALLERY_SIZE and (image := _load_sample_image(sample)) is not None:
            caption = f"{index + 1}: labelled {sample.label}, predicted {predicted_label}"
            gallery.append((letterbox_image(image, 320, 240), caption))
    report.add_gallery("dropped", gallery)
    report.add_table("dropped", rows, "All dropped samples, numbered in input order.")
    for voter_number, fitness in enumerate(tuning.histories, 1):
        report.add_heading(f"Voter {voter_number}")
        summary = f"It kept {tuning.subsets[voter_number - 1].sum()} samples."
        report_fitness(report, f"fitness-{voter_number}", fitness, summary)


def _load_sample_image(sample: Sample) -> Image | None:
    if sample.image is None and sample.source:
        with suppress(UserError):  # The image that a CSV row refers to may have been deleted.
            return read_image(sample.source)
    return sample.image
