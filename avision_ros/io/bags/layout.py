"""Identifies bags by file name. metadata.yaml is not read, since it may be missing or stale."""

import re
from pathlib import Path

from avision_ros.io.images import list_visible_entries

# Written by `avision run --bag`; excluded from directory searches.
RESULT_BAG_NAME = "annotated_bag"

_BAG_FILE = re.compile(r"\.(bag|bag\.active|(db3|mcap)(\.zstd?)?)$", re.IGNORECASE)
_SPLIT = re.compile(r"(.*)_(\d+)\.(db3|mcap)(\.zstd?)?")


def is_bag_file(path: Path) -> bool:
    """Return whether `path` is a file with the suffix of a ROS 1 or ROS 2 bag."""
    return bool(_BAG_FILE.search(path.name)) and path.is_file()


def list_bag_files(path: Path) -> list[Path]:
    """Return the files of the bag at `path` in split order; empty unless it is exactly one bag."""
    if not path.is_dir():
        return [path] if is_bag_file(path) else []
    files = [file for file in list_visible_entries(path) if is_bag_file(file)]
    # A crash during compression leaves both the file and part of its compressed copy.
    files = [file for file in files if file.with_suffix("") not in files]
    if (path / "metadata.yaml").exists():
        return sorted(files, key=_parse_split_index)
    splits = [_SPLIT.fullmatch(file.name) for file in files]
    names = {split[1] if split else None for split in splits}
    is_split_bag = len(names) == 1 and None not in names and 0 in map(_parse_split_index, files)
    has_directory_name = len(files) == 1 and files[0].name.split(".")[0] == path.resolve().name
    return sorted(files, key=_parse_split_index) if is_split_bag or has_directory_name else []


def find_bags(directory: Path, depth: int = 4) -> list[Path]:
    """Return the bags up to `depth` levels below `directory`, in natural order."""
    bags = []
    for path in list_visible_entries(directory):
        if path.name == RESULT_BAG_NAME:
            continue
        if list_bag_files(path):
            bags.append(path)
        elif path.is_dir() and depth > 1:
            bags += find_bags(path, depth - 1)
    return bags


def _parse_split_index(file: Path) -> int:
    split = _SPLIT.fullmatch(file.name)
    return int(split[2]) if split else -1
