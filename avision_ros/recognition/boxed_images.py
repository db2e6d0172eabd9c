"""Validates the boxes passed to a Recogniser or Detector, and pairs them with their images."""

from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any

import numpy as np

from avision_ros.errors import UserError
from avision_ros.recognition.crops import clip_box
from avision_ros.records import Box, Image

type Boxes = Box | Iterable[Box | None] | None


def read_box(image: Image, box: Any) -> Box:
    """Round `box` and clip it to `image`. Raises UserError if it is malformed or outside."""
    if not (_is_box(box) and np.isfinite(box).all()):
        raise UserError(f"A box must be four numbers (x, y, width, height), not {box!r}.")
    x, y, width, height = (round(float(value)) for value in box)
    return clip_box(image, (x, y, width, height))


def pair_with_boxes(
    images: Any, boxes: Any = None, load: Callable[[Any], Any] = lambda item: item
) -> list[tuple[Any, Box | None]]:
    """Pair each image with its box. The boxes themselves are not validated.

    Parameters
    ----------
    images : image or iterable of images
        An array with four dimensions is a batch.
    boxes : (x, y, width, height) or iterable of them, optional
    load : callable, optional
        Applied to each image as the iteration yields it.

    Returns
    -------
    list of (image, box or None)

    Raises
    ------
    UserError
        If the numbers of boxes and images differ.
    """
    is_single = isinstance(images, str) or not isinstance(images, Iterable)
    items = [images] if is_single or getattr(images, "ndim", 4) < 4 else images
    sources = [load(item) for item in items]
    if boxes is None:
        return [(source, None) for source in sources]
    boxes = list(boxes) if isinstance(boxes, Iterable) and not _is_box(boxes) else [boxes]
    if len(boxes) != len(sources):
        raise UserError(
            f"Got {len(boxes)} boxes for {len(sources)} images; "
            "give one (x, y, width, height), or None, for each image."
        )
    return list(zip(sources, boxes, strict=True))


def _is_box(value: Any) -> bool:
    is_sequence = isinstance(value, tuple | list) or np.shape(value) == (4,)
    return is_sequence and len(value) == 4 and all(isinstance(item, Real) for item in value)
