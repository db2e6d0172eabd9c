"""Tracks one object between frames: predict by the camera's motion, align by appearance."""

import copy
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto

import cv2
import numpy as np

from avision_ros.explore.flow import Flow, measure_flow
from avision_ros.explore.position import Position, Ray
from avision_ros.explore.template import Match, Template, sample_patch, transform_points
from avision_ros.explore.view import View, measure_motion
from avision_ros.head.camera import compute_angle
from avision_ros.records import Array, Box

_MAX_TEMPLATE_COUNT = 4
_MIN_VIEWPOINT_SPACING = math.radians(12)
_MIN_VISIBLE_FRACTION = 0.4
_MAX_CLEAR_OCCLUSION = 0.25
_MAX_OCCLUDED_FRACTION, _MAX_EMPTY_FRACTION = 0.8, 0.6
_SYNCHRONIZATION_ERROR = 0.03  # Seconds between image, depth and pose.
_DEPTH_TOLERANCE, _RELATIVE_DEPTH_TOLERANCE = 0.012, 0.015  # Metres, and metres for each metre.
# Added to `min_correlation`: to resume a track; to resume one whose position has drifted or is
# empty in depth; and where the geometry, or optical flow, supports a match.
_ACQUIRE_MARGIN, _STRICT_ACQUIRE_MARGIN = 0.05, 0.15
_PREDICTED_MARGIN, _FLOW_MARGIN = -0.2, -0.25
_MIN_CONTRAST_RATIO = 0.45
_SEARCH_FRACTION, _MIN_SEARCH_ANGLE = 0.2, 0.02  # Of the object's size; radians.
_MAX_COASTING_TIME = 0.5  # Seconds.
_MAX_REST_MOTION, _MAX_UNCHANGED_DIFFERENCE = 1e-3, 12  # Radians or metres; grey levels.
_MOTION_WINDOW = 0.4  # Seconds.


class TrackState(Enum):
    """What the last frame showed at the object's predicted position."""

    TRACKED = auto()  # Its appearance matched.
    PREDICTED = auto()  # Blur or a new viewpoint prevents a match, and nothing contradicts it.
    OCCLUDED = auto()  # The depth image shows an occluder.
    LOST = auto()  # It is in view, and did not match.
    OUT_OF_VIEW = auto()


