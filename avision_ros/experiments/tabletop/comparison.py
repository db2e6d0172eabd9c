"""The paper's Tables 2 and 3 and Figures 3 and 4, and few-shot against full-data accuracy."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from avision_ros.experiments.tabletop.splits import FEW_SHOT_COUNT, PRESETS, Split
from avision_ros.io.configuration import Configuration
from avision_ros.tabletop import TunerSettings
from avision_ros.tabletop.classifiers import CLASSIFIERS, Predictor, train_classifier
from avision_ros.tabletop.ensemble import UNKNOWN
from avision_ros.tabletop.reports import report_fitness
from avision_ros.tabletop.tuning import tune_ensemble
from avision_ros.visualization.confusion import report_confusion
from avision_ros.visualization.report import Report

_PUBLISHED_ACCURACIES = dict(zip(CLASSIFIERS, (87.5, 95, 92.5, 95, 90, 92.5), strict=True))
_ENSEMBLE_NAME = "three tuned MLPs"


def compare_classifiers(report: Report, name: str, split: Split, config: Configuration) -> None:
    """Train each classifier on one draw of five samples per class, and on the tuner's subset."""
    rows: dict[str, dict[str, Any]] = {
        method: {"method": method, "published %": _PUBLISHED_ACCURACIES.get(method)}
        for method in (*CLASSIFIERS, _ENSEMBLE_NAME)
    }
    for preset in PRESETS:
        preset_config = config.with_preset(preset)
        data, settings, rng = (
            split.select_features(preset_config),
            preset_config[TunerSettings],
            np.random.default_rng(config.seed),
        )
        few_shot_samples, trusted = data.draw_few_shot(rng)
        train_classifier(
            "MLP, an output a class", few_shot_samples, settings, rng
        )  # Compile the kernel outside the timed calls.
        tuning, seconds = _time_call(
            partial(
                tune_ensemble,
                few_shot_samples,
                settings,
                rng,
                trusted if preset == "paper" else None,
            )
        )
        trained = {
            m: _time_call(partial(train_classifier, m, few_shot_samples, settings, rng))
            for m in CLASSIFIERS
        }
        trained[_ENSEMBLE_NAME] = tuning.ensemble.predict_classes, seconds
        kept = few_shot_samples[0][tuning.kept], few_shot_samples[1][tuning.kept]
        for number, (method, (classify, training_seconds)) in enumerate(trained.items(), 1):
            accuracy, inference_seconds = _time_call(partial(data.compute_accuracy, classify))
            rows[method] |= {
                f"{preset} %": accuracy,
                f"{preset}, kept %": None
                if method == _ENSEMBLE_NAME
                else data.compute_accuracy(train_classifier(method, kept, settings, rng)),
                f"{preset} training ms": 1e3 * training_seconds,
                f"{preset} µs per object": 1e6 * inference_seconds / len(data.test[1]),
            }
            if preset == "paper" or method == _ENSEMBLE_NAME:
                caption = f"{method}, {preset} preset: {accuracy:.1f}%."
                _report_confusion(report, f"{name}-{preset}-{number}", data, classify, caption)
        if tuning.histories:
            caption = f"Figures 3 and 4: the first voter's search, {preset} preset."
            report_fitness(report, f"{name}-{preset}-fitness", tuning.histories[0], caption)
    report.add_table(
        f"{name}-classifiers",
        list(rows.values()),
        f"Table 3 on {split.name}: trained on {FEW_SHOT_COUNT} samples per class, or on the "
        "subset that the tuner kept, and tested on held-out objects. The paper preset's "
        "tuner has three further tuning sets. Only the default preset's ensemble uses "
        "illumination augmentation and a k-NN vote. The published figures are for the "
        "paper's own images.",
    )


def report_accuracy(
    report: Report, name: str, split: Split, config: Configuration, draw_count: int
) -> None:
    """Add the ensemble's accuracy with all samples, and over draws of five per class."""
    rows = []
    for preset in PRESETS:
        preset_config = config.with_preset(preset)
        data, rng = split.select_features(preset_config), np.random.default_rng(config.seed)
        settings = preset_config[TunerSettings]
        if preset == "paper":  # A full search for every draw would take many minutes.
            settings = settings.changed(generations=0)
        training_sets = [data.train, *(data.draw_few_shot(rng)[0] for _ in range(draw_count))]
        full_accuracy, *few_shot_accuracies = (
            data.compute_accuracy(tune_ensemble(s, settings, rng).ensemble.predict_classes)
            for s in training_sets
        )
        rows.append(
            {
                "preset": preset,
                f"all {len(data.train[1])} samples %": full_accuracy,
                f"{FEW_SHOT_COUNT} per class, mean %": float(np.mean(few_shot_accuracies)),
                "worst draw %": min(few_shot_accuracies),
            }
        )
    report.add_table(
        f"{name}-accuracy",
        rows,
        f"Ensemble accuracy on {len(split.test[1]) + split.missed_count} test objects of "
        f"{split.name}, over {draw_count} draws. Unknown predictions count as errors, as do "
        f"the {split.missed_count} objects that were not segmented. The paper preset's MLPs "
        "are untuned here.",
    )


def _report_confusion(
    report: Report, name: str, split: Split, classify: Predictor, caption: str
) -> None:
    predictions = [None if c == UNKNOWN else split.labels[c] for c in classify(split.test[0])]
    report_confusion(report, name, [split.labels[c] for c in split.test[1]], predictions, caption)


def _time_call[Made](call: Callable[[], Made]) -> tuple[Made, float]:
    start = time.perf_counter()
    return call(), time.perf_counter() - start
