"""Temporal smoothing of each region's label by majority vote."""

from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from avision_ros.io.stamps import StreamClock
from avision_ros.recognition.open_set import Prediction
from avision_ros.recognition.settings import RecogniserSettings
from avision_ros.records import SECOND, Box, Detection

_MAX_VOTE_COUNT = 30


@dataclass(frozen=True, slots=True)
class _Vote:
    time: int  # Nanoseconds on the StreamClock.
    prediction: Prediction


class TemporalSmoother:
    """Keeps the predictions of the last `settings.steady_time` seconds for each region id."""

    def __init__(self, settings: RecogniserSettings) -> None:
        self.settings = settings
        self._clock = StreamClock()
        self._votes: dict[int, deque[_Vote]] = {}

    def step(
        self, stamp: int, regions: Mapping[int, Box], predictions: Sequence[Prediction]
    ) -> list[Detection]:
        """Add one frame's predictions, and return the smoothed detections.

        Parameters
        ----------
        stamp : int
            Nanoseconds. A restart of the stream discards all votes.
        regions : mapping of int to (x, y, width, height)
            The boxes by region id.
        predictions : sequence of Prediction
            One for each of `regions`, in the same order as the result.
        """
        if not self._clock.advance_to(stamp):
            self.reset()
        time = self._clock.time
        min_time = time - self.settings.steady_time * SECOND
        votes = {key: old for key, old in self._votes.items() if old[-1].time > min_time}
        detections = []
        for (key, box), prediction in zip(regions.items(), predictions, strict=True):
            recent = (vote for vote in votes.get(key, ()) if vote.time > min_time)
            votes[key] = deque([*recent, _Vote(time, prediction)], _MAX_VOTE_COUNT)
            detections.append(_select_majority([vote.prediction for vote in votes[key]], box))
        self._votes = votes
        return detections

    def reset(self) -> None:
        """Discard all votes, after a timestamp discontinuity or a change to the library."""
        self._votes = {}


def _select_majority(predictions: Sequence[Prediction], box: Box) -> Detection:
    """Return the most frequent label, the newest on a tie, with its mean score."""
    label = Counter(prediction.label for prediction in reversed(predictions)).most_common(1)[0][0]
    if label is None:
        scores = [prediction.score for prediction in predictions if prediction.label is None]
    else:
        scores = [
            prediction.score if prediction.nearest == label else 0.0 for prediction in predictions
        ]
    return Detection(label, sum(scores) / len(scores), box)
