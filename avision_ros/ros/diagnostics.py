"""A node's rate, latency, drop count and input staleness, for `/diagnostics`."""

import math
from statistics import median

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

STALE_TIMEOUT = 2.0


class NodeHealth:
    """Accumulates a node's statistics. `now` is always in seconds on the steady clock.

    Attributes
    ----------
    processed_count, dropped_count : int
        Inputs since the node started.
    error_count : int
        Unexpected exceptions since the node started.
    problem : str
        Why the node cannot currently work; empty if it can.
    clock_offset : int or None
        Nanoseconds from an image's stamp to its estimated capture time.
    """

    def __init__(self, now: float) -> None:
        self.processed_count = 0
        self.dropped_count = 0
        self.problem = ""
        self.error_count = 0
        self.clock_offset: int | None = None
        self._skip_reason = ""  # Empty unless the latest input was dropped.
        self._latencies: list[float] = []
        self._last_input_time = self._last_status_time = now
        self._reported_count = 0
        self._expected_since = -math.inf

    def record_input(self, now: float, latency: float | None = None) -> None:
        """Count a processed input; `latency` is the seconds since its stamp."""
        self.processed_count += 1
        self._last_input_time, self._skip_reason = now, ""
        if latency is not None:
            self._latencies.append(latency)

    def record_drop(self, reason: str) -> None:
        """Count an input that was dropped for `reason`."""
        self.dropped_count += 1
        self._skip_reason = reason

    def set_idle(self) -> None:
        """Stop reporting missing input as a fault, until `expect_input` is called."""
        self._expected_since = math.inf

    def expect_input(self, now: float) -> None:
        """Report missing input as a fault, starting `STALE_TIMEOUT` seconds after `now`."""
        self._expected_since = min(self._expected_since, now)

    def is_stale(self, now: float) -> bool:
        """Return whether no input was processed in the last `STALE_TIMEOUT` seconds."""
        return now - self._last_input_time > STALE_TIMEOUT

    def create_status(
        self, name: str, now: float, missing_input_reason: str = ""
    ) -> DiagnosticStatus:
        """Return the status since the previous call, and reset the rate and latency statistics."""
        rate = (self.processed_count - self._reported_count) / max(
            now - self._last_status_time, 1e-6
        )
        is_stale = self.is_stale(now) and now - self._expected_since > STALE_TIMEOUT
        values = {
            "rate_hz": f"{rate:.1f}",
            "latency_ms": f"{1000 * median(self._latencies):.1f}" if self._latencies else "",
            "processed": str(self.processed_count),
            "dropped": str(self.dropped_count),
            "errors": str(self.error_count),
            "stale": str(is_stale).lower(),
        }
        if self.clock_offset is not None:
            values["clock_offset_ms"] = f"{self.clock_offset / 1e6:.0f}"
        self._latencies, self._last_status_time, self._reported_count = (
            [],
            now,
            self.processed_count,
        )
        no_input_message = f"no input for {now - self._last_input_time:.0f} s"
        if missing_input_reason:
            no_input_message += f": {missing_input_reason}"
        problem = self.problem or ((self._skip_reason or no_input_message) if is_stale else "")
        return DiagnosticStatus(
            level=DiagnosticStatus.WARN if problem else DiagnosticStatus.OK,
            name=name,
            message=problem or "running",
            hardware_id="avision_ros",
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
