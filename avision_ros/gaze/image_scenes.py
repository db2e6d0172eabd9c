"""Scenes of the 2D task: a scaled and rotated image under a square window (section 3.2.1)."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from avision_ros.errors import UserError
from avision_ros.gaze.descriptors import Descriptor, describe_image, describe_windows
from avision_ros.gaze.motion import IMAGE_SIZE, MotionModel
from avision_ros.gaze.synthetic_images import draw_object
from avision_ros.io.images import read_image
from avision_ros.records import Array, Fixation, Image

# The maximum change of scale, and rotation in radians, in each of the paper's two folds.
FOLD_RANGES = ((0.2, np.radians(4)), (0.3, np.radians(9)))


@dataclass(frozen=True)
class ImageScene:
    """An image under a similarity transform about its centre.

    Attributes
    ----------
    label : str
    file : Path or None
        The source image. With None, it is the synthetic image of `label`.
    scale : float
    angle : float
        Radians, anticlockwise.
    shift : tuple of float
        (x, y) in pixels.
    """

    label: str
    file: Path | None = None
    scale: float = 1.0
    angle: float = 0.0
    shift: tuple[float, float] = (0.0, 0.0)

    @property
    def files(self) -> list[Path]:
        return [self.file] if self.file else []

    def image(self) -> Image:
        """Render the scene as a BGR image of `IMAGE_SIZE`."""
        return self._warp_image(self._load_source()[0])

    def compute_views(self, descriptor: Descriptor, motion: MotionModel) -> tuple[Array, Array]:
        edges = self._warp_image(self._load_source()[1], cv2.BORDER_CONSTANT)
        return tabulate_views(self.image(), edges, descriptor, motion)

    def _load_source(self) -> tuple[Image, Array]:
        return _load_image_and_edges(
            self.file or self.label, self.file and self.file.stat().st_mtime_ns
        )

    def _warp_image(self, image: Array, border: int = cv2.BORDER_REPLICATE) -> Array:
        centre = ((IMAGE_SIZE[0] - 1) / 2, (IMAGE_SIZE[1] - 1) / 2)
        matrix = cv2.getRotationMatrix2D(centre, np.degrees(self.angle), self.scale)
        matrix[:, 2] += np.array(self.shift)
        return cv2.warpAffine(image, matrix, IMAGE_SIZE, borderMode=border)


def tabulate_views(
    image: Image, object_mask: Array, descriptor: Descriptor, motion: MotionModel
) -> tuple[Array, Array]:
    """Describe the window at every lattice point of an image.

    Parameters
    ----------
    image : uint8 array
        BGR or grey, of `IMAGE_SIZE`.
    object_mask : uint8 array
        Non-zero on the object, of the same size.
    descriptor, motion
        The feature extractor, and the lattice of window positions.

    Returns
    -------
    table : uint8 array, rows x columns x features
    is_off_object : bool array, rows x columns
        Whether the window contains no pixel of `object_mask`.
    """
    lefts, tops = (np.rint(axis).astype(np.int64) for axis in motion.get_lattice_axes())
    window_size = motion.window
    table = describe_windows(_to_grey(image), descriptor, (window_size, window_size), lefts, tops)
    integral_image = cv2.integral(object_mask)
    band = integral_image[tops + window_size] - integral_image[tops]
    return table, band[:, lefts + window_size] == band[:, lefts]


def create_fold_scenes(files: dict[str, Path | None], fold: int) -> list[ImageScene]:
    """Create one of the two folds of the 2D task (§3.2.1).

    Parameters
    ----------
    files : dict of str to Path or None
        The image of each label. None selects the synthetic image of that label.
    fold : {0, 1}
        The index into `FOLD_RANGES`.

    Returns
    -------
    list of ImageScene
        Each image at seven scales and five rotations.
    """
    scale, angle = FOLD_RANGES[fold]
    transforms = list(product(1 + np.linspace(-scale, scale, 7), np.linspace(-angle, angle, 5)))
    return [ImageScene(*item, *transform) for item in files.items() for transform in transforms]


def describe(image: Image, descriptor: str, window: Fixation | None = None) -> Array:
    """Compute the descriptor of a window of an image (section 3.3.1).

    Parameters
    ----------
    image : ndarray of uint8, shape (H, W, 3) or (H, W)
        BGR or grey, of any size.
    descriptor : {"grey", "ulbp", "hog"}
    window : Fixation, optional
        The square with centre (x, y) and side 2 * radius, in pixels of `image`. It is shifted
        inside the image if it crosses the border. The default is the whole image.

    Returns
    -------
    ndarray of float32, shape (F,)
        Values from 0 to 1. F is 25 for "grey", 236 for "ulbp" and 36 for "hog".

    Raises
    ------
    UserError
        If `descriptor` is unknown, or `window` is not finite or is smaller than 10 px once the
        image is letterboxed to 320×240.
    """
    if window is None:
        return describe_image(_to_grey(image), descriptor) / np.float32(255)
    if not np.isfinite([window.x, window.y, window.radius]).all():
        raise UserError(
            f"window must be finite; got x={window.x}, y={window.y}, radius={window.radius}."
        )
    scale, offset = _compute_letterbox_transform(image.shape[1], image.shape[0])
    window_size = min(max(round(2 * window.radius * scale), 1), *IMAGE_SIZE)
    corner = (np.array([window.x, window.y]) + 0.5) * scale + offset - window_size / 2
    left, top = np.rint(corner).clip(0, np.subtract(IMAGE_SIZE, window_size)).astype(int)
    patch = letterbox_image(image)[top : top + window_size, left : left + window_size]
    return describe_image(_to_grey(patch), descriptor) / np.float32(255)


def create_window(corner: Array, window_size: int, size: tuple[int, int]) -> Fixation:
    """Convert a window at `corner` in the letterboxed image to pixels of an image of `size`."""
    scale, offset = _compute_letterbox_transform(*size)
    x, y = ((corner + window_size / 2 - offset) / scale - 0.5).tolist()
    return Fixation(x, y, window_size / 2 / scale, 1.0)


def letterbox_image(image: Image) -> Image:
    """Scale and centre `image` within `IMAGE_SIZE`, padding by border replication."""
    if image.shape[1::-1] == IMAGE_SIZE:
        return image
    scale, (left, top) = _compute_letterbox_transform(image.shape[1], image.shape[0])
    width, height = _scale_size(image.shape[1], image.shape[0], scale)
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    scaled = cv2.resize(image, (width, height), interpolation=interpolation)
    right, bottom = IMAGE_SIZE[0] - width - left, IMAGE_SIZE[1] - height - top
    return cv2.copyMakeBorder(scaled, top, bottom, left, right, cv2.BORDER_REPLICATE)


def _compute_letterbox_transform(width: int, height: int) -> tuple[float, Array]:
    scale = min(IMAGE_SIZE[0] / width, IMAGE_SIZE[1] / height)
    return scale, np.subtract(IMAGE_SIZE, _scale_size(width, height, scale)) // 2


def _scale_size(width: int, height: int, scale: float) -> tuple[int, int]:
    return max(1, round(width * scale)), max(1, round(height * scale))


def _to_grey(image: Image) -> Array:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


@lru_cache(maxsize=256)
def _load_image_and_edges(source: Path | str, _mtime: object) -> tuple[Image, Array]:
    """Return the image and its Canny edges, the object mask. `_mtime` is a cache key."""
    image = letterbox_image(read_image(source)) if isinstance(source, Path) else draw_object(source)
    return image, cv2.Canny(_to_grey(image), 50, 150)
