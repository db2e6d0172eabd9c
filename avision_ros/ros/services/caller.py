"""Blocking, thread-safe service calls, with timeouts and detection of a lost server."""

import threading
import time
from collections.abc import Callable
from typing import Any

from rcl_interfaces.srv import SetParametersAtomically
from rclpy.executors import Executor
from rclpy.node import Node, NodeNameNonExistentError
from rclpy.parameter import Parameter
from rclpy.task import Future

from avision_ros.errors import UserError
from avision_ros.ros.services.reply import Reply

REQUEST_TIMEOUT = 140.0  # Seconds: the longest teach session, plus training.
NODE_DISCOVERY_TIMEOUT = 3.0  # Seconds for one running node to discover another's service.


class ServiceCaller:
    """Calls services from any thread except the one that spins `node`.

    Parameters
    ----------
    node : rclpy.node.Node
    timeout : float
        Seconds to wait for a service to appear, and for a response beyond a call's `work_timeout`.
    executor : rclpy.executors.Executor, optional
        Spun during each call. Omit it if another thread already spins `node`.
    """

    _UNAVAILABLE_HINT = "check that its node runs"

    def __init__(
        self, node: Node, timeout: float = NODE_DISCOVERY_TIMEOUT, executor: Executor | None = None
    ) -> None:
        self.node, self.timeout, self._executor = node, timeout, executor
        self._clients: dict[str, Any] = {}
        self._client_lock, self._spin_lock = threading.Lock(), threading.Lock()
        self._abort_event = threading.Event()

    def call_service(
        self, service_type: type, name: str, request: Any, work_timeout: float = 0.0
    ) -> Any:
        """Send `request` to the service `name`, which may take `work_timeout` seconds.

        Returns
        -------
        service_type.Response

        Raises
        ------
        UserError
            If the service is unavailable, its server exits, or the call times out.
        """
        client = self._get_client(service_type, name)
        full_name = self.node.resolve_service_name(name)
        deadline = time.monotonic() + self.timeout
        while not client.wait_for_service(0.25):
            if self._abort_event.is_set() or time.monotonic() > deadline:
                raise UserError(f"Nothing offers {full_name}; {self._UNAVAILABLE_HINT}.")
        is_server_lost = create_server_monitor(self.node, client)
        future = client.call_async(request)
        deadline = time.monotonic() + self.timeout + work_timeout
        wait_for_response = self._create_waiter(future)
        while not future.done():
            wait_for_response()
            is_timed_out = self._abort_event.is_set() or time.monotonic() > deadline
            if not future.done() and (is_timed_out or is_server_lost()):
                client.remove_pending_request(future)
                raise UserError(f"{full_name} did not answer; check that its node still runs.")
        return future.result()

    def call_command(self, name: str, work_timeout: float, /, **arguments: Any) -> Reply:
        """Call a service of `ServiceServer.offer_command`; see `call_service`."""
        request = create_command_request(json=True, **arguments)
        response = self.call_service(SetParametersAtomically, name, request, work_timeout)
        return Reply.from_json(response.result.reason)

    def abort_calls(self) -> None:
        """Make every current and later wait raise UserError."""
        self._abort_event.set()

    def _try_command(self, name: str, request: Any, timeout: float) -> None:
        """Send a command, waiting `timeout` seconds for each of discovery and the response."""
        client = self._get_client(SetParametersAtomically, name)
        if client.wait_for_service(timeout):
            future = client.call_async(request)
            deadline, wait_for_response = time.monotonic() + timeout, self._create_waiter(future)
            while not future.done() and time.monotonic() < deadline:
                wait_for_response()

    def _get_client(self, service_type: type, name: str) -> Any:
        with self._client_lock:
            if name not in self._clients:
                self._clients[name] = self.node.create_client(service_type, name)
            return self._clients[name]

    def _create_waiter(self, future: Future) -> Callable[[], object]:
        """Return a function that blocks until `future` is done, for at most 0.5 s."""
        if (executor := self._executor) is None:
            done_event = threading.Event()
            future.add_done_callback(lambda _: done_event.set())
            return lambda: done_event.wait(0.2)

        def spin_executor() -> None:
            if self._spin_lock.acquire(timeout=0.02):  # Its holder completes every thread's future.
                try:
                    executor.spin_until_future_complete(future, 0.5)
                finally:
                    self._spin_lock.release()

        return spin_executor


def create_server_monitor(node: Node, client: Any) -> Callable[[], bool]:
    """Return a function that checks whether the current server of `client` has exited.

    A restarted node offers the service again but has lost the pending request, so instances are
    distinguished by the GID of their `/diagnostics` publisher.
    """

    service, namespace = node.resolve_service_name(client.srv_name), node.get_namespace()

    def get_publishers() -> dict[bytes, str]:
        endpoints = node.get_publishers_info_by_topic("/diagnostics")
        return {
            bytes(p.endpoint_gid): p.node_name for p in endpoints if p.node_namespace == namespace
        }

    def offers_service(name: str) -> bool:
        try:
            return service in dict(node.get_service_names_and_types_by_node(name, namespace))
        except NodeNameNonExistentError:
            return False

    server_gids = {gid for gid, name in get_publishers().items() if offers_service(name)}
    return lambda: (
        not client.service_is_ready()
        or bool(server_gids and server_gids.isdisjoint(get_publishers()))
    )


def create_command_request(**arguments: Any) -> SetParametersAtomically.Request:
    """Return a request with each of `arguments` that is not None as a named parameter."""
    values = {key: value for key, value in arguments.items() if value is not None}
    for key, value in values.items():
        numbers = value if isinstance(value, list) else [value]
        if any(isinstance(number, int) and abs(number) >= 2**63 for number in numbers):
            raise UserError(f"{key} is too large for a ROS message; give a smaller number.")
    parameters = [Parameter(key, value=values[key]).to_parameter_msg() for key in values]
    return SetParametersAtomically.Request(parameters=parameters)
