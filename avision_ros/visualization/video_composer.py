"""Composes the frames of the demo video from independently updated panels."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from avision_ros.records import Box, Detection, Image, Point
from avision_ros.visualization.drawing import letterbox_image
from avision_ros.visualization.text_rendering import Colour, render_text

# The colours of the dashboard's dark theme.
_BACKGROUND_COLOUR, _PANEL_COLOUR, _TEXT_COLOUR, _MUTED_COLOUR = (
    (24, 18, 14),
    (53, 41, 33),
    (241, 235, 231),
    (184, 167, 155),
)
_GAZE_COLOUR, _SUCCESS_COLOUR, _FAILURE_COLOUR, _UNLABELLED_COLOUR = (
    (69, 122, 255),
    (156, 220, 79),
    (133, 133, 255),
    (236, 228, 223),
)

_CANVAS_SIZE = (1120, 736)
_HEADER_BOX: Box = (16, 8, 1088, 76)
_OBSERVER_BOX: Box = (16, 88, 432, 244)
_MAP_BOX: Box = (16, 340, 432, 228)
_CAMERA_BOX: Box = (464, 88, 640, 480)
_CARDS_BOX: Box = (16, 578, 900, 152)
_CORTICAL_BOX: Box = (932, 602, 172, 124)
_CARD_SIDE, _CARD_PITCH = 96, 110
_MAP_SCALE = 170  # Pixels per metre.
_GRID_PITCH = 0.25  # Metres.


@dataclass(frozen=True)
class ObjectCard:
    """An object of the map. `is_correct`: its label and position match the ground truth."""

    jpeg: bytes
    label: str | None
    is_correct: bool
    is_fixated: bool
    position: Point = (0.0, 0.0)  # In the fixed frame, in metres.


class VideoComposer:
    """Holds `canvas`, a 1120×736 BGR image. Each `draw_` method redraws one panel in place."""

    def __init__(self) -> None:
        self.canvas: Image = np.full((*_CANVAS_SIZE[::-1], 3), _BACKGROUND_COLOUR, np.uint8)
        self._map_centre: Point | None = None
        _draw_text(
            self.canvas,
            "Cortical view",
            (_CORTICAL_BOX[0] - 3, _CARDS_BOX[1]),
            15,
            _MUTED_COLOUR,
        )

    def draw_caption(self, title: str, outcome: str = "", success: bool = True) -> None:
        header = self._clear_panel(_HEADER_BOX)
        _draw_text(header, title, (-7, 0), 30, _TEXT_COLOUR)
        _draw_text(header, outcome, (-5, 44), 20, _SUCCESS_COLOUR if success else _FAILURE_COLOUR)

    def draw_observer_view(self, image: Image) -> None:
        """Crop the image to the panel's shape, mostly at the bottom; the head is at the top."""
        height, width = image.shape[:2]
        excess = max(0, height - width * _OBSERVER_BOX[3] // _OBSERVER_BOX[2])
        self._draw_panel(_OBSERVER_BOX, image[excess // 5 :][: height - excess], "Observer camera")

    def draw_cortical_view(self, image: Image) -> None:
        np.maximum(
            letterbox_image(image, *_CORTICAL_BOX[2:]),
            np.array(_BACKGROUND_COLOUR, np.uint8),
            self._get_panel(_CORTICAL_BOX),
        )

    def draw_camera_view(self, image: Image, detections: Sequence[Detection]) -> None:
        panel = self._draw_panel(_CAMERA_BOX, image, "Robot camera")
        size, panel_size = np.array(image.shape[1::-1]), np.array(_CAMERA_BOX[2:])
        scale = (panel_size / size).min()
        for detection in reversed(detections):  # Draws the fixated object on top.
            box = scale * np.reshape(detection.box, (2, 2))
            left, top = map(round, box[0] + (panel_size - scale * size) / 2)
            width, height = map(round, box[1])
            colour = _SUCCESS_COLOUR if detection.label else _UNLABELLED_COLOUR
            cv2.rectangle(panel, (left, top), (left + width, top + height), colour, 2)
            _draw_text(
                panel, detection.label or "?", (left - 1, top - 23), 18, _BACKGROUND_COLOUR, colour
            )
        centre = (_CAMERA_BOX[2] // 2, _CAMERA_BOX[3] // 2)
        cv2.circle(panel, centre, 13, _GAZE_COLOUR, 2, cv2.LINE_AA)
        cv2.circle(panel, centre, 2, _GAZE_COLOUR, -1, cv2.LINE_AA)

    def draw_object_cards(self, cards: Sequence[ObjectCard]) -> None:
        """Draw all labelled objects, and as many unlabelled ones as fit."""
        strip = self._clear_panel(_CARDS_BOX)
        _draw_text(strip, f"Objects in the map: {len(cards)}", (-3, 0), 15, _MUTED_COLOUR)
        card_count = max(
            _CARDS_BOX[2] // _CARD_PITCH, sum(card.label is not None for card in cards)
        )
        cards = sorted(cards, key=lambda card: card.label is None)[:card_count]
        pitch = min(_CARD_PITCH, _CARDS_BOX[2] // max(len(cards), 1) + 1)
        side = pitch * _CARD_SIDE // _CARD_PITCH
        for index, card in enumerate(cards):
            slot = strip[24:, index * pitch : (index + 1) * pitch]
            if slot.shape[1] < side:
                break
            image = cv2.imdecode(np.frombuffer(card.jpeg, np.uint8), cv2.IMREAD_COLOR)
            slot[:side, :side] = letterbox_image(np.asarray(image), side, side)
            if card.is_fixated:
                cv2.rectangle(slot, (1, 1), (side - 2, side - 2), _GAZE_COLOUR, 3)
            size = max(11, side * 18 // _CARD_SIDE)
            _draw_text(slot, card.label or "?", (-4, side + 3), size, _get_colour(card))

    def draw_map(
        self, cards: Sequence[ObjectCard], camera: Sequence[float], direction: Sequence[float]
    ) -> None:
        """Draw the objects and the camera from above, with x up and y to the left.

        `camera` and `direction` are its position and optical axis. The first call fixes the view.
        """
        self._map_centre = self._map_centre or (camera[0] + 0.45, camera[1])
        (centre_x, centre_y), (width, height) = self._map_centre, _MAP_BOX[2:]

        def project_point(x: float, y: float) -> tuple[int, int]:
            left, top = (centre_y - y) * _MAP_SCALE, (centre_x - x) * _MAP_SCALE
            return round(width / 2 + left), round(height / 2 + top)

        panel = cv2.rectangle(self._get_panel(_MAP_BOX), (0, 0), (width, height), _PANEL_COLOUR, -1)
        for offset in _GRID_PITCH * np.arange(-6, 7):
            left, top = project_point(centre_x + offset, centre_y + offset)
            cv2.line(panel, (left, 0), (left, height), _BACKGROUND_COLOUR)
            cv2.line(panel, (0, top), (width, top), _BACKGROUND_COLOUR)
        origin = project_point(*camera[:2])
        tip = project_point(*np.add(camera[:2], 0.3 * np.asarray(direction[:2])))
        cv2.arrowedLine(panel, origin, tip, _GAZE_COLOUR, 2, cv2.LINE_AA, tipLength=0.2)
        cv2.circle(panel, origin, 7, _GAZE_COLOUR, -1, cv2.LINE_AA)
        for card in sorted(cards, key=lambda card: card.label is not None):
            left, top = project_point(*card.position)
            colour = _get_colour(card)
            cv2.circle(panel, (left, top), 6 if card.label else 3, colour, -1, cv2.LINE_AA)
            if card.label:
                _draw_text(panel, card.label, (left + 8, top - 10), 14, colour, _PANEL_COLOUR)
        _draw_text(panel, "Object map, top view", (0, 0), 15, _TEXT_COLOUR, _PANEL_COLOUR)

    def _draw_panel(self, box: Box, image: Image, title: str) -> Image:
        panel = self._get_panel(box)
        panel[:] = letterbox_image(image, *box[2:])
        _draw_text(panel, title, (0, 0), 15, _TEXT_COLOUR, _PANEL_COLOUR)
        return panel

    def _clear_panel(self, box: Box) -> Image:
        return cv2.rectangle(self._get_panel(box), (0, 0), box[2:], _BACKGROUND_COLOUR, -1)

    def _get_panel(self, box: Box) -> Image:
        left, top, width, height = box
        return self.canvas[top : top + height, left : left + width]


def _get_colour(card: ObjectCard) -> Colour:
    return (
        (_SUCCESS_COLOUR if card.label else _MUTED_COLOUR) if card.is_correct else _FAILURE_COLOUR
    )


def _draw_text(
    panel: Image,
    text: str,
    corner: tuple[int, int],
    size: int,
    foreground: Colour,
    background: Colour = _BACKGROUND_COLOUR,
) -> None:
    """Draw `text` in place from its top left `corner`, clipped to `panel`."""
    left, top = corner[0], max(corner[1], 0)
    text_image = render_text(text, size, foreground, background)[:, max(-left, 0) :]
    region = panel[top:, max(left, 0) :][: text_image.shape[0], : text_image.shape[1]]
    region[:] = text_image[: region.shape[0], : region.shape[1]]
