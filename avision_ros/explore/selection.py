"""Resolves a user's prompt, or a request without a target, to one tracked object."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from avision_ros.errors import UserError
from avision_ros.explore.map_object import MapObject
from avision_ros.explore.observation import Observation
from avision_ros.explore.scene import Scene
from avision_ros.explore.view import View
from avision_ros.outcomes import RequestError, Status
from avision_ros.recognition.crops import clip_box
from avision_ros.records import (
    Box,
    Detection,
    Point,
    compute_box_centre,
    compute_iou,
    contains_point,
)

NO_TARGET_MESSAGE = "Which object? Point at it, give its id or box, or bring it into view."

_RECENT_TIME = 15.0  # Seconds for which an object counts as recently presented or selected.
_MAX_POINT_COUNT = 32
_MIN_SAME_IOU, _MIN_UNMOVED_IOU = 0.5, 0.85


class Reference(NamedTuple):
    """An object that a request named at `time`. `is_explicit`: the user chose it, unlike `ask`."""

    entry: MapObject
    time: float
    is_explicit: bool = True


@dataclass(frozen=True)
class Prompt:
    """Foreground and background points and a bounding box, in the pixels of `view`."""

    view: View
    points: tuple[Point, ...] = ()
    background_points: tuple[Point, ...] = ()
    box: Box | None = None

    def validate(self) -> "Prompt":
        """Return a copy with its box clipped. Raises UserError if it is empty or off the image."""
        points = [*self.points, *self.background_points]
        if not (self.points or self.box):
            raise UserError("Give a point on the object, or a box around it.")
        if len(points) > _MAX_POINT_COUNT:
            raise UserError(f"Give at most {_MAX_POINT_COUNT} points, not {len(points)}.")
        for point in points:
            if not self.view.contains(np.array(point)):
                raise UserError(f"The point {list(point)} is outside the image; give its pixels.")
        return replace(self, box=self.box and clip_box(self.view.image, self.box))

    def extend(self, later: "Prompt", initial_box: Box, entry: MapObject) -> "Prompt":
        """Add the clicks of `later`. The object had `initial_box` in this prompt's view.

        While the object stays in place this view is kept, since its embedding is cached.
        """
        box = entry.track.box or initial_box
        is_unmoved = later.view is self.view or compute_iou(box, initial_box) > _MIN_UNMOVED_IOU
        shift = (
            (0, 0)
            if is_unmoved
            else np.subtract(compute_box_centre(box), compute_box_centre(initial_box))
        )

        def merge(old: Sequence[Point], new: Sequence[Point]) -> tuple[Point, ...]:
            moved = [(x + shift[0], y + shift[1]) for x, y in old]
            kept = [point for point in moved if later.view.contains(np.array(point))]
            return (*kept, *(point for point in new if point not in old))

        return Prompt(
            self.view if is_unmoved else later.view,
            merge(self.points, later.points),
            merge(self.background_points, later.background_points),
            later.box or (self.box if is_unmoved or not self.box else box),
        )


def pin_object(
    scene: Scene, source: View, detection: Detection, entry: MapObject | None = None
) -> MapObject:
    """Select the object of `detection` in `source`: `entry`, a known object or a new one."""
    observation = Observation.from_detection(source, detection)
    if entry is None:
        known = [other for other in scene.map.present_objects if other.track.is_visible]
        entry = created = scene.updater.create_object(observation)
        box = created.track.box if created.track.is_visible else None
        ious = {e: compute_iou(e.track.box, box) for e in known if e.track.box and box}
        if ious and max(ious.values()) >= _MIN_SAME_IOU:
            scene.map.discard_object(created)
            entry = max(ious, key=ious.__getitem__)
            scene.updater.replace_template(entry, observation)
    else:
        scene.updater.replace_template(entry, observation)
        entry.has_user_contour = True
    entry.is_selected, entry.has_lost_selection = True, False
    return entry


def find_object_at(scene: Scene, point: Point) -> MapObject | None:
    """Return the smallest visible object whose box holds `point`."""
    boxes = {
        e: box for e in scene.visible_objects if (box := e.track.box) and contains_point(box, point)
    }
    return min(boxes, key=lambda entry: boxes[entry][2] * boxes[entry][3], default=None)


def find_recent_object(scene: Scene, view: View) -> MapObject | None:
    """Return the object that has just appeared or moved, or the only one; None if ambiguous."""
    visible = scene.visible_objects
    times = {entry: max(entry.appearance_time, entry.change_time) for entry in visible}
    newest = max(times.values(), default=-math.inf)
    recent = [
        entry for entry in visible if times[entry] > max(newest - 1, view.time - _RECENT_TIME)
    ]
    candidates = recent or visible
    return candidates[0] if len(candidates) == 1 else None


def find_referent(
    scene: Scene, view: View, pointed: Reference | None, is_teaching: bool
) -> MapObject | Point | None:
    """Return the object or pixel that earlier requests imply for a request without a target.

    Parameters
    ----------
    pointed : Reference or None
        The object last selected, looked at or asked about.
    is_teaching : bool
        The request is `teach`, which prefers an object that has been brought into view since.

    Raises
    ------
    RequestError
        If a correction could refer either to an old answer or to a newer object.
    """
    gaze = scene.policy.gaze
    if pointed:
        entry, time, is_explicit = pointed
        if entry.is_selected:
            return entry
        is_recent = view.time - time < _RECENT_TIME
        is_superseded = not (is_explicit and is_recent) and _is_superseded(scene, entry, time)
        if is_teaching and is_recent:
            return None if is_superseded else entry
        if not is_teaching:
            if is_superseded and not is_recent:
                raise RequestError(Status.NO_TARGET, NO_TARGET_MESSAGE)
            return entry
    if not (gaze and gaze.reason in ("asked", "found") and gaze.dwell):
        return None
    if gaze.target is None:
        x, y = view.project_points(gaze.point)[0].tolist()
        return x, y
    can_yield = is_teaching and gaze.reason == "found"
    return (
        None if can_yield and _is_superseded(scene, gaze.target, gaze.start_time) else gaze.target
    )


def _is_superseded(scene: Scene, entry: MapObject, time: float) -> bool:
    """Whether another object has appeared or moved since `time`, mapped or not."""
    others = (other for other in scene.visible_objects if other is not entry)
    if any(max(other.appearance_time, other.change_time) > time for other in others):
        return True
    foreground_target = scene.updater.foreground.find_target()
    return foreground_target is not None and find_object_at(scene, foreground_target.point) is None
