import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from avision_ros.errors import UserError
from avision_ros.tabletop import TunerSettings
from avision_ros.tabletop.subset_search import SubsetSearch
from avision_ros.tabletop.tuner import GeneticTuner

MISLABELLED = [0, 9, 18, 27, 28]


@parametrize_with_checks([GeneticTuner(TunerSettings(population=4, generations=2, hidden=8))])
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


def test_only_mislabelled_samples_are_dropped(sample_clusters):
    features, classes = sample_clusters(8)
    classes[MISLABELLED] = (classes[MISLABELLED] + 1) % 4
    names = np.array(list("abcd"))
    tuner = GeneticTuner().fit(features, names[classes])
    assert np.flatnonzero(~tuner.support_).tolist() == MISLABELLED
    test_features, test_classes = sample_clusters(30, seed=1)
    assert tuner.score(test_features, names[test_classes]) > 0.97


def test_only_feature_outlier_is_dropped(sample_clusters):
    features, classes = sample_clusters(8)
    assert GeneticTuner().fit(features, classes).support_.all()
    features[3, 2] *= 1000
    kept, _ = GeneticTuner().fit_resample(features, classes)
    assert np.array_equal(kept, np.delete(features, 3, axis=0))


@pytest.mark.parametrize("is_trusted", [True, False])
def test_elitism_keeps_best_fitness_monotonic(sample_clusters, is_trusted):
    features, classes = sample_clusters(8)
    classes[MISLABELLED] = (classes[MISLABELLED] + 1) % 4
    tuner = GeneticTuner(TunerSettings.preset("paper", generations=15))
    tuner.fit(features, classes, trusted=sample_clusters(12, seed=2) if is_trusted else None)
    assert [fitness.shape for fitness in tuner.tuning_.histories] == [(16, 20)] * 3
    for fitness in tuner.tuning_.histories:
        assert (np.diff(fitness.max(axis=1)) >= 0).all()
    if is_trusted:
        assert tuner.support_[MISLABELLED].sum() <= 1


def create_constant_output_search(class_sets):
    def learn(samples):
        class_sets.append(set(samples[1]))
        return lambda inputs: np.tile([0.8, 0.4], (len(inputs), 1))

    candidates, tuning = (
        (np.zeros((3, 1)), np.array([0, 0, 1])),
        (np.zeros((3, 1)), np.array([0, 1, 1])),
    )
    empty_samples = np.zeros((0, 1)), np.zeros(0, int)
    return SubsetSearch(candidates, empty_samples, tuning, learn, TunerSettings.preset("paper"))


def test_fitness_follows_equations_7_to_11():
    error = (0.2**2 + 0.4**2 + 0.8**2 + 0.6**2) / 4
    fitness = create_constant_output_search([]).compute_fitness(np.array([True, False, True]))
    assert fitness == pytest.approx((1 / (1 + error) + 4 / (1 + 2)) / 5)


def test_every_chromosome_covers_all_classes():
    class_sets = []
    create_constant_output_search(class_sets).run(np.random.default_rng(0))
    assert class_sets == [{0, 1}] * 3


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_fit_with_one_sample_per_class(sample_clusters, preset):
    features, classes = sample_clusters(1)
    tuner = GeneticTuner(TunerSettings.preset(preset, generations=3)).fit(features, classes)
    assert tuner.support_.all()
    assert np.array_equal(tuner.predict(features), classes)


def test_too_many_samples_raise_user_error():
    with pytest.raises(UserError, match="too many"):
        GeneticTuner().fit(np.zeros((20_002, 1)), np.arange(20_002) % 2)
