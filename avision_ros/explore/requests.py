"""A request to the explore pipeline: a state machine with feedback, cancellation and an outcome."""

import threading
import uuid
from collections.abc import Callable
from typing import Any

from avision_ros.explore.map_object import MapObject
from avision_ros.explore.record import create_object_record
from avision_ros.explore.scene import Scene
from avision_ros.explore.verification_priority import Demand
from avision_ros.explore.view import View
from avision_ros.outcomes import Outcome, Status

_FRAME_TIMEOUT = 5.0  # Seconds without a frame, after which `wait` ends a request.
NO_FRAMES_MESSAGE = "No frames are coming; check the camera and image_topic."


class Request:
    """Advanced by each frame. `cancel` and `wait` may be called from any thread.

    Attributes
    ----------
    id : str
    state : str
        A word for the present step; "done" once there is an `outcome`.
    feedback : dict
    outcome : Outcome or None
    """

    kind = "request"

    def __init__(
        self, lock: threading.RLock, label: str | None = None, request_id: str | None = None
    ) -> None:
        self.id, self.label, self.state = request_id or uuid.uuid4().hex, label, "queued"
        self.feedback: dict[str, Any] = {}
        self.outcome: Outcome | None = None
        self.frame_count = 0
        self.can_cancel = True
        self._lock, self._done = lock, threading.Event()
        self._cleanups: list[Callable[[], object]] = []

    def process_view(self, scene: Scene, view: View, demand: Demand) -> None:
        """Take one step with the newest view, and set in `demand` what the backend is to do."""

    def finish(self, outcome: Outcome) -> None:
        """End with `outcome`, unless it has ended."""
        with self._lock:
            if self.outcome is None:
                for cleanup in self._cleanups:
                    cleanup()
                self.outcome, self.state = outcome, "done"
                self._done.set()

    def cancel(self, message: str = "Stopped.") -> None:
        """End with `Status.CANCELLED`. A change that is being saved is completed instead."""
        with self._lock:
            if self.can_cancel:
                self.finish(Outcome(Status.CANCELLED, message))

    def wait(self, timeout: float | None = None) -> bool:
        """Block until the request ends. Another thread must call `ExplorePipeline.step`.

        If no frame arrives during a 5 s interval of the wait, the request ends with
        `Status.NO_FRAMES`.

        Parameters
        ----------
        timeout : float, optional
            In seconds. By default, there is no limit.

        Returns
        -------
        bool
            Whether `outcome` is set.
        """
        if timeout is not None and timeout < _FRAME_TIMEOUT:
            return self._done.wait(timeout)
        remaining = float("inf") if timeout is None else timeout
        while remaining > 0:
            frame_count = self.frame_count
            if self._done.wait(min(remaining, _FRAME_TIMEOUT)):
                return True
            with self._lock:
                is_stalled = frame_count == self.frame_count and remaining >= _FRAME_TIMEOUT
                if is_stalled and self.can_cancel:
                    self.finish(Outcome(Status.NO_FRAMES, NO_FRAMES_MESSAGE))
            remaining -= _FRAME_TIMEOUT
        return self._done.is_set()

    def to_dict(self) -> dict[str, Any]:
        """Return its entry in the scene record."""
        fields = ("id", "kind", "label", "state", "feedback")
        return {name: getattr(self, name) for name in fields}


def create_outcome(
    status: Status, message: str, entry: MapObject, view: View, views: tuple[int, ...] = ()
) -> Outcome:
    """Return an outcome that describes `entry` as it is in `view`."""
    return Outcome(status, message, create_object_record(entry, view), view.pose.frame, views)
