"""Retinal ganglion P-cells, from the image vectors of centre and surround fields."""

from typing import Literal, get_args

import numpy as np

from avision_ros.records import Array

SURROUND_RATIO = 1.6  # Surround width over centre width.
CONTRAST_EPSILON = 1.0  # Grey levels added to the divisor, so that black has zero contrast.

CellType = Literal[
    "intensity",  # difference of Gaussians
    "red_green",  # colour differences, in the centre alone
    "blue_yellow",
    "red_centre",  # single opponent: against the opposite colour in the surround
    "green_centre",
    "blue_centre",
    "yellow_centre",
    "double_red_green",  # double opponent
    "double_blue_yellow",
]
_ON_OFF_COLOURS = np.array([(40, 160, 255), (255, 150, 40)], np.float32)


def compute_ganglion_responses(centre: Array, surround: Array) -> dict[str, Array]:
    """Return the rectified ON and OFF responses in [0, 1] of each `CellType`, shape (nodes, 2)."""
    blue, green, red, yellow, grey = _split_channels(centre)
    blue_surround, green_surround, red_surround, yellow_surround, grey_surround = _split_channels(
        surround
    )
    red_green, blue_yellow = _compute_contrast(red, green), _compute_contrast(blue, yellow)
    signed = (
        (grey - grey_surround) / 255,
        red_green,
        blue_yellow,
        _compute_contrast(red, green_surround),
        _compute_contrast(green, red_surround),
        _compute_contrast(blue, yellow_surround),
        _compute_contrast(yellow, blue_surround),
        (red_green - _compute_contrast(red_surround, green_surround)) / 2,
        (blue_yellow - _compute_contrast(blue_surround, yellow_surround)) / 2,
    )
    return {
        name: np.column_stack([response, -response]).clip(0)
        for name, response in zip(get_args(CellType), signed, strict=True)
    }


def colourise_response(response: Array) -> Array:
    """Return an image vector with ON in orange and OFF in blue, normalised to the maximum."""
    return np.sqrt(response / max(float(response.max()), 0.01)) @ _ON_OFF_COLOURS


def _split_channels(vector: Array) -> tuple[Array, ...]:
    blue, green, red = vector.T if vector.ndim == 2 else (vector,) * 3
    return blue, green, red, (red + green) / 2, (blue + green + red) / 3


def _compute_contrast(first: Array, second: Array) -> Array:
    return (first - second) / (first + second + CONTRAST_EPSILON)
