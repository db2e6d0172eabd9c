"""Labels the objects of a scene with the detector, for the recognition pipeline."""

from collections.abc import Mapping
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, Self

from avision_ros.detection import Detector
from avision_ros.explore import DetectorBackend, ExplorePipeline, ExploreSettings
from avision_ros.head.robot_pose import RobotPoseSource
from avision_ros.pipelines.calibration import create_default_calibration
from avision_ros.pipelines.detection import is_separate
from avision_ros.recognition.library import ObjectLibrary
from avision_ros.records import Box, Detection, Frame

_FIRST_DETECTION_ID = 2**30  # Above the ids of attention's regions.
_MAX_NEW_VIEW_COUNT = 8  # Encoded for an object at one update.


class SceneLabeller:
    """Gives attention's regions the labels that an `ExplorePipeline` tracks.

    `update_objects` may be called from any thread, and `label_frame` from one.

    Parameters
    ----------
    detector : Detector
        Not the writer of a store.
    executor : Executor, optional
        Runs the detector on a video. Without one it runs inline, which is repeatable.
    """

    def __init__(self, detector: Detector, executor: Executor | None = None) -> None:
        detector.settings = detector.settings.changed(max_views=_MAX_NEW_VIEW_COUNT)
        self.detector, self._objects = detector, detector.objects
        settings = ExploreSettings.preset()
        self._pipeline = ExplorePipeline(
            settings, DetectorBackend(detector), RobotPoseSource(None, settings), executor
        )

    @classmethod
    def load(cls, store: Path, executor: Executor | None = None) -> Self:
        """Create a labeller from the objects and the detector settings in `store`."""
        return cls(Detector.load(store), executor)

    def update_objects(self, library: ObjectLibrary[Any]) -> None:
        """Synchronise the detector with `library`, encoding a selection of the new views."""
        self.detector.mirror_library(library)

    def label_frame(self, frame: Frame, regions: Mapping[int, Box]) -> dict[int, Detection]:
        """Return the objects in `frame` by id, the focus first.

        A still image has the detector's results unchanged, and then the separate `regions` as
        unknown. On video the order is that of `regions`, each replaced by any detection on it.
        """
        if not frame.continues:
            found = self.detector.detect(frame.image) if self.detector.labels else []
            separate = {key: box for key, box in regions.items() if is_separate(box, found)}
            unknown = {key: Detection(None, 0.0, box) for key, box in separate.items()}
            return dict(enumerate(found, _FIRST_DETECTION_ID)) | unknown
        if self._objects is not self.detector.objects:
            self._objects = self.detector.objects
            self._pipeline.update_labels({})
        calibration = create_default_calibration(frame.image)
        labelled = [d for d in self._pipeline.step(frame, calibration).detections if d.label]
        merged, unassigned = (
            {},
            {_FIRST_DETECTION_ID + (found.id or 0): found for found in labelled},
        )
        for region_id, box in regions.items():
            covering = [key for key, found in unassigned.items() if not is_separate(box, [found])]
            if covering:
                merged[region_id] = unassigned.pop(covering[0])
            elif is_separate(box, labelled):
                merged[region_id] = Detection(None, 0.0, box)
        return merged | unassigned
