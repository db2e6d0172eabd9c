"""Samples a running pipeline's processes, its nodes' latencies and the size of its scene."""

import time
from collections.abc import Collection
from contextlib import suppress

import psutil
from diagnostic_msgs.msg import DiagnosticArray

from avision_ros.experiments.drift import FILES, LATENCY, MEMORY, SCENE, THREADS, Metric
from avision_ros.nodes.base import StageNode
from avision_ros.ros.node_settings import NodeSettings
from avision_ros.ros.qos import QUEUED_QOS
from avision_ros.tools.demo.scripted_user import ScriptedUserNode

_SAMPLE_PERIOD = 2.0


class ProcessMetricsSettings(NodeSettings):
    section = "process_metrics"


class ProcessMetricsNode(StageNode):
    """Each node in `names` must run in a child process, which has that name as an argument."""

    OWN_SETTINGS = ProcessMetricsSettings

    def __init__(self, names: Collection[str], user: ScriptedUserNode) -> None:
        super().__init__()
        self._user, self._start_time = user, time.monotonic()
        children = psutil.Process().children()
        self._processes = {name: next(c for c in children if name in c.cmdline()) for name in names}
        self.readings: dict[Metric, dict[str, list[tuple[float, float]]]] = {
            measure: {name: [] for name in names} for measure in (MEMORY, LATENCY, THREADS, FILES)
        }
        self.failed_nodes: set[str] = set()  # Nodes that have logged an unexpected error.
        self.readings[SCENE] = {"present": [], "listed": []}
        self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, QUEUED_QOS)
        self.create_steady_timer(_SAMPLE_PERIOD, self._sample_metrics)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start_time

    def _sample_metrics(self) -> None:
        self.health.record_input(time.monotonic())
        for name, process in self._processes.items():
            # The runner reports a process that has exited.
            with suppress(psutil.Error), process.oneshot():
                self._add_reading(MEMORY, name, process.memory_info().rss / 1e6)
                self._add_reading(THREADS, name, process.num_threads())
                self._add_reading(FILES, name, process.num_fds())
        self._add_reading(SCENE, "present", len(self._user.entries))
        self._add_reading(SCENE, "listed", len(self._user.scene["objects"]))

    def _on_diagnostics(self, array: DiagnosticArray) -> None:
        for status in array.status:
            name, values = status.name.lstrip("/"), {v.key: v.value for v in status.values}
            if values.get("errors", "0") != "0":
                self.failed_nodes.add(name)
            if name in self.readings[LATENCY] and values["latency_ms"]:
                self._add_reading(LATENCY, name, float(values["latency_ms"]))

    def _add_reading(self, measure: Metric, subject: str, value: float) -> None:
        self.readings[measure][subject].append((self.seconds, value))
