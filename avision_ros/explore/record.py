"""The explore pipeline's object records, as JSON-compatible data."""

import base64
import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from avision_ros.explore.map_object import MapObject
from avision_ros.explore.view import View, compute_bearing, normalize_vectors
from avision_ros.records import Array, Fixation, compute_box_centre, contains_point

_PROPOSAL_COUNT = 4


def create_object_record(entry: MapObject, view: View) -> dict[str, Any]:
    """Return the entry of `entry` in the scene record."""
    local, track = _locate_from_head(entry, view), entry.track
    azimuth, elevation = compute_bearing(local)
    is_visible = entry.is_present and track.is_visible
    contour = track.contour if is_visible else None
    return {
        "id": entry.id,
        "label": entry.label,
        "score": round(entry.score, 3),
        "present": entry.is_present,
        "verified": entry.is_verified,
        "certain": entry.is_certain,
        "selected": entry.is_selected,
        "position": entry.position.round(4).tolist(),
        "size": entry.size.round(4).tolist(),
        "uncertainty": round(entry.estimate.uncertainty, 4),
        "direction": normalize_vectors(local).round(5).tolist(),
        "azimuth": round(azimuth, 5),
        "elevation": round(elevation, 5),
        "box": list(track.box) if is_visible and track.box else None,
        "contour": None if contour is None else contour.round(1).tolist(),
        "last_seen": entry.last_stamp,
        "thumbnail": base64.b64encode(entry.surface.thumbnail.tobytes()).decode(),
    }


def describe_position(entry: MapObject, view: View) -> str:
    """Return a phrase such as "12° left, 30° down; (0.41, 0.10, 0.78) m in map"."""
    azimuth, elevation = map(math.degrees, compute_bearing(_locate_from_head(entry, view)))
    bearing = (
        f"{abs(azimuth):.0f}° {'left' if azimuth > 0 else 'right'},"
        f" {abs(elevation):.0f}° {'up' if elevation > 0 else 'down'}"
    )
    position = ", ".join(f"{value:.2f}" for value in entry.position)
    return (
        f"{bearing}; ({position}) m in {view.pose.frame}"
        if entry.estimate.is_localized
        else bearing
    )


def create_mask(entries: Sequence[MapObject], view: View) -> Array:
    """Return an int32 image with the id of the nearest of `entries` at each pixel, or 0."""
    mask = np.zeros(view.image.shape[:2], np.int32)
    for entry in sorted(entries, key=lambda entry: -math.dist(entry.position, view.origin)):
        if entry.track.contour is not None:
            cv2.fillPoly(mask, [np.rint(entry.track.contour).astype(np.int32)], [entry.id])
    return mask


def select_fixations(target: MapObject | None, proposals: Sequence[Fixation]) -> list[Fixation]:
    """Return the gaze's `target`, if it is visible, and then the strongest `proposals`."""
    if not (target and target.track.is_visible and (box := target.track.box)):
        return list(proposals[:_PROPOSAL_COUNT])
    saliency = max((f.saliency for f in proposals if contains_point(box, (f.x, f.y))), default=0.0)
    gaze = Fixation(*compute_box_centre(box), math.sqrt(box[2] * box[3]) / 2, saliency, target.id)
    # Objects and proposals are numbered independently, and ids must be unique within a record.
    others = [fixation for fixation in proposals if fixation.id != gaze.id][:_PROPOSAL_COUNT]
    return [gaze, *(f for f in others if not contains_point(box, (f.x, f.y)))]


def _locate_from_head(entry: MapObject, view: View) -> Array:
    """The position in the head's base frame or, with no head, in a level frame at the camera."""
    if (base := view.pose.base) is not None:
        return (entry.position - base[:3, 3]) @ base[:3, :3]
    x, y, _ = view.rotation[:, 0].tolist()  # The image's x axis points to the right.
    forward = normalize_vectors(np.array([-y, x, 0.0]))
    axes = np.array([forward, np.cross((0, 0, 1), forward), (0, 0, 1)])
    return axes @ (entry.position - view.origin)
