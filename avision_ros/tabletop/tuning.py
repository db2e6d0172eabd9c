"""Trains the ensemble: one subset search and one MLP per tuning set (section 3.3)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from avision_ros.errors import UserError
from avision_ros.records import Array
from avision_ros.tabletop.augmentation import augment_samples
from avision_ros.tabletop.ensemble import VOTER_COUNT, Ensemble, NeighbourIndex, Voter
from avision_ros.tabletop.mlp import Mlp
from avision_ros.tabletop.neighbours import Neighbours
from avision_ros.tabletop.outliers import (
    find_feature_outliers,
    find_suspect_samples,
    restore_missing_classes,
)
from avision_ros.tabletop.scaling import Scaling
from avision_ros.tabletop.settings import TunerSettings
from avision_ros.tabletop.subset_search import LabelledArrays, Learner, SubsetSearch

MAX_SAMPLE_COUNT, MAX_CLASS_COUNT = 20_000, 200
_MAX_INLIERS_PER_CLASS = 24  # The inliers are subsampled during the search, for speed.
_MAX_INDEXED_PER_CLASS = 200  # In a voter's `NeighbourIndex`.
_NOVELTY_RADIUS_FACTOR = 2.2  # Times the median nearest-neighbour distance.
_MIN_NOVELTY_RADIUS = 1.6  # About five whitened standard deviations; applies to near-duplicates.


@dataclass(frozen=True, eq=False)
class TuningResult:
    """The trained ensemble, each voter's training subset, and the searches' fitness histories."""

    ensemble: Ensemble
    subsets: Array  # voters x samples
    histories: list[Array]  # generations x population each; empty if no sample is suspect

    @property
    def kept(self) -> Array:
        """The mask of the samples that a majority of voters kept."""
        return 2 * self.subsets.sum(axis=0) > len(self.subsets)


def tune_ensemble(
    samples: LabelledArrays,
    settings: TunerSettings,
    rng: Generator,
    trusted: LabelledArrays | None = None,
) -> TuningResult:
    """Select a training subset for each voter by genetic search, and train the voters.

    Parameters
    ----------
    samples : tuple of ndarray
        Features (N, F), and class indices (N,) that are contiguous from 0.
    settings : TunerSettings
    rng : numpy.random.Generator
    trusted : tuple of ndarray, optional
        Samples with verified labels, which are not trained on. As in the paper, a third of them is
        each voter's tuning set. By default, each voter holds out a third of `samples`.

    Returns
    -------
    TuningResult

    Raises
    ------
    UserError
        If `samples` exceeds `MAX_SAMPLE_COUNT` or `MAX_CLASS_COUNT`.
    """
    features, classes = samples
    if len(classes) > MAX_SAMPLE_COUNT or classes.max() >= MAX_CLASS_COUNT:
        raise UserError(
            f"{len(classes)} samples of {classes.max() + 1} classes are too many to tune; the "
            f"limits are {MAX_SAMPLE_COUNT} samples and {MAX_CLASS_COUNT} classes."
        )
    subsets = np.ones((VOTER_COUNT, len(classes)), bool)
    if not settings.generations:
        return TuningResult(train_ensemble(samples, subsets, settings, rng), subsets, [])
    is_usable = np.ones(len(classes), bool)
    if settings.screening:
        is_usable = ~find_feature_outliers(features, classes)
    subsets[:, ~is_usable] = False
    subsets[:, is_usable], histories = _select_subsets(
        _select_rows(samples, is_usable), settings, rng, trusted
    )
    return TuningResult(train_ensemble(samples, subsets, settings, rng), subsets, histories)


def _select_subsets(
    samples: LabelledArrays, settings: TunerSettings, rng: Generator, trusted: LabelledArrays | None
) -> tuple[Array, list[Array]]:
    features, classes = samples
    is_candidate = (
        find_suspect_samples(*samples) if settings.screening else np.ones(len(classes), bool)
    )
    subsets = np.ones((VOTER_COUNT, len(classes)), bool)
    histories: list[Array] = []
    if not is_candidate.any():
        return subsets, histories
    is_inlier = restore_missing_classes(~is_candidate, classes)
    scaling = Scaling.fit(settings.scaling, features[is_inlier], classes[is_inlier])
    scaled = (scaling(features), classes)
    is_used = is_candidate | (
        _draw_group_ranks(np.where(is_candidate, -1, classes), rng) < _MAX_INLIERS_PER_CLASS
    )
    is_tuning_eligible = is_used & ~is_candidate if settings.screening else is_used
    tuning_samples = (scaling(trusted[0]), trusted[1]) if trusted else scaled
    folds = (
        _create_stratified_folds(tuning_samples[1], rng)
        if trusted
        else _create_stratified_folds(classes, rng, is_eligible=is_tuning_eligible)
    )
    is_held_out = np.zeros_like(subsets) if trusted else folds
    for subset, fold, is_training in zip(subsets, folds, is_used & ~is_held_out, strict=True):
        search = SubsetSearch(
            candidates=_select_rows(scaled, is_training & is_candidate),
            fixed=_select_rows(scaled, is_training & ~is_candidate),
            tuning=_select_rows(tuning_samples, fold),
            learn=create_mlp_learner(features.shape[1], classes.max() + 1, settings, rng),
            settings=settings,
        )
        evolution = search.run(rng)
        subset[is_training & is_candidate] = evolution.best
        histories.append(evolution.fitness)
    # Restore each voter's held-out samples, unless both other voters dropped them.
    return np.where(is_held_out, (subsets & ~is_held_out).any(axis=0), subsets), histories


def train_ensemble(
    samples: LabelledArrays,
    subsets: Sequence[Array] | Array,
    settings: TunerSettings,
    rng: Generator,
) -> Ensemble:
    """Train one voter for each subset of the samples (§3.3).

    Parameters
    ----------
    samples : (ndarray, ndarray)
        The features (N, F) and class indices (N,).
    subsets : array_like of bool, shape (voters, N)
        The samples that each voter is trained on.
    settings : TunerSettings
    rng : Generator

    Returns
    -------
    Ensemble
    """
    voters = []
    for subset in subsets:
        features, classes = _select_rows(samples, subset)
        original_count = len(classes)
        if settings.light_spread:
            features, classes = augment_samples(features, classes, settings.light_spread, rng)
        scaling = Scaling.fit(settings.scaling, features, classes)
        initial_network = Mlp.create_random(
            features.shape[1], settings.hidden, samples[1].max() + 1, rng
        )
        scaled = scaling(features), classes
        neighbour_index = (
            _create_neighbour_index(scaled, original_count, settings, rng)
            if settings.neighbours
            else None
        )
        voters.append(
            Voter(scaling, _train_mlp(initial_network, scaled, settings), neighbour_index)
        )
    return Ensemble(tuple(voters), settings.max_distance)


def _create_neighbour_index(
    samples: LabelledArrays, original_count: int, settings: TunerSettings, rng: Generator
) -> NeighbourIndex:
    """Index `samples`, estimating `reach` from the first `original_count`, the unaugmented ones."""
    originals = samples[0][:original_count][
        _draw_group_ranks(samples[1][:original_count], rng) < _MAX_INDEXED_PER_CLASS
    ]
    spacing = np.median(
        Neighbours.find_nearest(originals, originals, 1, np.arange(len(originals))).distances
    )
    indexed = _select_rows(samples, _draw_group_ranks(samples[1], rng) < _MAX_INDEXED_PER_CLASS)
    return NeighbourIndex(
        *indexed,
        settings.neighbours,
        max(_MIN_NOVELTY_RADIUS, _NOVELTY_RADIUS_FACTOR * float(spacing)),
    )


def create_mlp_learner(
    input_count: int, output_count: int, settings: TunerSettings, rng: Generator
) -> Learner:
    """Create a learner with fixed initial weights, so that fitness depends only on the subset."""
    initial_network = Mlp.create_random(input_count, settings.hidden, output_count, rng)
    return lambda samples: _train_mlp(initial_network, samples, settings).compute_outputs


def _train_mlp(initial_network: Mlp, samples: LabelledArrays, settings: TunerSettings) -> Mlp:
    return initial_network.train_copy(
        samples[0], np.eye(len(initial_network.second))[samples[1]], settings
    )


def _create_stratified_folds(
    classes: Array, rng: Generator, is_eligible: Array | None = None
) -> Array:
    """Return one mask per voter. With `is_eligible`, a class's only eligible sample is in none."""
    if is_eligible is None:
        groups, is_eligible = classes, np.ones(len(classes), bool)
    else:
        groups = np.where(is_eligible, classes, -1)
        is_eligible = is_eligible & (np.bincount(classes, is_eligible)[classes] > 1)
    return is_eligible & (
        (_draw_group_ranks(groups, rng) + classes) % VOTER_COUNT == np.arange(VOTER_COUNT)[:, None]
    )


def _draw_group_ranks(groups: Array, rng: Generator) -> Array:
    """Number the members of each group from 0, in random order."""
    ranks = np.empty(len(groups), int)
    for group in np.unique(groups):
        ranks[groups == group] = rng.permutation(np.count_nonzero(groups == group))
    return ranks


def _select_rows(samples: LabelledArrays, mask: Array) -> LabelledArrays:
    return samples[0][mask], samples[1][mask]
