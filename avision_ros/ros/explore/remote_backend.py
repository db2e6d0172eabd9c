"""The `paper` backend of `scene_memory`: the `retina`, `features` and `recogniser` nodes."""

import json
import math
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from sensor_msgs.msg import PointCloud2
from std_srvs.srv import Trigger

from avision_ros.errors import UserError
from avision_ros.explore import ExploreSettings, TeachSession
from avision_ros.outcomes import RequestError, Status
from avision_ros.recognition.labels import validate_label
from avision_ros.recognition.teach_result import TeachResult
from avision_ros.records import Array, Box, Detection, Frame
from avision_ros.ros.explore.backend import LabelCallback, SceneBackend
from avision_ros.ros.messages.conversion import get_stamp
from avision_ros.ros.messages.point_clouds import read_classifications
from avision_ros.ros.monitored_node import MonitoredNode
from avision_ros.ros.qos import QUEUED_QOS
from avision_ros.ros.services.caller import REQUEST_TIMEOUT, ServiceCaller
from avision_ros.ros.services.reply import Reply
from avision_ros.ros.services.requests import (
    EmptyRequest,
    LabelRequest,
    RemoveViewRequest,
    RenameRequest,
    UndoRequest,
)
from avision_ros.ros.services.server import ServiceServer
from avision_ros.settings import Settings

_LABEL_PERIOD = 1.0  # Seconds between polls, which notice a restart or a direct change.
_READY_TIMEOUT = 60.0  # Seconds for the three nodes to load.
_REQUEST_SUBSCRIBER_COUNT = 2  # `retina` and `features`.
_CLASSIFICATION_TIMEOUT, _MAX_ATTEMPT_COUNT = (
    1.0,
    4,
)  # Seconds per attempt. `looks` is best-effort, so a request may be lost.


