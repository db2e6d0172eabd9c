import pytest

from avision_ros.explore.label_evidence import LabelEvidence
from avision_ros.records import Detection


@pytest.mark.parametrize(
    ("votes", "is_certain"),
    [
        ([("knife", 0.95)], True),
        ([("knife", 0.8)], False),
        ([("knife", 0.6), (None, 0.0), ("knife", 0.97)], False),
        ([("knife", 0.6), (None, 0.0), ("knife", 0.97), ("knife", 0.98)], True),
        ([("knife", 0.6), (None, 0.0), ("knife", 0.97), ("knife", 0.8)], False),
    ],
)
def test_a_label_is_certain_after_conclusive_votes(votes, is_certain):
    evidence = LabelEvidence()
    for label, score in votes:
        evidence.add_vote(Detection(label, score, (0, 0, 1, 1)))
    assert (evidence.label, evidence.is_certain(0.7)) == ("knife", is_certain)
