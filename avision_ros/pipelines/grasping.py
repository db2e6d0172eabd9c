"""Searches a table for a labelled object by moving the head, and computes its grasp."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from avision_ros.errors import UserError
from avision_ros.io.calibration import Calibration
from avision_ros.outcomes import RequestError, Status
from avision_ros.records import Array, Detection, Image
from avision_ros.tabletop.grasp import Grasp, grasp_of
from avision_ros.tabletop.plane import fit_table_plane
from avision_ros.tabletop.range_grasp import measure_grasp
from avision_ros.tabletop.segments import Segment
from avision_ros.tabletop.settings import TabletopSettings
from avision_ros.tabletop.stereo import CameraImage, compute_stereo_depth

Position = tuple[float, float, float]  # Metres, in the head's base frame.

# Metres between two observations of one object. The first may show only part of it.
_MAX_MATCH_DISTANCE = 0.12
_MAX_CANDIDATE_COUNT = 2  # Verified per view.
_MIN_POSE_CHANGE = 0.01  # In any element of the camera's pose matrix.


@dataclass(frozen=True)
class View:
    """The segments and detections of one image from a stationary head.

    Range comes from `depth`, in metres, or else from stereo with `second`.
    """

    segments: Sequence[Segment]
    detections: Sequence[Detection]
    calibration: Calibration
    camera: Array  # The optical frame's 4×4 pose in the base frame.
    image: Image | None = None
    depth: Array | None = None
    second: CameraImage | None = None

    @property
    def camera_image(self) -> CameraImage:
        """`image` with its calibration and pose."""
        if self.image is None:
            raise ValueError("The view has no image.")
        return CameraImage(self.image, self.calibration, self.camera)

    def compute_grasps(
        self, label: str, settings: TabletopSettings, confident_only: bool
    ) -> list[Grasp]:
        """Compute a grasp for each object on the table whose best label is `label`.

        Parameters
        ----------
        label : str
        settings : TabletopSettings
        confident_only : bool
            Whether to omit objects that are truncated, unknown or under `settings.least_score`.

        Returns
        -------
        list of Grasp
            In descending order of score. An object whose grasp cannot be computed is omitted.
        """
        pairs = zip(self.segments, self.detections, strict=True)
        grasps = []
        for segment, detection in sorted(pairs, key=lambda pair: -pair[1].score):
            is_uncertain = segment.cut or detection.score < settings.least_score
            is_uncertain |= detection.label is None
            if (detection.label or detection.nearest) == label and not (
                confident_only and is_uncertain
            ):
                with suppress(UserError):  # The object is not on the table.
                    grasps.append(self._compute_grasp(segment, label, settings))
        return grasps

    def _compute_grasp(self, segment: Segment, label: str, settings: TabletopSettings) -> Grasp:
        if (depth := self._range_image) is not None:
            plane = fit_table_plane(depth, self.segments, self.calibration, self.camera)
            with suppress(UserError):  # Glass and polished steel can have no depth.
                return measure_grasp(segment, depth, self.calibration, self.camera, plane)
            if plane is None:
                raise UserError(f"Neither the {label} nor the surrounding table has range data.")
            settings = settings.changed(table_plane=plane)
        return grasp_of(segment, label, self.calibration, self.camera, settings)

    @cached_property
    def _range_image(self) -> Array | None:
        if self.depth is None and self.second:
            return compute_stereo_depth(self.camera_image, self.second)
        return self.depth


def find_grasp(
    label: str,
    capture_view: Callable[[Position | None], View],
    search_points: Sequence[float],
    settings: TabletopSettings,
) -> Grasp:
    """Search for an object, verify it from a centred view, and return its grasp.

    Parameters
    ----------
    label : str
    capture_view : callable
        Turns the head to a position in the base frame, or not at all for None, and returns a view.
    search_points : sequence of float
        x0, y0, x1, y1, ... on the table plane, in metres. They are searched after the current view.
    settings : TabletopSettings

    Returns
    -------
    Grasp
        Of an object that keeps its label and reaches `least_score` when centred and fully in view.

    Raises
    ------
    RequestError
        NOT_FOUND if there is no such object, or HEAD_HELD if the head did not move.
    """
    a, b, c, d = settings.table_plane
    points = zip(search_points[::2], search_points[1::2], strict=False)
    positions = [(x, y, -(a * x + b * y + d) / c) for x, y in points if c]
    camera_poses, hint = [], ""
    for view in map(capture_view, chain([None], positions)):
        camera_poses.append(view.camera)
        for candidate in view.compute_grasps(label, settings, confident_only=False)[
            :_MAX_CANDIDATE_COUNT
        ]:
            centred_view = capture_view(candidate.position)
            for grasp in centred_view.compute_grasps(label, settings, confident_only=True):
                if math.dist(grasp.position, candidate.position) < _MAX_MATCH_DISTANCE:
                    return grasp
            if centred_view.compute_grasps(label, settings, confident_only=False):
                hint = (
                    " One candidate scored too low; if that is the object, separate it from "
                    "the others."
                )
    if len(positions) > 1 and np.ptp(camera_poses, axis=0).max() < _MIN_POSE_CHANGE:
        raise RequestError(
            Status.HEAD_HELD,
            f"No {label} is in view and the head does not turn; try 'avision release'.",
        )
    raise RequestError(Status.NOT_FOUND, f"The {label} is not there.{hint}")
