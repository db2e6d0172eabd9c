"""Loads the images and masks for the experiments, from ECSSD, OSIE or a user's directory."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from avision_ros.errors import UserError
from avision_ros.io.images import list_image_files, read_image, read_valid_images
from avision_ros.io.sources import find_image_files
from avision_ros.records import Array, Image
from avision_ros.visualization.drawing import create_thumbnail

_MAX_SIDE = 400  # As in ECSSD, so that errors in pixels are comparable.


@dataclass(frozen=True)
class ImageSample:
    image: Image
    mask: Array | None  # True on salient objects.
    held_out: bool  # Not used to tune the default settings.


def find_dataset_images(data: Path) -> list[Path]:
    """List the images of ECSSD or OSIE, or else of `images/`, `data` or its subdirectories."""
    for directory in (data / "ecssd" / "images", data / "osie" / "images", data / "images", data):
        if directory.is_dir() and (files := list_image_files(directory)):
            return files
    return [] if (data / "icub_tabletop").is_dir() else find_image_files(data)


def read_samples(files: Sequence[Path], max_count: int) -> list[ImageSample]:
    """Read up to `max_count` of `files`, each with the same-named mask in `masks/`, if any."""
    directory = files[0].parent
    has_masks = directory.name == "images" and (directory.parent / "masks").is_dir()
    masks = (
        {file.stem: file for file in list_image_files(directory.parent / "masks")}
        if has_masks
        else {}
    )
    samples = []
    indices = {file: index for index, file in select_evenly(list(enumerate(files)), max_count)}
    for file, image in read_valid_images(indices):
        mask = _read_mask(masks[file.stem], image) if file.stem in masks else None
        held_out = directory.parent.name != "ecssd" or indices[file] % 2 == 1
        samples.append(ImageSample(create_thumbnail(image, _MAX_SIDE), mask, held_out))
    if not samples:
        raise UserError(
            f"No image in {directory} can be read; replace the files, or change --data."
        )
    return samples


def _read_mask(file: Path, image: Image) -> Array:
    mask = read_image(file)
    if mask.shape != image.shape:
        raise UserError(f"The mask {file} is not the size of its image; resize or remove it.")
    marked = (mask.max(axis=2) > mask.max() / 2).astype(np.uint8)  # Accepts 0/1 and 0/255 masks.
    small = cv2.extractChannel(create_thumbnail(marked * 255, _MAX_SIDE), 0) > 127
    if small.all() or not small.any():
        raise UserError(f"The mask {file} is uniform; objects must be white on black.")
    return small


def select_evenly[Item](items: Sequence[Item], max_count: int) -> list[Item]:
    """Return up to `max_count` of `items`, at evenly spaced indices."""
    indices = np.linspace(0, len(items) - 1, min(max_count, len(items)))
    return [items[round(index)] for index in indices]
