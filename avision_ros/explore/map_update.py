"""Updates the object map: by tracking on every frame, and by detections when they arrive."""

import math
from collections import deque
from collections.abc import Sequence

from avision_ros.explore.absence import has_empty_depth, is_position_empty
from avision_ros.explore.association import (
    Snapshots,
    TrackSnapshot,
    associate_observations,
)
from avision_ros.explore.label_evidence import MIN_CANDIDATE_SCORE
from avision_ros.explore.map_object import MapObject, Surface, create_ray
from avision_ros.explore.object_map import ObjectMap
from avision_ros.explore.observation import Observation
from avision_ros.explore.position import Position, Ray
from avision_ros.explore.record import create_mask
from avision_ros.explore.template import Template
from avision_ros.explore.tracker import TrackState
from avision_ros.explore.view import View, measure_motion
from avision_ros.head.foreground import Foreground
from avision_ros.records import Detection, compute_containment, compute_iou

_HISTORY_PERIOD, _HISTORY_LENGTH = 0.099, 50  # Seconds between kept views, and their number.
_MAX_HISTORY_PIXELS = 4e7  # Larger images have a shorter history.
_MAX_REPLAY_COUNT = 16  # Views through which a late detection is tracked.
_MAX_FRAME_INTERVAL = 0.15  # Seconds that one view may count for.
_REST_TIME = 0.7  # Seconds without motion, after which a move has ended.
_CAMERA_REST_TIME = 2.0  # Seconds without image motion, after which a camera counts as fixed.
_SELECTION_TIMEOUT = 1.0  # Seconds lost in view, after which a selection is void.
_SWAP_TIME = 0.3  # Seconds hidden, in which an object can be exchanged for another.
_MAX_UNOBSERVED_TIME = 1.0  # The same for an object out of view, or a gap in the stream.
_UNKNOWN_TIMEOUT = 3.0  # Seconds lost, after which an unknown object is dropped with no event.
_CONFIRMING_MARGIN, _MIN_TRIANGULATION_MARGIN = 0.15, -0.1  # See `Track.margin`.
_MIN_STEADY_BASELINE, _MIN_BASELINE = 0.005, 0.03  # Metres between the rays of a track.
_MAX_DEPTH_MISMATCH = 0.4  # Of the surface of an unknown object that is kept without a match.
_MIN_VERIFIED_IOU = 0.4
_MAX_FRAGMENT_CONTAINMENT = 0.6
_MIN_FOREGROUND_FRACTION = 0.6
_MAX_REST_MOTION = 0.004  # Radians or metres; more resets the background model.


