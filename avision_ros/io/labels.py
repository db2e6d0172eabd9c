"""Ground truth for an input's frames, from a CSV label table or the simulator's recorded boxes."""

import json
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, pairwise
from pathlib import Path

from avision_ros.errors import UserError
from avision_ros.io.frames import Source
from avision_ros.io.tables import LabelReader, Row, normalise_label, read_table, reject_summary_rows
from avision_ros.records import Detection, Frame

EMPTY_LABEL, UNKNOWN_LABEL = "(empty)", "(unknown)"
IGNORED_FILE_NAME = "ignored.csv"
GROUND_TRUTH_TOPIC = "ground_truth/boxes"

GroundTruth = Sequence[Detection] | None  # None for an unlabelled frame.
LabelledFrames = Iterator[tuple[int, Frame, GroundTruth]]  # With 1-based frame numbers.

_BOX_COLUMNS = ("x", "y", "w", "h")
_COLUMN_ALIASES = {
    **dict.fromkeys(("source", "path", "image", "filename", "bag"), "file"),
    **{"frame_number": "frame", "stamp_ns": "stamp", "is_checked": "checked"},
    **{"class": "label", "width": "w", "height": "h"},
}
_CHECKED_VALUES = {
    **dict.fromkeys(("", "yes", "y", "true", "1", "x"), True),
    **dict.fromkeys(("no", "n", "false", "0"), False),
}


@dataclass
class FrameLabels:
    """The table's rows for one frame."""

    location: str  # File and line of the first row.
    boxes: list[Detection] = field(default_factory=list)
    is_empty: bool = False
    is_checked: bool = True
    is_matched: bool = False


@dataclass
class _FileLabels:
    frames: dict[int, FrameLabels] = field(default_factory=dict)  # A still image is frame 1.
    stamps: dict[int, FrameLabels] = field(default_factory=dict)


