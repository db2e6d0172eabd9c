"""The tuner's effect on test error when 20% of the training samples are corrupted."""

import numpy as np
from numpy.random import Generator

from avision_ros.experiments.tabletop.splits import PRESETS, Split
from avision_ros.io.configuration import Configuration
from avision_ros.records import Array
from avision_ros.tabletop import TunerSettings
from avision_ros.tabletop.ensemble import VOTER_COUNT
from avision_ros.tabletop.subset_search import LabelledArrays
from avision_ros.tabletop.tuning import train_ensemble, tune_ensemble
from avision_ros.visualization.progress import show_progress
from avision_ros.visualization.report import Report

CORRUPTION_TYPES = ("label", "feature")
_CORRUPTED_FRACTION = 0.2


def corrupt_samples(
    samples: LabelledArrays, corruption_type: str, rng: Generator
) -> tuple[LabelledArrays, Array]:
    """Return a corrupted copy of `samples` and the corruption mask. One per class stays valid.

    "label" assigns a random other class. "feature" shifts one feature by ±0.5 to 2 times its range.
    """
    features, classes = samples[0].copy(), samples[1].copy()
    protected_indices = np.unique(classes, return_index=True)[1]
    eligible_indices = np.setdiff1d(np.arange(len(classes)), protected_indices)
    corrupted_indices = rng.permutation(eligible_indices)[
        : round(_CORRUPTED_FRACTION * len(classes))
    ]
    if corruption_type == "label":
        classes[corrupted_indices] = (
            classes[corrupted_indices]
            + rng.integers(1, len(protected_indices), len(corrupted_indices))
        ) % len(protected_indices)
    else:
        columns = rng.integers(features.shape[1], size=len(corrupted_indices))
        shifts = rng.choice([-1, 1], len(corrupted_indices)) * rng.uniform(
            0.5, 2, len(corrupted_indices)
        )
        features[corrupted_indices, columns] += shifts * np.ptp(features, axis=0)[columns]
    return (features, classes), np.isin(np.arange(len(classes)), corrupted_indices)


def report_corruption(report: Report, split: Split, config: Configuration, seed_count: int) -> None:
    """Add the mean test error over `seed_count` seeds, by preset and corruption type."""
    rows = []
    for preset in PRESETS:
        preset_config = config.with_preset(preset)
        for corruption_type in CORRUPTION_TYPES:
            trials = [
                _run_trial(
                    split.select_features(preset_config),
                    corruption_type,
                    preset_config,
                    np.random.default_rng([config.seed, seed]),
                )
                for seed in show_progress(range(seed_count), f"corrupted {corruption_type}s")
            ]
            means = {key: float(np.mean([trial[key] for trial in trials])) for key in trials[0]}
            rows.append({"preset": preset, "corrupted": corruption_type, **means})
    report.add_table(
        "corruption",
        rows,
        f"Test error (%) on {split.name} with five samples per class, 20% of them corrupted; "
        f"means of {seed_count} seeds. Each column is an ensemble of three voters; the first "
        "has no k-NN vote. The isolation forest is given the true contamination. The paper "
        "preset's tuner has three clean tuning sets; the default preset's has only the "
        "corrupted samples.",
    )


def _run_trial(
    split: Split, corruption_type: str, config: Configuration, rng: Generator
) -> dict[str, float]:
    from sklearn.ensemble import IsolationForest

    settings = config[TunerSettings]
    few_shot_samples, trusted = split.draw_few_shot(rng)
    samples, is_corrupted = corrupt_samples(few_shot_samples, corruption_type, rng)
    forest = IsolationForest(contamination=_CORRUPTED_FRACTION, random_state=rng.integers(2**31))
    subsets = {
        "untuned": np.ones_like(is_corrupted),
        "isolation forest": forest.fit_predict(samples[0]) > 0,
        "clean samples only": ~is_corrupted,
    }
    ensembles = {
        k: train_ensemble(samples, [kept] * VOTER_COUNT, settings, rng)
        for k, kept in subsets.items()
    }
    mlp_only_ensemble = train_ensemble(
        samples, [subsets["untuned"]] * VOTER_COUNT, settings.changed(neighbours=0), rng
    )
    ensembles = {"untuned MLPs alone": mlp_only_ensemble} | ensembles
    tuning = tune_ensemble(samples, settings, rng, trusted if config.preset == "paper" else None)
    ensembles["tuned"] = tuning.ensemble
    return {
        name: 100 - split.compute_accuracy(ensemble.predict_classes)
        for name, ensemble in ensembles.items()
    } | {
        "corrupted dropped": float(np.sum(is_corrupted & ~tuning.kept)),
        "clean dropped": float(np.sum(~is_corrupted & ~tuning.kept)),
    }
