"""The paper's statistics: class separability of the views, and tests between descriptors."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from avision_ros.records import Array
from avision_ros.visualization.report import Row

Groups = Mapping[str, Sequence[float]]  # Accuracies by descriptor, paired by index.


def compute_mgsi(patterns: Array, classes: Array) -> Array:
    """Compute the Modified Geometric Separability Index of each class (section 4).

    For a class of n patterns, it is the mean fraction of a pattern's n - 1 nearest neighbours that
    belong to the class.

    Parameters
    ----------
    patterns : ndarray, shape (N, F)
    classes : ndarray of int, shape (N,)

    Returns
    -------
    ndarray, shape (class_count,)
        From 0 to 1, in ascending order of class.
    """
    squared_norms = (patterns**2).sum(axis=1)
    # The squared norm of the query is omitted, since it does not affect the ranking.
    distances = squared_norms - 2 * patterns @ patterns.T
    np.fill_diagonal(distances, np.inf)
    fractions = []
    for class_index in np.unique(classes):
        is_member = classes == class_index
        neighbour_count = max(1, is_member.sum() - 1)
        fractions.append(
            is_member[
                np.argpartition(distances[is_member], neighbour_count - 1)[:, :neighbour_count]
            ].mean()
        )
    return np.array(fractions)


def compute_anova(groups: Groups) -> Row:
    """Compute a one-way ANOVA. F and p are omitted if the within-group variance is zero."""
    from scipy import stats

    values = [np.asarray(group, float) for group in groups.values()]
    pooled = np.concatenate(values)
    ss_between = sum(len(group) * (group.mean() - pooled.mean()) ** 2 for group in values)
    ss_within = sum(((group - group.mean()) ** 2).sum() for group in values)
    degrees_of_freedom = (len(values) - 1, len(pooled) - len(values))
    row = {
        "SS between": ss_between,
        "SS within": ss_within,
        "df": f"{degrees_of_freedom[0]}, {degrees_of_freedom[1]}",
    }
    if ss_within < 1e-12:
        return row
    f_statistic, p = stats.f_oneway(*values)
    return row | {"F": f_statistic, "p": p, "F critical": stats.f.isf(0.05, *degrees_of_freedom)}


def compute_bonferroni_tests(groups: Groups) -> list[Row]:
    """Run a paired t-test on each pair of groups, at Bonferroni-corrected levels 0.05 and 0.01."""
    from scipy import stats

    pairs = list(combinations(groups, 2))
    rows: list[Row] = []
    for first, second in pairs:
        differences = np.subtract(groups[first], groups[second])
        row = {"Pair": f"{first} − {second}", "Mean difference": differences.mean()}
        if np.ptp(differences) > 1e-9:
            t, p = stats.ttest_1samp(differences, 0)
            row |= {"t": t, "p": p}
            row |= {f"At {x}": "significant" if p < x / len(pairs) else "no" for x in (0.05, 0.01)}
        rows.append(row)
    return rows
