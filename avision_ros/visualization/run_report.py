"""Accumulates the report of an offline run, frame by frame, in bounded memory."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from avision_ros.io.stamps import StreamClock
from avision_ros.records import SECOND, Frame, Image, Result
from avision_ros.visualization.confusion import UNKNOWN_LABEL
from avision_ros.visualization.drawing import create_thumbnail, render_heat_map
from avision_ros.visualization.report import Report

_GALLERY_SIZE = 48
_GRID_SIZE = 96  # Cells per side of the fixation histogram.


class RunStatistics:
    """Statistics of a pipeline's results. The caller appends each frame's time to `timings`."""

    def __init__(self, has_still_images: bool) -> None:
        self.has_still_images = has_still_images
        self.frame_count = 0
        self.timings: deque[float] = deque(maxlen=1000)  # Processing seconds per frame.
        self._duration = 0
        self._clock = StreamClock()
        self._first_thumbnail: Image | None = None
        self._size_counts: Counter[str] = Counter()
        self._gallery: list[tuple[Image, str]] = []
        self._fixation_counts = np.zeros((_GRID_SIZE, _GRID_SIZE), np.float32)
        self._label_counts: Counter[str] = Counter()
        self._score_sums: defaultdict[str, float] = defaultdict(float)
        self._first_seen: dict[str, str] = {}

    def add_frame(self, frame: Frame, result: Result, annotated: Image) -> None:
        """Accumulate `result`. `annotated` is the frame with the result drawn on it."""
        height, width = frame.image.shape[:2]
        self.frame_count += 1
        self._size_counts[f"{width}×{height}"] += 1
        if not frame.continues:
            self._clock.reset()
        previous_time = self._clock.time
        if self._clock.advance_to(frame.stamp):
            self._duration += self._clock.time - previous_time
        location = (
            Path(frame.source).name if self.has_still_images else f"{self._duration / SECOND:.1f} s"
        )
        if self._first_thumbnail is None:
            self._first_thumbnail = create_thumbnail(frame.image, 640)
        if self.has_still_images and len(self._gallery) < _GALLERY_SIZE:
            self._gallery.append((create_thumbnail(annotated, 640), location))
        for fixation in result.fixations or ():
            row, column = (
                int(fixation.y / height * _GRID_SIZE),
                int(fixation.x / width * _GRID_SIZE),
            )
            if 0 <= row < _GRID_SIZE and 0 <= column < _GRID_SIZE:
                self._fixation_counts[row, column] += 1
        for detection in result.detections or ():
            label = UNKNOWN_LABEL if detection.label is None else detection.label
            self._label_counts[label] += 1
            self._score_sums[label] += detection.score
            self._first_seen.setdefault(label, location)

    def compute_summary(self, skipped_count: int) -> dict[str, Any]:
        """Return one table row, with only the applicable columns."""
        return {
            "frames": self.frame_count,
            "skipped": skipped_count,
            "size": next(iter(self._size_counts)) if len(self._size_counts) == 1 else "various",
            **({} if self.has_still_images else {"seconds": self._duration / SECOND}),
            **(
                {"fixations": int(self._fixation_counts.sum())}
                if self._fixation_counts.any()
                else {}
            ),
            **({"detections": self._label_counts.total()} if self._label_counts else {}),
            **(
                {"ms a frame": 1000 * float(np.median(list(self.timings)[1:]))}
                if len(self.timings) > 1
                else {"ms, with start-up": 1000 * self.timings[0]}  # Includes kernel loading.
            ),
        }

    def add_to_report(self, report: Report, annotated_path: Path) -> None:
        """Add the label table, then the video or images at `annotated_path`."""
        if self._label_counts:
            report.add_heading("Detected labels")
            report.add_table("labels", self._build_label_rows(), "Detections by label.")
        report.add_heading("Annotated frames")
        if self.has_still_images:
            report.add_gallery("picture", self._gallery)
            report.add_link(
                annotated_path, f"All {self.frame_count} annotated images, at full size"
            )
            return
        report.add_video(
            annotated_path, "The input with its results. Fixations are numbered in order."
        )
        if (
            self._fixation_counts.any()
            and self._first_thumbnail is not None
            and self.frame_count > 1
        ):
            caption = "Fixation density, overlaid on the first frame."
            report.add_image(
                "fixations", _overlay_density(self._first_thumbnail, self._fixation_counts), caption
            )

    def _build_label_rows(self) -> Sequence[dict[str, Any]]:
        return [
            {
                "label": label,
                "detections": count,
                "mean score": self._score_sums[label] / count,
                "first seen": self._first_seen[label],
            }
            for label, count in self._label_counts.most_common()
        ]


def _overlay_density(image: Image, counts: Image) -> Image:
    density = cv2.GaussianBlur(
        cv2.resize(counts, image.shape[1::-1]), (0, 0), max(image.shape) / 80
    )
    return cv2.addWeighted(image, 0.4, render_heat_map(np.sqrt(density.clip(0))), 0.7, 0)