class MapUpdater:
    """Applies a detection to the view that it came from, and tracks it on to the newest view."""

    def __init__(self, object_map: ObjectMap) -> None:
        self.map, self.foreground = object_map, Foreground()
        self.view: View | None = None
        self._rest_view: View | None = None
        self._drift_time = -math.inf  # When the images last showed the camera to move.
        self._history: deque[View] = deque(maxlen=_HISTORY_LENGTH)

    def track_objects(self, view: View) -> None:
        """Advance every track to `view`, and apply the updates that need no detector."""
        elapsed = min(view.time - self.view.time, _MAX_FRAME_INTERVAL) if self.view else 0.0
        if self.view and view.pose.drift > self.view.pose.drift:
            self._drift_time = view.time
        if self.view and view.time - self.view.time > _MAX_UNOBSERVED_TIME:
            self.map.clear_sessions()
        self.view, self.map.stamp = view, view.frame.stamp
        if not self._history or view.time - self._history[-1].time >= _HISTORY_PERIOD:
            self._history.append(view)
            if len(self._history) * view.size.prod() > _MAX_HISTORY_PIXELS:
                self._history.popleft()
        self._update_foreground(view)
        entries = self.map.present_objects
        for entry in entries:
            entry.track.update(view, _get_rest_position(entry))
            entry.is_missing = False
        for entry in entries:
            if entry.track.state is TrackState.TRACKED:
                self._apply_match(entry, view)
            elif entry.track.state is TrackState.PREDICTED and len(entry.surface.offsets):
                entry.track.project_surface(view, entry.position + entry.surface.offsets[::8])
            elif entry.is_present and not entry.track.is_visible:
                self._apply_miss(entry, view, entries, elapsed)
        self.map.prune_objects(view.time)

    def find_view(self, stamp: int) -> View | None:
        """Return the kept view nearest to `stamp`, or None if that is older than all of them."""
        views = [*self._history, self.view] if self.view else []
        nearest = min(reversed(views), key=lambda v: abs(v.frame.stamp - stamp), default=None)
        return nearest if nearest and abs(nearest.frame.stamp - stamp) < 5e8 else None

    def is_foreground(self, entry: MapObject) -> bool:
        """Return whether most of `entry` differs from the background of a camera at rest."""
        assert self.view
        coverage = self.foreground.measure_coverage(create_mask([entry], self.view) > 0)
        return coverage >= _MIN_FOREGROUND_FRACTION

    def take_snapshots(self) -> Snapshots:
        """Return each track's box in the newest view."""
        return {
            entry: TrackSnapshot(track.box, track.is_visible, track.is_clear, track.is_lost)
            for entry in self.map.present_objects
            if (track := entry.track).box
        }

    def add_detections(
        self, source: View, snapshots: Snapshots, detections: Sequence[Detection]
    ) -> dict[int, MapObject]:
        """Apply the `detections` of `source`, and return their objects by detection index."""
        observations = [Observation.from_detection(source, found) for found in detections]
        pairs = associate_observations(observations, self.map.present_objects, snapshots)
        occupied = [(s.box, entry.label) for entry, s in snapshots.items() if s.is_visible]
        occupied += [(o.detection.box, o.detection.label) for o in pairs]
        unknown_count = sum(s.is_visible and not entry.label for entry, s in snapshots.items())
        entries = {}
        for index, observation in enumerate(observations):
            detection = observation.detection
            if entry := pairs.get(observation):
                self._observe_object(entry, observation)
            elif any(
                detection.label in (None, label)
                and compute_containment(detection.box, box) > _MAX_FRAGMENT_CONTAINMENT
                for box, label in occupied
            ) or not (detection.label or self._should_add_unknown(observation, unknown_count)):
                continue
            else:
                entry = self.create_object(observation)
                occupied.append((detection.box, detection.label))
                unknown_count += detection.label is None
            if detection.label or detection.nearest:
                self._add_vote(entry, source, detection, not observation.is_truncated)
            self.map.update_identity(entry, entry.label)
            entries[index] = entry
        self.map.merge_duplicates()
        return entries

    def count_misses(self, source: View, snapshots: Snapshots) -> None:
        """Record that a search of `source` has not found the objects that were lost in it."""
        for entry, snapshot in snapshots.items():
            entry.miss_count += (
                snapshot.is_lost and source.is_steady and source.time > entry.seen_time
            )

    def add_verification(
        self, entry: MapObject, source: View, snapshots: Snapshots, detection: Detection
    ) -> None:
        """Apply the classification of the box that `entry` had in `source`."""
        snapshot = snapshots[entry]
        entry.examined_time = max(entry.examined_time, source.time)
        entry.refresh_count += 1
        entry.miss_count += snapshot.is_lost and source.time > entry.seen_time
        is_same_label = detection.label is not None and detection.label == entry.label
        if not entry.is_present or not (snapshot.is_visible or is_same_label):
            if detection.label:
                self.add_detections(source, snapshots, [detection])
            return
        has_contour = detection.mask is not None
        is_aligned = has_contour and compute_iou(detection.box, snapshot.box) >= _MIN_VERIFIED_IOU
        if is_aligned or not snapshot.is_visible:
            self._observe_object(entry, Observation.from_detection(source, detection))
        if entry.label and not is_same_label and source.is_steady:
            entry.track.reject_prediction()
        self._add_vote(entry, source, detection, snapshot.is_clear)
        self.map.merge_duplicates()

    def create_object(self, observation: Observation) -> MapObject:
        """Add an object to the map, and track it up to the newest view."""
        entry, source = self.map.add_object(observation), observation.view
        entry.track = entry.track.propagate_to_latest(
            source, self._select_later_views(source), _get_rest_position(entry)
        )
        entry.seen_time = entry.track.match_time
        return entry

    def replace_template(self, entry: MapObject, observation: Observation) -> None:
        """Make `observation` the only appearance and position of `entry`."""
        source = observation.view
        entry.restart_estimate(create_ray(observation))
        entry.rest_estimate, entry.surface = entry.estimate, Surface.from_observation(observation)
        template = Template.from_observation(observation)
        track = entry.track.with_template(template, entry.position, keep_others=False)
        entry.track = track.propagate_to_latest(
            source, self._select_later_views(source), _get_rest_position(entry)
        )

    def _update_foreground(self, view: View) -> None:
        rest = self._rest_view
        if (
            rest is None
            or max(measure_motion(rest.pose.camera, view.pose.camera)) > _MAX_REST_MOTION
        ):
            self._rest_view = view
            self.foreground.reset()
        else:
            self.foreground.update(view.image, view.time)

    def _should_add_unknown(self, observation: Observation, unknown_count: int) -> bool:
        """A blurred view adds only the objects that a verification may label."""
        has_candidate_score = observation.detection.score >= MIN_CANDIDATE_SCORE
        return has_candidate_score or (
            observation.view.is_steady and unknown_count < self.map.settings.max_unknown_count
        )

    def _observe_object(self, entry: MapObject, observation: Observation) -> None:
        source, detection, ray = observation.view, observation.detection, create_ray(observation)
        template, old_template = Template.from_observation(observation), entry.track.template
        ratio = observation.radius * math.dist(entry.position, source.origin) / entry.radius
        is_similar = 0.7 < ratio < 1.4 or (ratio > 1 and old_template.is_truncated)
        is_similar &= old_template.compute_colour_difference(template.patch, template.mask) < 0.1
        is_supported = detection.label == entry.label and detection.score > entry.score - 0.1
        if not is_similar and (entry.is_selected or (entry.label and not is_supported)):
            return  # The mask may be of a part, a neighbour or a hand.
        is_current = entry.track.is_clear and entry.track.margin >= _CONFIRMING_MARGIN
        if entry.is_selected and entry.has_user_contour and is_current:
            return
        if entry.is_certain and detection.label != entry.label and not source.is_steady:
            return
        has_drifted = entry.has_drifted(source)
        is_displaced = entry.estimate is not entry.rest_estimate
        if has_drifted:
            self._reset_rest_position(entry, source, ray)
        elif not is_displaced:
            prior = self.map.estimate_distance(source, ray.direction)
            entry.estimate = entry.rest_estimate = entry.estimate.add_ray(ray, prior)
        if observation.is_truncated <= old_template.is_truncated:
            entry.surface = Surface.from_observation(observation)
        centre = (
            ray.origin + (ray.distance or math.dist(entry.position, ray.origin)) * ray.direction
        )
        track = entry.track.with_template(template, centre, not (is_displaced or has_drifted))
        track = track.propagate_to_latest(
            source, self._select_later_views(source), _get_rest_position(entry)
        )
        if track.is_visible or not entry.track.is_visible:
            entry.track, entry.has_user_contour = track, False
            entry.refresh_count *= observation.is_truncated
        entry.is_verified = True
        if source.time > entry.seen_time:
            entry.mark_seen(source)

    def _add_vote(
        self, entry: MapObject, source: View, detection: Detection, is_clear: bool
    ) -> None:
        previous_label, entry.has_stale_label = entry.label, False
        entry.examined_time = max(entry.examined_time, source.time)
        # Blur, a partial view or the hand that has just moved an object can hide a known label.
        is_clear = is_clear and source.is_steady and source.time - entry.change_time >= _REST_TIME
        if is_clear or not entry.is_certain or detection.score >= self.map.settings.sure_score:
            entry.evidence.add_vote(detection)
        if detection.label and detection.label == entry.evidence.nearest:
            entry.named_time = max(entry.named_time, source.time)
        self.map.update_identity(entry, previous_label)
        self.map.update_instances(entry.label)

    def _apply_match(self, entry: MapObject, view: View) -> None:
        track = entry.track
        assert track.ray
        entry.mark_seen(view)
        entry.refresh_count *= view.is_steady and not track.is_moving
        entry.is_verified |= track.margin >= _CONFIRMING_MARGIN
        noise = math.radians(0.3) + entry.surface.radius * (0.1 if track.is_whole else 0.6)
        ray = track.ray._replace(noise=noise)
        # Without poses, a hand-held camera's parallax is indistinguishable from object motion.
        is_hand_held = view.time - self._drift_time < _CAMERA_REST_TIME
        is_shifted = track.is_moving or entry.estimate is not entry.rest_estimate
        if entry.has_drifted(view) or (is_hand_held and is_shifted):
            self._reset_rest_position(entry, view, ray)
        elif track.is_moving or self._has_moved_slowly(entry, view, ray):
            entry.restart_estimate(ray)
            entry.change_time = view.time
        elif entry.estimate is not entry.rest_estimate:
            self._finish_move(entry, view, ray)
        elif not entry.has_depth and track.margin >= _MIN_TRIANGULATION_MARGIN:
            baseline = math.dist(view.origin, entry.estimate.rays[-1].origin)
            if track.is_whole and baseline > (
                _MIN_STEADY_BASELINE if view.is_steady else _MIN_BASELINE
            ):
                prior = self.map.estimate_distance(view, ray.direction)
                entry.estimate = entry.rest_estimate = entry.estimate.add_ray(ray, prior)
                track.centre = ray.origin + math.dist(entry.position, ray.origin) * ray.direction
                self.map.revision += entry.label is not None

    def _has_moved_slowly(self, entry: MapObject, view: View, ray: Ray) -> bool:
        """Whether it has moved too slowly for the tracker to notice, seen from one viewpoint."""
        template = entry.track.template
        shift = template.compute_viewpoint_change(view, entry.track.centre)
        is_same_origin = math.dist(template.origin, view.origin) < _MIN_BASELINE
        is_shifted = is_same_origin and view.is_steady and shift > entry.surface.radius
        return is_shifted and entry.compute_discrepancy(ray) > 1

    def _finish_move(self, entry: MapObject, view: View, ray: Ray) -> None:
        if view.time - entry.change_time < _REST_TIME:
            return
        if entry.compute_discrepancy(ray, entry.rest_estimate) <= 1:
            entry.estimate = entry.rest_estimate
        elif entry.named_time > entry.change_time or entry.track.margin >= _CONFIRMING_MARGIN:
            self._reset_rest_position(entry, view, ray)
            if entry.is_announced:
                self.map.emit_event("moved", entry)

    def _reset_rest_position(self, entry: MapObject, view: View, ray: Ray) -> None:
        entry.restart_estimate(ray)
        entry.track.shift_template(entry.rest_estimate.point, entry.position)
        entry.rest_estimate, entry.drift = entry.estimate, view.pose.drift

    def _apply_miss(
        self, entry: MapObject, view: View, others: Sequence[MapObject], elapsed: float
    ) -> None:
        unseen_duration, is_lost = view.time - entry.seen_time, entry.track.box is not None
        has_drifted = entry.has_drifted(view)
        entry.is_verified &= not has_drifted
        if unseen_duration > _REST_TIME and entry.estimate is not entry.rest_estimate:
            # An unfinished move is decided at the old position.
            entry.track.shift_template(entry.position, entry.rest_estimate.point)
            entry.estimate = entry.rest_estimate
        is_hidden = entry.track.state is TrackState.OCCLUDED or (entry.track.is_whole and is_lost)
        entry.hidden_duration += elapsed * (is_hidden and view.is_steady)
        is_unobserved = not is_lost and unseen_duration > _MAX_UNOBSERVED_TIME
        if has_drifted or is_unobserved or entry.hidden_duration > _SWAP_TIME:
            entry.sessions = {}  # A lookalike may take its position.
        if entry.is_selected and (is_lost or has_drifted) and unseen_duration > _SELECTION_TIMEOUT:
            entry.is_selected, entry.has_lost_selection = False, True
        if is_position_empty(entry, view, others, self.foreground):
            entry.is_missing, entry.missing_duration = True, entry.missing_duration + elapsed
            # A labelled object counts as missed only after a backend miss or empty depth.
            is_missed = entry.miss_count > 0 or has_empty_depth(entry)
            entry.track.is_refuted |= is_missed
            # If its label has since been detected elsewhere, `missing_time` does not apply.
            is_due = entry.missing_duration >= self.map.settings.missing_time or (
                entry.is_suspect and entry.miss_count > 0
            )
            if is_due and (is_missed or not entry.label):
                self.map.remove_object(entry)
        elif not entry.label and unseen_duration > _UNKNOWN_TIMEOUT:
            track = entry.track
            has_same_depth = track.occluded_fraction + track.empty_fraction < _MAX_DEPTH_MISMATCH
            is_supported = has_same_depth and track.has_same_colour
            if has_drifted or (
                track.state is TrackState.LOST and view.is_steady and not is_supported
            ):
                entry.lost_duration += elapsed
            if entry.lost_duration > _UNKNOWN_TIMEOUT:
                self.map.discard_object(entry)

    def _select_later_views(self, source: View) -> list[View]:
        assert self.view
        views = [view for view in self._history if source.time < view.time < self.view.time]
        step = math.ceil(len(views) / _MAX_REPLAY_COUNT) or 1
        return [] if source is self.view else [*views[step - 1 :: step], self.view]


def _get_rest_position(entry: MapObject) -> Position | None:
    return entry.estimate if entry.estimate is entry.rest_estimate else None
