"""The `pause` service of `scene_memory`."""

import threading
import time

from std_msgs.msg import Bool

from avision_ros.explore import ExplorePipeline
from avision_ros.ros.monitored_node import MonitoredNode
from avision_ros.ros.qos import LATCHED_QOS
from avision_ros.ros.services.server import ServiceServer
from avision_ros.ros.topics.pause_listener import PAUSED_TOPIC

_RESUME_TIMEOUT = 8.0  # Seconds.
_POLL_PERIOD = 0.02


class PauseService:
    """Pauses the pipeline, and publishes the pause state to the other nodes.

    A resume is answered only once frames arrive and the head is ready, or after a timeout, so
    that the next request does not fail.
    """

    def __init__(
        self, node: MonitoredNode, services: ServiceServer, pipeline: ExplorePipeline
    ) -> None:
        self._pipeline, self._lock = pipeline, threading.Lock()
        self._was_head_ready = self._is_closed = False
        self._publisher = node.create_output(Bool, PAUSED_TOPIC, LATCHED_QOS)
        self._publisher.publish(Bool(data=False))
        services.offer_switch("pause", self._set_paused)

    def close(self) -> None:
        """Pause the pipeline permanently, without publishing the state."""
        with self._lock:
            self._pipeline.paused = self._is_closed = True

    def _set_paused(self, is_paused: bool) -> str:
        pipeline = self._pipeline
        with self._lock:
            if self._is_closed or is_paused == pipeline.paused:
                return "Already paused." if pipeline.paused else "Not paused."
            if is_paused:
                self._was_head_ready = pipeline.can_command_head
            last_view, pipeline.paused = pipeline.view, is_paused
            self._publisher.publish(Bool(data=is_paused))
        deadline = time.monotonic() + _RESUME_TIMEOUT
        while not pipeline.paused:
            has_frames = pipeline.view is not last_view
            if has_frames and (pipeline.can_command_head or not self._was_head_ready):
                return "Resumed."
            if time.monotonic() > deadline:
                return (
                    f"Resumed, but {'the head is not ready' if has_frames else 'no frames arrive'}."
                )
            time.sleep(_POLL_PERIOD)
        return "Paused."
