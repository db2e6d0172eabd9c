"""Publishes the frames that a browser uploads to the dashboard on the camera topics."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from avision_ros.dashboard.camera_frames import compute_horizontal_angle, decode_frame
from avision_ros.dashboard.settings import DashboardSettings
from avision_ros.errors import UserError
from avision_ros.io.calibration import read_calibration
from avision_ros.records import Frame
from avision_ros.ros.messages.conversion import create_header
from avision_ros.ros.monitored_node import MonitoredNode
from avision_ros.ros.node_settings import CameraNodeSettings, DashboardNodeSettings
from avision_ros.ros.topics.images import ImageOutput, resolve_calibration


class BrowserCamera:
    """Publishes `image`, `image/compressed` and `camera_info` from a worker thread."""

    def __init__(self, node: MonitoredNode) -> None:
        path = node.config[DashboardNodeSettings].calibration
        self._node, self._calibration = node, read_calibration(path) if path else None
        self._frame_id = CameraNodeSettings().frame_id
        self._output = ImageOutput(node)
        self._executor = ThreadPoolExecutor(1, "browser_camera")

    def submit_frame(self, jpeg: bytes) -> Future[dict[str, Any]]:
        """Publish `jpeg`, stamped on arrival. The future raises UserError if it is invalid."""
        return self._executor.submit(self._publish_frame, jpeg, self._node.get_time_ns())

    def close(self) -> None:
        """Wait for the frame that is being published."""
        self._executor.shutdown(cancel_futures=True)

    def _publish_frame(self, jpeg: bytes, stamp: int) -> dict[str, Any]:
        settings = self._node.config[DashboardNodeSettings]
        try:
            image = decode_frame(jpeg, self._node.config[DashboardSettings].camera_size)
            angle = compute_horizontal_angle(image.shape[1], image.shape[0], settings.field_of_view)
            frame, settings = Frame(image, stamp, "browser"), settings.changed(field_of_view=angle)
            calibration = resolve_calibration(self._node, self._calibration, frame, settings)
        except UserError as error:
            self._node.log_warning(f"Skipped a frame: {error}")
            raise
        self._output.publish(create_header(stamp, self._frame_id), image, calibration)
        return {}