class Track:
    """The image-space state of one object.

    Parameters
    ----------
    template : Template
    centre : ndarray, shape (3,)
        The object's position in the fixed frame. Each match moves it onto the matched ray.

    Attributes
    ----------
    contour : ndarray, shape (N, 2), or None
        In the last frame's pixels: matched, or else predicted. None when out of view.
    margin : float
        The correlation with the template in the last frame, less the setting `min_correlation`.
    occluded_fraction, empty_fraction : float
        Of the object's surface: where the measured depth is nearer, and farther.
    is_refuted : bool
        A steady view has shown its position empty. Only a steady view can resume it then, because
        a blurred background correlates with a plain template.
    """

    def __init__(self, template: Template, centre: Array) -> None:
        self.template, self.centre = template, centre
        self.state = TrackState.OUT_OF_VIEW
        self.contour: Array | None = None
        self.box: Box | None = None
        self.margin = -1.0
        self.occluded_fraction = self.empty_fraction = 0.0
        self.has_same_colour = self.is_whole = self.is_moving = self.is_refuted = False
        self.ray: Ray | None = None
        self.match_time = -math.inf
        self._templates: tuple[Template, ...] = (template,)
        self._last_pixels: Array | None = None
        self._last_match: tuple[Array, Array, Array] | None = None  # Camera, warp and patch.
        self._velocity, self._match_drift = np.zeros(3), 0.0
        self._scale, self._has_left_rest = 1.0, False
        self._path: deque[tuple[View, Array]] = deque()

    @property
    def is_visible(self) -> bool:
        return self.state in (TrackState.TRACKED, TrackState.PREDICTED)

    @property
    def is_clear(self) -> bool:
        """Whether it matched, with little of it hidden or outside the image."""
        is_occluded = self.occluded_fraction > _MAX_CLEAR_OCCLUSION
        return self.state is TrackState.TRACKED and self.is_whole and not is_occluded

    @property
    def is_lost(self) -> bool:
        """Whether it did not match, although its whole position is in view and not hidden."""
        is_occluded = self.occluded_fraction > _MAX_CLEAR_OCCLUSION
        return self.state is TrackState.LOST and self.is_whole and not is_occluded

    def reject_prediction(self) -> None:
        """Record that the backend has not found the object where the geometry predicts it."""
        if self.state is TrackState.PREDICTED:
            self._stop_tracking(TrackState.LOST)

    def project_surface(self, view: View, points: Array) -> None:
        """Take the contour from surface `points` (N, 3), which need not lie in one plane."""
        pixels = view.project_points(points)
        if (is_inside := view.contains(pixels)).sum() >= 3:
            hull = cv2.convexHull(pixels[is_inside].astype(np.float32))
            self._set_contour(view, hull.reshape(-1, 2).astype(float))

    def with_template(self, template: Template, centre: Array, keep_others: bool) -> "Track":
        """Return a copy that starts again from `template` at `centre`."""
        track = copy.copy(self)
        others = [
            other
            for other in (self._templates if keep_others else ())
            if compute_angle(other.direction, template.direction) > _MIN_VIEWPOINT_SPACING
            or template.is_truncated > other.is_truncated
        ]
        track._templates = (*others[1 - _MAX_TEMPLATE_COUNT :], template)
        track.template, track.centre, track._scale = template, centre, 1.0
        track._last_pixels, track._last_match, track._path = None, None, deque()
        track.is_refuted = False
        return track

    def propagate_to_latest(
        self, source: View, later_views: Sequence[View], rest: Position | None
    ) -> "Track":
        """Return this track in the last of `later_views`; its template was made in `source`."""
        if later_views and rest and later_views[-1].pose.drift == source.pose.drift:
            direct = self.with_template(self.template, self.centre, keep_others=True)
            direct.state = TrackState.OUT_OF_VIEW
            direct.update(later_views[-1], rest)
            if direct.state is TrackState.TRACKED:
                return direct
        self.state, self.match_time = TrackState.TRACKED, source.time
        for view in (source, *later_views):
            self.update(view, rest)
        return self

    def shift_template(self, previous: Array, position: Array) -> None:
        """Move the template with the object, from its `previous` position of rest."""
        shift = position - self.template.locate_centre(previous)
        self.template = replace(self.template, origin=self.template.origin + shift)
        self._templates = (self.template,)

    def update(self, view: View, rest: Position | None) -> None:
        """Advance to `view`. `rest` is the object's position, unless it is being moved."""
        if self._is_unchanged(view):
            self.match_time = view.time
            self._detect_motion(view)
            return
        was_visible, elapsed = self.is_visible, view.time - self.match_time
        template = self._select_template(view)
        is_anchored = rest is not None and rest.is_localized and not self.is_moving
        is_aligned = self.state is TrackState.TRACKED and self.margin >= 0
        is_anchored &= not (view.pose.is_estimated or (is_aligned and self._has_left_rest))
        if rest and (not was_visible or (is_anchored and not (is_aligned and view.is_steady))):
            self.centre = template.locate_centre(rest.point)
        centre = self.centre + self._velocity * min(elapsed, _MAX_COASTING_TIME)
        points = template.predict_points(view, centre, self._scale)
        pixels = view.project_points(points)
        if not (np.isfinite(pixels).all() and self._is_in_view(view, pixels)):
            self._stop_tracking(TrackState.OUT_OF_VIEW)
            self.contour = self.box = None
            return
        flow = None if is_anchored else self._measure_flow(view, pixels)
        if flow:
            pixels = pixels[0] + flow.shift + flow.scale * (pixels - pixels[0])
            self._scale *= flow.scale
        predicted = template.fit_warp(pixels)
        match = template.match(view, predicted, self._compute_search_radius(view, pixels, flow))
        self.margin = match.correlation - view.settings.min_correlation
        self.has_same_colour = self._has_same_colour(view, match)
        self._compare_depth(view, points[5:], pixels[5:])
        if self.is_refuted and not view.is_steady:
            self._set_contour(view, transform_points(predicted, template.contour))
            self._stop_tracking(TrackState.LOST)
            return
        if self.margin < self._select_min_margin(view) or not self.has_same_colour:
            # Consistent flow follows a gradual change of appearance, as when it is turned.
            if not (flow and self.has_same_colour and self.margin >= _FLOW_MARGIN):
                self._set_contour(view, transform_points(predicted, template.contour))
                if is_anchored and self._is_supported_by_geometry(view):
                    self.state = TrackState.PREDICTED
                    self._path.clear()
                else:
                    self._record_miss(view, was_visible and elapsed < _MAX_COASTING_TIME)
                return
            match = match._replace(warp=predicted)
        self._move_to(view, match, pixels[0] + match.warp[:, 2] - predicted[:, 2])
        self._set_contour(view, transform_points(match.warp, template.contour))
        if view.is_steady:
            self._has_left_rest = rest is not None and self._is_displaced(view, rest)
        is_at_rest = view.speed < _MAX_REST_MOTION and not self.is_moving
        self._last_match = (
            (view.pose.camera, match.warp, sample_patch(view, match.warp)) if is_at_rest else None
        )

    def _select_min_margin(self, view: View) -> float:
        """The `margin` that counts as a match in the present state."""
        is_empty = self.empty_fraction > _MAX_EMPTY_FRACTION
        if is_empty and self.state is not TrackState.TRACKED:
            return _STRICT_ACQUIRE_MARGIN
        if self.is_visible:
            return 0.0
        has_drifted = view.pose.drift > self._match_drift
        return _STRICT_ACQUIRE_MARGIN if has_drifted else _ACQUIRE_MARGIN

    def _is_displaced(self, view: View, rest: Position) -> bool:
        """Whether the last match is off `rest` by more than an error of pose or distance explains.

        This shows the start of a move a few frames before `is_moving` does.
        """
        expected = self.template.locate_centre(rest.point)
        shift = compute_angle(expected - view.origin, self.centre - view.origin)
        parallax = self.template.compute_viewpoint_change(view, expected)
        shift = shift - self._relative_distance_error * parallax
        return math.degrees(shift) > view.settings.min_motion_degrees

    @property
    def _relative_distance_error(self) -> float:
        return 0.4 if self.template.distance else 1.0

    def _is_unchanged(self, view: View) -> bool:
        """Whether the camera and the pixels are those of the last match, which then stands."""
        if self._last_match is None or self.is_moving or self.state is not TrackState.TRACKED:
            return False
        camera, warp, patch = self._last_match
        if max(measure_motion(camera, view.pose.camera)) > _MAX_REST_MOTION:
            return False
        return cv2.norm(sample_patch(view, warp), patch, cv2.NORM_INF) < _MAX_UNCHANGED_DIFFERENCE

    def _select_template(self, view: View) -> Template:
        if len(self._templates) > 1 and not self.is_moving:
            nearest = min(
                self._templates,
                key=lambda template: (
                    template.compute_viewpoint_change(view, self.centre)
                    + template.is_truncated
                    + 0.05 * (template is not self.template)
                ),
            )
            if nearest is not self.template:
                self.template, self._last_pixels, self._scale = nearest, None, 1.0
        return self.template

    def _is_in_view(self, view: View, pixels: Array) -> bool:
        visible_fraction = view.contains(pixels[5:]).mean()
        self.is_whole = bool(visible_fraction > 0.95)
        return bool(visible_fraction >= _MIN_VISIBLE_FRACTION)

    def _measure_flow(self, view: View, pixels: Array) -> Flow | None:
        if self.state is not TrackState.TRACKED or self._last_pixels is None or not self._path:
            return None
        indices = [0, *range(5, len(pixels))]
        return measure_flow(self._path[-1][0], view, self._last_pixels[indices], pixels[indices])

    def _compute_search_radius(self, view: View, pixels: Array, flow: Flow | None) -> float:
        radius = _SEARCH_FRACTION * float(np.ptp(pixels[5:], axis=0).max())
        angle = _MIN_SEARCH_ANGLE + 0.3 * view.speed * min(view.time - self.match_time, 0.1)
        radius = max(radius, angle * view.calibration.matrix[0, 0])
        return radius * (2 if self.is_moving and not flow else 1)

    def _compare_depth(self, view: View, points: Array, pixels: Array) -> None:
        expected = (points - view.origin) @ view.rotation[:, 2]
        excess = view.sample_depth(pixels) - expected
        is_valid = np.isfinite(excess)
        if not self.template.distance or is_valid.mean() < 0.3:
            self.occluded_fraction = self.empty_fraction = math.nan
            return
        relative = _RELATIVE_DEPTH_TOLERANCE + _SYNCHRONIZATION_ERROR * view.speed
        tolerance = _DEPTH_TOLERANCE + relative * expected[is_valid]
        self.occluded_fraction = float(np.mean(excess[is_valid] < -2 * tolerance))
        self.empty_fraction = float(np.mean(excess[is_valid] > tolerance))

    def _is_supported_by_geometry(self, view: View) -> bool:
        """Blur or a new viewpoint can explain a low correlation; a camera at rest cannot."""
        if not self.has_same_colour or self.empty_fraction > _MAX_EMPTY_FRACTION:
            return False
        if self.occluded_fraction > _MAX_OCCLUDED_FRACTION:
            return False
        change = self.template.compute_viewpoint_change(view, self.centre)
        is_new_viewpoint = change > _MIN_VIEWPOINT_SPACING and self.state is not TrackState.LOST
        return self.margin >= _PREDICTED_MARGIN and (is_new_viewpoint or not view.is_steady)

    def _record_miss(self, view: View, was_just_matched: bool) -> None:
        if self.occluded_fraction > _MAX_OCCLUDED_FRACTION:
            self._stop_tracking(TrackState.OCCLUDED)
        elif was_just_matched and not view.pose.is_still:
            self.state = TrackState.PREDICTED
        else:
            self._stop_tracking(TrackState.LOST)

    def _has_same_colour(self, view: View, match: Match) -> bool:
        return (
            self.template.compute_colour_difference(match.patch)
            < view.settings.max_colour_difference
            and self.template.compute_contrast_ratio(match.patch) > _MIN_CONTRAST_RATIO
        )

    def _move_to(self, view: View, match: Match, centre_pixel: Array) -> None:
        direction, elapsed = view.compute_rays([centre_pixel])[0], view.time - self.match_time
        distance = math.dist(self.centre, view.origin)
        if self.is_moving and self.template.distance:
            depths = view.sample_depth(transform_points(match.warp, self.template.samples[5:]))
            if np.isfinite(depths).mean() > 0.5:
                distance = float(np.nanmedian(depths) / (direction @ view.rotation[:, 2]))
        previous, self.centre = self.centre, view.origin + distance * direction
        self.ray = Ray(view.origin, direction, 0.0, distance if self.template.distance else None)
        self._match_drift = view.pose.drift
        self._detect_motion(view)
        velocity = (self.centre - previous) / max(elapsed, 1e-3)
        self._velocity = (self._velocity + velocity) / 2 * self.is_moving
        self.state, self.match_time, self.is_refuted = TrackState.TRACKED, view.time, False
        self._last_pixels = transform_points(match.warp, self.template.samples)

    def _detect_motion(self, view: View) -> None:
        """It moves if its direction changes by more than errors of pose and distance explain."""
        path = self._path
        while len(path) > 1 and view.time - path[1][0].time > _MOTION_WINDOW:
            path.popleft()
        path.append((view, self.centre))
        first, start = path[0]
        rotation, translation = measure_motion(first.pose.camera, view.pose.camera)
        parallax = translation / math.dist(self.centre, view.origin)
        shift = float(compute_angle(start - view.origin, self.centre - view.origin))
        shift -= 0.3 * rotation + self._relative_distance_error * parallax
        shift -= 2 * (view.pose.drift - first.pose.drift)
        min_motion = math.radians(view.settings.min_motion_degrees)
        if shift > min_motion and len(path) > 2:
            self.is_moving = True
        elif shift < min_motion / 3 and view.time - first.time > 0.7 * _MOTION_WINDOW:
            self.is_moving = False

    def _set_contour(self, view: View, contour: Array) -> None:
        self.contour = np.clip(contour, 0, view.size - 1)
        x, y, width, height = cv2.boundingRect(np.rint(self.contour).astype(np.int32))
        self.box = (x, y, width, height)

    def _stop_tracking(self, state: TrackState) -> None:
        self.state, self.is_moving, self._last_pixels = state, False, None
        self._velocity, self._has_left_rest = np.zeros(3), False
        self._path.clear()
