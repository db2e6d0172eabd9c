"""The user requests of the explore pipeline."""

import threading
from collections.abc import Mapping, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from avision_ros.errors import UserError
from avision_ros.explore.find import FindRequest
from avision_ros.explore.map_object import MapObject
from avision_ros.explore.requests import NO_FRAMES_MESSAGE, Request, create_outcome
from avision_ros.explore.scene import Scene
from avision_ros.explore.selection import (
    NO_TARGET_MESSAGE,
    Prompt,
    Reference,
    find_object_at,
    find_recent_object,
    find_referent,
    pin_object,
)
from avision_ros.explore.teach import TeachKind, TeachRequest
from avision_ros.explore.verification_priority import Demand
from avision_ros.explore.view import View
from avision_ros.outcomes import Outcome, RequestError, Status, get_error_status
from avision_ros.recognition.labels import validate_label
from avision_ros.records import Array, Box, Point
from avision_ros.settings import format_unknown_name

_MAX_QUEUED_COUNT = 16
_REFINEMENT_TIME = 4.0  # Seconds after a selection in which another click or a name is likely.
_SELECTION_DWELL = 60.0  # Seconds for which the gaze waits for a selected object's name.


class Commands:
    """The requests of `ExplorePipeline`.

    A method that returns a `Request` reports a refusal in its outcome; the others raise UserError.
    A `region` is an object's id. Requests run in turn, but a search yields to any later request.
    """

    def __init__(self, scene: Scene, lock: threading.RLock) -> None:
        self.scene, self._lock = scene, lock
        self._is_paused = False
        self._requests: list[Request] = []
        self._prompts: WeakKeyDictionary[MapObject, tuple[Prompt, Box]] = WeakKeyDictionary()
        self._pointed: Reference | None = None

    @property
    def view(self) -> View | None:
        """The last frame, with its pose."""
        return self.scene.updater.view

    @property
    def paused(self) -> bool:
        return self._is_paused

    @paused.setter
    def paused(self, is_paused: bool) -> None:
        with self._lock:
            self._is_paused = is_paused
            if is_paused:
                self.cancel()

    def find(
        self, label: str, seconds: float | None = None, request_id: str | None = None
    ) -> Request:
        """Queue a search for a taught object. Any later request cancels it.

        Parameters
        ----------
        label : str
        seconds : float, optional
            The search timeout. By default, `settings.search_time`.
        request_id : str, optional
            To pass to `cancel`. By default, a random id.

        Returns
        -------
        Request
            Advanced by `step`. It has already ended with `Status.UNKNOWN_LABEL` if `label` is not
            taught, or `Status.NO_FRAMES` while paused or before the first frame.
        """
        with self._lock:
            try:
                label, labels = validate_label(label), self.scene.backend.labels
                if label not in labels:
                    empty_store_message = (
                        f"Nothing has been taught, so there is no '{label}' to find."
                    )
                    message = (
                        format_unknown_name("object", label, labels)
                        if labels
                        else empty_store_message
                    )
                    raise RequestError(Status.UNKNOWN_LABEL, message)
                seconds = seconds or self.scene.map.settings.search_time
                return self._submit_request(FindRequest(self._lock, label, seconds, request_id))
            except UserError as error:
                return self._create_refusal(error, request_id)

    def select(
        self,
        points: Sequence[Point] = (),
        background_points: Sequence[Point] = (),
        box: Box | None = None,
        stamp: int | None = None,
        region: int | None = None,
    ) -> Request:
        """Segment one object and pin it as a target.

        Parameters
        ----------
        points, background_points : sequence of (x, y)
            Pixels on the object, and pixels to exclude from its mask.
        box : (x, y, width, height), optional
            The object's bounding box, in pixels.
        stamp : int, optional
            The stamp in nanoseconds of the frame that the pixels refer to, within the last 5 s. By
            default, the newest frame.
        region : int, optional
            The id of a selection to refine. Without pixels, that object is pinned unchanged.

        Returns
        -------
        Request
            Already ended. Its status is `Status.TARGET_LOST` if the frame is too old or the object
            is no longer tracked.
        """
        try:
            entry = self._select_object(tuple(points), tuple(background_points), box, stamp, region)
            with self._lock:
                view, request = self._get_view(), Request(self._lock)
                self._pointed = Reference(entry, view.time)
                if all(request.outcome for request in self._requests):
                    self.scene.policy.hold_gaze(view, entry, entry.position, _SELECTION_DWELL)
                    self.scene.scheduler.defer_search(view.time + _REFINEMENT_TIME)
                message = f"Selected object {entry.id}."
                request.finish(create_outcome(Status.SUCCEEDED, message, entry, view))
                return request
        except UserError as error:
            return self._create_refusal(error, None)

    def deselect(self, region: int) -> None:
        """Unpin an object, if it is still in the map."""
        with self._lock:
            for entry in self.scene.map.objects:
                entry.is_selected &= entry.id != region
            if self._pointed and self._pointed.entry.id == region:
                self._pointed = None
            gaze = self.scene.policy.gaze
            if gaze and gaze.target and (gaze.target.id, gaze.dwell) == (region, _SELECTION_DWELL):
                gaze.dwell = 0.0

    def teach(
        self,
        label: str,
        region: int | None = None,
        box: Box | None = None,
        centre: bool = False,
        seconds: float | None = None,
        request_id: str | None = None,
        view_count: int | None = None,
    ) -> Request:
        """Queue a request to collect views of one object, and add them to the store.

        The target is given by `region`, or else by `box` or `centre`. Without these, it is the
        object that was most recently selected or brought into view.

        Parameters
        ----------
        label : str
        region : int, optional
            The target's id.
        box : (x, y, width, height), optional
            The target's bounding box in the last frame, in pixels.
        centre : bool
            Whether the target is at the image centre.
        seconds : float, optional
            The duration of view collection. By default, `settings.teach_time`.
        request_id : str, optional
            To pass to `cancel`. By default, a random id.
        view_count : int, optional
            The number of views to which a recogniser augments those collected. By default,
            `settings.teach_views`.

        Returns
        -------
        Request
            Advanced by `step`. It has already ended with `Status.NO_TARGET` if no target is
            implied, or `Status.TARGET_LOST` if `region` is not present.
        """
        return self._request_change(
            "teach", label, region, request_id, box, centre, seconds, view_count
        )

    def correct(
        self, label: str, region: int | None = None, request_id: str | None = None
    ) -> Request:
        """Queue a request to relabel an object, and update the store accordingly.

        Parameters
        ----------
        label : str
            The correct label.
        region : int, optional
            The object's id. By default, the object last queried or selected.
        request_id : str, optional
            To pass to `cancel`. By default, a random id.

        Returns
        -------
        Request
            As from `teach`.
        """
        return self._request_change("correct", label, region, request_id)

    def reject(self, region: int | None = None, request_id: str | None = None) -> Request:
        """Queue a request to store an object as a negative sample of its current label.

        Parameters
        ----------
        region : int, optional
            The object's id. By default, the object last queried or selected.
        request_id : str, optional
            To pass to `cancel`. By default, a random id.

        Returns
        -------
        Request
            As from `teach`. It has also already ended if the object has no label.
        """
        return self._request_change("reject", None, region, request_id)

    def cancel(self, request_id: str | None = None) -> int:
        """Cancel running and queued requests. A change that is being saved is completed instead.

        Parameters
        ----------
        request_id : str, optional
            By default, all requests are cancelled. An unknown id has no effect.

        Returns
        -------
        int
            The number of requests that this call ended.
        """
        with self._lock:
            running = [r for r in self._requests if request_id in (None, r.id) and not r.outcome]
            for request in running:
                request.cancel()
            return sum(request.outcome is not None for request in running)

    def look(self, point: Point | None = None, region: int | None = None) -> None:
        """Hold the gaze on an object or a pixel for `settings.click_dwell` seconds.

        This cancels any search.

        Parameters
        ----------
        point : (x, y), optional
            A pixel of the last frame.
        region : int, optional
            An object's id. It takes precedence over `point`.

        Raises
        ------
        UserError
            If neither is given, `point` is outside the image, the object is absent or unreachable,
            an object is being taught, the pipeline is paused, or no frame has arrived.
        """
        with self._lock:
            view = self._get_view()
            if region is not None:
                entry: MapObject | None = self._get_reachable_object(region)
            elif point is None:
                raise UserError("Give x and y in the image's pixels, or an object's id as region.")
            else:
                entry = find_object_at(self.scene, Prompt(view, (point,)).validate().points[0])
            if entry:
                self._hold_gaze(entry, entry.position)
            elif point:
                direction = view.compute_rays([point])[0]
                distance = self.scene.map.estimate_distance(view, direction).distance
                self._hold_gaze(None, view.origin + distance * direction)

    def look_at_point(self, point: Array) -> None:
        """Hold the gaze on a 3D point, as `look` does.

        This has no effect before the first frame, or while an object is being taught.

        Parameters
        ----------
        point : ndarray, shape (3,)
            Metres in the head's base frame; without a head, in the fixed frame.

        Raises
        ------
        UserError
            If the pipeline is paused.
        """
        with self._lock:
            if self.view and not self._is_teaching():
                base = self.view.pose.base
                self._hold_gaze(None, point if base is None else (base @ np.append(point, 1))[:3])

    def follow(self, region: int | None) -> None:
        """Keep the gaze on an object until the next request. This cancels any search.

        Parameters
        ----------
        region : int or None
            The object's id. None releases the gaze.

        Raises
        ------
        UserError
            If the object is absent or unreachable, or an object is being taught; with a `region`,
            also if the pipeline is paused.
        """
        with self._lock:
            entry = None if region is None else self._get_reachable_object(region)
            self._acquire_gaze()
            if entry:
                self.scene.policy.follow_object(self._get_view(), entry)

    def ask(self) -> MapObject | None:
        """Return the object that the user is attending to, which `correct` then refers to."""
        with self._lock:
            view, gaze = self.view, self.scene.policy.gaze
            if view is None:
                return None
            entry = gaze.target if gaze else None
            if not (gaze and gaze.reason in ("asked", "found", "moving")):
                entry = find_recent_object(self.scene, view) or entry
            self._pointed = Reference(entry, view.time, is_explicit=False) if entry else None
            return entry

    def update_labels(self, renamed: Mapping[str, str | None]) -> None:
        """Update the map's labels after the store was changed other than by a request.

        Parameters
        ----------
        renamed : mapping of str to str or None
            The new label for each label that was renamed.
        """
        with self._lock:
            self.scene.update_labels(renamed)

    def _advance_requests(self, view: View, demand: Demand) -> None:
        self._requests = [request for request in self._requests if request.outcome is None]
        for request in self._requests:
            request.frame_count += 1
        if self._requests:
            self._requests[0].process_view(self.scene, view, demand)

    def _get_view(self) -> View:
        if self.paused:
            raise RequestError(Status.NO_FRAMES, "The pipeline is paused; resume it.")
        if self.view is None:
            raise RequestError(Status.NO_FRAMES, NO_FRAMES_MESSAGE)
        return self.view

    def _submit_request(self, request: Request) -> Request:
        self._get_view()
        self._cancel_searches()
        if sum(other.outcome is None for other in self._requests) >= _MAX_QUEUED_COUNT:
            raise UserError(f"{_MAX_QUEUED_COUNT} requests are waiting; let them end first.")
        self._requests.append(request)
        return request

    def _create_refusal(self, error: UserError, request_id: str | None) -> Request:
        request = Request(self._lock, None, request_id)
        request.finish(Outcome(get_error_status(error), str(error)))
        return request

    def _cancel_searches(self) -> None:
        for request in self._requests:
            if isinstance(request, FindRequest):
                request.cancel(
                    f"The search for '{request.label}' was cancelled by another request."
                )

    def _is_teaching(self) -> bool:
        return any(isinstance(r, TeachRequest) and r.outcome is None for r in self._requests)

    def _acquire_gaze(self) -> None:
        if self._is_teaching():
            raise UserError("An object is being taught; wait for that to end.")
        self._cancel_searches()
        self.scene.policy.release_gaze()

    def _hold_gaze(self, entry: MapObject | None, point: Array) -> None:
        view = self._get_view()
        self._acquire_gaze()
        self._pointed = Reference(entry, view.time) if entry else None
        self.scene.policy.hold_gaze(view, entry, point, self.scene.map.settings.click_dwell)

    def _get_object(self, region: int) -> MapObject:
        try:
            return self.scene.get_object(region)
        except UserError as error:
            raise RequestError(Status.TARGET_LOST, str(error)) from None

    def _get_reachable_object(self, region: int) -> MapObject:
        entry = self._get_object(region)
        if not self.scene.policy.can_reach(entry):
            raise UserError("That object is out of view, and the head cannot turn; release it.")
        return entry

    def _select_object(
        self,
        points: tuple[Point, ...],
        background_points: tuple[Point, ...] = (),
        box: Box | None = None,
        stamp: int | None = None,
        region: int | None = None,
    ) -> MapObject:
        with self._lock:
            scene, newest = self.scene, self._get_view()
            entry = None if region is None else self._get_object(region)
            if entry and not (points or background_points or box):
                entry.is_selected, entry.has_lost_selection = True, False
                return entry
            earlier = self._prompts.get(entry) if entry else None
            view = scene.updater.find_view(stamp) if stamp else newest
            view = view or (earlier[0].view if earlier else None)
            if view is None:
                raise RequestError(Status.TARGET_LOST, "That frame is too old; point again.")
            prompt = Prompt(view, points, background_points, box)
            if entry and earlier:
                prompt = earlier[0].extend(prompt, earlier[1], entry)
            elif entry:
                prompt = Prompt(view, points, background_points, box or entry.track.box)
            prompt = prompt.validate()
        image = prompt.view.image  # The network runs outside the lock, so it blocks no frame.
        detection = scene.backend.segment(
            image, prompt.points, prompt.background_points, prompt.box
        )
        with self._lock:
            entry = pin_object(scene, prompt.view, detection, entry)
            if scene is not self.scene or not (entry.is_present and entry.track.is_visible):
                entry.is_selected, entry.has_lost_selection = False, True
                raise RequestError(Status.TARGET_LOST, "That object has moved on; point again.")
            for other in [other for other in self._prompts if not other.is_selected]:
                del self._prompts[other]
            self._prompts[entry] = prompt, detection.box
            return entry

    def _request_change(
        self,
        kind: TeachKind,
        label: str | None,
        region: int | None,
        request_id: str | None,
        box: Box | None = None,
        centre: bool = False,
        seconds: float | None = None,
        view_count: int | None = None,
    ) -> Request:
        try:
            label = None if label is None else validate_label(label)
            target = self._resolve_target(kind, region, box, centre)
            with self._lock:
                if not (label := label or target.label):
                    raise UserError(f"Object {target.id} has no name to reject.")
                self._pointed, settings = None, self.scene.map.settings
                extent = seconds or settings.teach_time, view_count or settings.teach_views
                return self._submit_request(
                    TeachRequest(self._lock, kind, label, target, *extent, request_id)
                )
        except UserError as error:
            return self._create_refusal(error, request_id)

    def _resolve_target(
        self, kind: TeachKind, region: int | None, box: Box | None, centre: bool
    ) -> MapObject:
        with self._lock:
            scene, view = self.scene, self._get_view()
            if region is not None:
                return self._get_object(region)
            points: tuple[Point, ...] = (tuple((view.size / 2).tolist()),) if centre else ()
            is_given = bool(box or centre)
            if not is_given:
                referent = find_referent(scene, view, self._pointed, kind == "teach")
                if isinstance(referent, MapObject):
                    return referent
                if referent:
                    points, is_given = (referent,), True
            foreground_target = None if is_given else scene.updater.foreground.find_target()
        if is_given:
            entry = self._select_object(points, box=box)
            entry.is_selected = False  # The request pins it for as long as it runs.
            return entry
        if foreground_target:
            entry = self._select_object((foreground_target.point,), stamp=view.frame.stamp)
            with self._lock:
                entry.is_selected = False
                if scene.updater.is_foreground(entry):
                    return entry
        with self._lock:
            if recent := find_recent_object(scene, view):
                return recent
        raise RequestError(Status.NO_TARGET, NO_TARGET_MESSAGE)
