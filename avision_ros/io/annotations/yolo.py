"""Reads YOLO labels: boxes, polygons, oriented boxes and poses, as Ultralytics or Darknet."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from avision_ros.errors import UserError
from avision_ros.io.annotations.file_tree import FileTree
from avision_ros.io.annotations.records import (
    AnnotatedImage,
    Annotation,
    SplitReaders,
    report_parse_errors,
)
from avision_ros.io.images import IMAGE_SUFFIXES
from avision_ros.io.yaml_files import read_yaml

_NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_NAMES_KEY = re.compile(rb"(?m)^(\xef\xbb\xbf|\xff\xfe)?\{?[\"']?names[\"']?\s*:")
_LABEL_LINE = re.compile(rb"(\xef\xbb\xbf)?\s*\d+(\.0*)?([ \t]+-?[\d.]+(e-?\d+)?){4}")
_LIST_STEM = re.compile(r"(autosplit_)?(train(ing|val)?|val(id|idation)?|test(ing)?)", re.I)
_MAX_COORDINATE = 1.5  # A box may overhang the image; more than this is in pixels.
_MAX_PARENT_COUNT = 2  # Searched for class names, when one split's directory is given.


def is_yolo_configuration(path: Path) -> bool:
    """Return whether `path` is a YAML file with class `names`."""
    if path.suffix.lower() not in (".yaml", ".yml") or not path.is_file():
        return False
    with report_parse_errors(path, "YAML"), path.open("rb") as file:
        return bool(_NAMES_KEY.search(file.read(2**16).replace(b"\0", b"")))


def find_yolo_splits(tree: FileTree, file: Path | None = None) -> SplitReaders:
    """Return the readers of the configuration `file`, or of the YOLO labels in `tree`."""
    candidates = [file] if file else tree.list_files(".yaml", ".yml")
    if path := next(filter(is_yolo_configuration, sorted(candidates, key=_rank_file)), None):
        configuration = _read_configuration(path)
        splits = {
            split: partial(_read_listed_split, tree, path, configuration, split)
            for split in ("train", "val", "test")
            if configuration.get(split) not in (None, "", "null", "~", [])
        }
        if splits:
            return splits
    else:
        text_files = set(tree.list_files(".txt"))
        labels = (_find_label_file(image) for image in tree.images if text_files)
        if not any(label in text_files and _has_label(label) for label in labels):
            return {}
        configuration = _find_configuration(tree)
    groups: dict[str, list[Path]] = {}
    for image in tree.images:
        groups.setdefault(tree.get_split(image.parent), []).append(image)
    if len(groups) == 1 and (lists := list(filter(_is_image_list, tree.list_files(".txt")))):
        return tree.group_splits(
            lists, lambda path: _read_images(_read_image_list(tree, path, tree.root), configuration)
        )
    return {split: partial(_read_images, paths, configuration) for split, paths in groups.items()}


def _rank_file(path: Path) -> tuple[int, bool]:
    return len(path.parts), path.stem not in ("data", "dataset")


def _has_label(path: Path) -> bool:
    with report_parse_errors(path, "YOLO"), path.open("rb") as file:
        return bool(_LABEL_LINE.match(file.read(256)))


def _is_image_list(path: Path) -> bool:
    """Whether `path` is a Darknet split, such as `train.txt` with one image path a line."""
    if not _LIST_STEM.fullmatch(path.stem):
        return False
    with report_parse_errors(path, "text"), path.open(encoding="utf-8-sig") as file:
        return PurePosixPath(file.readline().strip()).suffix.lower() in IMAGE_SUFFIXES


def _read_configuration(path: Path) -> dict[str, Any]:
    read_yaml(path)  # For its limits and messages; it would read the class `no` as False.
    with report_parse_errors(path, "as a YOLO configuration"):
        configuration = yaml.load(path.read_bytes(), yaml.BaseLoader)
        names = configuration["names"]
        if isinstance(names, str):
            raise ValueError("'names' must be a list, or a mapping from class numbers")
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return {**configuration, "names": {int(index): name.strip() for index, name in pairs}}


def _find_configuration(tree: FileTree) -> dict[str, Any]:
    parents = tree.root.resolve().parents[:_MAX_PARENT_COUNT]
    files = sorted(tree.list_files(".txt", ".names", ".labels"), key=_rank_file)
    files += [parent / name for parent in parents for name in ("data.yaml", *_NAME_FILES)]
    for path in files:
        if is_yolo_configuration(path):
            return _read_configuration(path)
        if (path.name in _NAME_FILES or path.suffix == ".names") and path.is_file():
            with report_parse_errors(path, "text"):
                return {"names": dict(enumerate(path.read_text("utf-8-sig").splitlines()))}
    raise UserError(
        f"{tree.root} has YOLO labels but no class names; add its data.yaml, or a classes.txt "
        "with one name a line."
    )


def _read_listed_split(
    tree: FileTree, path: Path, configuration: Mapping[str, Any], split: str
) -> list[AnnotatedImage]:
    entries, images = configuration[split], list[Path]()
    root = _resolve_path(str(configuration.get("path", "")), [path.parent]) or path.parent
    for entry in entries if isinstance(entries, list) else [entries]:
        source = _resolve_path(str(entry), [root, path.parent])
        if source is None and split == "test":  # Roboflow lists it even if it is not exported.
            continue
        if source is None:
            raise UserError(f"{path}: the {split} images '{entry}' do not exist; fix that path.")
        images += (
            FileTree(source).images if source.is_dir() else _read_image_list(tree, source, root)
        )
    return _read_images(images, configuration)


def _read_image_list(tree: FileTree, path: Path, root: Path) -> list[Path]:
    with report_parse_errors(path, "text"):
        lines = filter(None, map(str.strip, path.read_text("utf-8-sig").splitlines()))
    image_paths = (
        _resolve_path(line, [path.parent, root]) or tree.find_image(line, path) for line in lines
    )
    return [image for image in image_paths if image and image.suffix.lower() in IMAGE_SUFFIXES]


def _resolve_path(text: str, bases: Sequence[Path]) -> Path | None:
    """Find a path that may begin with `..` in error, or with another machine's directories."""
    parts = PurePosixPath(text.replace("\\", "/")).parts
    starts = list(range(len(parts) or 1))
    if parts[:1] == ("..",):  # Roboflow's `../train/images` is inside the data set.
        starts[:2] = starts[1::-1]
    paths = (base.joinpath(*parts[start:]) for start in starts for base in bases)
    return next(filter(os.path.exists, paths), None)


