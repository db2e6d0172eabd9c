"""The object map: keeps each object once, and reports what is added, moved or removed."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import cv2
import numpy as np

from avision_ros.explore.label_evidence import MIN_CANDIDATE_SCORE
from avision_ros.explore.map_object import MapObject
from avision_ros.explore.observation import Observation
from avision_ros.explore.position import DistancePrior, estimate_distance
from avision_ros.explore.settings import ExploreSettings
from avision_ros.explore.view import View
from avision_ros.records import Array, compute_containment, compute_iou

type EventKind = Literal["added", "named", "moved", "removed", "found"]

_EVENT_COUNT = 50
_UNNAMED_RETENTION = 0.1  # Of `forget_time`.
_MIN_DUPLICATE_CONTAINMENT, _MIN_DUPLICATE_IOU = 0.7, 0.6
_CONTOUR_TOLERANCE = 4.0  # Pixels.
_MAX_MATCH_COLOUR_DIFFERENCE, _MAX_MATCH_SIZE_RATIO = 0.05, 1.3


@dataclass(frozen=True, slots=True)
class Event:
    stamp: int
    kind: EventKind
    id: int
    label: str | None


class ObjectMap:
    """Identity and events. Positions are in one fixed frame.

    Parameters
    ----------
    settings : ExploreSettings
        May be replaced at any time.
    ids : iterator of int
        Yields each id once.

    Attributes
    ----------
    objects : list of MapObject
        Includes tentative objects and, for `forget_time`, absent ones.
    revision : int
        Increases with each change that must be saved.
    """

    def __init__(self, settings: ExploreSettings, ids: Iterator[int]) -> None:
        self.settings, self._ids = settings, ids
        self.objects: list[MapObject] = []
        self.events: deque[Event] = deque(maxlen=_EVENT_COUNT)
        self.stamp = self.revision = 0

    @property
    def present_objects(self) -> list[MapObject]:
        return [entry for entry in self.objects if entry.is_present]

    @property
    def listed_objects(self) -> list[MapObject]:
        """Those that are reported, present or not, by id."""
        listed = (e for e in self.objects if e.is_announced or e.is_selected or e.is_certain)
        return sorted(listed, key=lambda entry: entry.id)

    def estimate_distance(self, view: View, direction: Array) -> DistancePrior:
        """Return the expected distance along `direction` from the camera."""
        points = [entry.position for entry in self.present_objects if entry.estimate.is_localized]
        return estimate_distance(np.array(points), view.origin, direction, self.settings.distance)

    def add_object(self, observation: Observation) -> MapObject:
        """Create a tentative object."""
        prior = self.estimate_distance(observation.view, observation.direction)
        entry = MapObject.from_observation(next(self._ids), observation, prior)
        self.objects.append(entry)
        return entry

    def emit_event(self, kind: EventKind, entry: MapObject) -> None:
        self.events.append(Event(self.stamp, kind, entry.id, entry.label))
        self.revision += 1

    def update_identity(self, entry: MapObject, previous_label: str | None) -> None:
        """Report `entry` as added or named, or as the move of an absent object."""
        evidence, sure_score = entry.evidence, self.settings.sure_score
        competitors = [
            other
            for other in self.present_objects
            if other.label and other.label == evidence.nearest and other.score > entry.score
            if not (other.missing_duration or entry.sessions)
        ]
        if any(not e.is_present and e.label == evidence.nearest for e in self.objects):
            competitors = []  # There is another instance, and it may have returned.
        evidence.set_competitor_score(
            max((competitor.score for competitor in competitors), default=0.0)
        )
        for competitor in competitors:
            competitor.is_suspect |= (
                evidence.score >= sure_score and competitor.seen_time < entry.first_time
            )
        entry.is_certain = evidence.is_certain(sure_score)
        self.revision += entry.label != previous_label
        if not entry.is_present or (entry.is_announced and entry.label in (None, previous_label)):
            return
        is_unknown = entry.label is None and entry.score < MIN_CANDIDATE_SCORE
        is_decided = is_unknown or evidence.is_settled(sure_score)
        is_whole = not entry.track.template.is_truncated  # Or it may be an arm, or the table.
        if not (entry.is_announced or (is_decided and (entry.label or is_whole))):
            return
        matches = self._find_matching_objects(
            entry, [e for e in self.objects if e.seen_time < entry.first_time]
        )
        if absent_matches := [
            match for match in matches if not match.is_present or match.missing_duration
        ]:
            self._transfer_identity(absent_matches[0], entry)
            return
        self.emit_event("named" if entry.is_announced else "added", entry)
        entry.is_announced = True
        for match in matches:
            match.is_suspect = bool(match.label) and not match.track.is_visible

    def update_instances(self, label: str | None) -> None:
        """Decide again which objects have `label`, after a change to one of them."""
        for entry in sorted(self.present_objects, key=lambda entry: -entry.score):
            if label and entry.evidence.nearest == label:
                self.update_identity(entry, entry.label)

    def remove_object(self, entry: MapObject) -> None:
        """Record that `entry` has left its position."""
        if not entry.is_announced:
            self.discard_object(entry)
            return
        entry.has_lost_selection |= entry.is_selected
        entry.is_present = entry.is_selected = False
        self.update_instances(entry.label)
        if entry not in self.objects:  # Another object has taken its identity.
            return
        newer = [e for e in self.present_objects if e.first_time > entry.seen_time]
        if matches := self._find_matching_objects(entry, newer):
            self._transfer_identity(entry, matches[0])
        else:
            self.emit_event("removed", entry)

    def discard_object(self, entry: MapObject) -> None:
        """Delete `entry` with no event."""
        entry.is_present = False
        self.objects.remove(entry)
        self.revision += entry.label is not None

    def clear_sessions(self) -> None:
        """Unlink every object from its teach sessions, since any may have been exchanged."""
        for entry in self.objects:
            entry.sessions = {}

    def merge_duplicates(self) -> None:
        """Delete the weaker of any two entries for one object. The older id remains."""
        for pair in combinations(self.present_objects, 2):
            if all(entry.is_present for entry in pair) and _is_duplicate(*pair):
                weaker, kept = sorted(pair, key=_get_precedence)
                if not weaker.is_selected:
                    if weaker.is_announced and weaker.label and not kept.is_selected:
                        kept.id, kept.is_announced = min(kept.id, weaker.id), True
                    self.discard_object(weaker)

    def prune_objects(self, time: float) -> None:
        """Delete objects absent for `forget_time`, and the least useful beyond `capacity`."""
        for entry in [entry for entry in self.objects if not entry.is_present]:
            retention = self.settings.forget_time * (1 if entry.label else _UNNAMED_RETENTION)
            if time - entry.seen_time >= retention:
                self.discard_object(entry)
        while len(self.objects) > self.settings.capacity:
            self.discard_object(
                min(self.objects, key=lambda e: (e.is_present, bool(e.label), e.seen_time))
            )

    def _find_matching_objects(
        self, entry: MapObject, others: Sequence[MapObject]
    ) -> list[MapObject]:
        """Those with its label or, where neither has one, its appearance; the nearest first."""
        matches = [
            other
            for other in others
            if other is not entry and other.is_announced and other.label == entry.label
            if entry.label or _has_same_appearance(entry, other)
        ]
        return sorted(matches, key=lambda other: math.dist(other.position, entry.position))

    def _transfer_identity(self, old: MapObject, new: MapObject) -> None:
        was_reported_removed = any(e.id == old.id and e.kind == "removed" for e in self.events)
        has_moved = old.compute_discrepancy(new.estimate.rays[-1], old.rest_estimate) > 1
        self.discard_object(old)
        new.is_announced = True  # It gets no sessions, since it may be a lookalike.
        if not new.is_selected:
            new.id = old.id
        if has_moved or was_reported_removed:
            self.emit_event("moved" if has_moved else "added", new)


def _get_precedence(entry: MapObject) -> tuple[bool, bool, bool, int]:
    return entry.is_selected, entry.label is not None, entry.is_certain, -entry.id


def _is_duplicate(first: MapObject, second: MapObject) -> bool:
    has_same_label = first.label is not None and first.label == second.label
    boxes = [e.track.box for e in (first, second) if e.track.box and e.track.is_visible]
    if len(boxes) == 2:
        if has_same_label:
            return compute_containment(*boxes) > _MIN_DUPLICATE_CONTAINMENT
        part, whole = sorted((first, second), key=_get_precedence)
        is_part = (bool(whole.label) or whole.is_selected) and _is_contained_in(part, whole)
        return part.label is None and (is_part or compute_iou(*boxes) > _MIN_DUPLICATE_IOU)
    is_comparable = has_same_label and all(e.estimate.is_localized for e in (first, second))
    distance = math.dist(first.position, second.position)
    return is_comparable and distance < 0.8 * max(first.radius, second.radius)


def _is_contained_in(part: MapObject, whole: MapObject) -> bool:
    """Whether the contour of `part` is inside that of `whole`, as a cap is in a bottle's."""
    inner, outer = (np.asarray(entry.track.contour, np.float32) for entry in (part, whole))
    return all(cv2.pointPolygonTest(outer, p, True) > -_CONTOUR_TOLERANCE for p in inner.tolist())


def _has_same_appearance(first: MapObject, second: MapObject) -> bool:
    """An object that a user selected is never identified by its appearance alone."""
    if any(entry.is_selected or entry.has_lost_selection for entry in (first, second)):
        return False
    template, other = first.track.template, second.track.template
    difference = template.compute_colour_difference(other.patch, other.mask)
    ratio = max(first.radius, second.radius) / min(first.radius, second.radius)
    return difference < _MAX_MATCH_COLOUR_DIFFERENCE and ratio < _MAX_MATCH_SIZE_RATIO
