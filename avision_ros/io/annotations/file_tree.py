"""The files below a data set's root, the split of each, and the image that an annotation names."""

import logging
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path, PurePath, PurePosixPath
from urllib.parse import unquote

from avision_ros.errors import UserError
from avision_ros.io.annotations.records import AnnotatedImage, SplitReaders
from avision_ros.io.images import IMAGE_SUFFIXES, is_hidden, list_visible_entries

_MAX_DEPTH = 5
_SPLIT_WORD = re.compile(r"(?<![a-z])(trainval|train|val|test)(?:ing|id|idation)?(?![a-z])")

# What a split directory's name may contain beside the split: `train2017`, `obj_train_data`.
_SPLIT_AFFIXES = re.compile(r"([\W\d_]|obj|data|set|split|images?|imgs?|labels?|annotations?)*")
_log = logging.getLogger(__name__)


def parse_split(text: str) -> str:
    """Return train, val, test or trainval, whichever `text` names last; else an empty string."""
    return ["", *_SPLIT_WORD.findall(text.lower())][-1]


class FileTree:
    """An index of the visible files below `root`.

    Attributes
    ----------
    images : list of Path
    """

    def __init__(self, root: Path) -> None:
        self.root, self.images = root, list[Path]()
        self._files: dict[str, list[Path]] = {}
        self._images_by_stem: dict[str, list[Path]] = {}
        self._missing: list[str] = []
        self._is_split_path = cache(_is_split_path)
        for path in _walk_directory(root, _MAX_DEPTH):
            if (suffix := path.suffix.lower()) in IMAGE_SUFFIXES:
                self.images.append(path)
                self._images_by_stem.setdefault(_normalise_name(path.stem), []).append(path)
            else:
                self._files.setdefault(suffix, []).append(path)

    def list_files(self, *suffixes: str) -> list[Path]:
        """Return the files that are not images and have one of `suffixes`."""
        return [path for suffix in suffixes for path in self._files.get(suffix, ())]

    def get_split(self, path: Path) -> str:
        """Return the last split that a component of `path` names below the root, or ""."""
        split, ancestor = "", self.root
        for name in PurePath(os.path.relpath(path, self.root)).parts:
            ancestor /= name
            if (named_split := parse_split(name)) and self._is_split_path(ancestor):
                split = named_split
        return split

    def group_splits(
        self, files: Iterable[Path], read_file: Callable[[Path], list[AnnotatedImage]]
    ) -> SplitReaders:
        """Return a reader for each split that the paths of the annotation `files` name."""

        def read_files(paths: list[Path]) -> list[AnnotatedImage]:
            return [image for path in paths for image in read_file(path)]

        groups: dict[str, list[Path]] = {}
        for path in files:
            groups.setdefault(self.get_split(path), []).append(path)
        return {split: partial(read_files, paths) for split, paths in groups.items()}

    def find_image(self, name: str, source: Path, is_required: bool = True) -> Path | None:
        """Find the image that the annotation file `source` calls `name`.

        `name` may be a path on another machine, Windows included, or a URL. Of several images with
        its stem, that with the longest common path ending wins, then that nearest to `source`.

        Returns
        -------
        Path or None
            None if there is none, which `check_missing_images` reports if `is_required`.

        Raises
        ------
        UserError
            If two images fit equally well.
        """
        normalised_name = name.strip().replace("\\", "/")
        for text in dict.fromkeys((normalised_name, unquote(normalised_name.rpartition("?d=")[2]))):
            annotated_path = PurePosixPath(text)
            if candidates := self._images_by_stem.get(_normalise_name(annotated_path.stem)):
                return self._select_image(candidates, annotated_path, source)
        external_path = source.parent / normalised_name
        if external_path.suffix.lower() in IMAGE_SUFFIXES and os.access(external_path, os.F_OK):
            return external_path
        if is_required:
            self._missing.append(f"'{name}' of {source}")
        return None

    def check_missing_images(self, found_count: int) -> None:
        """Warn of the images that were not found. Raises UserError if no other was."""
        missing, self._missing = self._missing, []
        if missing and not found_count:
            raise UserError(
                f"None of the {len(missing)} annotated images is in {self.root}, such as "
                f"{missing[0]}; export the images too, or give their directory and --labels."
            )
        if missing:
            _log.warning("Skipped %d missing images, the first %s.", len(missing), missing[0])

    def _select_image(self, candidates: list[Path], annotated_path: PurePath, source: Path) -> Path:
        if len(candidates) == 1:
            return candidates[0]
        split = self.get_split(source)

        def rank_image(path: Path) -> tuple[int, ...]:
            return (
                path == source.parent / annotated_path,
                _count_common_parts(path.parent.parts[::-1], annotated_path.parent.parts[::-1]),
                self.get_split(path.parent) == split,
                _count_common_parts(path.parts, source.parts),
                path.parent.name.lower() in ("images", "jpegimages"),
                path.parent.name == source.parent.name,
                path.name == annotated_path.name,
            )

        *_, second, best = sorted(candidates, key=rank_image)
        if rank_image(best) == rank_image(second):
            raise UserError(
                f"'{annotated_path}' of {source} could be {second} or {best}; remove or rename one."
            )
        return best


def _is_split_path(path: Path) -> bool:
    """Return whether the split word in the name of `path` denotes a split.

    In a directory name such as `toy_train` it may be part of an object's name. It then counts only
    if a sibling has the same name with another split, or all siblings name splits.
    """

    def strip_split(name: str) -> str:
        return _SPLIT_WORD.sub("", name.lower())

    remainder = strip_split(path.name)
    if not path.is_dir() or _SPLIT_AFFIXES.fullmatch(remainder):
        return True
    names = [entry.name for entry in list_visible_entries(path.parent) if entry.is_dir()]
    if not all(map(parse_split, names)):
        names = [name for name in names if parse_split(name) and strip_split(name) == remainder]
    return len(set(map(parse_split, names))) > 1


def _walk_directory(directory: Path, depth: int) -> Iterator[Path]:
    try:
        entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
    except OSError as error:
        if depth == _MAX_DEPTH:
            raise UserError(f"Cannot read the directory {directory}: {error.strerror}.") from None
        return
    for entry in entries:
        if is_hidden(entry.name):
            continue
        if not entry.is_dir():
            yield directory / entry.name
        elif depth > 1 and not os.access(Path(entry, "results.jsonl"), os.F_OK):
            yield from _walk_directory(directory / entry.name, depth - 1)


def _normalise_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _count_common_parts(first: Iterable[str], second: Iterable[str]) -> int:
    matches = [one == other for one, other in zip(first, second, strict=False)]
    return [*matches, False].index(False)
