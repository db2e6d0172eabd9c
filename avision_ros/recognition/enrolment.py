"""Enrolment of one object from a video stream, with its crops encoded as they arrive."""

import math
import threading
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Literal

from avision_ros.errors import UserError
from avision_ros.recognition.augmentation import augment_samples
from avision_ros.recognition.crops import extract_crop, get_image_box, is_close_up
from avision_ros.recognition.labels import validate_label
from avision_ros.recognition.recogniser import Recogniser
from avision_ros.recognition.samples import Sample
from avision_ros.recognition.teach_result import TeachResult
from avision_ros.records import SECOND, Box, Image

_UNSTAMPED_PERIOD = SECOND // 30
_MAX_STAMP_GAP = SECOND  # A longer gap is a timestamp discontinuity, not elapsed time.


class EnrolmentSession:
    """Collects views of one object, and teaches them to a recogniser.

    Call `add_frame` until `is_complete` or a timeout, then call `finish`. `add_frame` does not
    block on encoding, and may be called from another thread.

    Parameters
    ----------
    recogniser : Recogniser
    label : str
    where : (x, y, width, height), int, "centre" or "fixation"
        A fixed box in pixels; a region id; the whole image; or the first frame's fixated region,
        which is then tracked even if attention moves.
    seconds : float, optional
        The duration in stream time. Defaults to the setting `lesson_time`.

    Raises
    ------
    UserError
        If `label`, `where` or `seconds` is invalid.
    """

    def __init__(
        self,
        recogniser: Recogniser,
        label: str,
        where: Box | int | Literal["fixation", "centre"] = "fixation",
        seconds: float | None = None,
    ) -> None:
        settings = recogniser.settings
        if seconds is not None:
            settings = settings.changed(lesson_time=seconds)
        if isinstance(where, str) and where not in ("fixation", "centre"):
            raise UserError(f"Cannot teach from '{where}'; give 'fixation', 'centre' or a box.")
        self.label = validate_label(label)
        self.seconds = settings.lesson_time
        self.box: Box | None = None  # The object's most recent box.
        self._recogniser = recogniser
        self._where = "fixation" if isinstance(where, int) else where
        self._period = self.seconds * SECOND / settings.lesson_crops
        self._region_id = where if isinstance(where, int) else None
        self._has_region_id = self._region_id is not None
        self._stamp: int | None = None
        self._elapsed = self._period_count = self._duplicate_count = 0
        self._samples: list[Sample] = []
        self._encoded: list[Future[Sample]] = []
        self._precomputed: dict[bytes, Sample] = {}  # Encoded augmentations, by file.
        self._pending_augmentations: list[Sample] = []
        self._augmented_sample_count = 0  # len(_samples) when the augmentations were generated.
        self._executor = ThreadPoolExecutor(1, "enrolment")
        self._error: UserError | None = None
        self._is_finished = False
        self._lock = threading.Lock()

    @property
    def is_complete(self) -> bool:
        return self._is_finished or self._elapsed >= self.seconds * SECOND

    def add_frame(self, image: Image, stamp: int, regions: Mapping[int, Box]) -> None:
        """Locate the object in the next frame, and capture a view of it if one is due.

        Parameters
        ----------
        image : ndarray of uint8, shape (height, width, 3)
            In BGR order.
        stamp : int
            In nanoseconds.
        regions : mapping of int to (x, y, width, height)
            The box of each region id in pixels, the fixated region first.
        """
        with self._lock:
            if self._stamp is not None:
                gap = stamp - self._stamp
                self._elapsed += gap if 0 < gap <= _MAX_STAMP_GAP else _UNSTAMPED_PERIOD
            self._stamp = stamp
            box = None if self.is_complete else self._locate_object(image, regions)
            if box is None:
                return
            self.box = box
            if self._elapsed >= self._period_count * self._period:
                self._period_count = int(self._elapsed / self._period) + 1
                self._capture_views(image, box, {} if isinstance(self._where, str) else regions)

    def add_view(self, image: Image, box: Box, regions: Mapping[int, Box]) -> None:
        """Capture `box`, and the first of `regions` inside it. An alternative to `add_frame`."""
        with self._lock:
            self._stamp, self.box = 0, box
            self._capture_views(image, box, regions)

    def precompute_augmentation(self, view_count: int) -> None:
        """If idle, encode one augmented copy that `finish(view_count)` is expected to need."""
        with self._lock:
            samples, is_busy = (
                list(self._samples),
                not all(future.done() for future in self._encoded),
            )
        if is_busy:
            return
        if len(samples) != self._augmented_sample_count:
            self._augmented_sample_count = len(samples)
            augmented = augment_samples(samples, view_count)[len(samples) :]
            self._pending_augmentations = [
                sample for sample in augmented if sample.file not in self._precomputed
            ]
        if self._pending_augmentations:
            sample = self._pending_augmentations.pop()
            self._precomputed[sample.file] = self._recogniser.encode_sample(sample)

    def finish(self, view_count: int = 0) -> TeachResult:
        """End the session, and teach the captured views.

        Parameters
        ----------
        view_count : int
            With fewer captured views than this, augmented copies are added.

        Raises
        ------
        UserError
            If no frame was received, no region was found, or the box is outside the image.
        """
        with self._lock:
            self._is_finished = True
        self._executor.shutdown()
        if self._error is not None:
            raise self._error
        if self._stamp is None:
            raise UserError(
                f"No frames were received while teaching '{self.label}'; check the camera."
            )
        if not self._encoded:
            raise UserError(
                "No region was salient; hold the object up, or teach with where='centre'."
            )
        samples = augment_samples([future.result() for future in self._encoded], view_count)
        samples = [self._precomputed.get(sample.file, sample) for sample in samples]
        result = self._recogniser.teach_samples({self.label: samples})[0]
        return replace(result, duplicates=result.duplicates + self._duplicate_count)

    def _capture_views(self, image: Image, box: Box, regions: Mapping[int, Box]) -> None:
        self._capture_view(image, box)
        # Queries are framed by attention, whose boxes differ from the user's.
        for part in [part for part in regions.values() if _is_mostly_inside(part, box)][:1]:
            self._capture_view(image, part)

    def _capture_view(self, image: Image, box: Box) -> None:
        try:
            sample = Sample.from_crop(
                extract_crop(image, box), from_scene=not is_close_up(image, box)
            )
        except UserError as error:  # Raised by `finish`, not in the thread that delivers frames.
            self._error, self._is_finished = error, True
            return
        if self._recogniser.settings.screen and sample.is_duplicate_of(self._samples):
            self._duplicate_count += 1
        else:
            self._samples.append(sample)
            self._encoded.append(self._executor.submit(self._recogniser.encode_sample, sample))

    def _locate_object(self, image: Image, regions: Mapping[int, Box]) -> Box | None:
        if not isinstance(self._where, str):
            return self._where
        if self._where == "centre":
            return get_image_box(image)
        if self._region_id not in regions and (self.box or not self._has_region_id):
            # Region ids are not stable, so re-associate by position and size.
            matching_ids = (
                key
                for key, box in regions.items()
                if not self.box or _are_similar_boxes(box, self.box)
            )
            self._region_id = next(matching_ids, self._region_id)
        return None if self._region_id is None else regions.get(self._region_id)


def _is_mostly_inside(part: Box, box: Box) -> bool:
    """Return whether over 60% of the area of `part` is inside `box`."""
    x, y, width, height = box
    shared_width = min(part[0] + part[2], x + width) - max(part[0], x)
    shared_height = min(part[1] + part[3], y + height) - max(part[1], y)
    return shared_width > 0 and shared_width * shared_height > 0.6 * part[2] * part[3]


def _are_similar_boxes(first: Box, second: Box) -> bool:
    """Return whether two boxes have approximately the same position and size."""
    corners = [(x, y, x + width, y + height) for x, y, width, height in (first, second)]
    return math.dist(*corners) < 0.7 * min(max(first[2:]), max(second[2:]))
