"""Attention over time: data association of fixations, and selection of the focus."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from avision_ros.records import Array, Fixation

_MAX_VOTER_COUNT = 12  # The fixations that vote on the global image shift.
_MIN_VOTE_COUNT = 3
_MAX_RADIUS_RATIO = 2.5  # A larger change in radius starts a new track.


class FixationTracker:
    """Associates fixations between frames by position and radius.

    Parameters
    ----------
    min_gate : float
        The minimum association distance in pixels. A larger fixation uses its radius.
    """

    def __init__(self, min_gate: float) -> None:
        self._min_gate = min_gate
        self._tracks = np.empty((0, 5))  # x, y, radius, time last seen, id
        self._next_id = 0

    def assign_ids(
        self, fixations: Sequence[Fixation], time: float, timeout: float
    ) -> list[Fixation]:
        """Return `fixations` with track ids. A track expires after `timeout` seconds unobserved."""
        tracks = self._tracks
        observations = np.array([(f.x, f.y, f.radius, time, -1) for f in fixations]).reshape(-1, 5)
        tracks[:, :2] += self._estimate_global_shift(
            tracks[:_MAX_VOTER_COUNT], observations[:_MAX_VOTER_COUNT]
        )
        unmatched = np.ones(len(tracks), bool)
        for track_index, observation_index in self._rank_candidate_pairs(tracks, observations):
            if unmatched[track_index] and observations[observation_index, 4] < 0:
                unmatched[track_index], observations[observation_index, 4] = (
                    False,
                    tracks[track_index, 4],
                )
        for observation_index in np.flatnonzero(observations[:, 4] < 0):
            observations[observation_index, 4] = self._next_id
            self._next_id += 1
        self._tracks = np.vstack(
            [observations, tracks[unmatched & (time - tracks[:, 3] < timeout)]]
        )
        return [replace(f, id=int(row[4])) for f, row in zip(fixations, observations, strict=True)]

    def _rank_candidate_pairs(self, tracks: Array, observations: Array) -> Array:
        """Return the (track, observation) index pairs within the gate, by increasing cost."""
        displacements, log_radius_ratio = _compute_differences(tracks, observations)
        gate = np.maximum(self._min_gate, np.maximum.outer(tracks[:, 2], observations[:, 2]))
        distance = np.abs(displacements) / gate
        is_gated = (distance < 1) & (log_radius_ratio < np.log(_MAX_RADIUS_RATIO))
        # Prefer tracks that were observed in the previous frame.
        is_missing = tracks[:, 3:4] < tracks[:, 3].max(initial=-np.inf)
        cost = distance + log_radius_ratio / 2 + is_missing / 4
        return np.argwhere(is_gated)[np.argsort(cost[is_gated], kind="stable")]

    def _estimate_global_shift(self, tracks: Array, observations: Array) -> tuple[float, float]:
        """Return the consensus displacement of similar-sized pairs, or zero if there is none."""
        displacements, log_radius_ratio = _compute_differences(tracks, observations)
        displacements = displacements[log_radius_ratio < 0.3]
        is_consistent = np.abs(displacements[:, None] - displacements) < self._min_gate / 3
        votes = is_consistent.sum(axis=1)
        static_count = int(np.count_nonzero(np.abs(displacements) < self._min_gate / 3))
        if votes.max(initial=0) < max(
            _MIN_VOTE_COUNT, static_count + 1, min(len(tracks), len(observations)) / 3
        ):
            return 0.0, 0.0
        shift = displacements[is_consistent[votes.argmax()]].mean()
        return shift.real, shift.imag


class FocusSelector:
    """Holds the focus on one fixation, then inhibits it and selects the most salient other one."""

    def __init__(self) -> None:
        self._id: int | None = None
        self._start_time = 0.0
        self._last_focus_times: dict[int, float] = {}  # By track id.

    def reorder_fixations(
        self, fixations: Sequence[Fixation], time: float, dwell_time: float, recovery_time: float
    ) -> list[Fixation]:
        """Return `fixations` with the focus first.

        The focus is held for `dwell_time` seconds, and its inhibition decays over `recovery_time`
        seconds.
        """
        if not fixations:
            return []
        self._last_focus_times = {
            key: focus_time
            for key, focus_time in self._last_focus_times.items()
            if time - focus_time < recovery_time
        }

        def compute_priority(fixation: Fixation) -> float:
            focus_time = self._last_focus_times.get(fixation.id)
            # Quartic recovery keeps a dominant fixation from regaining the focus immediately.
            return fixation.saliency * (
                1.0 if focus_time is None else ((time - focus_time) / recovery_time) ** 4
            )

        focus = next((f for f in fixations if f.id == self._id), None)
        if focus is None or time - self._start_time >= dwell_time:
            focus = fixations[0] if self._id is None else max(fixations, key=compute_priority)
            self._id, self._start_time = focus.id, time
        self._last_focus_times[focus.id] = time
        return [focus, *(f for f in fixations if f is not focus)]


def _compute_differences(tracks: Array, observations: Array) -> tuple[Array, Array]:
    """Return each pair's displacement as x + iy, and its absolute log radius ratio."""
    displacements = (observations[:, 0] - tracks[:, :1]) + 1j * (
        observations[:, 1] - tracks[:, 1:2]
    )
    return displacements, np.abs(np.log((observations[:, 2] + 1) / (tracks[:, 2:3] + 1)))
