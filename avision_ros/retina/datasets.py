"""Labelled images, their validation split, and the network inputs rendered from them."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import cv2
import numpy as np

from avision_ros.errors import UserError
from avision_ros.io.datasets import list_class_images
from avision_ros.io.images import read_image
from avision_ros.records import Array, Box, Image, Point
from avision_ros.retina.view_renderer import View, ViewRenderer
from avision_ros.visualization.progress import show_progress

_log = logging.getLogger(__name__)

MAX_ASPECT_RATIO = 3  # The paper's filter.
MAX_OVERSAMPLING = 8  # The maximum factor on the fixation count of a minority class.
_MAX_UPSCALED_SIDE = 8192  # pixels


@dataclass(frozen=True)
class LabelledImage:
    """An image file, its class label, and an optional crop `box` in pixels."""

    path: Path
    label: str
    box: Box | None = None

    def read_cropped(self, shorter_side: int = 0) -> Image:
        """Read the image, crop it to `box`, and resize it to `shorter_side` unless that is 0."""
        image = read_image(self.path)
        if self.box:
            x, y, width, height = self.box
            image = image[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)]
        return resize_shorter_side(image, shorter_side)


@dataclass(frozen=True)
class ScanPath:
    """The `fixations` on an image, in pixels after resizing to `shorter_side`."""

    labelled_image: LabelledImage
    shorter_side: int
    fixations: Sequence[Point]

    def read_scaled(self) -> Image:
        return self.labelled_image.read_cropped(self.shorter_side)


def resize_shorter_side(image: Image, shorter_side: int) -> Image:
    """Resize `image` so that its shorter side is `shorter_side` pixels; 0 returns it unchanged.

    The aspect ratio is kept. Enlargement stops where the longer side reaches 8192 pixels.
    """
    if not shorter_side:
        return image
    height, width = image.shape[:2]
    # Limit the upscaling of images with an extreme aspect ratio.
    scale = min(shorter_side / min(height, width), max(1, _MAX_UPSCALED_SIDE / max(height, width)))
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=interpolation)


def find_labelled_images(
    directory: Path, boxes: Mapping[Path, Box] | None = None, min_side: int = 0
) -> list[LabelledImage]:
    """List the readable images of a data set.

    Parameters
    ----------
    directory : Path
        Contains one subdirectory per class.
    boxes : mapping of Path to (x, y, width, height), optional
        Crop boxes by image path.
    min_side : int
        If positive, apply the paper's filter: exclude crops with a shorter side below this, or an
        aspect ratio of `MAX_ASPECT_RATIO` or more.

    Raises
    ------
    UserError
        If a class has no usable image.
    """
    classes = list_class_images(directory)
    candidates = [
        LabelledImage(path, label, (boxes or {}).get(path))
        for label, paths in classes.items()
        for path in paths
    ]
    usable = [item for item in show_progress(candidates, "Reading") if _is_usable(item, min_side)]
    if empty_labels := classes.keys() - {labelled_image.label for labelled_image in usable}:
        fix = f"add images with sides of at least {min_side} pixels, or lower smallest_side"
        raise UserError(
            f"No image of '{min(empty_labels)}' in {directory} can be used; "
            f"{fix if min_side else 'replace them'}."
        )
    return usable


def select_held_out(labels: Sequence[str], fraction: float, seed: int) -> Array:
    """Select a stratified random validation set.

    Each class keeps at least one training image and, if it has two or more, holds out at least one.

    Parameters
    ----------
    labels : sequence of str
        The label of each of N images.
    fraction : float
        Of each class, from 0 to 1.
    seed : int

    Returns
    -------
    ndarray of bool, shape (N,)
        True for the held-out images.

    Raises
    ------
    UserError
        If there is only one class, or every class has only one image.
    """
    counts = Counter(labels)
    if len(counts) < 2:
        raise UserError("There is only one class directory; a classifier needs two or more.")
    rng = np.random.default_rng(seed)
    is_held_out = np.zeros(len(labels), bool)
    for label, count in counts.items():
        members = np.flatnonzero(np.array(labels) == label)
        is_held_out[
            rng.choice(members, min(count - 1, max(1, round(fraction * count))), replace=False)
        ] = True
    if not is_held_out.any():
        raise UserError("Every class has one image, so none can be held out; add more.")
    return is_held_out


def balance_fixation_counts(labels: Sequence[str], fixation_count: int) -> list[int]:
    """Return each image's fixation count, oversampling minority classes to match the largest."""
    sizes = Counter(labels)

    def distribute_fixations(size: int) -> Iterator[int]:
        total = fixation_count * min(max(sizes.values()), MAX_OVERSAMPLING * size)
        return (total // size + (index < total % size) for index in range(size))

    counts = {label: distribute_fixations(size) for label, size in sizes.items()}
    return [next(counts[label]) for label in labels]


def compute_network_inputs(
    scan_paths: Sequence[ScanPath], renderer: ViewRenderer, view: View
) -> Array:
    """Render the network input for every fixation.

    Parameters
    ----------
    scan_paths : sequence of ScanPath
        With at least one fixation in total.
    renderer : ViewRenderer
    view : {"cortical", "back-projected", "conventional"}

    Returns
    -------
    ndarray, shape (fixations, ...)
        The results of `renderer.compute_network_input`, in the order of `scan_paths`.
    """
    inputs = (
        renderer.compute_network_input(renderer.render_view(view, image, point))
        for scan_path in show_progress(scan_paths, "Rendering")
        for image in [scan_path.read_scaled()]
        for point in scan_path.fixations
    )
    first, count = next(inputs), sum(len(scan_path.fixations) for scan_path in scan_paths)
    return np.fromiter(chain([first], inputs), np.dtype((first.dtype, first.shape)), count)


def _is_usable(labelled_image: LabelledImage, min_side: int) -> bool:
    try:
        short, long = sorted(labelled_image.read_cropped().shape[:2])
    except UserError as error:
        _log.warning("Skipped: %s", error)
        return False
    return not min_side or (short >= min_side and long < MAX_ASPECT_RATIO * short)
