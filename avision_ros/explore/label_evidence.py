"""Combines an object's recent classifications into one label."""

import math
from collections import deque
from dataclasses import replace

from avision_ros.records import Detection

MIN_CANDIDATE_SCORE = 0.25  # Unlabelled detections from this score up are verified again.

_MAX_VOTE_COUNT = 5
_SETTLED_VOTE_COUNT = 3
_CONCLUSIVE_SCORE = 0.9  # From this score up, one vote decides.
_SECOND_INSTANCE_SCORE, _SELF_CONFIRMING_SCORE, _COMPETITOR_MARGIN = 0.85, 0.98, 0.1
# Log-odds. A miss counts for less than a hit, since blur and occlusion cause misses.
_MIN_VOTE, _MAX_VOTE, _MAX_MISS = 0.2, 3.0, 1.5


class LabelEvidence:
    """The label with the highest mean log-odds over the last few detections.

    Attributes
    ----------
    label : str or None
        None unless that mean is positive.
    nearest : str or None
        The best label, whatever its mean.
    score : float
        The mean score of `nearest` where it was the best match, reduced by any dissenting votes.
    """

    def __init__(self) -> None:
        self._votes: deque[Detection] = deque(maxlen=_MAX_VOTE_COUNT)
        self._competitor_score = 0.0
        self._update_label()

    @property
    def vote_count(self) -> int:
        return len(self._votes)

    def add_vote(self, detection: Detection) -> None:
        """Add one classification. A conflicting label outweighs all but the newest earlier vote."""
        if detection.label and self.label and detection.label != self.label:
            self.expire_votes()
        self._votes.append(replace(detection, mask=None))
        self._update_label()

    def expire_votes(self) -> None:
        """Keep one vote for the present label, so that the next few decide."""
        agreeing = [vote for vote in self._votes if vote.label and vote.label == self.label]
        self._votes = deque(agreeing[-1:], _MAX_VOTE_COUNT)
        self._update_label()

    def assign_label(self, label: str | None, score: float = 1.0) -> None:
        """Replace every vote with one for `label`, or with none."""
        self._votes.clear()
        if label:
            self._votes.append(Detection(label, score, (0, 0, 0, 0)))
        self._update_label()

    def set_competitor_score(self, score: float) -> None:
        """Require more evidence while another object has `nearest` with this higher `score`.

        A lookalike is more probable than a second instance. A `score` of 0 means no such object.
        """
        self._competitor_score = score
        self._update_label()

    def is_certain(self, sure_score: float) -> bool:
        """Return whether `label` is conclusive, confirmed at `sure_score`, or unanimous."""
        agreeing = sum(vote.label == self.label for vote in self._votes)
        threshold = sure_score if agreeing > 1 else max(sure_score, _CONCLUSIVE_SCORE)
        is_unanimous = agreeing == len(self._votes) >= _SETTLED_VOTE_COUNT
        # Two conclusive close views outweigh earlier misses from far away.
        latest = [v.label == self.label and v.score >= _CONCLUSIVE_SCORE for v in self._votes][-2:]
        is_confirmed = self.score >= threshold or is_unanimous or latest == [True, True]
        return self.label is not None and is_confirmed

    def is_settled(self, sure_score: float) -> bool:
        """Return whether another classification from the same viewpoint would add nothing."""
        if self.is_certain(sure_score) or len(self._votes) >= _SETTLED_VOTE_COUNT:
            return True
        is_unnamed = bool(self._votes) and not any(vote.label for vote in self._votes)
        return is_unnamed and (len(self._votes) > 1 or self.score < MIN_CANDIDATE_SCORE)

    def _update_label(self) -> None:
        candidates = [label for vote in self._votes if (label := vote.label or vote.nearest)]
        means = {
            label: sum(_compute_log_odds(vote, label) for vote in self._votes) / len(self._votes)
            for label in reversed(candidates)
        }
        self.nearest = nearest = max(means, key=means.__getitem__, default=None)
        self.label = nearest if nearest and means[nearest] > 0 else None
        scores = [vote.score for vote in self._votes if (vote.label or vote.nearest) == nearest]
        self.score = sum(scores) / max(len(self._votes), 1)
        min_score = min(self._competitor_score - _COMPETITOR_MARGIN, _SECOND_INSTANCE_SCORE)
        is_confirmed = len(scores) > 1 or self.score >= _SELF_CONFIRMING_SCORE
        if self._competitor_score and not (is_confirmed and self.score >= min_score):
            self.label = None


def _compute_log_odds(vote: Detection, label: str) -> float:
    if (vote.label or vote.nearest) != label:
        return -_MAX_VOTE - _MIN_VOTE if vote.label else -_MAX_MISS
    score = min(max(vote.score, 1e-3), 1 - 1e-3)
    low, high = (_MIN_VOTE, _MAX_VOTE) if vote.label else (-_MAX_MISS, -_MIN_VOTE)
    return min(max(math.log(score / (1 - score)), low), high)
