"""An rclpy node with validated parameters, diagnostics, throttled logging and error recovery."""

import re
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.clock import Clock, ClockType
from rclpy.event_handler import PublisherEventCallbacks
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile
from rclpy.timer import Timer
from std_msgs.msg import Header

from avision_ros.errors import UserError, format_user_error
from avision_ros.io.configuration import Configuration
from avision_ros.records import SECOND
from avision_ros.ros.diagnostics import NodeHealth
from avision_ros.ros.messages.conversion import get_stamp
from avision_ros.ros.node_settings import NodeSettings
from avision_ros.ros.parameters import declare_settings
from avision_ros.ros.qos import OUTPUT_QOS
from avision_ros.settings import Settings
from avision_ros.threads import limit_threads

_LOG_THROTTLE_PERIOD = 30.0  # Seconds between repeats of a log message.
_MAX_CONSECUTIVE_ERROR_COUNT = 50  # A processed input resets the count.


class MonitoredNode(Node):
    """The node interface that the inputs, outputs and services in this package require.

    Parameters
    ----------
    own_settings : NodeSettings subclass
        Its `section` is the node's name.
    stage_settings : sequence of Settings subclasses
        Further settings to declare as ROS parameters.
    **options
        Passed to `rclpy.node.Node`.

    Attributes
    ----------
    config : Configuration
        The current settings, indexed by class.
    health : NodeHealth
        Published on `/diagnostics` every second.
    describe_missing_input : callable
        Returns the likely cause of stale input, or "". An input may replace it.
    """

    def __init__(
        self,
        own_settings: type[NodeSettings],
        stage_settings: Sequence[type[Settings]] = (),
        **options: Any,
    ) -> None:
        super().__init__(own_settings.section, **options)
        self._own_settings = own_settings
        self.config = declare_settings(self, (*stage_settings, own_settings), self._on_settings)
        limit_threads(self.node_settings.threads)
        self.health = NodeHealth(time.monotonic())
        self.describe_missing_input: Callable[[], str] = lambda: ""
        self._log_times: dict[str, float] = {}
        self._consecutive_error_count = 0
        self._steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        self._diagnostics_publisher = self.create_output(DiagnosticArray, "/diagnostics")
        self.create_steady_timer(1.0, self._publish_diagnostics)

    @property
    def node_settings(self) -> NodeSettings:
        """The current values of `own_settings`."""
        return self.config[self._own_settings]

    def configure(self) -> None:
        """Apply `config` after a parameter change. Raise UserError to reject the change."""

    def close(self) -> None:
        """Release devices and files. Called once, while the node can still publish."""

    def get_time_ns(self) -> int:
        """Return the ROS time in nanoseconds."""
        return self.get_clock().now().nanoseconds

    def create_steady_timer(self, period: float, callback: Callable[[], None]) -> Timer:
        """Call `callback` every `period` seconds, even while simulated time is paused."""
        return self.create_timer(period, callback, clock=self._steady_clock)

    def create_output(
        self, message_type: type, topic: str, qos: QoSProfile = OUTPUT_QOS
    ) -> Publisher:
        """Create a publisher without rclpy's default QoS event handlers.

        The executor would poll them on every message, and the subscriber also reports a mismatch.
        """
        event_callbacks = PublisherEventCallbacks(use_default_callbacks=False)
        return self.create_publisher(message_type, topic, qos, event_callbacks=event_callbacks)

    def log_warning(self, text: str) -> None:
        """Log `text`, throttled. Texts that differ only in their digits count as repeats."""
        if self._should_log(re.sub(r"\d+", "", text)):
            self.get_logger().warning(text)

    def log_error(self, error: Exception) -> str:
        """Log an unexpected exception with its traceback, and return a one-line summary."""
        self.health.error_count += 1
        if self._should_log("".join(traceback.format_tb(error.__traceback__))):
            self.get_logger().error("".join(traceback.format_exception(error)))
        cause = f"{type(error).__name__}: {str(error).strip()}".splitlines()[0]
        summary = f"Internal error in {self.get_name()} ({cause}); see its log."
        return format_user_error(error) or summary

    @contextmanager
    def catch_errors(self) -> Iterator[None]:
        """Log an unexpected exception, and count its message as dropped.

        A UserError propagates, as does an exception that reaches the consecutive error limit.
        """
        try:
            yield
        except UserError:
            raise
        except Exception as error:
            self._consecutive_error_count += 1
            if self._consecutive_error_count >= _MAX_CONSECUTIVE_ERROR_COUNT:
                raise
            self.health.record_drop(self.log_error(error))

    @contextmanager
    def processing(self, header: Header) -> Iterator[None]:
        """Record one input and its latency or, on a UserError, drop it with a warning."""
        try:
            yield
        except UserError as error:
            self.health.record_drop(str(error))
            self.log_warning(f"Skipped a frame: {error}")
        else:
            self._consecutive_error_count = 0
            stamp = get_stamp(header)
            latency = (self.get_time_ns() - stamp) / SECOND if stamp else None
            self.health.record_input(time.monotonic(), latency)

    def _should_log(self, key: str) -> bool:
        now = time.monotonic()
        recent = {
            logged_key: log_time
            for logged_key, log_time in self._log_times.items()
            if now - log_time < _LOG_THROTTLE_PERIOD
        }
        self._log_times = {key: now} | recent
        return key not in recent

    def _on_settings(self, config: Configuration) -> None:
        self.config = config
        self.configure()

    def _publish_diagnostics(self) -> None:
        status = self.health.create_status(
            self.get_fully_qualified_name(), time.monotonic(), self.describe_missing_input()
        )
        header = Header(stamp=self.get_clock().now().to_msg())
        self._diagnostics_publisher.publish(DiagnosticArray(header=header, status=[status]))
