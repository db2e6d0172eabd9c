"""Finds each object's images in class directories, iCubWorld28 or iCubWorld Transformations."""

import re
from collections.abc import Iterator
from pathlib import Path

from avision_ros.io.datasets import list_class_images
from avision_ros.io.images import list_image_files, list_visible_entries

_SPLIT = re.compile(r"train|test|val", re.IGNORECASE)
_DAY = re.compile(r"day\d+", re.IGNORECASE)
_SESSION = re.compile(r"day\d+|left|right|mix|rot2d|rot3d|scale|transl", re.IGNORECASE)
_MAX_DEPTH = 7


def find_object_images(directory: Path) -> dict[str, list[Path]]:
    """Return the image paths of each object. Splits and days are merged.

    iCubWorld28 is `<split>/<day>/<category>/<object>/`, and iCubWorld Transformations is
    `<part>/<category>/<object>/<transformation>/<day>/<eye>/`.
    """
    objects: dict[str, list[Path]] = {}
    for parts, files in _walk_image_directories(directory, ()):
        names = [part for part in parts if not _SESSION.fullmatch(part)]
        if names and len(parts) > 1 and any(map(_DAY.fullmatch, parts)):
            objects.setdefault(names[-1], []).extend(files)
    if objects:
        return objects
    subdirectories = (path for path in list_visible_entries(directory) if path.is_dir())
    splits = [
        path
        for path in subdirectories
        if _SPLIT.fullmatch(path.name) and not list_image_files(path)
    ]
    for split in splits or [directory]:
        for label, files in list_class_images(split).items():
            objects.setdefault(label, []).extend(files)
    return objects


def _walk_image_directories(
    directory: Path, parts: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], list[Path]]]:
    if files := list_image_files(directory):
        yield parts, files
    if len(parts) < _MAX_DEPTH:
        for subdirectory in filter(Path.is_dir, list_visible_entries(directory)):
            yield from _walk_image_directories(subdirectory, (*parts, subdirectory.name))
