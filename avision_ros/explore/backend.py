"""The explore pipeline's interface to object detection, classification and teaching."""

# ruff: noqa: ARG002  # Subclasses use the arguments that these defaults ignore.

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from avision_ros.attention.regions import Region, grow_region, grow_regions
from avision_ros.errors import UserError
from avision_ros.recognition.crops import clip_box
from avision_ros.recognition.teach_result import TeachResult
from avision_ros.records import (
    Array,
    Box,
    Detection,
    Fixation,
    Frame,
    Image,
    Point,
    compute_containment,
)

_CLICK_RADIUS = 0.04  # Of the image's width.
_MAX_CONTAINMENT = 0.6
_NO_MODEL = "There is no model to teach; give one with --model."


@dataclass(frozen=True)
class SearchQuery:
    """One search of a whole frame.

    Attributes
    ----------
    fixations : sequence of Fixation
        Bottom-up attention's proposals.
    exclude : sequence of Box
        Named objects that are tracked, and need no fixation.
    novel_count : int or None
        The maximum number of untaught objects. None: a still image, with the default.
    """

    frame: Frame
    fixations: Sequence[Fixation]
    exclude: Sequence[Box] = ()
    novel_count: int | None = None
    is_top_down: bool = True


class TeachSession(Protocol):
    """Collects the views of one object. Nothing is stored before `finish`."""

    def add_view(self, frame: Frame, object_id: int, box: Box, mask: Array | None, /) -> None:
        """Offer a view without blocking. Called for every frame in which the object is tracked.

        Parameters
        ----------
        frame : Frame
        object_id : int
            The object's id in the map.
        box : (x, y, width, height)
            In pixels of `frame.image`.
        mask : ndarray of bool, shape (height, width), or None
            The object's pixels, if a user selected them.
        """

    def finish(self) -> TeachResult:
        """Teach the views, or raise UserError."""

    def cancel(self) -> None:
        """Discard the views."""


class RegionBackend:
    """Grows bottom-up fixations into regions, without labels. Subclasses add a model.

    `search`, `verify`, `correct` and `reject` run on the pipeline's executor and may block;
    `segment` runs on the caller's thread.
    """

    has_top_down_search = False

    @property
    def is_ready(self) -> bool:
        """Whether the store is open, so that `labels` is complete."""
        return True

    @property
    def labels(self) -> list[str]:
        """The taught labels."""
        return []

    @property
    def top_down_map(self) -> Array | None:
        """Where the last search expected taught objects, as a small float32 image."""
        return None

    def search(self, query: SearchQuery) -> list[Detection]:
        """Return the objects in a frame, the best first."""
        image = query.frame.image
        grown = dict.fromkeys(r for r in grow_regions(image, query.fixations) if r.grown)
        kept: list[Region] = []
        for region in grown:
            parts = [r for r in kept if compute_containment(r.box, region.box) > _MAX_CONTAINMENT]
            is_whole = all(part.radius < region.radius for part in parts)
            if not parts or (is_whole and not _touches_border(region.box, image)):
                kept = [*(other for other in kept if other not in parts), region]
        return [_create_detection(region, image) for region in kept]

    def verify(self, frame: Frame, object_id: int, box: Box) -> Detection:
        """Classify one tracked object. This base class returns it unlabelled.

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
            If it has a `mask`, that also corrects the tracked contour.
        """
        return Detection(None, 0.0, box, id=object_id)

    def segment(
        self, image: Image, points: Sequence[Point], background: Sequence[Point], box: Box | None
    ) -> Detection:
        """Segment one object from a user's prompt.

        This base class returns `box` without a mask, or else the region grown from the first point.

        Parameters
        ----------
        image : ndarray of uint8, shape (height, width, 3)
            In BGR order.
        points, background : sequence of (x, y)
            Pixels on the object, and pixels to exclude from its mask.
        box : (x, y, width, height) or None
            In pixels. Required if `points` is empty.

        Returns
        -------
        Detection
            With no label and a score of 0.

        Raises
        ------
        UserError
            If `box` is outside `image`.
        """
        if box:
            return Detection(None, 0.0, clip_box(image, box))
        fixation = Fixation(*points[0], _CLICK_RADIUS * image.shape[1], 1.0)
        return _create_detection(grow_region(image, fixation), image)

    def start_session(self, label: str, seconds: float, view_count: int) -> TeachSession:
        """Start to collect the views of one object.

        Parameters
        ----------
        label : str
        seconds : float
            The duration of view collection.
        view_count : int
            The number of views to which a recogniser augments those collected.

        Returns
        -------
        TeachSession

        Raises
        ------
        UserError
            If the backend has no model, as in this base class.
        """
        raise UserError(_NO_MODEL)

    def correct(
        self, label: str, frame: Frame, object_id: int, box: Box, sessions: Sequence[int]
    ) -> TeachResult:
        """Assign `label` to one object in the store.

        Parameters
        ----------
        label : str
        frame : Frame
        object_id : int
            The object's id in the map.
        box : (x, y, width, height)
            In pixels of `frame.image`.
        sessions : sequence of int
            The ids of the sessions that were taught on this object, which are relabelled.

        Returns
        -------
        TeachResult

        Raises
        ------
        UserError
            If the backend has no model, as in this base class.
        """
        raise UserError(_NO_MODEL)

    def reject(
        self, label: str, frame: Frame, object_id: int, box: Box, sessions: Sequence[int]
    ) -> str:
        """Add one object to the store as a negative sample of `label`.

        Parameters
        ----------
        label : str
        frame : Frame
        object_id : int
            The object's id in the map.
        box : (x, y, width, height)
            In pixels of `frame.image`.
        sessions : sequence of int
            The ids of the sessions that were taught on this object, which are removed.

        Returns
        -------
        str
            A message for the user.

        Raises
        ------
        UserError
            If the backend has no model, as in this base class.
        """
        raise UserError(_NO_MODEL)


def _create_detection(region: Region, image: Image) -> Detection:
    mask: Array = np.zeros(image.shape[:2], np.uint8)
    cv2.fillConvexPoly(mask, cv2.convexHull(np.rint(region.points).astype(np.int32)), [1])
    cell_size = math.ceil(region.radius * math.sqrt(math.pi / len(region.points)))
    mask = cv2.dilate(mask, np.ones((cell_size, cell_size), np.uint8))  # Points are cell centres.
    return Detection(None, 0.0, region.box, mask.view(bool))


def _touches_border(box: Box, image: Image) -> bool:
    x, y, width, height = box
    return min(x, y, image.shape[1] - x - width, image.shape[0] - y - height) <= 0