class RemoteBackend(SceneBackend):
    """Publishes requests on `looks`, and matches `recogniser/answers` by object id and stamp."""

    needs_request_topic = True

    def __init__(self, node: MonitoredNode) -> None:
        super().__init__(node)
        self._client = ServiceCaller(node)
        self._labels: list[str] = []
        self._labels_lock = threading.Lock()
        self._result_queue: SimpleQueue[tuple[int, dict[int, Detection]]] | None = None
        self._session_executor = ThreadPoolExecutor(1, "session")  # Keeps its calls in order.
        node.create_subscription(PointCloud2, "recogniser/answers", self._on_results, QUEUED_QOS)
        self._poller = threading.Thread(target=self._poll_labels, name="labels", daemon=True)
        self._poller.start()

    @property
    def labels(self) -> list[str]:
        return self._labels

    def verify(self, frame: Frame, object_id: int, box: Box) -> Detection:
        """Classify `box` in `frame`. Raises RequestError if every attempt times out."""
        result_queue = self._result_queue = SimpleQueue()
        try:
            for _ in range(_MAX_ATTEMPT_COUNT):
                if self._closing.is_set():
                    break
                self.publish_request(frame, object_id, box)
                deadline = time.monotonic() + _CLASSIFICATION_TIMEOUT
                with suppress(Empty):
                    while True:
                        stamp, by_id = result_queue.get(timeout=max(deadline - time.monotonic(), 0))
                        if stamp == frame.stamp and object_id in by_id:
                            return replace(by_id[object_id], box=box)
        finally:
            self._result_queue = None
        raise RequestError(
            Status.FAILED,
            f"No result for object {object_id} received on recogniser/answers; check that "
            "`retina`, `features` and `recogniser` are running.",
        )

    def start_session(self, label: str, seconds: float, view_count: int) -> TeachSession:
        period = 1 / self._node.config[ExploreSettings].look_rate
        arguments = {"label": label, "seconds": seconds, "views": view_count}
        return _RemoteSession(self, self._session_executor, period, arguments)

    def correct(
        self, label: str, frame: Frame, object_id: int, box: Box, sessions: Sequence[int]
    ) -> TeachResult:
        return _read_teach_result(
            self._relabel_region("correct", label, frame, object_id, box, sessions)
        )

    def reject(
        self, label: str, frame: Frame, object_id: int, box: Box, sessions: Sequence[int]
    ) -> str:
        return self._relabel_region("reject", label, frame, object_id, box, sessions).message

    def call_recogniser(self, name: str, **arguments: Any) -> Reply:
        """Call `recogniser/<name>` and refresh `labels`. Raises RequestError if it fails."""
        reply = self._client.call_command(f"recogniser/{name}", REQUEST_TIMEOUT, **arguments)
        if not reply:
            raise RequestError(reply.status, reply.message)
        self._refresh_labels()
        return reply

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + _READY_TIMEOUT
        while not self._ready.wait(0.2):
            if self._closing.is_set() or time.monotonic() > deadline:
                raise RequestError(
                    Status.FAILED,
                    "`retina`, `features` and `recogniser` must all run; check their logs.",
                )

    def offer_library(self, services: ServiceServer, on_change: LabelCallback) -> None:
        def forward_command(name: str, arguments: Settings) -> str:
            self.wait_until_ready()
            values = arguments.model_dump()
            message = self.call_recogniser(name, **values).message
            if name == "rename":
                on_change({validate_label(values["label"]): validate_label(values["new_label"])})
            elif name not in ("views", "purge"):
                on_change({})
            return message

        def forward_query(name: str) -> str:
            self.wait_until_ready()
            return self._call_trigger(name)

        commands: dict[str, type[Settings]] = {
            "forget": LabelRequest,
            "rename": RenameRequest,
            "views": LabelRequest,
        }
        commands |= {"remove_view": RemoveViewRequest, "undo": UndoRequest, "purge": EmptyRequest}
        for name, arguments in commands.items():
            services.offer_command(name, arguments, partial(forward_command, name))
        for name in ("list", "history"):
            services.offer_slow_trigger(name, partial(forward_query, name))

    def stop_waiting(self) -> None:
        super().stop_waiting()
        self._client.abort_calls()

    def close(self) -> None:
        self._session_executor.shutdown(cancel_futures=True)
        self._poller.join()

    def _relabel_region(
        self, kind: str, label: str, frame: Frame, object_id: int, box: Box, sessions: Sequence[int]
    ) -> Reply:
        self.verify(frame, object_id, box)  # The recogniser keeps its last request.
        return self.call_recogniser(
            f"{kind}_look", label=label, region=object_id, sessions=list(sessions) or None
        )

    def _on_results(self, cloud: PointCloud2) -> None:
        try:
            if result_queue := self._result_queue:
                result_queue.put((get_stamp(cloud.header), read_classifications(cloud)))
        except UserError as error:
            self._node.log_warning(f"Skipped a message on recogniser/answers: {error}")

    def _call_trigger(self, name: str) -> str:
        return self._client.call_service(Trigger, f"recogniser/{name}", Trigger.Request()).message

    def _refresh_labels(self) -> None:
        with self._labels_lock:  # An older list must not replace a newer one.
            self._labels = json.loads(self._call_trigger("list"))
        if self._request_publisher.get_subscription_count() >= _REQUEST_SUBSCRIBER_COUNT:
            self._ready.set()

    def _poll_labels(self) -> None:
        while not self._closing.wait(_LABEL_PERIOD):
            with suppress(UserError):  # `wait_until_ready` and `verify` report a missing node.
                self._refresh_labels()


class _RemoteSession:
    """A `TeachSession` that sends the recogniser one view on `looks` every `period` seconds."""

    def __init__(
        self,
        backend: RemoteBackend,
        executor: ThreadPoolExecutor,
        period: float,
        arguments: dict[str, Any],
    ) -> None:
        self._backend, self._executor, self._period = backend, executor, period
        self._start_future = executor.submit(backend.call_recogniser, "start_session", **arguments)
        self._last_request: tuple[Frame, int, Box] | None = None
        self._request_time = -math.inf

    def add_view(self, frame: Frame, object_id: int, box: Box, _mask: Array | None, /) -> None:
        self._last_request = frame, object_id, box
        if time.monotonic() - self._request_time >= self._period:
            self._request_time = time.monotonic()
            self._backend.publish_request(frame, object_id, box)

    def finish(self) -> TeachResult:
        self._start_future.result()
        if self._last_request:
            with suppress(UserError):  # The earlier views may suffice.
                # Blocks until the earlier views are processed.
                self._backend.verify(*self._last_request)
        return _read_teach_result(self._backend.call_recogniser("finish_session"))

    def cancel(self) -> None:
        self._executor.submit(self._backend.call_recogniser, "cancel_session")


def _read_teach_result(reply: Reply) -> TeachResult:
    fields: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value
        for key, value in reply.details.items()
    }
    return TeachResult(**fields)