def _find_label_file(image: Path) -> Path:
    """Return the `.txt` file beside `image` if it exists, else that in the `labels` directory."""
    sibling_path = image.with_suffix(".txt")
    for parent in sibling_path.parents:
        if parent.name.lower() == "images" and not sibling_path.exists():
            return parent.with_name("labels") / sibling_path.relative_to(parent)
    return sibling_path


def _read_images(paths: Sequence[Path], configuration: Mapping[str, Any]) -> list[AnnotatedImage]:
    """An image without a label file has no objects, as for Ultralytics."""
    images = []
    for path in paths:
        label_file, annotations = _find_label_file(path), []
        with report_parse_errors(label_file, "YOLO"):
            lines = label_file.read_text("utf-8-sig").splitlines() if label_file.exists() else []
        for line_number, line in enumerate(lines, 1):
            if line.strip():
                with report_parse_errors(f"{label_file}, line {line_number}", "YOLO"):
                    annotations.append(_parse_line(line, configuration))
        images.append(AnnotatedImage(path, annotations, is_normalised=True))
    return images


def _parse_line(line: str, configuration: Mapping[str, Any]) -> Annotation:
    class_index, *values = map(float, line.split())
    if (label := configuration["names"].get(class_index)) is None:
        raise ValueError(f"class {class_index:g} is not among the class names")
    if len(values) < 4:
        raise ValueError("give the class, the centre's x and y, the width and the height")
    is_box = len(values) <= 5 or "kpt_shape" in configuration
    values = values[: 4 if is_box else len(values) // 2 * 2]  # An odd last value is a score.
    if max(map(abs, values)) > _MAX_COORDINATE:
        raise ValueError("coordinates must be fractions of the image from 0 to 1, not pixels")
    if is_box:
        x, y, width, height = values
        values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    return Annotation.enclose_points(label, values)
