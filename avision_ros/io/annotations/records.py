"""Annotations as a file states them, and their conversion to pixels of the upright image."""

import math
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from avision_ros.errors import UserError
from avision_ros.io.images import read_geometry
from avision_ros.records import Detection

_MAX_ASPECT_ERROR = 0.02
_MAX_COORDINATE = 1e9


class Annotation(NamedTuple):
    """One object's bounds. `label` is None for an untaught object."""

    label: str | None
    left: float
    top: float
    right: float
    bottom: float
    is_ignored: bool = False  # A crowd or a difficult object: neither taught nor scored.

    @classmethod
    def enclose_points(cls, label: str, coordinates: Any, is_ignored: bool = False) -> Self:
        """Bound the x, y pairs in `coordinates`. Raises ValueError for invalid arguments."""
        values = [float(value) for value in coordinates]
        if len(values) < 4 or len(values) % 2 or not all(abs(v) < _MAX_COORDINATE for v in values):
            raise ValueError(f"the coordinates of '{label}' are not two or more finite points")
        if not (label := unicodedata.normalize("NFC", label.strip())):
            raise ValueError("a class name is empty")
        xs, ys = values[::2], values[1::2]
        return cls(label, min(xs), min(ys), max(xs), max(ys), is_ignored)


@dataclass(frozen=True)
class AnnotatedImage:
    """An image file and its annotations.

    Attributes
    ----------
    size : (width, height) or None
        Of the coordinate system, if the annotation file states it.
    is_normalised : bool
        Whether coordinates are fractions of the image's width and height.
    """

    path: Path
    annotations: Sequence[Annotation]
    size: tuple[float, float] | None = None
    is_normalised: bool = False

    def read_boxes(self) -> tuple[list[Detection], list[Detection]]:
        """Return the true boxes and the ignored ones, sorted, in pixels of the upright image.

        Only the image's header is read.

        Raises
        ------
        UserError
            If the image is unreadable, or is not the one that was annotated.
        """
        (width, height), orientation = read_geometry(self.path)
        upright = (height, width) if orientation > 4 else (width, height)
        declared = self.size if self.size and min(self.size) > 0 else upright
        if _has_aspect(declared, upright):
            orientation = 1
        elif not _has_aspect(declared, (width, height)):
            raise UserError(
                f"{self.path} is {upright[0]}×{upright[1]}, but was annotated at "
                f"{declared[0]:g}×{declared[1]:g}; export the annotations again."
            )
        true_boxes, ignored_boxes = list[Detection](), list[Detection]()
        for annotation in self.annotations:
            corners = np.reshape(annotation[1:5], (2, 2)) / (1 if self.is_normalised else declared)
            start, end = np.sort(_orient_points(corners, orientation), axis=0) * upright
            # Rounding twice removes the error of normalised coordinates at a half pixel.
            x, y, w, h = np.round([*start, *(end - start)], 2).round().astype(int).tolist()
            detection = Detection(annotation.label, 1.0, (x, y, max(w, 1), max(h, 1)))
            (ignored_boxes if annotation.is_ignored else true_boxes).append(detection)
        return _sort_boxes(true_boxes), _sort_boxes(ignored_boxes)


type SplitReaders = Mapping[str, Callable[[], list[AnnotatedImage]]]  # By name; "" if not split.


def merge_images(images: Sequence[AnnotatedImage]) -> list[AnnotatedImage]:
    """Join the entries that name one file, and sort them, so that every format has one order."""
    merged: dict[Path, AnnotatedImage] = {}
    for image in images:
        if previous := merged.get(image.path):
            image = replace(image, annotations=[*previous.annotations, *image.annotations])
        merged[image.path] = image
    return sorted(merged.values(), key=lambda image: (image.path.name, image.path))


def rotate_corners(
    bounds: Sequence[float], degrees: float, pivot: tuple[float, float] | None = None
) -> list[float]:
    """Return the corners of left, top, right and bottom, rotated clockwise, as x, y pairs."""
    left, top, right, bottom = bounds
    origin = complex(*pivot) if pivot else complex(left + right, top + bottom) / 2
    rotation = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))
    corners = [complex(x, y) for x in (left, right) for y in (top, bottom)]
    points = [origin + (corner - origin) * rotation for corner in corners]
    return [value for point in points for value in (point.real, point.imag)]


@contextmanager
def report_parse_errors(location: object, format_name: str) -> Iterator[None]:
    """Raise the errors of reading and parsing a file as a UserError that names `location`."""
    try:
        yield
    except UserError:
        raise
    except OSError as error:
        raise UserError(f"Cannot read {location}: {error.strerror}.") from None
    except UnicodeError:
        raise UserError(f"{location} is not UTF-8 text; save it as UTF-8.") from None
    except KeyError as error:
        raise UserError(f"{location} is not valid {format_name}: {error} is missing.") from None
    except (
        ValueError,
        TypeError,
        AttributeError,
        IndexError,
        SyntaxError,
        RecursionError,
    ) as error:
        raise UserError(f"{location} is not valid {format_name}: {error}.") from None


def _has_aspect(size: tuple[float, float], other: tuple[float, float]) -> bool:
    return math.isclose(size[0] * other[1], size[1] * other[0], rel_tol=_MAX_ASPECT_ERROR)


def _orient_points(points: np.ndarray, orientation: int) -> np.ndarray:
    """Map normalised stored coordinates to upright ones, for an EXIF orientation of 1 or 5 to 8."""
    is_flipped = [orientation in (6, 7), orientation in (7, 8)]
    points = points[:, ::-1] if orientation > 4 else points
    return np.where(is_flipped, 1 - points, points)


def _sort_boxes(boxes: Sequence[Detection]) -> list[Detection]:
    return sorted(
        dict.fromkeys(boxes), key=lambda detection: (detection.label or "", detection.box)
    )
