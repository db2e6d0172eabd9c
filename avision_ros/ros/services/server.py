"""Serves standard service types on worker threads, so that requests do not block frames."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from rcl_interfaces.msg import SetParametersResult
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.parameter import parameter_value_to_python
from rclpy.task import Future
from std_srvs.srv import SetBool, Trigger

from avision_ros.errors import format_user_error
from avision_ros.outcomes import Outcome, Status, get_error_status
from avision_ros.ros.monitored_node import MonitoredNode
from avision_ros.settings import Settings

_MAX_THREAD_COUNT = 64  # Started on demand. Queued requests must leave one for `cancel`.


class ServiceServer:
    """Owns a node's services. A handler's exception becomes a failed response with its reason."""

    def __init__(self, node: MonitoredNode) -> None:
        self._node = node
        self._group = ReentrantCallbackGroup()  # Other callbacks run while a request is pending.
        self._workers = ThreadPoolExecutor(_MAX_THREAD_COUNT, "service")

    def offer_command[Arguments: Settings](
        self, name: str, arguments: type[Arguments], handler: Callable[[Arguments], object]
    ) -> None:
        """Offer a SetParametersAtomically service, whose parameters are named arguments.

        Every command also accepts `request_id`, which is forwarded if `arguments` declares it, and
        `json`, which makes the response's `reason` the JSON of the whole outcome.

        Parameters
        ----------
        name : str
        arguments : Settings subclass
            Validates the arguments.
        handler : callable
            Runs on a worker thread. Returns an `Outcome`, or else a success message.
        """

        async def handle_request(request: Any, _: Any) -> SetParametersAtomically.Response:
            values = {
                item.name: parameter_value_to_python(item.value) for item in request.parameters
            }
            is_json = values.pop("json", False)
            if "request_id" not in arguments.model_fields:
                values.pop("request_id", None)
            outcome = await self.run_request(lambda: handler(arguments.from_values(values)))
            result = SetParametersResult(
                successful=outcome.status is Status.SUCCEEDED,
                reason=json.dumps(outcome.to_dict()) if is_json else outcome.message,
            )
            return SetParametersAtomically.Response(result=result)

        self._node.create_service(
            SetParametersAtomically, name, handle_request, callback_group=self._group
        )

    def offer_trigger(self, name: str, handler: Callable[[], tuple[bool, str]]) -> None:
        """Offer a Trigger. `handler` returns (success, message), and must not block."""

        def handle_request(_request: Any, _response: Any) -> Trigger.Response:
            success, message = handler()
            return Trigger.Response(success=success, message=message)

        self._node.create_service(Trigger, name, handle_request)

    def offer_slow_trigger(self, name: str, handler: Callable[[], str]) -> None:
        """Offer a Trigger. `handler` returns a success message, and may block."""

        async def handle_request(_request: Any, _response: Any) -> Trigger.Response:
            outcome = await self.run_request(handler)
            return Trigger.Response(
                success=outcome.status is Status.SUCCEEDED, message=outcome.message
            )

        self._node.create_service(Trigger, name, handle_request, callback_group=self._group)

    def offer_switch(self, name: str, handler: Callable[[bool], str]) -> None:
        """Offer a SetBool. `handler` returns a success message, and may block."""

        async def handle_request(request: SetBool.Request, _response: Any) -> SetBool.Response:
            outcome = await self.run_request(lambda: handler(request.data))
            is_success = outcome.status is Status.SUCCEEDED
            return SetBool.Response(success=is_success, message=outcome.message)

        self._node.create_service(SetBool, name, handle_request, callback_group=self._group)

    async def run_request(self, handler: Callable[[], object]) -> Outcome:
        """Run `handler` on a worker thread, and return its result or exception as an outcome."""
        try:
            result = await self._run_in_background(handler)
        except Exception as error:
            return Outcome(
                get_error_status(error), format_user_error(error) or self._node.log_error(error)
            )
        return result if isinstance(result, Outcome) else Outcome(Status.SUCCEEDED, str(result))

    def close(self) -> None:
        """Wait for the running handlers, and cancel the queued ones."""
        self._workers.shutdown(cancel_futures=True)

    async def _run_in_background(self, handler: Callable[[], object]) -> object:
        wake_future = Future(executor=self._node.executor)
        # Scheduling this callback wakes the executor.
        wake_future.add_done_callback(lambda _: None)
        worker_future = self._workers.submit(handler)
        worker_future.add_done_callback(lambda _: wake_future.set_result(None))
        await wake_future
        return worker_future.result()
