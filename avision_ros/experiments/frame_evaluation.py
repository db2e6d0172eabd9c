"""Runs a pipeline over whole frames, to score it or to write a label template."""

import csv
import logging
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path

from avision_ros.errors import UserError
from avision_ros.experiments.scoring import ScoreAccumulator, ScoringSettings
from avision_ros.experiments.scoring_report import ErrorGallery
from avision_ros.experiments.template_frames import check_frames_replaceable, write_template_frame
from avision_ros.io.bags.layout import list_bag_files
from avision_ros.io.frames import Source
from avision_ros.io.labels import (
    UNKNOWN_LABEL,
    GroundTruth,
    LabelledFrames,
    LabelTable,
    read_recorded_ground_truth,
)
from avision_ros.io.sources import list_bags, open_source
from avision_ros.io.tables import escape_formula
from avision_ros.pipelines.offline import OfflineRun
from avision_ros.records import SECOND, Detection, Frame, Result
from avision_ros.visualization.drawing import draw_detections

TEMPLATE, TEMPLATE_FRAMES = "labels.csv", "frames"

type LabelTables = tuple[LabelTable | None, LabelTable | None]  # True boxes and ignore boxes.

_log = logging.getLogger(__name__)


@dataclass
class FrameEvaluation:
    """Evaluates `job` on `root`: images, a video, a bag or a directory of bags.

    Attributes
    ----------
    inputs : dict of str to Path
        The bags by their relative path, or else `root` alone.
    """

    job: OfflineRun
    root: Path
    topic: str | None
    error_gallery: ErrorGallery = field(default_factory=ErrorGallery)

    def __post_init__(self) -> None:
        bags = list_bags(str(self.root))
        self.inputs = {bag.relative_to(self.root).as_posix(): bag for bag in bags}
        self.inputs = self.inputs or {self.root.resolve().name: self.root}
        self._has_still_images = (
            not (bags or list_bag_files(self.root))
            and self._open_source(self.root).has_still_images
        )
        self._has_multiple_files = len(bags) > 1 or (self._has_still_images and self.root.is_dir())

    def read_tables(self, labels: Path | None, ignored: Path | None) -> LabelTables:
        """Read the tables of true boxes and of ignore boxes.

        Parameters
        ----------
        labels : Path or None
            The CSV of true boxes. None selects the simulator's ground truth.
        ignored : Path or None
            The CSV of ignore boxes. With it, a still image that has no row in `labels` is scored
            as having no objects; without it, that image is skipped.
        """
        single_input = None if self._has_multiple_files else next(iter(self.inputs.values()))
        read_boxes = partial(
            LabelTable,
            root=self.root,
            has_still_images=self._has_still_images,
            single_input=single_input,
        )
        table = read_boxes(labels) if labels else None
        ignore_table = read_boxes(ignored, allow_empty=True) if ignored else None
        return table, ignore_table

    def score_single_input(
        self, labels: Path | None, ignored: Path | None = None
    ) -> dict[str, ScoreAccumulator]:
        """Score the only input against the tables of `read_tables`, keyed by its name."""
        ((name, path),) = self.inputs.items()
        tables, score = self.read_tables(labels, ignored), ScoreAccumulator()
        self.score_input(path, tables, score)
        warn_of_unused_labels(tables)
        return {name: score}

    def score_input(self, path: Path, tables: LabelTables, score: ScoreAccumulator) -> None:
        """Add the labelled frames of `path`, one of `inputs`, to `score` and `error_gallery`.

        Raises
        ------
        UserError
            If `path` is unreadable, or none of its frames has a label.
        """
        table, ignore_table = tables
        if table and not self._has_still_images and not table.has_labels(path):
            raise UserError(f"No row of --labels refers to {path}; check its 'file' column.")
        self._score_source(self._open_source(path), table, ignore_table, score)

    def write_template(self, directory: Path, *, overwrite: bool) -> Path:
        """Write a `labels.csv` to correct by hand, with a row per detection or empty frame.

        Parameters
        ----------
        directory : Path
            Receives the CSV and, for a video or bag, the annotated frames under `frames/`.
        overwrite : bool
            Whether earlier template frames may be replaced. An existing CSV never is.

        Returns
        -------
        Path
            Of the CSV.

        Raises
        ------
        UserError
            If an output exists, or no input can be read.
        """
        path, frame_directory = directory / TEMPLATE, directory / TEMPLATE_FRAMES
        if path.exists():  # Even with --overwrite, because it may contain manual labels.
            raise UserError(f"{path} exists already; move it, or choose another --out.")
        if frame_directory.exists() and not (self._has_still_images or overwrite):
            raise UserError(
                f"{frame_directory} exists already; choose another --out, or add --overwrite."
            )
        if not self._has_still_images:
            check_frames_replaceable(frame_directory)
        rows = self._generate_template_rows(frame_directory)
        if (first := next(rows, None)) is None:
            raise UserError("None of the bags could be read; see the warnings above.")
        with path.open("x", newline="", encoding="utf-8-sig", errors="replace") as file:
            writer = csv.DictWriter(file, [*first])
            writer.writeheader()
            writer.writerows(chain([first], rows))
        return path

    def _open_source(self, path: Path) -> Source:
        if not path.exists() or path.is_char_device():
            raise UserError(
                f"'{path}' is not a recording; give images, a video, a bag or a directory of bags."
            )
        return open_source(str(path), self.topic)

    def _read_frames(self, source: Source) -> Iterable[tuple[int, Frame]]:
        return self.job.start_source(source, source.enumerate_frames(self.job.selection))

    def _skip_input(self, error: UserError) -> None:
        if len(self.inputs) == 1:
            raise error
        _log.warning("Skipped: %s", error)

    def _score_source(
        self,
        source: Source,
        table: LabelTable | None,
        ignore_table: LabelTable | None,
        score: ScoreAccumulator,
    ) -> None:
        settings, frames = self.job.config[ScoringSettings], self._read_frames(source)
        tolerance = round(settings.stamp_tolerance * SECOND)
        ignore_queue: deque[Sequence[Detection]] = deque()
        if ignore_table:
            frames = _enqueue_boxes(ignore_table.pair_frames(frames, tolerance), ignore_queue)
        labelled = (
            table.pair_frames(frames, tolerance)
            if table
            else read_recorded_ground_truth(source, frames)
        )
        for seconds, (frame_index, frame, truth) in _add_elapsed_time(labelled):
            ignore_boxes = ignore_queue.popleft() if ignore_table else ()
            if (
                ignore_table
                and table
                and source.has_still_images
                and not table.has_row(Path(frame.source))
            ):
                truth = ()
            if truth is None and source.has_still_images:
                continue
            result = self.job.process(frame)  # Also for unlabelled frames: pipelines are stateful.
            if truth is None:
                continue
            elapsed_seconds = None if source.has_still_images else seconds
            if errors := score.add_frame(
                truth, result, elapsed_seconds, settings.least_overlap, ignore_boxes
            ):
                file = self._get_relative_path(frame.source) if self._has_multiple_files else ""
                location = (
                    f"{file} frame {frame_index}"
                    if not source.has_still_images
                    else file or "image"
                )
                self.error_gallery.add_frame(location.strip(), errors, frame, truth, result)
        if not score.frame_count:
            raise UserError(
                f"None of the frames read from {source.name} has a label; check the frame numbers "
                "or stamps, and any --topic, --start, --end or --every."
            )

    def _generate_template_rows(self, frame_directory: Path) -> Iterator[dict[str, object]]:
        for name, path in self.inputs.items():
            try:
                for frame_index, frame in self._read_frames(self._open_source(path)):
                    result = self.job.process(frame)
                    location: dict[str, object] = {}
                    if self._has_multiple_files:
                        # "./" stops spreadsheets from parsing 2024-05-01 as a date.
                        location["file"] = f"./{self._get_relative_path(frame.source)}"
                    if not self._has_still_images:
                        location["frame"] = frame_index
                        drawn = draw_detections(frame.image, result.detections or ())
                        directory = (
                            frame_directory / name if self._has_multiple_files else frame_directory
                        )
                        write_template_frame(directory, frame_index, drawn)
                    yield from (location | row for row in _create_template_rows(result))
            except UserError as error:
                self._skip_input(error)

    def _get_relative_path(self, source: str) -> str:
        return Path(source).relative_to(self.root).as_posix()


