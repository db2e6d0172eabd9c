"""The papers' chain behind the explore pipeline: retina, features and recogniser."""

import threading
from collections.abc import Sequence
from typing import override

from avision_ros.explore.backend import RegionBackend, TeachSession
from avision_ros.recognition import Recogniser
from avision_ros.recognition.enrolment import EnrolmentSession
from avision_ros.recognition.teach_result import TeachResult
from avision_ros.records import Array, Box, Detection, Frame, Image, compute_box_centre
from avision_ros.retina.stage import RetinaSettings, RetinaStage


class RecogniserBackend(RegionBackend):
    """Names each bottom-up region from the retina's back-projection."""

    def __init__(self, recogniser: Recogniser, settings: RetinaSettings) -> None:
        self.recogniser, self._eye, self._lock = recogniser, RetinaStage(settings), threading.Lock()

    @property
    def labels(self) -> list[str]:
        return self.recogniser.labels

    def foveate_frame(self, frame: Frame, box: Box) -> Image:
        """Return `frame` as the retina reconstructs it when it fixates `box`."""
        with self._lock:
            self._eye.step(frame, compute_box_centre(box))
            return self._eye.render_gaze_view()

    @override
    def verify(self, frame: Frame, object_id: int, box: Box) -> Detection:
        vectors = self.recogniser.extractor.encode_boxes(self.foveate_frame(frame, box), [box])
        (answer,) = self.recogniser.classify_vectors(vectors)
        return Detection(answer.label, answer.score, box, id=object_id)

    @override
    def start_session(self, label: str, seconds: float, view_count: int) -> TeachSession:
        return _RecogniserSession(
            self, EnrolmentSession(self.recogniser, label, 0, seconds), view_count
        )

    @override
    def correct(
        self, label: str, frame: Frame, object_id: int, box: Box, sessions: Sequence[int]
    ) -> TeachResult:
        return self.recogniser.correct(
            label, self.foveate_frame(frame, box), box, sessions=sessions
        )

    @override
    def reject(
        self, label: str, frame: Frame, object_id: int, box: Box, sessions: Sequence[int]
    ) -> str:
        return self.recogniser.reject(label, self.foveate_frame(frame, box), box, sessions)


class _RecogniserSession:
    def __init__(
        self, backend: RecogniserBackend, session: EnrolmentSession, view_count: int
    ) -> None:
        self._backend, self._session, self._view_count = backend, session, view_count

    def add_view(self, frame: Frame, _object_id: int, box: Box, _mask: Array | None, /) -> None:
        self._session.add_frame(self._backend.foveate_frame(frame, box), frame.stamp, {0: box})

    def finish(self) -> TeachResult:
        return self._session.finish(self._view_count)

    def cancel(self) -> None:
        """A session stores nothing until it is finished."""
