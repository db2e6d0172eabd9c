"""The teach, correct and reject requests for one tracked object."""

import math
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Literal

from avision_ros.errors import UserError, format_user_error
from avision_ros.explore.backend import TeachSession
from avision_ros.explore.gaze import Gaze
from avision_ros.explore.map_object import MapObject
from avision_ros.explore.record import create_mask
from avision_ros.explore.requests import Request, create_outcome
from avision_ros.explore.scene import Scene
from avision_ros.explore.tracker import TrackState
from avision_ros.explore.verification_priority import Demand
from avision_ros.explore.view import View
from avision_ros.outcomes import Outcome, Status
from avision_ros.recognition.teach_result import TeachResult

type TeachKind = Literal["teach", "correct", "reject"]

_LOCATING_TIMEOUT = 8.0  # Seconds for the head to arrive and the track to resume.
_SEARCH_DELAY = 1.0  # Seconds after a change, in which the next object may be selected.


class TeachRequest(Request):
    """States: "queued", "locating", "collecting" and "learning".

    The target is fixed when the request is made. If it is lost before a view is taken, nothing is
    learnt. For "reject", `label` is the one that the target is not.
    """

    def __init__(
        self,
        lock: threading.RLock,
        kind: TeachKind,
        label: str,
        target: MapObject,
        seconds: float,
        view_count: int,
        request_id: str | None,
    ) -> None:
        super().__init__(lock, label, request_id)
        self.kind, self._name, self._target, self._seconds = kind, label, target, seconds
        self.feedback = {"region": target.id, "progress": 0.0}
        self._view_count = view_count
        self._gaze: Gaze | None = None
        self._session: TeachSession | None = None
        self._collection_time = math.nan
        self._was_selected, target.is_selected = target.is_selected, True
        self._cleanups.append(self._release_target)

    def process_view(self, scene: Scene, view: View, demand: Demand) -> None:
        target = self._target
        demand.target, demand.is_exclusive = target, True
        if self._gaze is None:
            self._gaze = scene.policy.hold_gaze(view, target, target.position, math.inf)
            self.state, target.is_selected = "locating", not target.has_lost_selection
        try:
            if self.state == "locating":
                self._locate_target(scene, view, self._gaze)
            if self.state == "collecting" and self._session:
                self._collect_view(scene, view, self._session)
        except UserError as error:
            self.finish(Outcome(Status.FAILED, str(error)))

    def _locate_target(self, scene: Scene, view: View, gaze: Gaze) -> None:
        target, backend, name = self._target, scene.backend, self._name
        box, has_landed = target.track.box, gaze.landing_time is not None
        if not target.is_present or target.has_lost_selection:
            self._fail_request(
                view, Status.TARGET_LOST, "has gone or was hidden; point at it again"
            )
        elif box is None and not scene.policy.can_turn and scene.policy.coverage:
            self._fail_request(
                view, Status.HEAD_HELD, "is out of view and the head is held; release it"
            )
        elif box is None and (has_landed or not scene.policy.can_turn):
            self._fail_request(view, Status.OUT_OF_REACH, "is out of the camera's reach")
        elif view.time - gaze.start_time > _LOCATING_TIMEOUT:
            self._fail_request(view, Status.TARGET_LOST, "could not be tracked; point at it again")
        elif box and has_landed and self._is_clear():
            arguments = (name, view.frame, target.id, box, list(target.sessions))
            if self.kind == "reject":
                self._learn_views(scene, partial(backend.reject, *arguments))
            elif self.kind == "correct" or set(target.sessions.values()) - {name}:
                self._learn_views(scene, partial(backend.correct, *arguments))
            else:
                self._session = backend.start_session(name, self._seconds, self._view_count)
                self.state, self._collection_time = "collecting", view.time

    def _collect_view(self, scene: Scene, view: View, session: TeachSession) -> None:
        target, progress = self._target, (view.time - self._collection_time) / self._seconds
        self.feedback = self.feedback | {"progress": round(min(progress, 1.0), 2)}
        if progress >= 1 or not target.is_present or target.has_lost_selection:
            self._learn_views(scene, session.finish)
        elif self._is_clear() and target.track.box:
            mask = create_mask([target], view) > 0 if target.has_user_contour else None
            session.add_view(view.frame, target.id, target.track.box, mask)

    def _is_clear(self) -> bool:
        track = self._target.track
        return track.state is TrackState.TRACKED and track.margin >= 0  # Else it may show a hand.

    def _learn_views(self, scene: Scene, change: Callable[[], TeachResult | str]) -> None:
        self.state, self.can_cancel, self._session = "learning", False, None
        scene.executor.submit(change).add_done_callback(partial(self._complete_session, scene))

    def _complete_session(self, scene: Scene, future: Future[TeachResult | str]) -> None:
        with self._lock:
            if error := future.exception():
                self.finish(Outcome(Status.FAILED, format_user_error(error) or repr(error)))
                return
            result, target, view = future.result(), self._target, scene.updater.view
            assert view
            previous_label, taught = (
                target.label,
                result if isinstance(result, TeachResult) else None,
            )
            scene.update_labels({})
            scene.scheduler.defer_search(view.time + _SEARCH_DELAY)
            target.evidence.assign_label(taught.label if taught else None)
            target.is_selected = target.has_lost_selection = False
            target.has_stale_label = taught is None
            sessions = [*target.sessions, *([taught.session] if taught and taught.session else [])]
            target.sessions = dict.fromkeys(sessions, taught.label) if taught else {}
            scene.map.update_identity(target, previous_label)
            subject = f"Object {target.id}"
            if taught and previous_label not in (None, taught.label):
                subject += f" was '{previous_label}'"
                subject += ", which is still taught" * (previous_label in scene.backend.labels)
            views = taught.views if taught else ()
            message = f"{result} ({subject}.)"
            self.finish(create_outcome(Status.SUCCEEDED, message, target, view, views))

    def _fail_request(self, view: View, status: Status, cause: str) -> None:
        message = f"Nothing was learnt for '{self._name}': object {self._target.id} {cause}."
        self.finish(create_outcome(status, message, self._target, view))

    def _release_target(self) -> None:
        self._target.is_selected &= self._was_selected
        if self._gaze:
            self._gaze.dwell = 0.0
        if self._session:
            self._session.cancel()
