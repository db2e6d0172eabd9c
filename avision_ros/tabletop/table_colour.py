"""A model of the table's colour in YCrCb, and pixel classification against it."""

from functools import cache

import cv2
import numpy as np

from avision_ros.records import Array, Image
from avision_ros.tabletop.settings import SegmenterSettings

_GRID_SIZE = (32, 24)  # Of the pixels to which the model is fitted.
_CHROMA_OFFSET = np.array([0, 128, 128], np.float32)
_BLACK_LEVEL = 16.0  # Prevents noise on a dark table from giving large brightness ratios.
_MAX_IMAGE_SIDE = 320  # Colour needs a lower resolution than edges.
_HALO_KERNEL = np.ones((31, 31), np.uint8)
_MAX_BACKGROUND_BRIGHTNESS = 1.15
_FIT_ITERATION_COUNT = 3
_RIDGE = 0.5  # Keeps the model flat where no table is visible.


def classify_pixels(colours: Image, settings: SegmenterSettings) -> list[Array]:
    """Classify the pixels of the YCrCb image `colours` into three masks of 0 and 1.

    Returns
    -------
    foreground : ndarray
        Pixels whose chroma or brightness is incompatible with the table.
    background : ndarray
        Pixels whose brightness is in the range of the table and its shadows.
    shadow : ndarray
        Pixels that have the table's hue and are not brighter than it.
    """
    resized = limit_image_size(colours, _MAX_IMAGE_SIDE)
    table = _fit_table_colour(resized, settings)
    planes = [
        cv2.resize(p, resized.shape[1::-1])
        for p in (*table, _compute_chroma_tolerance(table, settings))
    ]
    observed = [
        plane - offset
        for plane, offset in zip(cv2.split(resized.astype("f4")), _CHROMA_OFFSET, strict=True)
    ]
    brightness, chroma_distance = _compare_colours(observed, planes[:3])
    # Reflection and chroma subsampling spread a saturated object's colour onto the table.
    contrast = cv2.convertScaleAbs(np.maximum(chroma_distance, (observed[0] - planes[0]) / 2))
    tolerance = np.maximum(
        planes[3], np.float32(settings.halo) * cv2.dilate(contrast, _HALO_KERNEL)
    )
    foreground = (chroma_distance > tolerance) | (brightness > settings.glare)
    background = (brightness > settings.shadow) & (brightness < _MAX_BACKGROUND_BRIGHTNESS)
    # This mask is empty on a grey table, where a shadow and a grey object have the same chroma.
    grey_distance = brightness * cv2.magnitude(planes[1], planes[2])
    shadow = (
        (chroma_distance < 0.4 * grey_distance - 1)
        & (brightness < _MAX_BACKGROUND_BRIGHTNESS)
        & ~foreground
    )
    return [
        cv2.resize(mask.view(np.uint8), colours.shape[1::-1])
        for mask in (foreground, background, shadow)
    ]


def limit_image_size(image: Image, max_side: int) -> Image:
    """Downscale `image` if a side exceeds `max_side`, and otherwise return it unchanged."""
    if (scale := max_side / max(image.shape[:2])) >= 1:
        return image
    size = [max(1, round(side * scale)) for side in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def _fit_table_colour(colours: Image, settings: SegmenterSettings) -> Array:
    """Fit a quadratic in x and y, and return it as (3, rows, columns) with zero-centred chroma."""
    grid = cv2.resize(colours, _GRID_SIZE, interpolation=cv2.INTER_NEAREST_EXACT)
    samples = np.ascontiguousarray((grid.reshape(-1, 3) - _CHROMA_OFFSET).T)
    design_matrix, votes = _create_design_matrix()

    def find_inliers(table: Array) -> Array:
        brightness, chroma_distance = _compare_colours(samples, table)
        return (
            (chroma_distance <= _compute_chroma_tolerance(table, settings))
            & (brightness > 0.7)
            & (brightness < 1.4)
        )

    candidates = samples[:, ::23, None]
    table = candidates[:, np.argmax(find_inliers(candidates) @ votes)]
    ridge = np.diag([1e-6, *[_RIDGE] * 5])
    for _ in range(_FIT_ITERATION_COUNT):
        is_inlier = find_inliers(table)
        inlier_rows = design_matrix[is_inlier]
        coefficients = np.linalg.solve(
            inlier_rows.T @ inlier_rows + ridge, inlier_rows.T @ samples[:, is_inlier].T
        )
        table = (design_matrix @ coefficients).T.astype(np.float32)
        table[0] = table[0].clip(0, 255)
    return table.reshape(3, *_GRID_SIZE[::-1])


@cache
def _create_design_matrix() -> tuple[Array, Array]:
    """Return each grid sample's quadratic terms, and its weight in the vote for the table colour.

    Border samples have half of the weight, since an object may fill the centre. Lower rows have
    more than upper rows, which may show a wall.
    """
    x, y = (axis.ravel() for axis in np.meshgrid(*(np.linspace(-1, 1, n) for n in _GRID_SIZE)))
    is_border = np.maximum(abs(x), abs(y)) == 1
    votes = np.where(is_border, 1 / is_border.sum(), 1 / (~is_border).sum()) * (1.3 + y)
    return np.column_stack([np.ones_like(x), x, y, x * x, x * y, y * y]), votes


def _compute_chroma_tolerance(table: Array, settings: SegmenterSettings) -> Array:
    return settings.colour_tolerance + settings.tint_tolerance * np.hypot(table[1], table[2])


def _compare_colours(
    observed: Array | list[Array], table: Array | list[Array]
) -> tuple[Array, Array]:
    """Return the brightness ratio to `table`, and the distance to its nearest feasible chroma.

    Shadow scales chroma with brightness, and specular reflection leaves it unchanged; every scale
    between those two is feasible.
    """
    (luma, red, blue), (table_luma, table_red, table_blue) = observed, table
    brightness = (luma + _BLACK_LEVEL) / (table_luma + _BLACK_LEVEL)
    scale = (red * table_red + blue * table_blue) / (table_red**2 + table_blue**2 + 1e-3)
    np.maximum(scale, np.minimum(brightness, 1), out=scale)
    np.minimum(scale, np.maximum(brightness, 1), out=scale)
    return brightness, np.sqrt((red - scale * table_red) ** 2 + (blue - scale * table_blue) ** 2)
