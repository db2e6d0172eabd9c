"""Spends the backend's time on what is new, changed or uncertain, one job at a time."""

import logging
import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any

import numpy as np

from avision_ros.errors import UserError
from avision_ros.explore.association import Snapshots
from avision_ros.explore.backend import RegionBackend, SearchQuery
from avision_ros.explore.change_map import ChangeMap, Changes
from avision_ros.explore.map_object import MapObject
from avision_ros.explore.map_update import MapUpdater
from avision_ros.explore.verification_priority import (
    MIN_CURRENT_MARGIN,
    Demand,
    Priority,
    compute_priority,
)
from avision_ros.explore.view import View
from avision_ros.recognition.crops import clip_box
from avision_ros.records import Box, Detection, Fixation, compute_containment

_log = logging.getLogger(__name__)

_CHANGE_PERIOD = 0.099  # Seconds between comparisons with the searched views.
_MIN_UNSEEN_FRACTION = 0.2
_MAX_QUICK_AREA, _QUICK_PERIOD = 0.15, 0.3  # Of a changed region that is verified; seconds.
_CHANGE_TIMEOUT = 1.0  # Seconds after such a verification, from which a change counts as another.
_FIXATION_LATENCY = 0.1  # Seconds by which attention's results may follow their frame.
_SELECTION_WINDOW = 0.45  # Seconds from which a moving camera's frame is chosen for a search.
_NOVEL_COUNT = 10
_EXCLUDED_FRACTION = 0.6  # Of a tracked box's sides; its corners may show other objects.


class InlineExecutor(Executor):
    """Runs each task when it is submitted, so that a replay is repeatable."""

    def submit[Result](
        self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any
    ) -> Future[Result]:
        future: Future[Result] = Future()
        try:
            future.set_result(fn(*args, **kwargs))
        except UserError as error:
            future.set_exception(error)
        return future


@dataclass(frozen=True, eq=False)
class _Job:
    """A search if it has no `box`; else the verification of `entry`, or of a changed region."""

    view: View
    snapshots: Snapshots
    changes: Changes | None = None
    box: Box | None = None
    entry: MapObject | None = None


