import numpy as np
import pytest

from avision_ros.detection.discriminant import PairwiseDiscriminants


def generate_embeddings(rng, count, offset):
    """Rows that vary widely in ten features, and whose class shows only in one other."""
    rows = np.zeros((3, count, 8), np.float32)
    rows[:2, :, :5] = rng.normal(size=(2, count, 5))
    rows[2, :, 0] = offset
    return rows


@pytest.mark.parametrize("counts", [(200, 200), (40, 1000)])
@pytest.mark.parametrize(("best", "competitor"), [(0, 1), (1, 0)])
def test_a_small_consistent_difference_separates_two_objects(counts, best, competitor):
    rng, offsets = np.random.default_rng(0), (0.0, 0.5)
    taught = [generate_embeddings(rng, *pair) for pair in zip(counts, offsets, strict=True)]
    queries = np.hstack([generate_embeddings(rng, 10, offsets[i]) for i in (best, competitor)])
    logits = np.tile(np.eye(2)[best], (20, 1))
    scores = PairwiseDiscriminants(taught).score_competitors(queries, logits)
    assert (scores[:10, competitor] < -0.5).all()
    assert (scores[10:, competitor] > 0.5).all()
    assert not scores[:, best].any()


def test_an_object_far_below_the_best_is_not_a_competitor():
    rng = np.random.default_rng(0)
    taught = [generate_embeddings(rng, 6, offset) for offset in (0, 1)]
    scores = PairwiseDiscriminants(taught).score_competitors(taught[1], np.tile([20.0, 0], (6, 1)))
    assert not scores.any()
