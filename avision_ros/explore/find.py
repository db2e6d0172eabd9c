"""The `find` request: fixate the last known position, or search, until a new view verifies it."""

import math
import threading

from avision_ros.explore.map_object import MapObject
from avision_ros.explore.record import describe_position
from avision_ros.explore.requests import Request, create_outcome
from avision_ros.explore.scene import Scene
from avision_ros.explore.tracker import TrackState
from avision_ros.explore.verification_priority import Demand
from avision_ros.explore.view import View
from avision_ros.outcomes import Outcome, Status


class FindRequest(Request):
    """States: "searching", and "verifying" while the gaze is on a candidate."""

    kind = "find"

    def __init__(
        self, lock: threading.RLock, label: str, seconds: float, request_id: str | None
    ) -> None:
        super().__init__(lock, label, request_id)
        self._name, self._seconds, self._start_time = label, seconds, math.nan
        self._landing_times: dict[MapObject, float] = {}  # Of the first fixation of each.
        self._is_reachable: dict[MapObject, bool] = {}  # Whether its fixation brought it into view.

    def process_view(self, scene: Scene, view: View, demand: Demand) -> None:
        if self.state == "queued":
            self._start_search(scene, view)
        demand.is_searching = True
        elapsed, gaze = view.time - self._start_time, scene.policy.gaze
        target = gaze.target if gaze and gaze.reason == "search" else None
        candidate = target if target and target.label == self._name else None
        self.state = "verifying" if candidate else "searching"
        self.feedback = {"elapsed": round(elapsed, 2), "candidate": candidate and candidate.id}
        if gaze and target and gaze.landing_time is not None:
            self._landing_times.setdefault(target, gaze.landing_time)
            self._is_reachable[target] = target.track.box is not None
        if gaze and target:
            since = self._landing_times.get(target, math.inf)
            if candidate:  # A search would only delay its verification.
                can_verify = candidate.track.is_visible or gaze.landing_time is None
                demand.is_exclusive = can_verify and candidate.examined_time < since
            if gaze.landing_time is not None:
                demand.target, demand.since = target, gaze.landing_time
            if candidate and self._is_verified(candidate, since, view):
                gaze.reason, gaze.dwell = "found", scene.map.settings.click_dwell
                scene.map.emit_event("found", candidate)
                where = describe_position(candidate, view)
                message = f"Found '{self._name}', object {candidate.id}, at {where}."
                self.finish(create_outcome(Status.SUCCEEDED, message, candidate, view))
                return
        if outcome := self._explain_failure(scene, view, elapsed >= self._seconds):
            self.finish(outcome)

    def _start_search(self, scene: Scene, view: View) -> None:
        policy, self._start_time = scene.policy, view.time
        policy.release_gaze()
        policy.search = (self._name, view.time)
        self._cleanups.append(lambda: setattr(policy, "search", None))
        if not any(entry.label == self._name for entry in scene.map.present_objects):
            scene.scheduler.request_search()

    def _is_verified(self, candidate: MapObject, since: float, view: View) -> bool:
        is_tracked = candidate.track.state is TrackState.TRACKED and view.pose.is_still
        is_tracked |= candidate.track.is_moving
        return is_tracked and candidate.is_certain and candidate.named_time >= since

    def _explain_failure(self, scene: Scene, view: View, has_timed_out: bool) -> Outcome | None:
        """The search ends early if every known instance is where the head cannot look."""
        policy, name = scene.policy, self._name
        known = [entry for entry in scene.map.present_objects if entry.label == name]
        is_held = policy.coverage is not None and not policy.can_turn
        is_unreachable = all(
            entry.track.box is None
            and not (policy.can_turn and self._is_reachable.get(entry, True))
            for entry in known
        )
        if known and is_unreachable and (has_timed_out or scene.scheduler.is_idle):
            where = f"'{name}' was last seen at {describe_position(known[0], view)}"
            if is_held:
                message = f"{where}, but the head is held; release it."
                return create_outcome(Status.HEAD_HELD, message, known[0], view)
            message = f"{where}, which is out of the camera's reach; move the camera or the base."
            return create_outcome(Status.OUT_OF_REACH, message, known[0], view)
        if not has_timed_out:
            return None
        failure = f"Did not find '{name}' in {self._seconds:g} s"
        if is_held:
            return Outcome(Status.HEAD_HELD, f"{failure} with the head held; release it.")
        return Outcome(Status.NOT_FOUND, f"{failure}; it may be hidden or gone.")
