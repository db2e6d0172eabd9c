"""The `camera` node: publishes any frame source on the camera topics."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from avision_ros.errors import UserError
from avision_ros.io.calibration import read_calibration
from avision_ros.io.playback import schedule_frames
from avision_ros.io.sources import CaptureSettings, Source, open_source
from avision_ros.nodes.base import StageNode
from avision_ros.records import Frame
from avision_ros.ros.messages.conversion import create_header
from avision_ros.ros.node_settings import CameraNodeSettings
from avision_ros.ros.topics.depth_output import DepthOutput
from avision_ros.ros.topics.images import ImageOutput, resolve_calibration
from avision_ros.ros.topics.pause_listener import PauseListener
from avision_ros.ros.topics.robot_playback import RobotPlayback

_RECONNECT_PERIOD = 1.0


class CameraNode(StageNode):
    """Publishes a camera, stream, image, directory, video or bag, stamped with the current time.

    A disconnected camera or stream is reopened every second. Recordings play at their original
    speed, or at `rate`, and are scaled to `width` and `height`.

    - Publishes: `image`, `image/compressed`, `camera_info`. From a bag that has them, also
      `depth/image_raw` and, unless a live robot publishes them, `joint_states`,
      `robot_description`, `odom`, `/tf` and `/tf_static`.
    """

    OWN_SETTINGS = CameraNodeSettings
    STAGE_SETTINGS = (CaptureSettings,)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        path = self.config[CameraNodeSettings].calibration
        calibration = read_calibration(path) if path else None
        self._source = self._open_source()
        self._calibration = calibration or self._source.calibration
        self._output = ImageOutput(self)
        self._depth_output = DepthOutput(self) if self._source.depth_topic else None
        self._robot_playback = RobotPlayback(self, self._source.robot_description)
        self._pause_listener = PauseListener(self)
        self._closing = threading.Event()
        self._playback_executor = ThreadPoolExecutor(1, "camera")  # Reading a device blocks.
        self._playback_future = self._playback_executor.submit(self._run_playback)
        self.create_steady_timer(0.2, self._raise_if_failed)

    def close(self) -> None:
        self._closing.set()
        self._source.close()
        self._playback_executor.shutdown()

    def _open_source(self) -> Source:
        settings = self.config[CameraNodeSettings]
        source = open_source(settings.source, settings.topic or None, self.config[CaptureSettings])
        source.enable_geometry(settings.depth_topic, settings.odometry_topic)
        return source

    def _run_playback(self) -> None:
        while not self._closing.is_set():
            try:
                self._play_source()
            except UserError as error:
                if not self._source.is_live:
                    raise
                self._reconnect_source(str(error))
            else:
                if not self.config[CameraNodeSettings].loop:
                    return

    def _play_source(self) -> None:
        photo_seconds = self.config[CameraNodeSettings].photo_seconds
        due_time = time.monotonic()
        for delay, frame in schedule_frames(
            self._source, self.config[CaptureSettings], photo_seconds
        ):
            # Avoids a burst of frames after a stall.
            due_time = max(due_time + delay, time.monotonic())
            if self._closing.wait(due_time - time.monotonic()):
                return
            while (
                self._pause_listener.is_paused and not self._source.is_live
            ):  # A device must be drained.
                if self._closing.wait(0.2):
                    return
            if not self._pause_listener.is_paused:
                self._publish_frame(frame)

    def _reconnect_source(self, reason: str) -> None:
        self._source.close()
        self.health.problem = reason
        while not self._closing.wait(_RECONNECT_PERIOD):
            self.log_warning(f"{reason} Trying again.")
            try:
                self._source = self._open_source()
            except UserError:
                continue
            self.health.problem = ""
            return

    def _publish_frame(self, frame: Frame) -> None:
        settings = self.config[CameraNodeSettings]
        age = max(0, time.time_ns() - frame.stamp) if self._source.is_live else 0
        stamp = max(0, self.get_time_ns() - age)
        calibration = resolve_calibration(self, self._calibration, frame, settings)
        is_posed = self._robot_playback.publish_state(frame, calibration, stamp)
        header = create_header(stamp, (is_posed and frame.frame_id) or settings.frame_id)
        with self.processing(header):
            if self._depth_output and (depth := frame.depth) is not None:
                self._depth_output.publish(header, lambda: depth)
            self._output.publish(header, frame.image, calibration)

    def _raise_if_failed(self) -> None:
        if self._playback_future.done():
            self._playback_future.result()
