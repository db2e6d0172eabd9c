"""Maps image stamps to the clock of the joint states, by comparing image and joint motion."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from avision_ros.head.joint_history import JointHistory
from avision_ros.head.kinematics import Head
from avision_ros.records import SECOND, Array

MAX_CLOCK_OFFSET = SECOND * 12 // 10  # In either direction: 1 s, plus a camera's latency.

_OFFSET_STEP = SECOND // 100
_OFFSETS = np.arange(-MAX_CLOCK_OFFSET, MAX_CLOCK_OFFSET + 1, _OFFSET_STEP)
_MIN_PAIR_INTERVAL = SECOND * 6 // 100  # Gives a slow head a measurable rotation.
_MAX_PAIR_INTERVAL = SECOND
_MAX_JOINT_LATENCY = SECOND // 2
_MAX_RAY_COUNT = 40
_MATCH_ANGLE = math.radians(1.5)
_MIN_TRAVEL = math.radians(0.5)  # Less joint travel cannot discriminate between offsets.
_BLURRED_SCORE = 0.3  # Relative to a sharp frame pair; motion blur can prevent a match.
# Scores count frame pairs: a pair whose rays all match adds 1.
_SWITCH_MARGIN = 0.4
_MAX_DEFICIT = 8.0  # Bounds the evidence needed to follow a change of offset.


@dataclass(frozen=True, slots=True)
class _Observation:
    stamp: int
    arrival: int
    rays: Array

    def get_capture_times(self) -> Array:
        return np.minimum(self.stamp + _OFFSETS, self.arrival)


class ImageClock:
    """Estimates the offset between image stamps and joint state stamps.

    Each candidate offset predicts the camera's rotation between two frames, and scores by how many
    rays of the first frame that rotation maps onto rays of the second.

    Parameters
    ----------
    head : Head
        The kinematic chain of the camera.
    joints : JointHistory
        Updated by the caller.

    Attributes
    ----------
    offset : int
        Nanoseconds added to an image stamp; positive when the camera stamps early. Zero until the
        head has moved. For images without usable stamps it is the negated latency.
    """

    def __init__(self, head: Head, joints: JointHistory) -> None:
        self.offset = 0
        self._head, self._joints = head, joints
        self._scores = np.zeros(len(_OFFSETS))
        self._typical_score = 1.0
        self._recent: deque[_Observation] = deque(maxlen=16)
        self._pending: deque[tuple[_Observation, _Observation]] = deque(maxlen=32)
        self._last_stamp = self._last_age = 0

    @property
    def resolved_stamp(self) -> int:
        """The last image's stamp, or its substitute if zero or repeated, without `offset`."""
        return self._recent[-1].stamp if self._recent else 0

    def get_capture_time(self, stamp: int, arrival: int) -> int:
        """Return when the next image was captured, on the clock of the joint states.

        Parameters
        ----------
        stamp : int
            The image's stamp in nanoseconds. A zero or repeated stamp is derived from `arrival`.
        arrival : int
            When the image was received, which is the upper bound of the result.
        """
        return min(self._resolve_stamp(stamp, arrival) + self.offset, arrival)

    def observe_rays(self, stamp: int, arrival: int, rays: Array) -> int:
        """Update `offset` from one image and return the image's capture time.

        Parameters
        ----------
        stamp, arrival : int
            As for `get_capture_time`.
        rays : ndarray, shape (N, 3)
            Unit rays to repeatable image features in the optical frame, the strongest first.
        """
        observation = _Observation(
            self._resolve_stamp(stamp, arrival), arrival, rays[:_MAX_RAY_COUNT]
        )
        if stamp != self._last_stamp:
            self._last_stamp, self._last_age = stamp, arrival - stamp
        if self._recent and abs(arrival - self._recent[-1].arrival) > _MAX_PAIR_INTERVAL:
            self._scores *= _SWITCH_MARGIN / _MAX_DEFICIT  # A restarted driver has a new offset.
            self._recent.clear()
            self._pending.clear()
        for earlier in reversed(self._recent):
            if observation.stamp - earlier.stamp >= _MIN_PAIR_INTERVAL:
                if len(earlier.rays) and len(rays):
                    self._pending.append((earlier, observation))
                break
        self._recent.append(observation)
        self._update_offset(arrival)
        return min(observation.stamp + self.offset, arrival)

    def _resolve_stamp(self, stamp: int, arrival: int) -> int:
        if stamp and stamp != self._last_stamp:
            return stamp
        is_coarse = stamp and abs(self._last_age) <= MAX_CLOCK_OFFSET
        return arrival - self._last_age if is_coarse else arrival

    def _update_offset(self, now: int) -> None:
        """Score the pending pairs; a score is final once the joint states cover the pair."""
        covered = max(
            self._joints.get_covered_stamp(self._head.camera_joints), now - _MAX_JOINT_LATENCY
        )
        while self._pending and self._pending[0][1].arrival <= covered:
            self._scores += self._score_pair(*self._pending.popleft())
            self._scores = np.maximum(self._scores - self._scores.max(), -_MAX_DEFICIT)
        scores = self._scores + (self._score_pair(*self._pending[-1]) if self._pending else 0)
        current = (self.offset + MAX_CLOCK_OFFSET) // _OFFSET_STEP
        if scores.max() - scores[max(current - 1, 0) : current + 2].max() > _SWITCH_MARGIN:
            best = _OFFSETS[scores > scores.max() - _SWITCH_MARGIN / 10]
            self.offset = int(best[np.abs(best - self.offset).argmin()])

    def _score_pair(self, first: _Observation, second: _Observation) -> Array | float:
        """Return the fraction of matching rays under each candidate offset."""
        times = np.concatenate([first.get_capture_times(), second.get_capture_times()])
        start, end = int(times.min()), int(times.max())
        names = self._head.camera_joints
        if all(self._joints.compute_travel(name, start, end) < _MIN_TRAVEL for name in names):
            return 0.0
        before, after = np.split(
            self._head.get_rotations(self._joints.resample_positions(times)), 2
        )
        rotations = before.transpose(0, 2, 1) @ after
        cosines = (first.rays @ rotations @ second.rays.T).max(axis=2)
        matches = _get_similarity(cosines).mean(axis=1)
        self._typical_score += 0.1 * (matches.max() - self._typical_score)
        motion = 1 - _get_similarity((np.trace(rotations, axis1=1, axis2=2) - 1) / 2)
        return np.maximum(matches, _BLURRED_SCORE * self._typical_score * motion)


def _get_similarity(cosines: Array) -> Array:
    """Return a Gaussian of the angle, with 1/e at `_MATCH_ANGLE`."""
    return np.exp(2 * (cosines - 1) / _MATCH_ANGLE**2)
