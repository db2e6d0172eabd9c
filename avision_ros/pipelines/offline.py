"""Runs a pipeline on one input without ROS, and writes the results and a report."""

import json
import shutil
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path, PurePath
from typing import Any, Self

from avision_ros.errors import UserError, format_user_error
from avision_ros.io.annotations.export import DIRECTORY_NAME, DataSetWriter, check_replaceable
from avision_ros.io.bags.layout import RESULT_BAG_NAME
from avision_ros.io.configuration import Configuration
from avision_ros.io.files import write_text
from avision_ros.io.frames import ALL_FRAMES, Selection, Source
from avision_ros.io.images import write_image
from avision_ros.io.sources import CaptureSettings, open_source
from avision_ros.io.stamps import StreamClock
from avision_ros.pipelines.protocol import FrameProcessor, Pipeline
from avision_ros.pipelines.run_directory import (
    ANNOTATED_IMAGES,
    RESULTS,
    SCENE,
    SETTINGS,
    VIDEO,
    assign_annotated_image_path,
    check_overwritable,
    replace_run,
)
from avision_ros.pipelines.warning_capture import collect_warnings
from avision_ros.records import Frame, Image, Result
from avision_ros.visualization.drawing import draw_result
from avision_ros.visualization.progress import show_progress
from avision_ros.visualization.report import Report
from avision_ros.visualization.run_report import RunStatistics

# Exists while the export is written, so that a killed one is not mistaken for a user's edit.
_EXPORT_MARKER_NAME = f".{DIRECTORY_NAME}.incomplete"

type _ImageWriter = Callable[[Image], None]


