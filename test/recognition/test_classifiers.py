import numpy as np
import pytest
from scipy.linalg import sqrtm
from sklearn.svm import LinearSVC

from avision_ros.recognition import svm
from avision_ros.recognition.gram import GramCache
from avision_ros.recognition.pooling import compute_centre_weights, hash_features, pool_layer
from avision_ros.recognition.ridge import RidgeClassifier


def generate_overlapping_classes(class_count, sample_count, length, seed=0):
    rng = np.random.default_rng(seed)
    rows = 1 + 0.3 * rng.normal(size=(class_count, 1, length))
    rows = rows + rng.normal(size=(class_count, sample_count, length))
    return list(np.float32(rows / np.linalg.norm(rows, axis=2, keepdims=True)))


@pytest.mark.parametrize(
    ("class_count", "sample_count", "length"), [(8, 40, 500), (5, 80, 20), (2, 30, 60)]
)
def test_svm_decision_function_matches_linearsvc(class_count, sample_count, length):
    blocks = generate_overlapping_classes(class_count, 2 * sample_count, length)
    training_blocks, test_rows = (
        [b[:sample_count] for b in blocks],
        np.vstack([b[sample_count:] for b in blocks]),
    )
    reference = LinearSVC(C=svm.COST, dual=False, tol=1e-9, max_iter=10_000)
    reference.fit(np.vstack(training_blocks), np.repeat(range(class_count), sample_count))
    weights, biases = svm.SvmClassifier().fit(training_blocks)
    decisions = 2 * (test_rows @ weights.T + biases) - 1
    assert np.array_equal(decisions.argmax(axis=1), reference.predict(test_rows))
    expected = reference.decision_function(test_rows)
    assert np.allclose(decisions if class_count > 2 else decisions[:, 1], expected, atol=5e-3)


@pytest.mark.parametrize("class_count", [2, 3])
def test_liblinear_path_matches_dual_solver(class_count, monkeypatch):
    blocks = generate_overlapping_classes(class_count, 10, 80)
    reference = svm.SvmClassifier().fit(blocks)
    monkeypatch.setattr(svm, "_MAX_ROW_COUNT", 5)
    for actual, expected in zip(svm.SvmClassifier().fit(blocks), reference, strict=True):
        assert np.allclose(actual, expected, atol=5e-3)


@pytest.mark.parametrize("length", [100, 30], ids=["dual", "primal"])
def test_ridge_on_class_summaries_matches_ridge_on_rows(length):
    blocks = generate_overlapping_classes(4, 12, length)
    rows, targets = np.vstack(blocks).astype(float), np.eye(4).repeat(12, axis=0)
    expected = np.linalg.solve(rows.T @ rows / 12 + 3e-4 * np.eye(length), rows.T @ targets / 12)
    weights, _ = RidgeClassifier().fit(
        [RidgeClassifier.create_block(block, np.ones(12)) for block in blocks]
    )
    assert np.allclose(weights, expected.T, atol=1e-3)


def test_sketch_preserves_class_covariance():
    rng = np.random.default_rng(0)
    rows = np.float32(rng.normal(size=(600, 8)) @ rng.normal(size=(8, 150)))
    axes = RidgeClassifier.create_block(rows, np.ones(600))[1:]
    assert np.allclose(axes.T @ axes, np.cov(rows.T, bias=True), atol=1e-3)


def test_gram_cache_handles_added_removed_and_reordered_blocks():
    a, b, c, d, e = generate_overlapping_classes(5, 4, 10)
    gram = GramCache()
    for blocks in ([a, b, c], [a, b, c, d], [d, a, c], [d, e[:1], c], [b]):
        rows, matrix = gram.compute_matrix(blocks)
        assert np.array_equal(rows, np.vstack(blocks))
        assert np.allclose(matrix, rows @ rows.T, atol=1e-6)


def test_centre_pooling_approximates_root_of_second_moments():
    maps = np.random.default_rng(0).normal(0.5, 1, (16, 12, 12)).astype(np.float32)
    features = maps.reshape(16, -1)
    root = sqrtm((features * compute_centre_weights(12, 12)) @ features.T)[np.triu_indices(16, 1)]
    assert pool_layer(maps, "centre") @ root / np.linalg.norm(root) > 0.999
    assert not pool_layer(np.zeros_like(maps), "centre").any()


def test_feature_hashing_preserves_inner_products():
    rows = np.vstack(generate_overlapping_classes(4, 3, 6000))
    hashed = np.array([hash_features(row, 2000) for row in rows])
    assert hashed.shape == (12, 2000)
    assert np.allclose(hashed @ hashed.T, rows @ rows.T, atol=0.08)
    assert hash_features(rows[0], 6000).tolist() == rows[0].tolist()
