"""The report tables of a study, with the published figures for comparison."""

from collections.abc import Mapping, Sequence

import numpy as np

from avision_ros.experiments.gaze.replicates import Arrays, Replicate
from avision_ros.experiments.gaze.statistics import compute_anova, compute_bonferroni_tests
from avision_ros.experiments.gaze.studies import Study
from avision_ros.gaze.model_selection import compute_selection_score
from avision_ros.gaze.protocols import PROTOCOLS
from avision_ros.gaze.training import ValidationResult
from avision_ros.visualization.report import Report, Row

Runs = Sequence[tuple[Replicate, Arrays]]
ByDescriptor = Mapping[str, Runs]
ByPreset = Mapping[str, ByDescriptor]

PUBLISHED_ACCURACIES = {  # the means in Tables 2, 5 and 8
    "pictures": {"grey": 95.77, "ulbp": 96.82, "hog": 92.87},
    "objects": {"grey": 74.47, "ulbp": 68.53, "hog": 98.07},
    "panoramas": {"grey": 69.82, "ulbp": 75.17, "hog": 85.39},
}


def report_accuracy(report: Report, study: Study, by_preset: ByPreset) -> None:
    """Add Tables 2, 5 and 8, with the frozen and random gaze controls that the paper proposes."""
    rows = [
        {"Preset": preset, "Descriptor": name, **_summarise_runs(runs)}
        | {"Paper's mean": PUBLISHED_ACCURACIES[study.kind].get(name)}
        for preset, groups in by_preset.items()
        for name, runs in {
            **groups,
            "chosen on validation": _select_descriptor_runs(groups),
        }.items()
    ]
    caption = (
        f"{study.title}. Accuracy (%) on test trials, with a free, frozen or random gaze. "
        "Means weight each fold by its scene count. Gain is the validation accuracy, in "
        "percentage points, that evolution added to the initial network (by default, a "
        "linear warm start)."
    )
    if PROTOCOLS[study.kind].has_few_scenes:
        caption += " Scenes are few, so descriptor selection also uses training accuracy."
    report.add_table(f"{study.name}-accuracy", rows, caption)


def report_significance(report: Report, study: Study, by_preset: ByPreset) -> None:
    """Add Tables 3, 4, 6, 7, 9 and 10, for each preset with at least two runs."""
    anova_rows: list[Row] = []
    t_test_rows: list[Row] = []
    for preset, groups in by_preset.items():
        scores = {name: _get_percentages(runs, "free") for name, runs in groups.items()}
        if len(scores) > 1 and min(map(len, scores.values())) > 1:
            anova_rows.append({"Preset": preset, **compute_anova(scores)})
            t_test_rows += ({"Preset": preset, **row} for row in compute_bonferroni_tests(scores))
    if anova_rows:
        report.add_table(
            f"{study.name}-anova", anova_rows, f"{study.title}. ANOVA over descriptors."
        )
        caption = f"{study.title}. Paired t-tests, with the Bonferroni correction."
        report.add_table(f"{study.name}-t-tests", t_test_rows, caption)


def report_convergence(report: Report, study: Study, by_search: ByPreset) -> None:
    """Add the number of evaluations needed to reach 95% accuracy on the training fold."""
    rows = []
    for search, groups in by_search.items():
        for name, runs in groups.items():
            reached = [result["checks"][result["checks"][:, 1] >= 0.95, 0] for _, result in runs]
            evaluation_counts = [int(counts[0]) for counts in reached if len(counts)]
            rows.append(
                {
                    "Search": search,
                    "Descriptor": name,
                    "Runs that reached it": f"{len(evaluation_counts)} of {len(runs)}",
                    "Mean evaluations": round(np.mean(evaluation_counts))
                    if evaluation_counts
                    else None,
                    "Max evaluations": max(evaluation_counts, default=None),
                    "Best on the training fold": np.mean(
                        [100 * o["checks"][:, 1].max() for _, o in runs]
                    ),
                    "On the other fold": np.mean(_get_percentages(runs, "free")),
                }
            )
    caption = (
        f"{study.title}. Evaluations to reach 95% on the training fold; 0 means that the "
        "linear warm start already reached it. The paper used 300,000."
    )
    report.add_table(f"{study.name}-evaluations", rows, caption)


def _summarise_runs(runs: Runs) -> Row:
    accuracies, weights = (
        _get_percentages(runs, "free"),
        [len(replicate.test_scenes) for replicate, _ in runs],
    )
    return {
        "Runs": len(runs),
        "Evaluations": round(np.mean([result["evaluations"] for _, result in runs])),
        "Gain": np.mean([_compute_gain(result) for _, result in runs]),
        "Mean": np.average(accuracies, weights=weights),
        "Max": max(accuracies),
        "Worst": min(accuracies),
        "SD": np.std(accuracies, ddof=1) if len(accuracies) > 1 else None,
        "Frozen eye": np.average(_get_percentages(runs, "frozen"), weights=weights),
        "Random eye": np.average(_get_percentages(runs, "random"), weights=weights),
    }


def _compute_gain(result: Arrays) -> float:
    return 100 * (
        ValidationResult(*result["best"]).validation_accuracy
        - ValidationResult(*result["checks"][0]).validation_accuracy
    )


def _select_descriptor_runs(groups: ByDescriptor) -> Runs:
    """Select, per fold, the runs of the descriptor with the highest total selection score."""
    folds = sorted({replicate.fold for runs in groups.values() for replicate, _ in runs})
    selected: list[tuple[Replicate, Arrays]] = []
    for fold in folds:
        candidates = ([run for run in runs if run[0].fold == fold] for runs in groups.values())
        selected += max(candidates, key=_sum_selection_scores)
    return selected


def _sum_selection_scores(runs: Runs) -> float:
    return sum(
        compute_selection_score(ValidationResult(*result["best"]), replicate.run.dataset.kind)
        for replicate, result in runs
    )


def _get_percentages(runs: Runs, gaze_mode: str) -> list[float]:
    return [100 * float(result[gaze_mode]) for _, result in runs]
