"""Mask IoU of the segmenter on real images, before and after tuning."""

from pathlib import Path

import cv2
import numpy as np

from avision_ros.io.configuration import Configuration
from avision_ros.records import Array, Image
from avision_ros.tabletop import SegmenterSettings, TunerSettings
from avision_ros.tabletop.reports import report_fitness
from avision_ros.tabletop.segmenter_tuning import (
    TUNED_SETTINGS,
    compute_ious,
    compute_mask_iou,
    find_mask_pairs,
    read_masked_image,
    resize_examples,
    tune_segmenter,
)
from avision_ros.visualization.report import Report


def compute_colour_distance_mask(image: Image) -> Array:
    """The baseline: Otsu's threshold on the Lab chroma distance from the border's median."""
    chroma = cv2.cvtColor(cv2.GaussianBlur(image, (0, 0), 1), cv2.COLOR_BGR2Lab)[..., 1:]
    border_pixels = np.concatenate([chroma[0], chroma[-1], chroma[:, 0], chroma[:, -1]])
    distance = cv2.convertScaleAbs(
        np.linalg.norm(chroma - np.median(border_pixels, axis=0), axis=2)
    )
    return cv2.threshold(distance, 0, 1, cv2.THRESH_OTSU)[1] > 0


def report_segmentation(
    report: Report, directory: Path, config: Configuration, quick: bool
) -> None:
    """Add the IoU table. `directory` has `train`, `test` and `masks`, each of class directories."""
    rng = np.random.default_rng(config.seed)
    train, test = (
        find_mask_pairs(directory / part, directory / "masks") for part in ("train", "test")
    )
    training_examples = [
        read_masked_image(*train[index])
        for index in rng.permutation(len(train))[: 4 if quick else 24]
    ]
    initial_settings, tuner_settings = config[SegmenterSettings], config[TunerSettings]
    tuned, fitness = tune_segmenter(
        training_examples,
        initial_settings,
        tuner_settings.changed(generations=2) if quick else tuner_settings,
        rng,
    )

    test = test[:: 15 if quick else 1]
    test_examples = (read_masked_image(*pair) for pair in test)
    examples = list(resize_examples(test_examples, initial_settings.max_image_side))
    scores = {
        "colour distance": np.array(
            [compute_mask_iou(compute_colour_distance_mask(i), m) for i, m in examples]
        ),
        "ours": np.array(compute_ious(initial_settings, examples)),
        "ours, tuned": np.array(compute_ious(tuned, examples)),
    }
    labels = np.array([image_path.parent.name for image_path, _ in test])
    groups = {"(all)": np.ones(len(test), bool)} | {str(n): labels == n for n in np.unique(labels)}
    report.add_table(
        "segmentation",
        [
            {"class": n} | {k: v[is_member].mean() for k, v in scores.items()}
            for n, is_member in groups.items()
        ],
        f"Mean IoU with {len(test)} test masks of {directory.name}. Both presets segment "
        f"identically. Tuning used {len(training_examples)} training masks.",
    )
    report_fitness(report, "segmenter-fitness", fitness, "Tuning the segmenter.")
    report.add_text(
        "Tuned settings: " + ", ".join(f"{n}={getattr(tuned, n):g}" for n in TUNED_SETTINGS) + "."
    )
