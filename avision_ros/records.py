"""Data types that the stages exchange. Images are BGR uint8; points are (x, y) in pixels."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Image = NDArray[Any]  # height x width x 3
type Point = tuple[float, float]
type Box = tuple[int, int, int, int]  # x, y, width, height
type JointReading = tuple[int, Mapping[str, float]]  # timestamp, and positions by joint name

SECOND = 1_000_000_000  # stamps are integer nanoseconds

# glibc unmaps large freed buffers, and page faults on reallocation cost a third of the frame time.
# Freeing a block of this size raises its dynamic mmap threshold. No page is touched.
np.empty(32_000_000, np.uint8)


@dataclass(frozen=True, slots=True, eq=False)
class Transform:
    """The 4x4 pose of the frame `child` in the frame `parent`, from TF or from odometry."""

    stamp: int
    parent: str
    child: str
    matrix: Array
    is_static: bool = False
    is_odometry: bool = False


@dataclass(frozen=True, slots=True)
class Frame:
    """An image with its timestamp and the sensor data that accompany it.

    Attributes
    ----------
    image : ndarray of uint8, shape (height, width, 3)
        In BGR order.
    stamp : int
        The capture time in nanoseconds.
    source : str
        The file or topic that supplied the image.
    continues : bool
        True if the frame follows the previous one in a stream; False for a still image or a first
        frame, which resets tracking.
    joints : sequence of (int, mapping of str to float)
        A bag's joint states since the previous frame, each with its timestamp.
    arrival : int
        The receive or record time in nanoseconds; 0 if unknown.
    depth : ndarray of float32, shape (height, width), or None
        Metres along the optical axis; NaN where invalid.
    frame_id : str
        The optical frame in the image's header.
    transforms : sequence of Transform
        A bag's TF and odometry since the previous frame.
    """

    image: Image
    stamp: int = 0
    source: str = ""
    continues: bool = False
    joints: Sequence[JointReading] = ()
    arrival: int = 0
    depth: Array | None = None
    frame_id: str = ""
    transforms: Sequence[Transform] = ()


@dataclass(frozen=True, slots=True)
class Fixation:
    """A salient image location and its scale.

    Attributes
    ----------
    x, y : float
        The centre in pixels.
    radius : float
        In pixels.
    saliency : float
        The value of the saliency map at the centre, after inhibition of return.
    id : int
        The rank in a still image; on video, a track id that persists between frames.
    """

    x: float
    y: float
    radius: float
    saliency: float
    id: int = 0


@dataclass(frozen=True, slots=True)
class Detection:
    """A region of an image and its label.

    Attributes
    ----------
    label : str or None
        None when the object is unknown.
    score : float
        Confidence in the best-matching label.
    box : (x, y, width, height)
        In pixels.
    mask : ndarray of bool, shape (image height, image width), or None
        The object's pixels. Excluded from equality, `repr` and `results.jsonl`.
    nearest : str or None
        The best-matching label, when `label` is None because `score` is under the threshold.
    id : int or None
        The id of the object's track, where the pipeline tracks objects.
    """

    label: str | None
    score: float
    box: Box
    mask: Array | None = field(default=None, compare=False, repr=False)
    nearest: str | None = None
    id: int | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that `results.jsonl` stores: no `mask`; `nearest` and `id` if set."""
        record = {"label": self.label, "score": self.score, "box": self.box}
        optional = {"nearest": self.nearest, "id": self.id}
        return record | {key: value for key, value in optional.items() if value is not None}


@dataclass(frozen=True, slots=True)
class Result:
    """A pipeline's output for one frame.

    Attributes
    ----------
    source : str
        The frame's file or topic.
    stamp : int
        The frame's timestamp in nanoseconds.
    fixations : sequence of Fixation, or None
        None if the pipeline produces no fixations.
    detections : sequence of Detection, or None
        None if the pipeline produces no detections.
    views : mapping of str to ndarray
        Named images that are displayed beside the frame and are not serialised.
    """

    source: str
    stamp: int
    fixations: Sequence[Fixation] | None = None
    detections: Sequence[Detection] | None = None
    views: Mapping[str, Image] = field(default_factory=dict)

    def to_json(self) -> str:
        """Serialise the result as one line of `results.jsonl`."""
        record: dict[str, Any] = {"source": self.source, "stamp": self.stamp}
        if self.fixations is not None:
            record["fixations"] = [asdict(fixation) for fixation in self.fixations]
        if self.detections is not None:
            record["detections"] = [detection.to_dict() for detection in self.detections]
        return json.dumps(record, default=np.generic.item)


def compute_box_centre(box: Box) -> Point:
    """Return the centre (x, y) of `box`, in pixel coordinates."""
    x, y, width, height = box
    return x + (width - 1) / 2, y + (height - 1) / 2


def contains_point(box: Box, point: Point, margin: float = 0.0) -> bool:
    """Return whether `point` is in `box`, expanded on each side by `margin` times its size."""
    left, top, width, height = box
    return (
        abs(point[0] - left - width / 2) <= (0.5 + margin) * width
        and abs(point[1] - top - height / 2) <= (0.5 + margin) * height
    )


def compute_intersection_area(first: Box, second: Box) -> int:
    """Return the area of the intersection of two boxes, in pixels."""
    width, height = (
        max(0, min(first[i] + first[i + 2], second[i] + second[i + 2]) - max(first[i], second[i]))
        for i in (0, 1)
    )
    return width * height


def compute_containment(first: Box, second: Box) -> float:
    """Return the fraction of the smaller box that lies within the other."""
    smaller_area = min(first[2] * first[3], second[2] * second[3])
    return compute_intersection_area(first, second) / max(smaller_area, 1)


def compute_iou(first: Box, second: Box) -> float:
    """Return the intersection over union of two boxes."""
    intersection_area = compute_intersection_area(first, second)
    return intersection_area / max(
        first[2] * first[3] + second[2] * second[3] - intersection_area, 1
    )
