"""Teaches the detector one tracked object from a stream of frames."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np

from avision_ros.detection import Detector, create_sample
from avision_ros.errors import UserError
from avision_ros.io.stamps import StreamClock
from avision_ros.recognition.crops import extract_crop
from avision_ros.recognition.labels import validate_label
from avision_ros.recognition.samples import Sample, select_sharp_samples
from avision_ros.recognition.settings import DEFAULT_RELATIVE_SHARPNESS
from avision_ros.recognition.teach_result import TeachResult
from avision_ros.records import SECOND, Array, Box, Frame

_DIMMED_GAIN = 0.5
_MAX_FRAME_INTERVAL = SECOND // 4  # A longer one is a gap in the stream.
_MIN_VIEW_PERIOD = SECOND // 2  # About the time that encoding one view takes.


class DetectorSession:
    """Collects distinct views over `seconds`, and encodes them in the background.

    A dimmed copy of the first view is added, since a session shows only one illumination.
    `add_view` and `finish` may run on different threads.
    """

    def __init__(self, detector: Detector, label: str, seconds: float) -> None:
        self._detector, self._label = detector, validate_label(label)
        self._period = max(seconds * SECOND / detector.settings.max_views, _MIN_VIEW_PERIOD)
        self._clock = StreamClock()
        self._elapsed = 0
        self._next_time = 0.0
        self._duplicate_count = 0
        self._views: dict[Sample, Future[Sample]] = {}
        self._dimmed_view: Future[Sample] | None = None
        self._worker = ThreadPoolExecutor(1, "teach")
        self._lock = threading.Lock()

    def add_view(self, frame: Frame, _object_id: int, box: Box, mask: Array | None, /) -> None:
        """Offer the object at `box`, with its `mask` if a user drew one. This runs no network."""
        with self._lock:
            previous_time = self._clock.time
            if self._clock.advance_to(frame.stamp):
                self._elapsed += min(self._clock.time - previous_time, _MAX_FRAME_INTERVAL)
            if self._elapsed < self._next_time:
                return
            self._next_time = self._elapsed + self._period
            sample = create_sample(frame.image, box)
            if mask is not None:
                crop = extract_crop(mask * np.uint8(255), box)
                sample = replace(sample, mask=cv2.imencode(".png", crop)[1].tobytes())
            if self._detector.settings.screen and sample.is_duplicate_of(list(self._views)):
                self._duplicate_count += 1
            else:
                self._views[sample] = self._worker.submit(self._detector.encode_sample, sample)
                if self._dimmed_view is None:
                    self._dimmed_view = self._worker.submit(self._dim_view, self._views[sample])

    def finish(self) -> TeachResult:
        """Teach the views collected. Raises UserError if there are none."""
        self._worker.shutdown()
        samples = [future.result() for future in self._views.values()]
        if self._dimmed_view is None:
            raise UserError(f"No view of '{self._label}' was received; check the camera.")
        min_sharpness = DEFAULT_RELATIVE_SHARPNESS if self._detector.settings.screen else 0.0
        sharp = select_sharp_samples(samples, min_sharpness)
        (taught,) = self._detector.teach_samples(
            {self._label: [*sharp, self._dimmed_view.result()]}
        )
        duplicate_count = taught.duplicates + self._duplicate_count
        return replace(taught, blurred=len(samples) - len(sharp), duplicates=duplicate_count)

    def cancel(self) -> None:
        """Discard the views collected."""
        self._worker.shutdown(wait=False, cancel_futures=True)

    def _dim_view(self, view: Future[Sample]) -> Sample:
        sample = view.result()
        dimmed = Sample.from_crop(
            cv2.convertScaleAbs(sample.crop(), alpha=_DIMMED_GAIN), sample.from_scene
        )
        return self._detector.encode_sample(replace(dimmed, box=sample.box, mask=sample.mask))
