"""Chooses where to look: requests first, then what moves, is uncertain or has not been searched."""

import math

import numpy as np

from avision_ros.explore.coverage import Coverage
from avision_ros.explore.gaze import Gaze, HeadCommand, Reason
from avision_ros.explore.map_object import MapObject
from avision_ros.explore.object_map import ObjectMap
from avision_ros.explore.view import View
from avision_ros.records import Array

_HALF_UTILITY_ANGLE = math.radians(30)  # The saccade at which an object's utility has halved.
_REFRACTORY_TIME = 2.0  # Seconds after a fixation before the same cause draws the gaze again.
_REVISIT_TIME = 30.0  # Seconds over which a known object regains its utility.
_SACCADE_TIMEOUT, _RESULT_TIMEOUT = 5.0, 4.0  # Seconds.
# Utilities, on the scale of that of an unsearched direction.
_MOVING, _CANDIDATE, _UNCERTAIN, _NEW, _REVISIT = 10.0, 100.0, 1.0, 0.03, 0.05
_REQUESTED: tuple[Reason, ...] = ("asked", "found")


class GazePolicy:
    """Without `can_turn` the gaze is virtual: it moves among the objects in the image.

    Attributes
    ----------
    gaze : Gaze or None
    coverage : Coverage or None
        None if there is no head.
    search : (str, float) or None
        The label that is searched for, and the time at which the search began.
    """

    def __init__(self, object_map: ObjectMap, coverage: Coverage | None) -> None:
        self._map, self.coverage = object_map, coverage
        self.gaze: Gaze | None = None
        self.can_turn = False
        self.search: tuple[str, float] | None = None
        self._followed_id: int | None = None  # An id, since the object may be lost and found.

    def hold_gaze(self, view: View, target: MapObject | None, point: Array, dwell: float) -> Gaze:
        """Look at `target`, or else at `point`, for `dwell` seconds after landing."""
        self.gaze, self._followed_id = Gaze("asked", target, point, view.time, dwell), None
        return self.gaze

    def follow_object(self, view: View, target: MapObject) -> None:
        """Keep the gaze on `target` until the next request. While it is lost, the gaze is free."""
        self.hold_gaze(view, target, target.position, math.inf)
        self._followed_id = target.id

    def release_gaze(self) -> None:
        self.gaze = self._followed_id = None

    def can_reach(self, target: MapObject) -> bool:
        return self.can_turn or target.track.box is not None

    def step(self, view: View, is_processed: bool) -> HeadCommand | None:
        """Return the head command for `view`. `is_processed`: the backend has finished with it."""
        if self.coverage and is_processed and self.gaze and self.gaze.landing_time is not None:
            self.coverage.add_view(view)
        if self.gaze and self._is_complete(view, self.gaze, is_processed):
            self._end_gaze(view, self.gaze)
        elif self.gaze and self._is_preempted(view, self.gaze):
            self.gaze = None
        if not (self.gaze and self.gaze.reason == "asked"):
            for entry in self._map.present_objects:
                if entry.id == self._followed_id and entry.track.is_visible:
                    self.follow_object(view, entry)
        if self.gaze is None and view.pose.is_still:
            self.gaze = self._select_gaze(view, is_processed)
        return self.gaze.compute_command(view, self.can_turn) if self.gaze else None

    def _is_complete(self, view: View, gaze: Gaze, is_processed: bool) -> bool:
        target = gaze.target
        if target and not (target.is_present and self.can_reach(target)):
            return True
        if gaze.landing_time is None:
            return view.time - gaze.start_time > _SACCADE_TIMEOUT + gaze.dwell
        duration = view.time - gaze.landing_time
        if gaze.reason == "moving" and target and not target.track.is_moving:
            return True
        must_wait = self.can_turn or gaze.reason == "search"
        return duration > gaze.dwell and (
            is_processed or not must_wait or duration > _RESULT_TIMEOUT
        )

    def _is_preempted(self, view: View, gaze: Gaze) -> bool:
        if gaze.reason in _REQUESTED or not view.pose.is_still:
            return False
        entries = self._map.present_objects
        if self.search:
            is_on_candidate = gaze.target is not None and gaze.target.label == self.search[0]
            return not is_on_candidate and any(self._is_candidate(e, view) for e in entries)
        return gaze.reason != "moving" and any(self._is_attracting_gaze(e, view) for e in entries)

    def _end_gaze(self, view: View, gaze: Gaze) -> None:
        self.gaze = None
        if gaze.target:
            gaze.target.gaze_time = view.time
        if self.coverage and gaze.reason == "unseen":
            self.coverage.add_view(view)
            self.coverage.add_attempt(view, gaze.fixed_point)

    def _select_gaze(self, view: View, is_processed: bool) -> Gaze | None:
        settings = self._map.settings
        dwells = {"revisit": settings.dwell, "new": settings.dwell, "moving": settings.pursuit_time}
        choices = []
        for entry in filter(self.can_reach, self._map.present_objects):
            reason, utility = self._compute_object_utility(entry, view)
            if self.can_turn:
                utility /= (
                    1 + float(view.compute_eccentricity(entry.position)) / _HALF_UTILITY_ANGLE
                )
            if utility > 0:
                dwell = dwells.get(reason, 0.0)
                choices.append((utility, Gaze(reason, entry, entry.position, view.time, dwell)))
        if self.coverage and self.can_turn:
            points = np.array([entry.position for entry in self._map.listed_objects])
            since = self.search[1] if self.search else -math.inf
            direction, utility = self.coverage.select_direction(view, points, since)
            if not is_processed:  # The present view costs no saccade.
                direction, utility = view.rotation[:, 2], _UNCERTAIN + utility
            point = view.origin + direction * self._map.estimate_distance(view, direction).distance
            choices.append((utility, Gaze("unseen", None, point, view.time)))
        return max(choices, key=lambda choice: choice[0])[1] if choices else None

    def _compute_object_utility(self, entry: MapObject, view: View) -> tuple[Reason, float]:
        age, settings = view.time - entry.gaze_time, self._map.settings
        is_truncated = entry.track.template.is_truncated
        if self.search:
            label, start_time = self.search
            if self._is_candidate(entry, view):
                return "search", _CANDIDATE * (1 + entry.score - 0.9 * entry.is_suspect)
            if entry.gaze_time >= start_time or entry.is_certain:
                return "search", 0.0
            if settings.search == "bottom_up":
                return "search", 2 + 1 / entry.id  # Regions are numbered in order of saliency.
            return "search", 4 * entry.score * (entry.evidence.nearest == label)
        if self._is_attracting_gaze(entry, view):
            return "moving", _MOVING
        is_uncertain = entry.is_suspect or bool(entry.missing_duration) or not entry.is_verified
        if entry.label and (is_uncertain or is_truncated or not entry.is_certain):
            backoff = min(age / _REVISIT_TIME, 1) if entry.gaze_time > entry.seen_time - 1 else 1
            return "unsure", _UNCERTAIN * backoff * (age > _REFRACTORY_TIME)
        if math.isinf(age) and not entry.label:
            needs_gaze = settings.search == "bottom_up" or entry.appearance_time > -math.inf
            return "new", _UNCERTAIN if needs_gaze or not self.can_turn else _NEW * (
                1 + is_truncated
            )
        elapsed = view.time - entry.seen_time if self.can_turn else min(age, 1e3)
        return "revisit", _REVISIT * (1.0 if entry.label else 0.2) * (
            min(elapsed, age) + 0.01
        ) / _REVISIT_TIME

    def _is_candidate(self, entry: MapObject, view: View) -> bool:
        assert self.search
        label, start_time = self.search
        is_new = entry.gaze_time < start_time or entry.named_time > entry.gaze_time
        is_due = entry.track.is_visible and view.time - entry.gaze_time > _REFRACTORY_TIME
        return entry.label == label and (is_new or is_due) and self.can_reach(entry)

    def _is_attracting_gaze(self, entry: MapObject, view: View) -> bool:
        is_refractory_time_over = view.time - entry.gaze_time > _REFRACTORY_TIME
        return (
            entry.track.is_moving
            and is_refractory_time_over
            and self._map.settings.pursuit_time > 0
        )
