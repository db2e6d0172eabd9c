"""A time-indexed buffer of recent joint positions, from any number of publishers."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable

import numpy as np

from avision_ros.head.kinematics import Positions
from avision_ros.records import SECOND, Array

_HISTORY_DURATION = 3 * SECOND


class JointHistory:
    """Stores 3 s of samples per joint, since a message may contain only some joints.

    Stamps are in nanoseconds.

    Parameters
    ----------
    names : iterable of str
        The joints to record; others are ignored.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._names = frozenset(names)
        self._samples: dict[str, tuple[list[int], list[float]]] = {}

    def add_positions(self, stamp: int, positions: Positions) -> None:
        """Record the finite `positions`. A stamp regression over 0.5 s clears a joint's history."""
        for name in self._names & positions.keys():
            if not math.isfinite(positions[name]):
                continue
            stamps, values = self._samples.setdefault(name, ([], []))
            if stamps and stamp < stamps[-1] - SECOND // 2:
                del stamps[:], values[:]
            index = bisect_left(stamps, stamp)
            duplicates = slice(index, bisect_right(stamps, stamp))
            stamps[duplicates], values[duplicates] = [stamp], [float(positions[name])]
            expired_count = bisect_left(stamps, stamp - _HISTORY_DURATION)
            del stamps[:expired_count], values[:expired_count]

    def get_latest_stamp(self, name: str) -> int | None:
        return self._samples[name][0][-1] if name in self._samples else None

    def get_covered_stamp(self, names: Iterable[str]) -> int:
        """Return the stamp up to which all of `names` have reported; 0 if one never has."""
        return min((self.get_latest_stamp(name) or 0 for name in names), default=0)

    def has_recent_states(self, names: Iterable[str], stamp: int, tolerance: int) -> bool:
        """Return whether the latest sample of each of `names` is within `tolerance` of `stamp`."""
        latest_stamps = map(self.get_latest_stamp, names)
        return all(last is not None and abs(last - stamp) <= tolerance for last in latest_stamps)

    def get_latest_positions(self) -> dict[str, float]:
        return {name: values[-1] for name, (_, values) in self._samples.items()}

    def get_positions(self, stamp: int) -> dict[str, float]:
        """Return each joint's last position at or before `stamp`, else its first position."""
        return {
            name: values[max(bisect_right(stamps, stamp) - 1, 0)]
            for name, (stamps, values) in self._samples.items()
        }

    def interpolate_positions(self, stamp: int) -> dict[str, float]:
        """Return each joint's position at `stamp`, interpolated linearly between samples.

        Outside the history, the nearest sample is used. Across a step of π or more, which is taken
        as an angle wrap, the earlier sample is used.
        """
        positions = self.get_positions(stamp)
        for name, (stamps, values) in self._samples.items():
            if 0 < (next_index := bisect_right(stamps, stamp)) < len(stamps):
                fraction = (stamp - stamps[next_index - 1]) / (
                    stamps[next_index] - stamps[next_index - 1]
                )
                step = values[next_index] - values[next_index - 1]
                if abs(step) < math.pi:  # a larger step is a continuous joint's wraparound
                    positions[name] += fraction * step
        return positions

    def resample_positions(self, stamps: Array) -> dict[str, Array]:
        """Return each joint's interpolated positions at `stamps`, held constant past the ends."""
        return {
            name: np.interp(stamps, sample_stamps, np.unwrap(values))
            for name, (sample_stamps, values) in self._samples.items()
        }

    def compute_travel(self, name: str, start: int, end: int) -> float:
        """Return the range of a joint's positions over the samples enclosing `start` to `end`."""
        stamps, values = self._samples.get(name, ([0], [0.0]))
        # If the samples end before the interval, use the last two.
        first = max(min(bisect_right(stamps, start) - 1, len(stamps) - 2), 0)
        window = values[first : bisect_left(stamps, end) + 1]
        return max(window) - min(window)