class LabelTable:
    """A CSV table of labelled boxes, indexed by input file and by frame number or stamp.

    Parameters
    ----------
    path : Path
        The table.
    root : Path
        The input that the table describes; the `file` column is resolved against it.
    has_still_images : bool
        Whether each file is one image, so that `frame` and `stamp` are ignored.
    single_input : Path or None
        The only input in `root`, if there is just one. The `file` column is then optional.
    allow_empty : bool
        Accept a table without checked rows.
    find_file : callable
        Resolves a file name that is in none of the default directories, or returns None.

    Raises
    ------
    UserError
        If the table is unreadable or a checked row is invalid.
    """

    def __init__(
        self,
        path: Path,
        root: Path,
        *,
        has_still_images: bool,
        single_input: Path | None,
        allow_empty: bool = False,
        find_file: Callable[[str], Path | None] = lambda _: None,
    ) -> None:
        self._find_file = find_file
        self._path, self._root, self._has_still_images, self._single_input = (
            path,
            root,
            has_still_images,
            single_input,
        )
        self._resolved_paths: dict[str, Path] = {}
        self._files: dict[Path, _FileLabels] = {}
        self._pending_files: set[Path] = set()
        self._box_rows: list[tuple[Row, Sequence[float]]] = []
        label_reader = LabelReader()
        for row in read_table(
            path, ["label", *_BOX_COLUMNS], "--template writes them all", _COLUMN_ALIASES
        ):
            if any(
                row.get_text(column) for column in ("label", *_BOX_COLUMNS)
            ):  # Else an unlabelled row.
                self._add_row(row, label_reader)
            else:
                with suppress(UserError):  # An unlabelled row may name a missing file.
                    self._pending_files.add(self._resolve_file(row))
        reject_summary_rows(self._box_rows)
        if not allow_empty and not any(
            frame_labels.is_checked for frame_labels in self._iterate_frame_labels()
        ):
            raise UserError(
                f"{path} has no checked labels; fill in some rows, and change 'no' to 'yes' in "
                "the 'checked' column of every row of each frame that is right."
            )

    def has_labels(self, path: Path) -> bool:
        """Return whether a row with a label or box names `path`."""
        return _canonicalise_path(path) in self._files

    def has_row(self, path: Path) -> bool:
        """Return whether any row names `path`, even an unlabelled one."""
        return self.has_labels(path) or _canonicalise_path(path) in self._pending_files

    def list_checked_images(self) -> dict[Path, list[Detection]]:
        """Return the boxes of each still image whose rows are all checked."""
        pairs = ((path, file.frames[1]) for path, file in self._files.items())
        return {path: frame_labels.boxes for path, frame_labels in pairs if frame_labels.is_checked}

    def list_unused_labels(self) -> tuple[list[FrameLabels], list[FrameLabels]]:
        """Return the unchecked frames, and the checked ones that matched no input frame."""
        unchecked = [
            frame_labels
            for frame_labels in self._iterate_frame_labels()
            if not frame_labels.is_checked
        ]
        return unchecked, [
            frame_labels
            for frame_labels in self._iterate_frame_labels()
            if frame_labels.is_checked and not frame_labels.is_matched
        ]

    def pair_frames(self, frames: Iterable[tuple[int, Frame]], tolerance: int) -> LabelledFrames:
        """Yield (frame number, frame, boxes or None) for each of the numbered `frames`.

        A row with a stamp labels the nearest frame within `tolerance` nanoseconds.
        """
        name, file, stamps, previous_stamp = "", _FileLabels(), [], None
        for current, next_item in pairwise(chain(frames, [None])):
            assert current is not None
            frame_number, frame = current
            if frame.source != name:
                name = frame.source
                file = self._files.get(_canonicalise_path(Path(name)), _FileLabels())
                stamps = sorted(file.stamps)
            frame_labels = file.frames.get(1 if self._has_still_images else frame_number)
            if frame_labels is None and stamps:
                neighbour_stamps = previous_stamp, next_item[1].stamp if next_item else None
                frame_labels = file.stamps.get(
                    _find_nearest_stamp(stamps, frame.stamp, *neighbour_stamps, tolerance)
                )
            previous_stamp = frame.stamp
            if frame_labels:
                frame_labels.is_matched = True
            yield (
                frame_number,
                frame,
                frame_labels.boxes if frame_labels and frame_labels.is_checked else None,
            )

    def _iterate_frame_labels(self) -> Iterator[FrameLabels]:
        for file in self._files.values():
            yield from chain(file.frames.values(), file.stamps.values())

    def _add_row(self, row: Row, label_reader: LabelReader) -> None:
        frame_labels = self._get_frame_labels(row)
        if (checked := _CHECKED_VALUES.get(row.get_text("checked").lower())) is None:
            raise row.create_error(f"checked is {row.get_text('checked')[:40]!r}; write yes or no.")
        if not checked:  # Unchecked rows may be incomplete, so they are not validated.
            frame_labels.is_checked = False
            return
        normalised_label, has_box = (
            normalise_label(row.get_text("label")),
            any(map(row.get_text, _BOX_COLUMNS)),
        )
        if normalised_label in (EMPTY_LABEL, EMPTY_LABEL.strip("()")) and not has_box:
            frame_labels.is_empty = True
        elif normalised_label == EMPTY_LABEL or not has_box:
            raise row.create_error(
                f"give a label with x, y, w and h, or {EMPTY_LABEL} with none of them."
            )
        else:
            x, y, w, h = map(row.parse_pixels, _BOX_COLUMNS)
            if min(w, h) < 1 or max(w, h) < 2:  # 1×1 may be a rounded normalised box.
                raise row.create_error("give w and h in pixels, for a box of 2 pixels or more.")
            box = Detection(
                None if normalised_label == UNKNOWN_LABEL else label_reader.read_label(row),
                1.0,
                (x, y, w, h),
            )
            frame_number = (
                0
                if self._has_still_images or not row.get_text("frame")
                else row.parse_number("frame")
            )
            if not row.get_text("stamp"):  # A spreadsheet would have rounded a sum of stamps.
                self._box_rows.append((row, (frame_number, x, y, w, h)))
            if box not in frame_labels.boxes:  # Ignores duplicate rows.
                frame_labels.boxes.append(box)
        if frame_labels.is_empty and frame_labels.boxes:
            raise row.create_error(
                f"this frame is {EMPTY_LABEL} and also has a box; delete one of the rows."
            )

    def _get_frame_labels(self, row: Row) -> FrameLabels:
        file, new_labels = (
            self._files.setdefault(self._resolve_file(row), _FileLabels()),
            FrameLabels(row.location),
        )
        if self._has_still_images:
            return file.frames.setdefault(1, new_labels)
        if row.get_text("frame"):
            frame_number = row.parse_number("frame", thousands_below=1_000_000)
            if frame_number < 1 or frame_number % 1:
                raise row.create_error(
                    f"frame is {row.get_text('frame')}; frames are counted 1, 2, 3."
                )
            return file.frames.setdefault(int(frame_number), new_labels)
        return file.stamps.setdefault(_parse_stamp(row), new_labels)

    def _resolve_file(self, row: Row) -> Path:
        name = row.get_text("file").replace("\\", "/")
        if not (name or self._single_input):
            raise row.create_error(f"add a 'file' column that names an input in {self._root}.")
        if name not in self._resolved_paths:
            base = self._single_input or self._root
            directories = (base, self._root, base.parent, self._path.parent, Path())
            name_variants = {unicodedata.normalize(form, name) for form in ("NFC", "NFD")} | {name}
            candidates = (
                directory / variant
                for directory in directories
                for variant in sorted(name_variants)
            )
            if not (
                path := next(filter(_is_existing_path, candidates), None) or self._find_file(name)
            ):
                raise row.create_error(
                    f"there is no '{name}' in {self._root}; fix or delete the row."
                )
            self._resolved_paths[name] = _canonicalise_path(path)
        return self._resolved_paths[name]


