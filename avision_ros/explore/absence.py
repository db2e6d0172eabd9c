"""Decides whether a view shows that an object is no longer at its position."""

import math
from collections.abc import Sequence

from avision_ros.explore.map_object import MapObject
from avision_ros.explore.tracker import TrackState
from avision_ros.explore.view import View
from avision_ros.head.foreground import Foreground
from avision_ros.records import compute_containment

_MAX_MARGIN = -0.1  # Of a track whose content has clearly changed.
_MAX_OCCLUDED_FRACTION, _MIN_EMPTY_FRACTION = 0.3, 0.6
_MAX_SAME_VIEWPOINT, _MAX_SIMILAR_VIEWPOINT = math.radians(8), math.radians(75)
_MIN_MISS_COUNT = 2
_MIN_OCCLUDER_CONTAINMENT = 0.3
_MAX_SURROUNDING_FOREGROUND = 0.2


def is_position_empty(
    candidate: MapObject, view: View, others: Sequence[MapObject], foreground: Foreground
) -> bool:
    """Return whether the position of `candidate` is in `view`, unoccluded and without it."""
    track = candidate.track
    is_reliable = view.is_steady and not candidate.has_drifted(view)
    if not (track.state is TrackState.LOST and track.is_whole and is_reliable):
        return False
    if _is_occluded(candidate, others, foreground):
        return False
    is_different = track.margin < _MAX_MARGIN or not track.has_same_colour
    change = track.template.compute_viewpoint_change(view, candidate.position)
    if is_different and change < _MAX_SAME_VIEWPOINT:
        return True
    if has_empty_depth(candidate) and (is_different or candidate.miss_count):
        return True
    # From another viewpoint the template cannot match, so the colour or the backend decides.
    is_missed = candidate.miss_count >= _MIN_MISS_COUNT and change < _MAX_SIMILAR_VIEWPOINT
    is_missed &= (is_different or candidate.miss_count > _MIN_MISS_COUNT) and not math.isnan(
        track.occluded_fraction
    )
    is_located = bool(candidate.label) and candidate.estimate.is_localized
    return is_located and (is_missed or not track.has_same_colour)


def has_empty_depth(candidate: MapObject) -> bool:
    """Return whether the depth camera sees through the object's position."""
    return candidate.track.empty_fraction > _MIN_EMPTY_FRACTION


def _is_occluded(candidate: MapObject, others: Sequence[MapObject], foreground: Foreground) -> bool:
    track = candidate.track
    if not math.isnan(track.occluded_fraction):
        return track.occluded_fraction > _MAX_OCCLUDED_FRACTION
    assert track.box
    bottom = track.box[1] + 1.3 * track.box[3]
    for other in others:
        box = other.track.box
        if box and other.track.is_visible:
            is_in_front = other.track.is_moving or box[1] + box[3] > bottom  # Lower is nearer.
            if is_in_front and compute_containment(box, track.box) > _MIN_OCCLUDER_CONTAINMENT:
                return True
    # Foreground around the box indicates an unmapped occluder, such as a hand.
    return foreground.measure_surroundings(track.box) > _MAX_SURROUNDING_FOREGROUND
