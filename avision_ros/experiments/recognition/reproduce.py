"""`avision reproduce recognition`: §4.1 to §4.3 of the paper, then the end-to-end metrics."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from avision_ros.errors import UserError
from avision_ros.experiments.recognition.feature_cache import UNCHANGED
from avision_ros.experiments.recognition.layouts import find_object_images
from avision_ros.experiments.recognition.metrics import PRODUCTS, report_metrics
from avision_ros.experiments.recognition.protocol import SIZES, TEST_SIZE, Experiment, RandomSplits
from avision_ros.io.configuration import Configuration
from avision_ros.recognition import FeatureSettings, RecogniserSettings
from avision_ros.recognition.illumination import GAMMAS, LINEAR, NON_LINEAR, VALUE_OFFSETS
from avision_ros.recognition.networks import Network
from avision_ros.recognition.settings import DEFAULT_ENCODER
from avision_ros.records import Array
from avision_ros.visualization.report import Report

_FUSIONS = ("none", "linear", "non-linear", "mix")
_PUBLISHED = {  # Accuracy in % on iCubWorld28 and Transformations, by fusion and size.
    ("none", 10): (61.74, 53.50),
    ("none", 100): (85.77, 79.54),
    ("none", 600): (92.77, 89.88),
    ("mix", 10): (65.28, 57.53),
    ("mix", 100): (90.00, 85.41),
}
_MODELS = {  # The tested illuminations, their x values, and the x axis's title.
    "linear": ([UNCHANGED, *LINEAR], 100 * np.array([0, *VALUE_OFFSETS]), "Change of value (%)"),
    "non-linear": ([UNCHANGED, *NON_LINEAR], np.array([1, *GAMMAS]), "γ"),
}


def reproduce(report: Report, config: Configuration, data: Path | None, quick: bool) -> None:
    if data is None:
        raise UserError(
            "These experiments need images; give --data class directories or iCubWorld."
        )
    has_named_sets = all((data / PRODUCTS / split).is_dir() for split in ("train", "test"))
    directory = data / PRODUCTS if has_named_sets else data
    objects = find_object_images(directory)
    splits = RandomSplits.from_objects(objects, config.seed, quick)
    report.add_text(
        f"{directory.resolve().name}: {len(objects)} objects. Each of four folds samples "
        f"{splits.test_size} test images per object, then {_format_numbers(splits.sizes)} "
        "training images. Lines show the mean, and bands the minimum and maximum. The splits "
        "are random, as in the paper, so near-duplicates occur in both sets. The published "
        "results are for iCubWorld."
    )
    if splits.test_size < TEST_SIZE or splits.sizes[-1] < SIZES[-1]:
        report.add_text(
            f"The paper tested on {TEST_SIZE} and trained on up to {SIZES[-1]}; only the sizes "
            f"that fit {'a quick run' if quick else 'the smallest class'} are run."
        )
    presets = _select_presets(report, config)
    experiments = {
        name: Experiment(splits, preset[FeatureSettings], preset[RecogniserSettings].classifier)
        for name, preset in presets.items()
    }
    fused = {
        name: {
            f: np.array([experiment.measure_fusion(size, f) for size in splits.sizes]).T
            for f in _FUSIONS
        }
        for name, experiment in experiments.items()
    }
    report.add_heading("§4.1 Sample size")
    _report_sizes(report, "sample-size", splits.sizes, fused, _FUSIONS[:1], "Figure 3")
    report.add_heading("§4.1 and §4.2 Illumination changes, without and with augmentation")
    report.add_text(
        "The paper's best case, for the non-linear model and 100 crops, rises from 58.26% to "
        "81.08% on iCubWorld28, and from 40.43% to 69.01% on iCubWorld Transformations."
    )
    for model, paper_figures in zip(_MODELS, ("Figures 4 and 6", "Figures 5 and 7"), strict=True):
        _report_illumination(report, experiments, splits, model, paper_figures)
    report.add_heading("§4.3 Feature fusion")
    _report_sizes(report, "fusion", splits.sizes, fused, _FUSIONS, "Table 3, figures 8 and 9")
    if has_named_sets:
        report_metrics(report, presets, data, quick)


def _select_presets(report: Report, config: Configuration) -> dict[str, Configuration]:
    """Return both presets. AlexNet is large, so it is downloaded only with `--preset paper`."""
    if config.preset == "paper":
        return {"default": Configuration(config.classes, seed=config.seed), "paper": config}
    paper = config.with_preset("paper")
    features = paper[FeatureSettings]
    if features.encoder != "alexnet" or Network(features).is_available_offline:
        return {"default": config, "paper": paper}
    report.add_text(
        "AlexNet has not been downloaded, so 'paper*' is the paper's method on the last layer of "
        "MobileNetV3. Run once with --preset paper to fetch AlexNet."
    )
    substitute = {"features.encoder": DEFAULT_ENCODER, "layer": "pooled", "input_size": 224}
    return {"default": config, "paper*": paper.with_values(substitute)}


def _report_sizes(
    report: Report,
    name: str,
    sizes: Sequence[int],
    fused: Mapping[str, Mapping[str, Array]],
    fusions: Sequence[str],
    paper_figures: str,
) -> None:
    rows = []
    for size in sorted({*sizes, *(size for fusion, size in _PUBLISHED if fusion in fusions)}):
        for fusion in fusions:
            measured = {
                f"{preset} %": accuracies[fusion][:, sizes.index(size)].mean()
                if size in sizes
                else None
                for preset, accuracies in fused.items()
            }
            first, second = _PUBLISHED.get((fusion, size), (None, None))
            if size in sizes or first:
                published = {"Published, iCubWorld28": first, "Published, Transformations": second}
                rows.append({"Crops": size, "Fusion": fusion, **measured, **published})
    caption = f"{paper_figures}: accuracy by training crops per object."
    report.add_table(name, rows, caption)
    with report.add_plot(name, caption, columns=len(fused)) as panels:
        for axes, (preset, accuracies) in zip(panels, fused.items(), strict=True):
            for fusion in fusions:
                _plot_curve(axes, np.array(sizes), accuracies[fusion], f"fusion: {fusion}")
            axes.set(title=preset, xlabel="Training crops per object", xscale="log")
            axes.set_xticks(sizes, map(str, sizes))
            axes.minorticks_off()
        panels[1].sharey(panels[0])
        panels[1].autoscale()


def _report_illumination(
    report: Report,
    experiments: Mapping[str, Experiment],
    splits: RandomSplits,
    model: str,
    paper_figures: str,
) -> None:
    illuminations, x_values, title = _MODELS[model]
    sizes = sorted({min(10, splits.augmentation_size), splits.augmentation_size})
    accuracies = {
        (
            preset,
            f"{size} crops{', augmented' * (augmentation != 'none')}",
        ): experiment.measure_illuminations(size, augmentation, illuminations)
        for preset, experiment in experiments.items()
        for size in sizes
        for augmentation in ("none", model)
    }
    order = np.argsort(x_values)
    rows = [
        {
            "Preset": preset,
            "Trained on": trained,
            **{illuminations[i]: folds[:, i].mean() for i in order},
        }
        for (preset, trained), folds in accuracies.items()
    ]
    caption = f"{paper_figures}: accuracy in % with the {model} model applied to the test images."
    report.add_table(model, rows, caption)
    with report.add_plot(model, caption, columns=len(experiments)) as panels:
        for (preset, trained), folds in accuracies.items():
            axes = panels[list(experiments).index(preset)]
            _plot_curve(axes, x_values[order], folds[:, order], trained)
            axes.set(title=preset, xlabel=title)
        panels[1].sharey(panels[0])
        panels[1].autoscale()


def _plot_curve(axes: Any, x: Array, folds: Array, label: str) -> None:
    axes.plot(x, folds.mean(axis=0), marker="o", markersize=3, label=label)
    axes.fill_between(x, folds.min(axis=0), folds.max(axis=0), alpha=0.15)
    axes.set_ylabel("Accuracy (%)")
    axes.legend(fontsize="small")


def _format_numbers(numbers: Sequence[int]) -> str:
    return ", ".join(map(str, numbers))
