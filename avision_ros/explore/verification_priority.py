"""How urgently an object needs a verification by the backend."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from avision_ros.explore.backend import RegionBackend
from avision_ros.explore.label_evidence import MIN_CANDIDATE_SCORE
from avision_ros.explore.map_object import MapObject
from avision_ros.explore.settings import ExploreSettings
from avision_ros.explore.tracker import TrackState
from avision_ros.explore.view import View
from avision_ros.records import Fixation

MIN_CURRENT_MARGIN = 0.1  # With a lower `Track.margin`, its template is out of date.

_REFRESH_PERIOD, _SELECTED_REFRESH_PERIOD, _LOST_PERIOD = 1.5, 0.4, 2.0  # Seconds.
_MAX_MISS_COUNT, _MAX_REFRESH_COUNT = 3, 2


class Priority(IntEnum):
    """From `HIGH` up, a verification takes precedence over a search."""

    NONE = 0
    LOW = 1
    HIGH = 2
    REQUESTED = 3


@dataclass
class Demand:
    """What the gaze and the requests need from the backend in this frame.

    Attributes
    ----------
    target : MapObject or None
        It is verified first, until it has been examined in a view from `since` on.
    is_exclusive : bool
        Do nothing for other objects, as during a teach session.
    is_searching : bool
        A `find` is running, so what a top-down search has passed over need not be verified.
    """

    target: MapObject | None = None
    since: float = -math.inf
    is_exclusive: bool = False
    is_searching: bool = False
    fixations: Sequence[Fixation] = field(default_factory=list)
    fixation_time: float = -math.inf


def compute_priority(
    entry: MapObject, view: View, demand: Demand, backend: RegionBackend, settings: ExploreSettings
) -> Priority:
    """Return the priority of verifying `entry` in `view`."""
    track, age, is_target = entry.track, view.time - entry.examined_time, entry is demand.target
    is_requested = is_target and bool(backend.labels) and entry.examined_time < demand.since
    if track.is_lost and entry.label and view.is_steady:
        if is_requested or not entry.miss_count:
            return Priority.REQUESTED if is_target else Priority.HIGH
        return Priority(age > _LOST_PERIOD and entry.miss_count < _MAX_MISS_COUNT)
    if not track.is_visible or not (view.pose.is_still or track.is_moving):
        return Priority.NONE
    is_outdated = backend.has_top_down_search and _is_outdated(entry, view)
    if is_requested or (entry.is_selected and is_outdated and age > _SELECTED_REFRESH_PERIOD):
        return Priority.REQUESTED
    if demand.is_exclusive or (settings.search == "bottom_up" and not (is_target or entry.label)):
        return Priority.NONE
    is_unsettled = entry.has_stale_label or not entry.evidence.is_settled(settings.sure_score)
    if backend.labels and is_unsettled and (entry.label or track.is_whole):
        is_candidate = entry.label or entry.score >= MIN_CANDIDATE_SCORE
        is_urgent = is_target or (is_candidate and not entry.has_stale_label)
        is_redundant = demand.is_searching and backend.has_top_down_search
        return Priority.HIGH if is_urgent else Priority(not is_redundant)
    if entry.label and _needs_confirmation(entry, is_outdated):
        return Priority.HIGH
    if is_outdated and age > _REFRESH_PERIOD and (entry.label or is_target):
        return Priority.HIGH if track.is_moving else Priority.LOW
    return Priority.NONE


def _is_outdated(entry: MapObject, view: View) -> bool:
    """Whether `view` could give a better template than the track has."""
    track = entry.track
    is_completed = track.template.is_truncated and track.is_whole and view.is_steady
    can_refresh = entry.refresh_count < _MAX_REFRESH_COUNT and (view.is_steady or track.is_moving)
    return can_refresh and (track.margin < MIN_CURRENT_MARGIN or is_completed)


def _needs_confirmation(entry: MapObject, is_outdated: bool) -> bool:
    """Whether `entry` has stopped after a move, or only the geometry supports its box."""
    has_moved = entry.estimate is not entry.rest_estimate and not entry.track.is_moving
    is_predicted = is_outdated and entry.track.state is TrackState.PREDICTED
    return is_predicted or (has_moved and entry.examined_time <= entry.change_time)
