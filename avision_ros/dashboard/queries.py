"""Runs queries: short calls whose reply is sent only to the requesting page."""

import threading
from collections.abc import Callable, Container, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Annotated, Any

from pydantic import Field

from avision_ros.dashboard.requests import Id, Label
from avision_ros.errors import UserError
from avision_ros.settings import Settings, format_unknown_name

SELECTION_TIMEOUT = 30.0  # Seconds for which a disconnected page keeps its target pinned.
_MAX_PENDING_COUNT = 64

_Points = Annotated[tuple[tuple[float, float], ...], Field(max_length=32)]


class _SelectArguments(Settings):
    points: _Points = ()
    background_points: _Points = ()
    box: tuple[Id, Id, Id, Id] | None = None
    stamp: Id | None = None  # Sent as text, since it exceeds JavaScript's safe integers.
    region: Id | None = None


class _DeselectArguments(Settings):
    region: Id


class _ViewsArguments(Settings):
    label: Label


class _CancelArguments(Settings):
    request_id: str = Field(min_length=1)


class QueryDispatcher:
    """Answers queries on worker threads, and records each page's target.

    Parameters
    ----------
    client : nodes.client.Client
    create_pairing_links : callable
        Returns the reply to `pair`.
    """

    def __init__(self, client: Any, create_pairing_links: Callable[[], dict[str, Any]]) -> None:
        self._client = client
        self._executors = {
            name: ThreadPoolExecutor(1, name) for name in ("select", "views", "stop")
        }
        self._actions: dict[str, tuple[type[Settings], str, Callable[..., dict[str, Any]]]] = {
            "select": (_SelectArguments, "select", self._select_object),
            "deselect": (_DeselectArguments, "select", self._deselect_object),
            "detach": (Settings, "select", self._detach_target),
            "views": (_ViewsArguments, "views", lambda _, label: {"views": client.views(label)}),
            "pair": (Settings, "views", lambda _: create_pairing_links()),
            "cancel": (_CancelArguments, "stop", self._cancel_request),
        }
        self._capacity = threading.Semaphore(_MAX_PENDING_COUNT)
        self._targets: dict[str, int] = {}  # By page id; only the "select" worker changes it.
        self._absence_times: dict[str, float] = {}

    def submit(self, page_id: str, query: Mapping[str, Any]) -> Future[dict[str, Any]]:
        """Start {"action": name, **arguments}, and return the future of its JSON reply.

        Raises
        ------
        UserError
            If the query is invalid, or too many are pending.
        """
        fields = dict(query)
        if (name := str(fields.pop("action", ""))) not in self._actions:
            raise UserError(format_unknown_name("action", name, self._actions))
        settings_class, executor, method = self._actions[name]
        arguments = settings_class.from_values(fields).model_dump()
        if not self._capacity.acquire(blocking=False):
            raise UserError(f"{_MAX_PENDING_COUNT} queries are pending; try again.")
        future = self._executors[executor].submit(method, page_id, **arguments)
        future.add_done_callback(lambda _: self._capacity.release())
        return future

    def release_abandoned_targets(self, page_ids: Container[str], now: float) -> None:
        """Unpin the target of each page that has not been in `page_ids` for SELECTION_TIMEOUT."""
        absent = {page: id_ for page, id_ in self._targets.copy().items() if page not in page_ids}
        self._absence_times = {page: self._absence_times.get(page, now) for page in absent}
        for page_id, region in absent.items():
            if now - self._absence_times[page_id] >= SELECTION_TIMEOUT:
                del self._absence_times[page_id]
                self._executors["select"].submit(self._deselect_object, page_id, region)

    def close(self) -> None:
        """Drop the queries that have not started, and wait for the others."""
        for executor in self._executors.values():
            executor.shutdown(cancel_futures=True)

    def _select_object(self, page_id: str, **arguments: Any) -> dict[str, Any]:
        reply = self._client.select(**arguments)
        if not reply.success:
            raise UserError(reply.message)
        previous, region = self._targets.get(page_id), reply.object["id"]
        if previous not in (None, region):
            self._deselect_object(page_id, previous)
        self._targets[page_id] = region
        return {"object": reply.object}

    def _deselect_object(self, page_id: str, region: int) -> dict[str, Any]:
        """An object stays pinned while it is the target of another page."""
        if self._targets.get(page_id) == region:
            del self._targets[page_id]
        if region not in self._targets.values():
            self._client.deselect(region)
        return {}

    def _detach_target(self, page_id: str) -> dict[str, Any]:
        """The page has passed its target to a request, which now keeps it pinned."""
        self._targets.pop(page_id, None)
        return {}

    def _cancel_request(self, _page_id: str, request_id: str) -> dict[str, Any]:
        reply = self._client.cancel(request_id)
        if not reply.success:
            raise UserError(reply.message)
        return {}
