"""The detector behind the explore pipeline."""

from collections.abc import Sequence
from dataclasses import replace
from typing import override

from avision_ros.detection import Detector
from avision_ros.explore.backend import RegionBackend, SearchQuery, TeachSession
from avision_ros.explore.teach_session import DetectorSession
from avision_ros.recognition.teach_result import TeachResult
from avision_ros.records import Array, Box, Detection, Frame, Image, Point, compute_containment

_MAX_CONTAINMENT = 0.3  # Between a still image's bottom-up region and a detection.


class DetectorBackend(RegionBackend):
    """Searches top-down, segments and verifies with `detector`."""

    has_top_down_search = True

    def __init__(self, detector: Detector) -> None:
        self.detector = detector

    @property
    def labels(self) -> list[str]:
        return self.detector.labels

    @property
    def top_down_map(self) -> Array | None:
        return self.detector.top_down_map

    @override
    def search(self, query: SearchQuery) -> list[Detection]:
        """Detect the objects in a frame.

        Parameters
        ----------
        query : SearchQuery
            Unless `is_top_down`, only its fixations are grown into regions.

        Returns
        -------
        list of Detection
            Those of `Detector.detect`. For a still image, they are followed by the bottom-up
            regions that overlap none of them.
        """
        if not query.is_top_down:
            return super().search(query)
        image, novel_count = query.frame.image, query.novel_count
        found = self.detector.detect(image, exclude=query.exclude, novel_count=novel_count)
        return found + [
            region
            for region in (super().search(query) if novel_count is None else [])
            if all(compute_containment(region.box, d.box) <= _MAX_CONTAINMENT for d in found)
        ]

    @override
    def verify(self, frame: Frame, object_id: int, box: Box) -> Detection:
        """Segment and classify one tracked object; with an empty store, only segment it.

        Parameters
        ----------
        frame : Frame
        object_id : int
            Becomes the result's `id`.
        box : (x, y, width, height)
            In pixels of `frame.image`.

        Returns
        -------
        Detection
            With a `mask`, and the box of that mask.

        Raises
        ------
        UserError
            If `box` is outside the image.
        """
        if not self.labels:
            return replace(self.segment(frame.image, (), (), box), id=object_id)
        return replace(self.detector.verify(frame.image, box), id=object_id)

    @override
    def segment(
        self, image: Image, points: Sequence[Point], background: Sequence[Point], box: Box | None
    ) -> Detection:
        """Segment one object, with the arguments, result and errors of `Detector.segment`."""
        return self.detector.segment(image, points, background, box)

    @override
    def start_session(self, label: str, seconds: float, view_count: int) -> TeachSession:
        """Start to collect distinct views of `label` for `seconds`. `view_count` is ignored."""
        return DetectorSession(self.detector, label, seconds)

    @override
    def correct(
        self, label: str, frame: Frame, object_id: int, box: Box, sessions: Sequence[int]
    ) -> TeachResult:
        """Call `Detector.correct` on `frame.image`. `object_id` is ignored."""
        return self.detector.correct(label, frame.image, box, sessions=sessions)

    @override
    def reject(
        self, label: str, frame: Frame, object_id: int, box: Box, sessions: Sequence[int]
    ) -> str:
        """Call `Detector.reject` on `frame.image`. `object_id` is ignored."""
        return self.detector.reject(label, frame.image, box, sessions)
