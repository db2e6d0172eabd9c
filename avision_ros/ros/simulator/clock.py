"""The simulator's clock. `/clock` is global, so only one node may publish it."""

import time

from rclpy.publisher import Publisher
from rosgraph_msgs.msg import Clock

from avision_ros.ros.messages.conversion import create_header
from avision_ros.ros.monitored_node import MonitoredNode

_DISCOVERY_TIMEOUT = 3.5  # Seconds; Fast DDS announces a participant every 3 s.


class SimulatorClock:
    """Under `use_sim_time`, publishes `/clock` unless another node does. `period` is in ns."""

    def __init__(self, node: MonitoredNode, period: int) -> None:
        self._node, self._period = node, period
        self._is_simulated = node.get_parameter("use_sim_time").value
        self._start_time = time.monotonic()
        self._publisher: Publisher | None = None
        self._stamp = 0

    def advance_time(self) -> int:
        """Return the stamp of the next frame, in nanoseconds."""
        if self._is_simulated and time.monotonic() - self._start_time > _DISCOVERY_TIMEOUT:
            self._elect_clock_source()
        if self._publisher is None:
            self._stamp = self._node.get_time_ns()
        else:
            self._stamp += self._period
            self._publisher.publish(Clock(clock=create_header(self._stamp).stamp))
        return self._stamp

    def _elect_clock_source(self) -> None:
        node = self._node
        own_name = node.get_namespace(), node.get_name()
        sources = node.get_publishers_info_by_topic("/clock")
        # A killed instance of this node stays in the graph until its lease expires.
        other_names = {(source.node_namespace, source.node_name) for source in sources} - {own_name}
        if self._publisher is None and not other_names:
            self._publisher, self._stamp = node.create_output(Clock, "/clock"), node.get_time_ns()
        elif self._publisher and any(
            other < own_name or other[1] != "head_sim" for other in other_names
        ):
            # Among simulators, the first by name keeps publishing.
            node.destroy_publisher(self._publisher)
            self._publisher = None
