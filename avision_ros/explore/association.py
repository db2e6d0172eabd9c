"""Assigns the observations of one frame to the objects of the map."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from avision_ros.explore.map_object import MapObject, create_ray
from avision_ros.explore.observation import Observation
from avision_ros.records import Box, compute_containment, compute_iou

_INFEASIBLE = 1e3
_MIN_TRACKED_IOU, _MIN_CONFLICT_IOU, _MIN_LOST_IOU = 0.3, 0.5, 0.5


class TrackSnapshot(NamedTuple):
    """A track's box and state in the frame that was submitted to a worker."""

    box: Box
    is_visible: bool
    is_clear: bool
    is_lost: bool


type Snapshots = Mapping[MapObject, TrackSnapshot]


def associate_observations(
    observations: Sequence[Observation], objects: Sequence[MapObject], snapshots: Snapshots
) -> dict[Observation, MapObject]:
    """Return the one-to-one assignment of least cost, without the infeasible pairs."""
    if not (observations and objects):
        return {}
    from scipy.optimize import linear_sum_assignment  # Slow to import; still images do not need it.

    costs = np.array(
        [[_compute_cost(o, t, snapshots.get(t)) for t in objects] for o in observations]
    )
    return {
        observations[row]: objects[column]
        for row, column in zip(*linear_sum_assignment(costs), strict=True)
        if costs[row, column] < _INFEASIBLE
    }


def _compute_cost(
    observation: Observation, candidate: MapObject, snapshot: TrackSnapshot | None
) -> float:
    detection = observation.detection
    iou = compute_iou(detection.box, snapshot.box) if snapshot else 0.0
    is_visible = snapshot is not None and snapshot.is_visible
    if detection.label and detection.label == candidate.label:
        if snapshot and compute_containment(detection.box, snapshot.box) > _MIN_TRACKED_IOU:
            return 0.5 - iou / 2
        if is_visible:
            return _INFEASIBLE
        discrepancy = candidate.compute_discrepancy(create_ray(observation))
        has_drifted = candidate.has_drifted(observation.view)
        return 0.5 + min(discrepancy, 1.5) / 4 if discrepancy < 1 or has_drifted else _INFEASIBLE
    if is_visible:
        min_iou = _MIN_CONFLICT_IOU if detection.label and candidate.label else _MIN_TRACKED_IOU
        return 2 - iou if iou >= min_iou else _INFEASIBLE
    # An unknown object that its template has lost, unless that is because it has been replaced.
    is_same_unknown = candidate.label is None and not candidate.missing_duration
    return 3 - iou if is_same_unknown and iou >= _MIN_LOST_IOU else _INFEASIBLE
