"""Data sets of class directories, `<directory>/<label>/<image>`, and their tables of boxes."""

import logging
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from avision_ros.errors import UserError
from avision_ros.io.images import (
    IMAGE_SUFFIXES,
    list_image_files,
    list_visible_entries,
    read_valid_images,
    write_image,
)
from avision_ros.io.tables import read_table
from avision_ros.records import Box, Image

_BOX_COLUMN_ALIASES = {
    "path": "file",
    "image": "file",
    "filename": "file",
    "width": "w",
    "height": "h",
}

_log = logging.getLogger(__name__)

_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation"}
# The directories of other layouts. `test` is also a natural name for a first object.
_STRUCTURAL_NAME = re.compile(
    r"""(jpeg_?)?images?|imgs?|photos|pictures|frames|scenes|data(set)?|rgb|depth|masks|labels
      |annotations|segmentation(class|object)?|obj_\w+_data
      |(train(ing|val)?|val(id|idation)?|test(ing)?)([_-]?(\d{4}|images|set))?""",
    re.VERBOSE | re.IGNORECASE,
)
_IMAGE_DIRECTORY_NAME = re.compile(r"(jpeg_?)?images|imgs", re.IGNORECASE)  # Never a label.
_ESCAPE = re.compile(r"%([0-7][0-9A-F])")
_UNSAFE = re.compile(
    r"""[\x00-\x1f\x7f/\\:*?"<>|]           # invalid on some file systems
      | ^[. ] | [. ]\Z | ^_(?=_MACOSX)      # hidden, or dropped by Windows
      | %(?=[0-7][0-9A-F])                  # would be read as an escape
      | (?i:^(?=(?:con|prn|aux|nul|com[0-9]|lpt[0-9])(?:\.|\Z))[a-z])  # Windows devices""",
    re.VERBOSE,
)


def encode_directory_name(label: str) -> str:
    """Return a portable directory name for `label`, with unsafe characters percent-encoded.

    Raises
    ------
    UserError
        If `label` is blank, or its name exceeds 255 bytes.
    """
    name = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", label)
    if not label.strip() or len(name.encode(errors="replace")) > 255:
        raise UserError(f"The label {label[:40]!r} is blank or too long; use 1 to 60 characters.")
    return name


def decode_directory_name(name: str) -> str:
    """Return the label of a directory `name`; the inverse of `encode_directory_name`."""
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), name)


def list_class_images(directory: Path | str) -> dict[str, list[Path]]:
    """List the images in `<directory>/<label>/`.

    Returns
    -------
    dict of str to list of Path
        The image files of each label. Labels and files are in natural order.

    Raises
    ------
    UserError
        If `directory` is unreadable, has no class with images, or has another data set layout.
    """
    directory = Path(directory)
    files_by_directory = {
        path: list_image_files(path) for path in list_visible_entries(directory) if path.is_dir()
    }
    splits = [
        path
        for path, files in files_by_directory.items()
        if path.name.lower() in _SPLITS and not files
    ]
    if splits:
        choices = " or ".join(map(str, splits))
        raise UserError(f"{directory} holds splits, not classes; give {choices}.")
    if not any(files_by_directory.values()):
        raise UserError(
            f"{directory} has no class directories with images; use the layout "
            "<directory>/<label>/<image>.jpg."
        )
    names = [path.name for path, files in files_by_directory.items() if files]
    if name := find_structural_name(names):
        raise UserError(
            f"{directory} does not look like class directories: '{name}' is not an object's name. "
            "Lay it out as <directory>/<label>/<image>.jpg, or give the recognition or explore "
            "pipeline COCO, YOLO, Pascal VOC or CSV annotations with it."
        )
    classes: dict[str, list[Path]] = {}
    for path, files in files_by_directory.items():
        if files:
            label = unicodedata.normalize(
                "NFC", decode_directory_name(path.name)
            )  # macOS stores NFD.
            classes.setdefault(label, []).extend(files)
        else:
            _log.warning("%s contains no images directly, so it is not a class.", path)
    return classes


def find_structural_name(names: Sequence[str]) -> str | None:
    """Return one of the directory `names` that shows them not to be labels, or else None."""
    splits = [name for name in names if name.lower() in _SPLITS]
    if len(splits) > 1:  # `train` alone may be an object's label.
        return splits[0]
    if names != ["test"] and all(map(_STRUCTURAL_NAME.fullmatch, names)):
        return names[0]
    return next(filter(_IMAGE_DIRECTORY_NAME.fullmatch, names), None)


def filter_readable_classes(classes: Mapping[str, Sequence[Path]]) -> dict[str, list[Path]]:
    """Return `classes` without unreadable images, logging a warning for each.

    Raises
    ------
    UserError
        If a class has no readable image.
    """
    readable_paths = {
        label: [path for path, _ in read_valid_images(paths)] for label, paths in classes.items()
    }
    for label, paths in readable_paths.items():
        if not paths:
            raise UserError(f"No image in {classes[label][0].parent} can be read; replace them.")
    return readable_paths


def add_class_images(directory: Path, images: Iterable[Image]) -> Iterator[Path]:
    """Save each of `images` in `directory` as a JPEG under the next free index; yield its path."""
    _check_case_collision(directory)
    used_indices = [int(file.stem) for file in directory.glob("*") if file.stem.isdecimal()]
    paths = (directory / f"{index:05d}.jpg" for index in count(max(used_indices, default=0) + 1))
    for image in images:
        directory.mkdir(parents=True, exist_ok=True)
        for path in paths:
            with suppress(FileExistsError):  # Another process is writing to `directory`.
                path.touch(exist_ok=False)
                break
        try:
            write_image(path, image)
        except BaseException:  # Includes KeyboardInterrupt; the empty file must not remain.
            path.unlink()
            raise
        yield path


def _check_case_collision(directory: Path) -> None:
    """On a case-insensitive file system, `Mug` would silently add to the class `mug`."""
    if directory.exists():
        names = {unicodedata.normalize("NFC", path.name) for path in directory.parent.iterdir()}
        if unicodedata.normalize("NFC", directory.name) not in names:
            raise UserError(
                f"{directory.parent} holds '{directory.name}' in another case, which this file "
                "system cannot distinguish; use that spelling, or another label."
            )


def read_boxes(path: Path | str) -> dict[Path, Box]:
    """Read a table with the columns file, x, y, w and h.

    Returns
    -------
    dict of Path to (x, y, w, h)
        Boxes in pixels. Each key is `path.parent / file`, as `list_class_images` returns it.

    Raises
    ------
    UserError
        If the table is unreadable, a row is invalid, or a file has two different boxes.
    """
    path = Path(path)
    boxes: dict[Path, Box] = {}
    for row in read_table(path, ["file", *"xywh"], "give file, x, y, w and h", _BOX_COLUMN_ALIASES):
        file = row.get_text("file")
        x, y, width, height = map(row.parse_pixels, "xywh")
        if Path(file).suffix.lower() not in IMAGE_SUFFIXES:
            raise row.create_error(f"'{file}' is not an image file; fix or delete the row.")
        if width <= 0 or height <= 0:
            raise row.create_error("w and h must be 1 or more.")
        box = (x, y, width, height)
        if boxes.setdefault(path.parent / file.replace("\\", "/"), box) != box:
            raise row.create_error(f"{file} already has a box; keep one.")
    return boxes
