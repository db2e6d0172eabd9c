"""Synthetic images of the paper's five objects, so that the 2D task needs no dataset."""

import cv2
import numpy as np

from avision_ros.errors import UserError
from avision_ros.gaze.motion import IMAGE_SIZE
from avision_ros.records import Image
from avision_ros.settings import format_unknown_name

_DARK_BGR, _STEEL_BGR, _WOOD_BGR = (45, 40, 38), (150, 145, 140), (70, 125, 185)


def draw_object(name: str) -> Image:
    """Render `name`, a key of `SYNTHETIC_OBJECTS`, as a BGR image of `IMAGE_SIZE`."""
    if name not in SYNTHETIC_OBJECTS:
        raise UserError(format_unknown_name("drawing", name, SYNTHETIC_OBJECTS))
    width, height = IMAGE_SIZE
    canvas = np.full((height, width, 3), (214, 222, 226), np.uint8)
    SYNTHETIC_OBJECTS[name](canvas)
    noise = np.random.default_rng(0).normal(0, 5, (height, width, 1))
    illumination = np.linspace(1.04, 0.92, height)[:, None, None]
    return cv2.GaussianBlur(
        (canvas * illumination + noise).clip(0, 255).astype(np.uint8), (0, 0), 0.8
    )


def _draw_soft_toy(canvas: Image) -> None:
    fur_colour, patch_colour = (60, 110, 165), (150, 195, 225)
    for side in (-1, 1):
        for x, y, radius in ((30, 48, 15), (50, 128, 19), (34, 188, 22)):
            _draw_disc(canvas, 160 + side * x, y, radius, fur_colour)
    for y, radius, colour in (
        (146, 46, fur_colour),
        (76, 36, fur_colour),
        (150, 28, patch_colour),
        (88, 15, patch_colour),
    ):
        _draw_disc(canvas, 160, y, radius, colour)
    for x, y in ((146, 68), (174, 68), (160, 84)):
        _draw_disc(canvas, x, y, 4, _DARK_BGR)


def _draw_remote_control(canvas: Image) -> None:
    cv2.rectangle(canvas, (124, 28), (196, 212), _DARK_BGR, -1)
    for y in range(70, 200, 20):
        for x in (140, 160, 180):
            _draw_disc(canvas, x, y, 6, (200, 200, 200))
    _draw_disc(canvas, 140, 44, 7, (50, 50, 220))


def _draw_microphone(canvas: Image) -> None:
    cv2.line(canvas, (105, 195), (180, 90), _DARK_BGR, 24, cv2.LINE_AA)
    _draw_disc(canvas, 195, 70, 32, _STEEL_BGR)
    for radius in range(8, 33, 8):
        cv2.circle(canvas, (195, 70), radius, _DARK_BGR, 1, cv2.LINE_AA)


def _draw_board_wiper(canvas: Image) -> None:
    cv2.rectangle(canvas, (75, 88), (245, 128), (190, 110, 40), -1)
    for y in range(128, 156, 9):
        cv2.rectangle(canvas, (78, y), (242, y + 6), _DARK_BGR, -1)


def _draw_hammer(canvas: Image) -> None:
    cv2.line(canvas, (232, 182), (112, 78), _WOOD_BGR, 18, cv2.LINE_AA)
    head_vertices = np.array([(70, 104), (90, 122), (134, 72), (146, 30), (112, 54)])
    cv2.fillConvexPoly(canvas, head_vertices, (90, 85, 82), cv2.LINE_AA)


def _draw_disc(canvas: Image, x: int, y: int, radius: int, colour: tuple[int, int, int]) -> None:
    cv2.circle(canvas, (x, y), radius, colour, -1, cv2.LINE_AA)


SYNTHETIC_OBJECTS = {
    "soft toy": _draw_soft_toy,
    "remote control": _draw_remote_control,
    "microphone": _draw_microphone,
    "board wiper": _draw_board_wiper,
    "hammer": _draw_hammer,
}