@dataclass(frozen=True)
class OfflineRun:
    """A frame processor with its configuration, frame selection and output options.

    Attributes
    ----------
    name : str
        The pipeline's name.
    process : FrameProcessor
    config : Configuration
        From which `process` was created.
    selection : Selection
    with_bag : bool
        Whether to write the results as an MCAP bag too.
    export_formats : sequence of str
        "coco", "yolo" or both, to export the frames and detections as a data set.
    export_labels : sequence of str
        Listed in the export even if never detected.
    """

    name: str
    process: FrameProcessor
    config: Configuration
    selection: Selection = ALL_FRAMES
    with_bag: bool = False
    export_formats: Sequence[str] = ()
    export_labels: Sequence[str] = ()

    @classmethod
    def from_pipeline(
        cls,
        pipeline: Pipeline,
        config: Configuration,
        model: Path | None,
        selection: Selection = ALL_FRAMES,
        with_bag: bool = False,
        export_formats: Sequence[str] = (),
    ) -> Self:
        """Create a run with a new processor of `pipeline`, and the export labels of `model`."""
        process, labels = pipeline.create_processor(config, model), []
        if export_formats and model and pipeline.accepts_boxes:
            from avision_ros.recognition.store import read_store

            labels = list(read_store(model, vectors=False).objects)
        return cls(pipeline.name, process, config, selection, with_bag, export_formats, labels)

    def process_input(self, input: str, topic: str | None, directory: Path) -> dict[str, Any]:
        """Process one input, and write its outputs to `directory`.

        Nothing is written before the first frame has a result. After that, the outputs stay
        consistent if an exception or Ctrl-C ends the run. Ctrl-C is not raised for a live source.

        Parameters
        ----------
        input : str
            As for `open_source`.
        topic : str or None
            The image topic, where a bag has several.
        directory : Path

        Returns
        -------
        dict
            The summary row of the report.

        Raises
        ------
        UserError
            If the input is unreadable, or an output would replace a user's file.
        """
        with (
            collect_warnings() as warnings,
            open_source(input, topic, self.config[CaptureSettings]) as source,
        ):
            statistics = RunStatistics(source.has_still_images)
            results = self._process_frames(source, statistics)
            first = next(results)
            check_overwritable(directory, [SCENE] if self.process.has_object_map else [])
            if self.export_formats:
                self._check_export(first[1], source, directory)
            with replace_run(directory, source.name):
                self.config.save(directory / SETTINGS)
                try:
                    self._write_results(chain([first], results), source, directory, statistics)
                except KeyboardInterrupt:
                    if not source.is_live:
                        warnings.append("Interrupted before the end of the input.")
                        raise
                except Exception as error:
                    warnings.append(f"Stopped early: {format_user_error(error) or repr(error)}")
                    raise
                finally:
                    if self.process.has_object_map:
                        write_text(
                            directory / SCENE, json.dumps(self.process.create_scene_record())
                        )
                    self._write_report(source, directory, statistics, warnings)
        return statistics.compute_summary(source.skipped_count)

    def start_source[Item](self, source: Source, frames: Iterable[Item]) -> Iterable[Item]:
        """Start the processor on `source`, and return `frames` wrapped in a progress bar."""
        self.process.start(source)
        return show_progress(
            frames, self.name, source.frame_count if self.selection == ALL_FRAMES else None
        )

    def _process_frames(
        self, source: Source, statistics: RunStatistics
    ) -> Iterator[tuple[Frame, Result]]:
        for frame in self.start_source(source, source.read_frames(self.selection)):
            start_time = time.perf_counter()
            result = self.process(frame)
            statistics.timings.append(time.perf_counter() - start_time)
            yield frame, result

    def _check_export(self, result: Result, source: Source, directory: Path) -> None:
        if result.detections is None:
            raise UserError(f"The {self.name} pipeline detects no objects; omit --export.")
        if Path(source.name).resolve().is_relative_to((directory / DIRECTORY_NAME).resolve()):
            raise UserError(f"The export would replace {source.name}; choose another --out.")
        if not (directory / _EXPORT_MARKER_NAME).exists():
            check_replaceable(directory / DIRECTORY_NAME)

    @contextmanager
    def _open_exporter(self, source: Source, directory: Path) -> Iterator[DataSetWriter]:
        path, marker = directory / DIRECTORY_NAME, directory / _EXPORT_MARKER_NAME
        marker.touch()
        if path.exists():  # `_check_export` has found it replaceable.
            shutil.rmtree(path)
        writer = DataSetWriter(
            path, self.export_formats, source.has_still_images, self.export_labels
        )
        try:
            with writer:
                yield writer
        finally:
            marker.unlink()

    def _write_results(
        self,
        results: Iterable[tuple[Frame, Result]],
        source: Source,
        directory: Path,
        statistics: RunStatistics,
    ) -> None:
        with (
            (directory / RESULTS).open("w", encoding="utf-8", newline="\n", buffering=1) as lines,
            _open_annotation_writer(source, directory) as prepare_writer,
            ExitStack() as stack,
        ):
            bag, exporter = None, None
            if self.export_formats:
                exporter = stack.enter_context(self._open_exporter(source, directory))
            if self.with_bag:
                from avision_ros.io.bags.writer import BagWriter  # Importing rosbags is slow.
                from avision_ros.pipelines.result_bag import ResultBag

                writer = stack.enter_context(BagWriter(directory / RESULT_BAG_NAME, exist_ok=True))
                bag = ResultBag(writer, source.calibration, source.has_still_images)
            for frame, result in results:
                annotated = draw_result(frame.image, result)
                with _defer_sigint():
                    write_annotated = prepare_writer(frame)
                    lines.write(f"{result.to_json()}\n")  # First, since it identifies our images.
                    write_annotated(annotated)
                    if bag:
                        bag.add_frame(frame, result, annotated)
                    if exporter:
                        exporter.add_frame(frame, result.detections or ())
                    statistics.add_frame(frame, result, annotated)

    def _write_report(
        self, source: Source, directory: Path, statistics: RunStatistics, warnings: Sequence[str]
    ) -> None:
        report = Report(
            f"{self.name.capitalize()}: {Path(source.name).name or source.name}", directory
        )
        topic = f", topic {source.topic}" if source.topic else ""
        report.add_text(f"Input: {source.name}{topic}. Preset: {self.config.preset}.")
        caption = "The time is the pipeline's median per frame, excluding decoding and drawing."
        report.add_table("summary", [statistics.compute_summary(source.skipped_count)], caption)
        if warnings:
            report.add_heading("Warnings")
            for warning in warnings:
                report.add_text(warning)
        statistics.add_to_report(
            report, directory / (ANNOTATED_IMAGES if source.has_still_images else VIDEO)
        )
        report.add_heading("Files")
        report.add_link(directory / RESULTS, f"{RESULTS}: one line per frame")
        if self.with_bag:
            report.add_link(
                directory / RESULT_BAG_NAME,
                f"{RESULT_BAG_NAME}: the same, for ros2 bag and Foxglove",
            )
        if self.process.has_object_map:
            report.add_link(directory / SCENE, f"{SCENE}: the object map after the last frame")
        if self.export_formats:
            report.add_text(f"{DIRECTORY_NAME}/ holds the frames and their model-labelled boxes.")
        report.add_link(directory / SETTINGS, f"{SETTINGS}: give it to --params to run again")
        report.save()


@contextmanager
def _defer_sigint() -> Iterator[None]:
    """Defer SIGINT until the block ends, so that every output has the same frames."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    pending_signals: list[int] = []
    previous_handler = signal.signal(
        signal.SIGINT, lambda number, _: pending_signals.append(number)
    )
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    if pending_signals:
        signal.raise_signal(signal.SIGINT)


@contextmanager
def _open_annotation_writer(
    source: Source, directory: Path
) -> Iterator[Callable[[Frame], _ImageWriter]]:
    """Yield a function that checks a frame's destination, and returns the writer for its image."""
    if not source.has_still_images:
        from avision_ros.visualization.video import VideoWriter  # Importing PyAV is slow.

        clock = StreamClock()

        def prepare_video_writer(frame: Frame) -> _ImageWriter:
            clock.advance_to(frame.stamp)
            return partial(video.write, stamp=clock.time)

        with VideoWriter(directory / VIDEO) as video:
            yield prepare_video_writer
        return

    root = Path(source.name) if Path(source.name).is_dir() else Path(source.name).parent
    used_paths: set[PurePath] = set()

    def prepare_writer(frame: Frame) -> _ImageWriter:
        path = (
            directory
            / ANNOTATED_IMAGES
            / assign_annotated_image_path(Path(frame.source).relative_to(root), used_paths)
        )
        if path.exists():
            raise UserError(f"{path} was not written by avision; move it, or choose another --out.")
        return partial(write_image, path)

    yield prepare_writer