def read_recorded_ground_truth(
    source: Source, frames: Iterable[tuple[int, Frame]]
) -> LabelledFrames:
    """Yield (frame number, frame, boxes or None), using the simulator's boxes of equal stamp.

    Raises
    ------
    UserError
        If `source` has no valid `GROUND_TRUTH_TOPIC`.
    """
    records = _read_recorded_boxes(source)
    if (record := next(records, None)) is None:
        raise UserError(
            f"{source.name} has no {GROUND_TRUTH_TOPIC} from the simulator; give --labels CSV, "
            "or --template to start one."
        )
    epoch = last_stamp = 0
    for frame_number, frame in frames:
        epoch, last_stamp = epoch + (frame.stamp < last_stamp), frame.stamp
        while record and record[0] < (epoch, frame.stamp):
            record = next(records, None)
        yield (
            frame_number,
            frame,
            record[1] if record and record[0] == (epoch, frame.stamp) else None,
        )


def _read_recorded_boxes(source: Source) -> Iterator[tuple[tuple[int, int], list[Detection]]]:
    """Yield ((epoch, stamp), boxes). The epoch increments when stamps go back, as at a restart."""
    epoch = last_stamp = 0
    for text in source.read_strings(GROUND_TRUTH_TOPIC):
        try:
            record = json.loads(text)
            boxes = [Detection(d["label"], 1.0, tuple(d["box"])) for d in record["detections"]]
            epoch, last_stamp = epoch + (record["stamp"] < last_stamp), record["stamp"]
        except (ValueError, KeyError, TypeError):
            raise UserError(
                f"{GROUND_TRUTH_TOPIC} in {source.name} is not the simulator's; give --labels CSV."
            ) from None
        yield (epoch, last_stamp), boxes


def _parse_stamp(row: Row) -> int:
    text = row.get_text("stamp").removeprefix("'")
    if re.fullmatch(r"[0-9]{1,19}", text):
        return int(text)
    if not text:
        raise row.create_error("identify the frame in a 'frame' or a 'stamp' column.")
    if re.fullmatch(r"[\d.,]+e\+?\d+", text, re.IGNORECASE):
        raise row.create_error(
            f"the stamp {text[:40]} was rounded by a spreadsheet; format that column as text and "
            "paste the stamps again, or use a 'frame' column."
        )
    raise row.create_error(f"stamp is {text[:40]!r}; give whole nanoseconds, as in results.jsonl.")


def _find_nearest_stamp(
    stamps: Sequence[int],
    frame_stamp: int,
    previous_stamp: int | None,
    next_stamp: int | None,
    tolerance: int,
) -> int:
    """Return the nearest of the sorted `stamps` that is not nearer an adjacent frame, or -1."""
    first, last = frame_stamp - tolerance, frame_stamp + tolerance
    if previous_stamp is not None and previous_stamp < frame_stamp:
        first = max(first, (previous_stamp + frame_stamp) // 2 + 1)
    if next_stamp is not None and next_stamp > frame_stamp:
        last = min(last, (frame_stamp + next_stamp) // 2)
    index = bisect_left(stamps, frame_stamp)
    candidates = [
        stamp for stamp in stamps[max(0, index - 1) : index + 1] if first <= stamp <= last
    ]
    return min(candidates, key=lambda stamp: abs(stamp - frame_stamp), default=-1)


def _is_existing_path(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # The name exceeds the file system's limit.
        return False


def _canonicalise_path(path: Path) -> Path:
    """Resolve symbolic links in directories, but not a file's own link."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name
