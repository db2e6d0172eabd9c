"""Runs each node on its own executor thread, and shuts the nodes down in reverse order."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import rclpy
from rclpy.executors import SingleThreadedExecutor

from avision_ros.errors import UserError
from avision_ros.ros.context import start_ros
from avision_ros.ros.monitored_node import MonitoredNode
from avision_ros.threads import share_cores


class ExecutorGroup:
    """Owns running nodes, each with a single-threaded executor on its own thread."""

    def __init__(self) -> None:
        self._stopping = threading.Event()
        self._entries: list[tuple[MonitoredNode, SingleThreadedExecutor, threading.Thread]] = []
        self._failure: BaseException | None = None

    def add_node(self, node: MonitoredNode) -> None:
        """Start spinning `node`. It is destroyed by `stop_nodes`."""
        executor = SingleThreadedExecutor(context=node.context)
        executor.add_node(node)
        thread = threading.Thread(
            target=self._spin_node, args=(node, executor), name=node.get_name()
        )
        self._entries.append((node, executor, thread))
        thread.start()

    def wait(self, timeout: float | None = None) -> None:
        """Block for `timeout` seconds or until the group stops; raise a failed node's error."""
        if self._stopping.wait(timeout) and self._failure:
            raise self._failure

    def wait_until(self, condition: Callable[[], object], timeout: float, description: str) -> None:
        """Poll `condition` until it is true; raise UserError after `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while not condition():
            if time.monotonic() > deadline:
                raise UserError(
                    f"Timed out after {timeout:g} s waiting for {description}; run `avision "
                    "doctor`."
                )
            self.wait(0.02)

    def report_failure(self, error: BaseException) -> None:
        """Stop the executors, and make `wait` raise the first reported error."""
        self._failure = self._failure or error
        self._stopping.set()

    def stop_nodes(self) -> None:
        """Close and destroy the nodes in reverse order, even if one of them raises."""
        self._stopping.set()
        with ExitStack() as stack:
            for entry in self._entries:
                stack.callback(_stop_node, *entry)

    def _spin_node(self, node: MonitoredNode, executor: SingleThreadedExecutor) -> None:
        try:
            while not self._stopping.is_set():
                with node.catch_errors():
                    executor.spin_once()
        except BaseException as error:
            self.report_failure(error)


def _stop_node(
    node: MonitoredNode, executor: SingleThreadedExecutor, thread: threading.Thread
) -> None:
    executor.wake()
    if thread.is_alive():  # Ctrl-C may have preceded its start.
        thread.join()
    node.close()
    executor.shutdown()
    node.destroy_node()
    if node.context is not rclpy.get_default_context():
        node.context.try_shutdown()


@contextmanager
def open_ros_session(arguments: list[str] | None = None) -> Iterator[ExecutorGroup]:
    """Initialise ROS for a `with` block on the main thread. SIGHUP is handled as SIGINT."""
    share_cores()
    start_ros(arguments or [])
    executors = ExecutorGroup()
    signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    previous_handlers = [signal.getsignal(signal_number) for signal_number in signals]
    if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # nohup sets SIG_IGN, which is kept.
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        yield executors
    finally:
        for (
            signal_number
        ) in signals:  # The terminal and `ros2 launch` each send a SIGINT, in quick succession.
            signal.signal(signal_number, signal.SIG_IGN)
        executors.stop_nodes()
        rclpy.shutdown()
        for signal_number, handler in zip(signals, previous_handlers, strict=True):
            signal.signal(signal_number, handler)
