from dataclasses import replace

import numpy as np
import pytest

from avision_ros.tabletop import TunerSettings
from avision_ros.tabletop.anfis import Anfis
from avision_ros.tabletop.classifiers import CLASSIFIERS, train_classifier
from avision_ros.tabletop.ensemble import UNKNOWN, Ensemble, NeighbourIndex, Voter
from avision_ros.tabletop.mlp import Mlp
from avision_ros.tabletop.scaling import Scaling
from avision_ros.tabletop.tuning import tune_ensemble


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifier_learns_separable_classes(sample_clusters, name, preset):
    settings, rng = TunerSettings.preset(preset), np.random.default_rng(0)
    features, classes = sample_clusters(30, seed=1)
    assert (
        np.mean(train_classifier(name, sample_clusters(8), settings, rng)(features) == classes)
        > 0.9
    )


def test_mlp_learns_xor():
    inputs, targets = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([[0], [1], [1], [0]])
    settings = TunerSettings.preset("paper", epochs=500)
    network = Mlp.create_random(2, 8, 1, np.random.default_rng(0)).train_copy(
        inputs, targets, settings
    )
    assert network.compute_outputs(inputs) == pytest.approx(targets, abs=0.15)


@pytest.mark.parametrize(("index", "name"), list(enumerate(["centres", "widths"])))
def test_anfis_gradient_matches_finite_difference(index, name):
    rng = np.random.default_rng(0)
    system = Anfis(rng.random((3, 2)), 0.5 + rng.random((3, 2)), rng.random((3, 3)))
    inputs, targets, delta = rng.random((9, 2)), rng.random(9), 1e-6 * rng.random((3, 2))
    perturbed = replace(system, **{name: getattr(system, name) + delta})
    before, after = (
        np.sum((s.compute_outputs(inputs) - targets) ** 2) / 2 for s in (system, perturbed)
    )
    assert after - before == pytest.approx(
        np.sum(system.compute_gradients(inputs, targets)[index] * delta), rel=1e-3
    )


def test_range_scaling_maps_to_unit_interval_and_zeroes_constants(sample_clusters):
    features, classes = sample_clusters(5)
    features[:, 0] = 0.1
    scaled = Scaling.fit("range", features, classes)(features)
    assert scaled.min(axis=0) == pytest.approx(0)
    assert scaled.max(axis=0) == pytest.approx([0, *[1] * 6])


@pytest.mark.parametrize(
    ("votes", "expected"), [((2, 0, 2), 2), ((1, 1, 1), 1), ((0, 1, 2), UNKNOWN)]
)
def test_ensemble_predicts_majority_or_unknown(votes, expected):
    def create_voter(class_index):
        output_weights = np.column_stack([np.zeros(3), 8 * np.eye(3)[class_index] - 4])
        return Voter(Scaling(np.zeros(1), np.eye(1)), Mlp(np.zeros((1, 2)), output_weights))

    assert Ensemble(tuple(map(create_voter, votes))).predict_classes(np.zeros((1, 1))) == [expected]


def test_voter_averages_mlp_and_knn_outputs():
    neighbour_index = NeighbourIndex(
        np.array([[0.0], [1.0]]), np.array([0, 1]), neighbours=2, reach=5.0
    )
    voter = Voter(
        Scaling(np.zeros(1), np.eye(1)), Mlp(np.zeros((1, 2)), np.zeros((2, 2))), neighbour_index
    )
    assert voter.compute_outputs(np.array([[0.25]]))[0] == pytest.approx([0.7, 0.3])


def test_out_of_distribution_sample_has_low_score(sample_clusters):
    settings = TunerSettings.preset(light_spread=0)
    ensemble = tune_ensemble(sample_clusters(8), settings, np.random.default_rng(0)).ensemble
    features, _ = sample_clusters(10, seed=1)
    assert ensemble.classify_with_scores(features)[1].min() > 0.5
    assert ensemble.classify_with_scores(5 * features)[1].max() < 0.1
