"""Recognises the format of a data set of labelled boxes, and reads one of its splits."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from avision_ros.errors import UserError
from avision_ros.io.annotations.csv_format import find_csv_splits
from avision_ros.io.annotations.file_tree import FileTree, parse_split
from avision_ros.io.annotations.json_formats import find_json_splits
from avision_ros.io.annotations.records import AnnotatedImage, SplitReaders, merge_images
from avision_ros.io.annotations.xml_formats import find_xml_splits
from avision_ros.io.annotations.yolo import find_yolo_splits, is_yolo_configuration
from avision_ros.io.bags.layout import list_bag_files
from avision_ros.io.datasets import decode_directory_name, find_structural_name
from avision_ros.io.tables import normalise_label

type Purpose = Literal["train", "evaluate"]

_log = logging.getLogger(__name__)
_FINDERS = {  # By the suffixes of their files, in order of precedence.
    (".json",): find_json_splits,
    (".yaml", ".yml"): find_yolo_splits,
    (".xml",): find_xml_splits,
    (".csv", ".tsv"): find_csv_splits,
}
_PREFERRED_SPLITS = {"train": ("train", "trainval", ""), "evaluate": ("test", "val", "")}


@dataclass(frozen=True)
class DataSet:
    """The annotated images of one split, whose name is empty if the data set is not split."""

    root: Path
    split: str
    images: Sequence[AnnotatedImage]

    def __str__(self) -> str:
        box_count = sum(len(image.annotations) for image in self.images)
        split = f"the '{self.split}' split of " if self.split else ""
        return f"{box_count} boxes on {len(self.images)} images in {split}{self.root}"


def read_data_set(
    data: Path, purpose: Purpose, split: str | None = None, labels: Path | None = None
) -> DataSet | None:
    """Read the labelled boxes at `data`. No image is opened.

    Parameters
    ----------
    data : Path
        A data set's directory, or its annotation file.
    purpose : "train" or "evaluate"
        Selects the split: train, or the first of test and val that has boxes.
    split : str, optional
        The split to read instead.
    labels : Path, optional
        The annotation file of the images below `data`.

    Returns
    -------
    DataSet or None
        None if `data` has no annotations, such as class directories or a recording.

    Raises
    ------
    UserError
        If the annotations are malformed, their images are missing, or the split does not exist.
    """
    if labels and not data.is_dir():
        raise UserError(f"{data} is not a directory; give that of the images that {labels} names.")
    file = labels or (data if data.is_file() else None)
    if file:
        tree, readers = _open_file(file, data if labels else None)
    elif data.is_dir() and not list_bag_files(data):
        tree, readers = _open_directory(data)
    else:
        tree, readers = None, {}
    if tree is None or not readers:
        if labels:
            raise UserError(f"{labels} is not a COCO, YOLO, Pascal VOC or CSV annotation file.")
        if split:
            raise UserError(f"{data} has no labelled boxes, so --split does not apply; omit it.")
        return None
    for name in _list_splits(readers, purpose, split, data):
        images = merge_images(readers[name]())
        tree.check_missing_images(len(images))
        if any(image.annotations for image in images):
            return DataSet(data, name, images)
    raise UserError(f"{data} has no labelled box to {purpose} on; check the export, or --split.")


def _open_file(file: Path, root: Path | None) -> tuple[FileTree | None, SplitReaders]:
    suffix = file.suffix.lower()
    finder = next((finder for suffixes, finder in _FINDERS.items() if suffix in suffixes), None)
    if finder is None or (finder is find_yolo_splits and not is_yolo_configuration(file)):
        return None, {}
    directory = file.absolute().parent
    tree = FileTree(
        root or (directory.parent if directory.name.lower() == "annotations" else directory)
    )
    return tree, finder(tree, file if root else file.absolute())


def _open_directory(root: Path) -> tuple[FileTree, SplitReaders]:
    tree = FileTree(root)
    for finder in _FINDERS.values():
        if finder is find_csv_splits and not tree.images:
            break  # The table is about recordings.
        if readers := finder(tree):
            if finder is find_csv_splits and _repeats_class_names(tree, readers):
                return tree, {}
            if finder is find_xml_splits and _has_class_layout(tree):
                return tree, _resolve_class_layout(tree, readers)
            return tree, readers
    return tree, {}


def _has_class_layout(tree: FileTree) -> bool:
    """Return whether every image is at `<root>/<name>/`, and those names can be labels."""
    directories = {image.parent for image in tree.images}
    is_flat = all(directory.parent == tree.root for directory in directories)
    names = sorted(directory.name for directory in directories)
    return bool(names) and is_flat and not find_structural_name(names)


def _repeats_class_names(tree: FileTree, readers: SplitReaders) -> bool:
    """Return whether every label is the name of its image's class directory."""
    if not all(image.parent.parent == tree.root for image in tree.images):
        return False
    return all(
        annotation.label == decode_directory_name(image.path.parent.name)
        for read_split in readers.values()
        for image in read_split()
        for annotation in image.annotations
    )


def _resolve_class_layout(tree: FileTree, readers: SplitReaders) -> SplitReaders:
    """Return the readers of XML annotations in possible class directories; none to ignore them.

    The directories are classes if each annotated one has a box with its own name. Their boxes are
    then used only if they cover every directory and at least half of the images.
    """
    splits = {name: read_split() for name, read_split in readers.items()}
    images = [image for split_images in splits.values() for image in split_images]
    annotated_directories = {image.path.parent for image in images if image.annotations}
    split_readers = {name: split_images.copy for name, split_images in splits.items()}
    is_sparse = 2 * len(images) < len(tree.images)
    coverage = f"Only {len(images)} of the {len(tree.images)} images in {tree.root} are annotated"
    class_directories = {image.path.parent for image in images if _has_directory_label(image)}
    if not images or annotated_directories != class_directories:
        if is_sparse:
            _log.warning("%s; the other images are not used.", coverage)
        return split_readers
    if is_sparse or annotated_directories != {image.parent for image in tree.images}:
        _log.warning("%s; reading class directories, and ignoring the XML files.", coverage)
        return {}
    # Beside directories without a split, one called `train` is a class.
    return {"": images.copy} if "" in splits else split_readers


def _has_directory_label(image: AnnotatedImage) -> bool:
    label = normalise_label(decode_directory_name(image.path.parent.name))
    return any(normalise_label(item.label or "") == label for item in image.annotations)


def _list_splits(
    readers: SplitReaders, purpose: Purpose, split: str | None, data: Path
) -> list[str]:
    """Return the splits to try, in order. A sole split is used for any `purpose`."""
    if split:
        names = [name for name in (split, parse_split(split) or split) if name in readers][:1]
    elif len(readers) == 1:
        names = list(readers)
    else:
        names = [name for name in _PREFERRED_SPLITS[purpose] if name in readers]
    if not names:
        choices = ", ".join(filter(None, readers)) or "none"
        expected = split or _PREFERRED_SPLITS[purpose][0]
        raise UserError(f"{data} has no '{expected}' split; its choices for --split: {choices}.")
    return names
