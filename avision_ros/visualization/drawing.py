"""Draws results on images.

Inputs are uint8, BGR or grey. Each public function returns a new BGR image. Line widths and font
sizes scale with the image.
"""

import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import cv2
import numpy as np

from avision_ros.records import Array, Detection, Fixation, Image, Result
from avision_ros.visualization.text_rendering import Colour, render_text

_BLACK, _WHITE, _GREY = (0, 0, 0), (255, 255, 255), (170, 170, 170)
_FIRST_FIXATION_COLOUR, _FIXATION_COLOUR = (60, 110, 255), (60, 220, 255)
_MASK_OPACITY = 0.35
_LABEL_COLOURS = (
    (233, 180, 86),
    (0, 159, 230),
    (140, 210, 60),
    (66, 228, 240),
    (200, 150, 230),
    (120, 130, 255),
    (230, 230, 110),
    (255, 160, 170),
)


def draw_fixations(image: Image, fixations: Sequence[Fixation]) -> Image:
    """Draw a numbered circle for each fixation, and the scan path that connects them."""
    canvas = _copy_as_bgr(image)
    width = _compute_line_width(canvas)
    centres = [(round(fixation.x), round(fixation.y)) for fixation in fixations]
    for start, end in pairwise(centres):
        cv2.line(canvas, start, end, _WHITE, max(1, width // 2), cv2.LINE_AA)
    for index in reversed(range(len(centres))):  # Draws the first on top.
        (x, y), radius = centres[index], max(2, round(fixations[index].radius))
        colour = _FIXATION_COLOUR if index else _FIRST_FIXATION_COLOUR
        cv2.circle(canvas, (x, y), radius + width, _BLACK, 1, cv2.LINE_AA)  # For contrast.
        cv2.circle(canvas, (x, y), radius, colour, width, cv2.LINE_AA)
        label_offset = round(radius / math.sqrt(2))
        _draw_text(canvas, str(index + 1), x + label_offset, y - label_offset, colour)
    return canvas


def draw_path(image: Image, fixations: Iterable[Fixation]) -> Image:
    """Draw the scan path through `fixations`, without circles or numbers."""
    canvas = _copy_as_bgr(image)
    points = np.array([(fixation.x, fixation.y) for fixation in fixations]).round().astype(np.int32)
    return cv2.polylines(
        canvas, [points], False, _FIXATION_COLOUR, _compute_line_width(canvas), cv2.LINE_AA
    )


def draw_detections(image: Image, detections: Sequence[Detection]) -> Image:
    """Draw the box, mask, label and score of each detection. The label determines the colour."""
    canvas = _copy_as_bgr(image)
    for detection in detections:
        if detection.mask is not None:
            _draw_mask(canvas, detection.mask, _get_label_colour(detection.label), detection.label)
    for detection in sorted(detections, key=lambda detection: detection.label is not None):
        x, y, width, height = map(round, detection.box)
        colour = _get_label_colour(detection.label)
        cv2.rectangle(
            canvas, (x, y), (x + width - 1, y + height - 1), colour, _compute_line_width(canvas)
        )
        _draw_text(canvas, f"{detection.label or 'unknown'} {detection.score:.2f}", x, y, colour)
    return canvas


def draw_result(image: Image, result: Result) -> Image:
    """Draw the fixations and detections of `result`, and append its views as tiles on the right."""
    canvas = draw_fixations(image, result.fixations or ())
    if result.detections:
        canvas = draw_detections(canvas, result.detections)
    if not result.views:
        return canvas
    return cv2.hconcat([canvas, _tile_views(result.views, canvas.shape[1], canvas.shape[0])])


def render_heat_map(values: Array) -> Image:
    """Map a 2-D array to the inferno colour map, from its minimum to its maximum."""
    finite = np.nan_to_num(np.asarray(values, np.float32), posinf=0, neginf=0)
    low, high = float(finite.min()), float(finite.max())
    levels = cv2.convertScaleAbs(finite - low, alpha=255 / (high - low) if high > low else 0)
    return cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)


def draw_caption(image: Image, text: str) -> Image:
    """Draw one line of `text` in the bottom left corner."""
    canvas = _copy_as_bgr(image)
    _draw_text(canvas, text, 0, canvas.shape[0], _BLACK, foreground=_WHITE)
    return canvas


def letterbox_image(image: Image, width: int, height: int) -> Image:
    """Scale `image` to fit `width` × `height` pixels at its aspect ratio, centred on black."""
    scale = min(width / image.shape[1], height / image.shape[0])
    scaled_width, scaled_height = (max(1, round(side * scale)) for side in image.shape[1::-1])
    interpolation = cv2.INTER_AREA if scale <= 0.5 else cv2.INTER_LINEAR
    scaled = _copy_as_bgr(
        cv2.resize(image, (scaled_width, scaled_height), interpolation=interpolation)
    )
    canvas = np.zeros((height, width, 3), np.uint8)
    left, top = (width - scaled_width) // 2, (height - scaled_height) // 2
    canvas[top : top + scaled_height, left : left + scaled_width] = scaled
    return canvas


def create_thumbnail(image: Image, max_side: int = 480) -> Image:
    """Return a copy whose longer side is at most `max_side` pixels."""
    scale = min(1.0, max_side / max(image.shape[:2]))
    return letterbox_image(image, *(max(1, round(side * scale)) for side in image.shape[1::-1]))


def _draw_mask(canvas: Image, mask: Array, colour: Colour, label: str | None) -> None:
    """Draw the contour of `mask` in place, and tint its interior if it has a `label`."""
    if label is not None:
        canvas[mask] = (1 - _MASK_OPACITY) * canvas[mask] + _MASK_OPACITY * np.array(colour)
    contours = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    cv2.drawContours(canvas, contours, -1, colour, 1, cv2.LINE_AA)


def _tile_views(views: Mapping[str, Image], width: int, height: int) -> Image:
    """Return a panel of `height` pixels with captioned tiles of aspect ratio `width` / `height`."""
    row_count = min(height, math.ceil(math.sqrt(len(views))))
    tile_width, tile_height = max(1, width // row_count), height // row_count
    panel = np.zeros((height, tile_width * math.ceil(len(views) / row_count), 3), np.uint8)
    for index, (name, view) in enumerate(views.items()):
        left, top = index // row_count * tile_width, index % row_count * tile_height
        panel[top : top + tile_height, left : left + tile_width] = draw_caption(
            letterbox_image(view, tile_width, tile_height), name
        )
    return panel


def _draw_text(
    canvas: Image,
    text: str,
    left: int,
    bottom: int,
    background: Colour,
    foreground: Colour = _BLACK,
) -> None:
    """Draw `text` in place from its bottom left corner, shifted to stay inside `canvas`."""
    height, width = canvas.shape[:2]
    text_image = render_text(
        text, max(11, round(math.sqrt(width * height) / 40)), foreground, background
    )
    text_image = text_image[:height, :width]
    left = min(max(left, 0), width - text_image.shape[1])
    bottom = min(max(bottom, text_image.shape[0]), height)
    canvas[bottom - text_image.shape[0] : bottom, left : left + text_image.shape[1]] = text_image


def _get_label_colour(label: str | None) -> Colour:
    if label is None:
        return _GREY
    return _LABEL_COLOURS[zlib.crc32(label.encode(errors="replace")) % len(_LABEL_COLOURS)]


def _compute_line_width(image: Image) -> int:
    return max(1, round(max(image.shape[:2]) / 400))


def _copy_as_bgr(image: Image) -> Image:
    return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image.copy()