class Scheduler:
    """Submits jobs to `executor`, and applies each result to the view that it came from.

    Attributes
    ----------
    is_idle : bool
        Whether the last view needs no more work.
    detections : list of (Detection, MapObject or None)
        The results of the last search.
    """

    def __init__(self, backend: RegionBackend, updater: MapUpdater, executor: Executor) -> None:
        self.backend, self._updater, self._executor = backend, updater, executor
        self.is_idle = False
        self.detections: list[tuple[Detection, MapObject | None]] = []
        self._change_map = ChangeMap()
        self._running: tuple[_Job | None, Future[list[Detection]]] | None = None
        self._candidates: list[_Job] = []
        self._changes: Changes | None = None
        self._is_search_forced = False
        self._moving_time = self._comparison_time = self._search_time = -math.inf
        self._quick_time = self._verification_time = self._deferral_time = -math.inf

    def request_search(self) -> None:
        """Search the next still view, whether or not it has changed."""
        self._is_search_forced, self.is_idle, self._deferral_time = True, False, -math.inf

    def defer_search(self, time: float) -> None:
        """Start no search before `time`, so that a user's next request is answered promptly."""
        self._deferral_time = time

    def discard_results(self) -> None:
        """Ignore the running job, since what is taught has changed."""
        self._running = self._running and (None, self._running[1])
        self.request_search()

    def step(self, view: View, demand: Demand) -> None:
        """Apply a finished job, and start the most useful one for `view`."""
        if not view.pose.is_still:
            self._moving_time, self._changes = view.time, None
        self._collect_result()
        self._candidates = [
            *(job for job in self._candidates if view.time - job.view.time < _SELECTION_WINDOW),
            _Job(view, self._updater.take_snapshots()),
        ]
        if self._running is None and (job := self._select_job(view, demand)):
            self._start_job(job, demand)
            self._collect_result()

    def process_still_image(self, view: View, fixations: Sequence[Fixation]) -> None:
        """Search `view` and, where the search gives no labels, name each object in it."""
        is_top_down = self._is_top_down()
        query = SearchQuery(view.frame, fixations, is_top_down=is_top_down)
        self._apply_search(_Job(view, {}), self.backend.search(query))
        for entry, snapshot in ({} if is_top_down else self._updater.take_snapshots()).items():
            while self.backend.labels and not self._is_settled(entry) and entry.is_present:
                detection = self.backend.verify(view.frame, entry.id, snapshot.box)
                self._updater.add_verification(entry, view, {entry: snapshot}, detection)

    def _is_top_down(self) -> bool:
        return self.backend.has_top_down_search and self._updater.map.settings.search == "cued"

    def _is_settled(self, entry: MapObject) -> bool:
        is_settled = entry.evidence.is_settled(self._updater.map.settings.sure_score)
        return is_settled and not entry.has_stale_label

    def _select_job(self, view: View, demand: Demand) -> _Job | None:
        settings, snapshots = self._updater.map.settings, self._candidates[-1].snapshots
        self.is_idle = False
        priorities = {
            entry: priority
            for entry in snapshots
            if (priority := compute_priority(entry, view, demand, self.backend, settings))
        }
        entry = max(priorities, key=lambda e: (priorities[e], -e.examined_time), default=None)
        job = _Job(view, snapshots, None, snapshots[entry].box, entry) if entry else None
        if view.time - self._verification_time < 0.99 / settings.look_rate:
            job = None
        if (
            demand.is_exclusive
            or not view.pose.is_still
            or (entry and priorities[entry] >= Priority.HIGH)
        ):
            return job
        if self._changes is None or view.time - self._comparison_time >= _CHANGE_PERIOD:
            distance = self._updater.map.estimate_distance(view, view.rotation[:, 2]).distance
            self._changes = self._change_map.compare_view(view, distance)
            self._comparison_time = view.time
        changes = self._changes
        boxes = changes.find_boxes(s.box for s in snapshots.values() if s.is_visible)
        is_new_view = bool(changes.is_unseen.mean() > _MIN_UNSEEN_FRACTION)
        # A thin or faint object can arrive with no change that the coarse comparison shows.
        is_outdated = 0 < settings.refresh_period <= view.time - self._search_time
        if not (boxes or is_new_view or is_outdated or self._is_search_forced):
            self.is_idle = not priorities and not any(e.is_missing for e in snapshots)
            return job
        is_due = view.time - self._search_time >= settings.detect_period
        is_due |= self._is_search_forced or (
            self._moving_time > self._search_time and view.is_steady
        )
        has_fixations = demand.fixation_time >= self._moving_time + _FIXATION_LATENCY
        has_fixations &= view.time - demand.fixation_time < 2.5 * _FIXATION_LATENCY
        quick_box = None if is_new_view else self._select_quick_box(view, boxes)
        is_new_change = self._quick_time < max(self._search_time, view.time - _CHANGE_TIMEOUT)
        if quick_box and (not is_due or is_new_change):
            return _Job(view, snapshots, changes, quick_box)
        if is_due and view.time >= self._deferral_time and (self._is_top_down() or has_fixations):
            return _Job(view, snapshots, changes) if view.is_steady else self._select_sharpest()
        return job

    def _select_sharpest(self) -> _Job:
        """Of a moving camera's last few views, the one with the least motion blur."""
        jobs = (job for job in reversed(self._candidates) if job.view.pose.is_still)
        return min(jobs, key=lambda job: job.view.speed)

    def _select_quick_box(self, view: View, boxes: Sequence[Box]) -> Box | None:
        """A lone changed region is verified at a tenth of the cost of a search."""
        is_useful = self._is_top_down() and bool(self.backend.labels) and view.is_steady
        if not (is_useful and 0 < len(boxes) <= 2) or view.time - self._quick_time < _QUICK_PERIOD:
            return None
        box = clip_box(view.image, boxes[0])
        return box if box[2] * box[3] < _MAX_QUICK_AREA * np.prod(view.size) else None

    def _start_job(self, job: _Job, demand: Demand) -> None:
        view, backend = job.view, self.backend
        if box := job.box:
            object_id = job.entry.id if job.entry else 0
            self._verification_time = view.time
            self._quick_time = self._quick_time if job.entry else view.time
            future = self._executor.submit(lambda: [backend.verify(view.frame, object_id, box)])
        else:
            self._search_time, self._is_search_forced = view.time, False
            future = self._executor.submit(backend.search, self._create_query(job, demand))
        self._running, self._changes = (job, future), None

    def _create_query(self, job: _Job, demand: Demand) -> SearchQuery:
        visible = {entry: s.box for entry, s in job.snapshots.items() if s.is_visible}
        exclude = [
            _scale_box(box, _EXCLUDED_FRACTION)
            for entry, box in visible.items()
            if entry.is_certain and not (entry.has_stale_label or entry.track.template.is_truncated)
            if entry.track.margin >= MIN_CURRENT_MARGIN
        ]
        settings = self._updater.map.settings
        has_room = sum(entry.label is None for entry in visible) < settings.max_unknown_count
        top_saliency = max((fixation.saliency for fixation in demand.fixations), default=0.0)
        min_saliency = settings.least_saliency * top_saliency
        fixations = [fixation for fixation in demand.fixations if fixation.saliency >= min_saliency]
        novel_count = _NOVEL_COUNT if has_room and job.view.is_steady else 0
        return SearchQuery(job.view.frame, fixations, exclude, novel_count, self._is_top_down())

    def _collect_result(self) -> None:
        if self._running is None or not self._running[1].done():
            return
        (job, future), self._running = self._running, None
        try:
            detections = future.result()
        except UserError as error:
            _log.warning("Skipped a detection: %s", error)
            return
        if job is None:
            return
        if job.entry:
            self._updater.add_verification(job.entry, job.view, job.snapshots, detections[0])
        elif job.box is None:
            self._apply_search(job, detections)
        elif detections[0].label and compute_containment(detections[0].box, job.box) > 0.5:
            self._add_detections(job, detections)
            explained = [job.box, *(s.box for s in job.snapshots.values() if s.is_visible)]
            # A search for the object's shadow would only delay the next arrival.
            if job.changes and not job.changes.find_boxes(explained):
                self._change_map.add_view(job.view)

    def _apply_search(self, job: _Job, detections: Sequence[Detection]) -> None:
        entries = self._add_detections(job, detections)
        self.detections = [(found, entries.get(index)) for index, found in enumerate(detections)]
        self._updater.count_misses(job.view, job.snapshots)
        if job.view.is_steady:  # A blurred view is worth searching again.
            self._change_map.add_view(job.view)

    def _add_detections(self, job: _Job, detections: Sequence[Detection]) -> dict[int, MapObject]:
        entries = self._updater.add_detections(job.view, job.snapshots, detections)

        for index, entry in entries.items():
            is_new = entry.first_time == job.view.time and job.view.is_steady
            if is_new and job.changes and job.changes.has_changed(detections[index].box):
                entry.appearance_time = job.view.time
        return entries


def _scale_box(box: Box, factor: float) -> Box:
    x, y, width, height = box
    margin_x, margin_y = (int(side * (1 - factor) / 2) for side in (width, height))
    return x + margin_x, y + margin_y, width - 2 * margin_x, height - 2 * margin_y
