"""The default backend of `scene_memory`: an in-process detector, loaded in the background."""

from concurrent.futures import Executor
from pathlib import Path

import numpy as np

from avision_ros.detection import Detector, DetectorSettings
from avision_ros.errors import UserError, format_user_error
from avision_ros.explore import DetectorBackend
from avision_ros.pipelines.detection import apply_detector_settings
from avision_ros.records import Array
from avision_ros.ros.explore.backend import LabelCallback, SceneBackend
from avision_ros.ros.monitored_node import MonitoredNode
from avision_ros.ros.services.library import LibraryServices
from avision_ros.ros.services.server import ServiceServer

_POLL_PERIOD = 0.1  # Seconds.


class LocalBackend(SceneBackend, DetectorBackend):
    """Loads the detector as the first job of `executor`, ahead of the pipeline's jobs.

    The node exits if the store or a network cannot be opened.
    """

    def __init__(self, node: MonitoredNode, store: Path, executor: Executor) -> None:
        SceneBackend.__init__(self, node)
        self._store = store
        self._detector_future = executor.submit(self._load_detector, self._get_settings())

    @property
    def detector(self) -> Detector:  # type: ignore[override]
        """The detector. Blocks until it is loaded."""
        try:
            return self._detector_future.result()
        except Exception as error:
            raise UserError(format_user_error(error) or self._node.log_error(error)) from None

    @property
    def labels(self) -> list[str]:
        return super().labels if self.is_ready else []

    @property
    def top_down_map(self) -> Array | None:
        return super().top_down_map if self.is_ready else None

    def wait_until_ready(self) -> None:
        _ = self.detector

    def offer_library(self, services: ServiceServer, on_change: LabelCallback) -> None:
        def offer_when_loaded() -> None:
            if self._detector_future.done():
                timer.cancel()
                LibraryServices(services, self.detector, on_change=on_change)
                self.configure()
                object_count = len(self.detector.labels)
                self._node.get_logger().info(f"{self._store} holds {object_count} objects.")

        timer = self._node.create_steady_timer(_POLL_PERIOD, offer_when_loaded)

    def configure(self) -> None:
        if self._detector_future.done():
            self.detector.settings = self._get_settings()

    def close(self) -> None:
        if self.is_ready:
            self.detector.close()

    def _load_detector(self, settings: DetectorSettings) -> Detector:
        detector = Detector.open(self._store, settings)
        # The close-up encoder is opened on first use, which would delay the first request.
        detector.segment(np.zeros((32, 32, 3), np.uint8), box=(8, 8, 16, 16))
        self._ready.set()
        return detector

    def _get_settings(self) -> DetectorSettings:
        return apply_detector_settings(self._node.config, self._store)[DetectorSettings]
