"""Reads the package's CSV label table as a data set."""

import re
from functools import partial
from pathlib import Path

from avision_ros.io.annotations.file_tree import FileTree
from avision_ros.io.annotations.records import (
    AnnotatedImage,
    Annotation,
    SplitReaders,
    report_parse_errors,
)
from avision_ros.io.labels import IGNORED_FILE_NAME, LabelTable

_PROBE_BYTES = 4096
_COLUMN_ALIASES = ({b"label", b"class"}, {b"x"}, {b"y"}, {b"w", b"width"}, {b"h", b"height"})


def find_csv_splits(tree: FileTree, file: Path | None = None) -> SplitReaders:
    """Return the readers of `file`, or of the tables of labelled boxes in `tree`."""
    files = [file] if file else list(filter(_has_box_columns, tree.list_files(".csv", ".tsv")))
    preferred = [path for path in files if path.name == "labels.csv"]
    return tree.group_splits(preferred or files, partial(_read_table, tree))


def _has_box_columns(path: Path) -> bool:
    with report_parse_errors(path, "CSV"), path.open("rb") as file:
        words = set(re.findall(rb"[a-z_]+", file.read(_PROBE_BYTES).replace(b"\0", b"").lower()))
    return path.name != IGNORED_FILE_NAME and all(words & aliases for aliases in _COLUMN_ALIASES)


def _read_table(tree: FileTree, path: Path) -> list[AnnotatedImage]:
    find_file = partial(tree.find_image, source=path, is_required=False)
    open_table = partial(
        LabelTable, root=path.parent, has_still_images=True, single_input=None, find_file=find_file
    )
    table = open_table(path)
    truth, ignored = table.list_checked_images(), {}
    if (ignored_path := path.with_name(IGNORED_FILE_NAME)).is_file() and ignored_path != path:
        # With an ignored table, as with `--labels`, an image without a row has no objects.
        ignored = open_table(ignored_path, allow_empty=True).list_checked_images()
        directories = {image.parent for image in truth}
        other_images = (image.parent.resolve() / image.name for image in tree.images)
        truth |= {i: [] for i in other_images if i.parent in directories and not table.has_row(i)}
    return [
        AnnotatedImage(
            image,
            [
                Annotation(detection.label, x, y, x + width, y + height, is_ignored)
                for is_ignored, group in ((False, boxes), (True, ignored.get(image, ())))
                for detection in group
                for x, y, width, height in [detection.box]
            ],
        )
        for image, boxes in truth.items()
    ]
