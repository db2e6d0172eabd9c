"""The files that commands write in an output directory, and how an earlier run's are replaced.

Only files that this package wrote are ever moved, replaced or deleted.
"""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath

from avision_ros.errors import UserError
from avision_ros.io.bags.layout import RESULT_BAG_NAME
from avision_ros.visualization.report import list_report_files

VIDEO, ANNOTATED_IMAGES = "annotated.mp4", "annotated"
RESULTS, SETTINGS, SCENE = "results.jsonl", "settings.yaml", "scene.json"
REPORT, PREVIOUS = "report.html", "results.previous"

_SIGNATURES = {  # Each file's first bytes, in every release.
    REPORT: b'<!doctype html><html lang="en"><meta charset="utf-8"><title>',
    SETTINGS: b"# preset: ",
    RESULTS: b'{"source": ',
    SCENE: b'{"stamp": ',
}
# The last is the name that 0.2.0 used.
_BAG_FILES = ("metadata.yaml", f"{RESULT_BAG_NAME}_0.mcap", f"{RESULT_BAG_NAME}.mcap")

_log = logging.getLogger(__name__)


def assign_bag_directories(root: Path, bags: Sequence[Path], directory: Path) -> dict[Path, Path]:
    """Map each bag to its path relative to `root` under `directory`, without suffix if unique."""
    paths = [directory / bag.relative_to(root) for bag in bags]
    stems = [p.with_suffix("") if bag.is_file() else p for bag, p in zip(bags, paths, strict=True)]
    return {
        bag: stem if stems.count(stem) == 1 else path
        for bag, path, stem in zip(bags, paths, stems, strict=True)
    }


def check_overwritable(directory: Path, names: Iterable[str]) -> None:
    """Raise UserError if one of the outputs `names` exists, and this package did not write it."""
    for name in names:
        if (directory / name).exists() and not _is_own_file(directory / name):
            raise UserError(
                f"{directory / name} was not written by avision, so not even --overwrite replaces "
                "it; move it, or choose another --out."
            )


def assign_annotated_image_path(relative_source: PurePath, used_paths: set[PurePath]) -> PurePath:
    """Return an image's path below `annotated/`, and add it to `used_paths`.

    A `+` is appended where two sources differ only in their suffix or case.
    """
    path = relative_source.with_suffix(".jpg")
    while (key := PurePath(str(path).casefold())) in used_paths:
        path = path.with_stem(f"{path.stem}+")
    used_paths.add(key)
    return path


@contextmanager
def replace_run(directory: Path, input: str) -> Iterator[None]:
    """Clear `directory` for a new run. The earlier run is deleted only if the block succeeds."""
    outputs = (directory / name for name in (VIDEO, ANNOTATED_IMAGES, RESULT_BAG_NAME, PREVIOUS))
    if any(Path(input).resolve().is_relative_to(output.resolve()) for output in outputs):
        raise UserError(f"The output would replace {input}; choose another --out.")
    previous = directory / PREVIOUS
    for checked_directory in directory, previous:
        check_overwritable(checked_directory, (REPORT, SETTINGS, RESULTS, VIDEO))
    directory.mkdir(parents=True, exist_ok=True)
    if _list_run_files(previous):  # The files beside it are then from an incomplete run.
        _delete_run(directory)
    else:
        _move_run(directory, previous)
    try:
        yield
    except BaseException:
        if _list_run_files(previous):
            _log.warning("The earlier output is kept in %s.", previous)
        raise
    _delete_run(previous)
    with suppress(OSError):
        previous.rmdir()


def _is_own_file(path: Path) -> bool:
    if not path.is_file():
        return False
    if path.name == VIDEO:
        return _is_own_file(path.with_name(RESULTS))
    if path.name == "metrics.json":
        return b'"accuracy"' in path.read_bytes()
    signature = _SIGNATURES[path.name]
    with path.open("rb") as file:
        return signature.startswith(file.read(len(signature)))  # A full disk may have truncated it.


def _list_run_files(directory: Path) -> list[Path]:
    """Return the existing files of the run in `directory`, with `results.jsonl` last."""
    paths = [*list_report_files(directory), directory / SETTINGS]
    if (directory / RESULTS).is_file():
        paths += [] if (directory / VIDEO).exists() else _list_annotated_images(directory)
        if any((directory / RESULT_BAG_NAME / name).exists() for name in _BAG_FILES[1:]):
            paths += [directory / RESULT_BAG_NAME / name for name in _BAG_FILES]
        paths += [directory / SCENE] if _is_own_file(directory / SCENE) else []
        paths += [directory / VIDEO, directory / RESULTS]
    return [path for path in paths if path.is_file()]


def _list_annotated_images(directory: Path) -> list[Path]:
    """Return the images that `results.jsonl` accounts for, which are named after its sources."""
    if not (directory / ANNOTATED_IMAGES).is_dir():
        return []
    sources = []
    with (directory / RESULTS).open("rb") as lines:
        for line in lines:
            with suppress(ValueError, KeyError, TypeError):  # The last line may be truncated.
                sources.append(PurePath(json.loads(line)["source"]))
    # The input directory is not recorded, so try each depth at which it may have been.
    best: list[Path] = []
    for depth in reversed(range(min((len(source.parts) for source in sources), default=0))):
        if len({source.parts[:depth] for source in sources}) > 1:
            continue
        tails = [PurePath(*source.parts[depth:]) for source in sources]
        if any(tail.is_absolute() or ".." in tail.parts for tail in tails):
            break
        used_paths: set[PurePath] = set()
        paths = [
            directory / ANNOTATED_IMAGES / assign_annotated_image_path(tail, used_paths)
            for tail in tails
        ]
        best = max(best, [path for path in paths if path.is_file()], key=len)
    return best


def _move_run(directory: Path, target: Path) -> None:
    for path in _list_run_files(directory):
        moved = target / path.relative_to(directory)
        moved.parent.mkdir(parents=True, exist_ok=True)
        path.rename(moved)
        _remove_empty_parents(path, directory)


def _delete_run(directory: Path) -> None:
    for path in _list_run_files(directory):
        path.unlink()
        _remove_empty_parents(path, directory)


def _remove_empty_parents(path: Path, directory: Path) -> None:
    with suppress(OSError):
        for parent in path.relative_to(directory).parents[:-1]:
            (directory / parent).rmdir()