def _enqueue_boxes(
    labelled: LabelledFrames, queue: deque[Sequence[Detection]]
) -> Iterator[tuple[int, Frame]]:
    """Yield each numbered frame, after appending its boxes to `queue`."""
    for frame_index, frame, boxes in labelled:
        queue.append(boxes or ())
        yield frame_index, frame


def _add_elapsed_time(
    labelled: LabelledFrames,
) -> Iterable[tuple[float, tuple[int, Frame, GroundTruth]]]:
    """Yield each item with the seconds since the first, monotonic even if a bag loops."""
    elapsed, last = 0, None
    for item in labelled:
        stamp = item[1].stamp
        elapsed, last = elapsed + (0 if last is None else max(0, stamp - last)), stamp
        yield elapsed / SECOND, item


def _create_template_rows(result: Result) -> list[dict[str, object]]:
    columns = ("label", "x", "y", "w", "h", "checked")
    rows = [
        (escape_formula(detection.label or UNKNOWN_LABEL), *map(round, detection.box), "no")
        for detection in result.detections or ()
    ]
    return [dict(zip(columns, row, strict=True)) for row in rows or [("",) * len(columns)]]


def warn_of_unused_labels(tables: LabelTables) -> None:
    """Log how many labelled frames of each table were not scored, and why."""
    reasons = ("have a row that is not checked", "match no frame that was read")
    for table in filter(None, tables):
        for frames, reason in zip(table.list_unused_labels(), reasons, strict=True):
            if frames:
                text = "Labelled frames that %s are not counted: %d, the first in %s."
                _log.warning(text, reason, len(frames), frames[0].location)
