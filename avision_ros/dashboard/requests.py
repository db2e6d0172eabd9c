"""Runs the browsers' requests on worker threads, and keeps the latest replies."""

import secrets
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from avision_ros.errors import UserError, format_user_error
from avision_ros.outcomes import Status
from avision_ros.settings import Settings, format_unknown_name

MAX_PENDING_COUNT = 8  # For each executor.
_MAX_REPLY_COUNT = 8

# A ROS string would end at a NUL, and so name another object.
Label = Annotated[str, Field(min_length=1, max_length=1000, pattern=r"^[^\x00]*$")]
Id = Annotated[int, Field(ge=0, lt=2**63)]


class _LabelArguments(Settings):
    label: Label


class _RegionArguments(Settings):
    region: Id | None


class _LabelRegionArguments(_LabelArguments):
    region: Id | None = None


class _TeachArguments(_LabelRegionArguments):
    box: tuple[Id, Id, Id, Id] | None = None


class _RenameArguments(_LabelArguments):
    new_label: Label


class _RemoveViewArguments(Settings):
    view_id: Id


class _UndoArguments(Settings):
    change_id: Id


class _LookArguments(Settings):
    point: tuple[float, float] | None = None
    region: Id | None = None


class _Action(NamedTuple):
    arguments: type[Settings]
    executor: str
    is_cancellable: bool = False


# One worker keeps requests in order, and `hold` never waits for anything long.
_WORKER_COUNTS = {"head": 1, "gaze": 1, "library": 1, "long": MAX_PENDING_COUNT}
_ACTIONS = {
    "hold": _Action(Settings, "head"),
    "release": _Action(Settings, "head"),
    "resume": _Action(Settings, "gaze"),
    "look": _Action(_LookArguments, "gaze"),
    "follow": _Action(_RegionArguments, "gaze"),
    "teach": _Action(_TeachArguments, "long", is_cancellable=True),
    "correct": _Action(_LabelRegionArguments, "long", is_cancellable=True),
    "reject": _Action(_RegionArguments, "long", is_cancellable=True),
    "find": _Action(_LabelArguments, "long", is_cancellable=True),
    "rename": _Action(_RenameArguments, "library"),
    "forget": _Action(_LabelArguments, "library"),
    "remove_view": _Action(_RemoveViewArguments, "library"),
    "undo": _Action(_UndoArguments, "library"),
    "purge": _Action(Settings, "library"),
}


@dataclass
class _RequestRecord:
    id: str
    action: str
    label: str = ""
    region: int | None = None
    state: str = "running"  # Then "done", "stopped" or "refused".
    message: str = ""
    status: str = ""
    views: list[int] = field(default_factory=list)


def describe_error(error: BaseException) -> str:
    """Return the message that the page shows for `error`."""
    return format_user_error(error) or f"The dashboard failed: {error!r}"


class RequestDispatcher:
    """Calls the method of `client` that a request names. Every browser sees every request.

    Parameters
    ----------
    client : nodes.client.Client
    on_change : callable
        Receives the latest replies and the running requests, after each change.
    """

    def __init__(self, client: Any, on_change: Callable[[list[dict[str, Any]]], None]) -> None:
        self._client, self._on_change = client, on_change
        self._executors = {name: ThreadPoolExecutor(n, name) for name, n in _WORKER_COUNTS.items()}
        self._running: list[_RequestRecord] = []
        self._replies: list[_RequestRecord] = []
        self._lock = threading.RLock()
        self._is_closed = False

    def submit(self, request: Mapping[str, Any]) -> None:
        """Start {"action": name, "id": text, **arguments}, and return at once.

        The page chooses `id`, so that after a reconnection it knows whether the request arrived.
        """
        arguments = dict(request)
        request_id = str(arguments.pop("id", "") or secrets.token_hex(8))
        entry = _RequestRecord(request_id, str(arguments.pop("action", "")))
        with self._lock:
            if self._is_closed or any(e.id == entry.id for e in self._replies + self._running):
                return
            try:
                self._start_request(entry, arguments)
            except UserError as error:
                self._add_reply(entry, "refused", str(error))

    def close(self) -> None:
        """Drop the requests that have not started, and wait for the others."""
        with self._lock:
            self._is_closed = True
        for executor in self._executors.values():
            executor.shutdown(cancel_futures=True)

    def _start_request(self, entry: _RequestRecord, fields: Mapping[str, Any]) -> None:
        if entry.action not in _ACTIONS:
            raise UserError(format_unknown_name("action", entry.action, _ACTIONS))
        action = _ACTIONS[entry.action]
        arguments = action.arguments.from_values(fields).model_dump()
        entry.label, entry.region = arguments.get("label", ""), arguments.get("region")
        executors = [_ACTIONS[other.action].executor for other in self._running]
        if executors.count(action.executor) >= MAX_PENDING_COUNT:
            raise UserError(f"{MAX_PENDING_COUNT} requests are running; wait for one to end.")
        if action.is_cancellable:
            arguments["request_id"] = entry.id
        self._running.append(entry)
        self._publish_entries()
        method = getattr(self._client, entry.action)
        future = self._executors[action.executor].submit(method, **arguments)
        future.add_done_callback(partial(self._finish_request, entry))

    def _finish_request(self, entry: _RequestRecord, future: Future[Any]) -> None:
        if future.cancelled():
            return
        with self._lock:
            self._running.remove(entry)
            if error := future.exception():
                self._add_reply(entry, "refused", describe_error(error))
                return
            reply = future.result()
            failure = "stopped" if reply.status is Status.CANCELLED else "refused"
            entry.status, entry.views = reply.status.name, list(reply.views)
            if reply.views and reply.object:  # The store's spelling, which `views` expects.
                entry.label = reply.object["label"] or entry.label
            self._add_reply(entry, "done" if reply.success else failure, reply.message)

    def _add_reply(self, entry: _RequestRecord, state: str, message: str) -> None:
        entry.state, entry.message = state, message
        self._replies = [*self._replies, entry][-_MAX_REPLY_COUNT:]
        self._publish_entries()

    def _publish_entries(self) -> None:
        self._on_change([asdict(entry) for entry in self._replies + self._running])
