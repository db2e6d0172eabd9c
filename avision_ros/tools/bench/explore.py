"""Measures the live explore pipeline: on rendered clutter at 30 Hz, and on a real recording."""

import math
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from avision_ros.detection import Detector
from avision_ros.experiments.explore.desk import score_boxes, score_map
from avision_ros.head.robot_pose import RobotPoseSource
from avision_ros.head.settings import PoseSettings
from avision_ros.io.configuration import Configuration
from avision_ros.io.sources import Selection, open_source
from avision_ros.pipelines import explore
from avision_ros.records import SECOND, compute_iou
from avision_ros.tools.bench.clutter_clip import RATE, Clip, create_clip, teach_objects
from avision_ros.tools.bench.frame_publisher import FramePublisher, FrameResult, PreparedFrame
from avision_ros.visualization.report import Report, Row

_MIN_OVERLAP = 0.5


def report_pipeline(report: Report, config: Configuration) -> None:
    """Add the live tables. The recording is `clutter/desk` in $AVISION_DATA, if that is set."""
    with TemporaryDirectory() as directory:
        store = Path(directory, "objects.db")
        model = explore.create_model(config)
        teach_objects(model)
        model.save(store)
        del model
        row = _measure_clip(create_clip(), store, config)
    report.add_table(
        "explore-nodes",
        [row],
        f"`avision up explore` on 640×480 RGB-D frames of a cluttered table at {RATE} Hz, from a"
        " camera that sways. Ten objects are taught in another layout; those in view appear singly."
        " Latency is from a frame's publication to its result; memory is the peak sum of resident"
        " sizes. An object that is never named counts as infinitely late.",
    )
    desk_directory = Path(os.environ.get("AVISION_DATA", ""), "clutter", "desk")
    if os.environ.get("AVISION_DATA") and desk_directory.is_dir():
        _report_desk(report, config, desk_directory)
    else:
        report.add_text("The desk recording is left out, as $AVISION_DATA has no clutter/desk.")


def _measure_clip(clip: Clip, store: Path, config: Configuration) -> Row:
    with FramePublisher(clip.calibration) as feed, _run_nodes(store, config) as process:
        start_delay = feed.warm_up(clip.frames[0])
        family, sizes = [process, *process.children(recursive=True)], []
        timer = feed.node.create_timer(
            0.5, lambda: sizes.append(sum(member.memory_info().rss for member in family))
        )
        start_time, start_cpu_time = time.monotonic(), _get_cpu_time(family)
        answers = feed.play_frames((i / RATE, frame) for i, frame in enumerate(clip.frames))
        core_count = (_get_cpu_time(family) - start_cpu_time) / (time.monotonic() - start_time)
        timer.cancel()
    delays = [_measure_naming_delay(clip, answers, name) for name in clip.first_indices]
    return {
        **_summarise_latencies(answers),
        "Named": f"{sum(map(math.isfinite, delays))} of {len(delays)}",
        "Median to name, s": float(np.median(delays)),
        "Maximum to name, s": max(delays),
        "Cores": core_count,
        "Memory, MB": max(sizes) / 1e6,
        "Start-up, s": start_delay,
    }


def _measure_naming_delay(clip: Clip, answers: Sequence[FrameResult], name: str) -> float:
    """Return the seconds from an object's first frame to the arrival of its first correct box."""
    first = clip.first_indices[name]
    for answer, truths in zip(answers[first:], clip.boxes[first:], strict=True):
        boxes = (found.box for found in answer.detections if found.label == name)
        if name in truths and any(compute_iou(box, truths[name]) >= _MIN_OVERLAP for box in boxes):
            return (answer.stamp - answers[first].stamp) / SECOND + (answer.latency or 0)
    return math.inf


def _report_desk(report: Report, config: Configuration, directory: Path) -> None:
    rows: list[Row] = []
    with TemporaryDirectory() as scratch_directory:
        taught_store = Path(scratch_directory, "taught.db")
        explore.train(directory / "teach", taught_store, config)
        detection_time = _measure_detection_time(directory, taught_store, config)
        for name, depth_topic in (("With depth", ""), ("Without", "none")):
            store = Path(scratch_directory, f"{len(rows)}.db")  # A store's map would be reloaded.
            shutil.copy(taught_store, store)
            row, answer_rate = _measure_desk(directory, store, config, depth_topic)
            ratios = {
                "Hz": answer_rate,
                "Detector alone, Hz": 1 / detection_time,
                "Ratio": answer_rate * detection_time,
            }
            rows.append({"Input": name, **row} | (ratios if math.isfinite(detection_time) else {}))
    report.add_table(
        "desk-nodes",
        rows,
        "`avision up explore` on the desk recording in real time, once. A labelled frame that is"
        " not answered counts as having no box. The recording's 10 Hz bounds the ratio to"
        " detecting on every frame.",
    )


def _measure_desk(
    directory: Path, store: Path, config: Configuration, depth_topic: str
) -> tuple[Row, float]:
    """Return the scores, and the number of frames answered in a second."""
    source, pose_source = open_source(str(directory / "bag")), RobotPoseSource(None, PoseSettings())
    source.enable_geometry(depth_topic)
    calibration, stamps, frames = source.calibration, [], []
    assert calibration
    for frame in source:
        pose = pose_source.get_pose(frame, calibration)
        assert pose
        stamps.append(frame.stamp)
        frames.append(PreparedFrame.create(frame.image, frame.depth, pose.camera))
    times = [(stamp - stamps[0]) / SECOND for stamp in stamps]
    with FramePublisher(calibration) as feed, _run_nodes(store, config):
        feed.warm_up(frames[0])
        answers = feed.play_frames(zip(times, frames, strict=True))
        map_scores = score_map(feed.scene, directory)
    detections = {number: answer.detections for number, answer in enumerate(answers, 1)}
    answered_fraction = np.mean([answer.latency is not None for answer in answers])
    row = {**map_scores, **score_boxes(detections, directory), **_summarise_latencies(answers)}
    return row, float(answered_fraction * (len(times) - 1) / times[-1])


def _measure_detection_time(directory: Path, store: Path, config: Configuration) -> float:
    """Return the median seconds that the detector takes for a whole frame; NaN without one."""
    if not isinstance(explore.create_model(config), Detector):
        return math.nan
    detector, durations = explore.load_detector(config, store), []
    for frame in open_source(str(directory / "bag")).read_frames(Selection(every=27)):
        start_time = time.perf_counter()
        detector.detect(frame.image)
        durations.append(time.perf_counter() - start_time)
    return float(np.median(durations))


def _summarise_latencies(answers: Sequence[FrameResult]) -> Row:
    latencies = [1000 * answer.latency for answer in answers if answer.latency is not None]
    return {
        "Answered, %": 100 * len(latencies) / len(answers),
        "Median, ms": float(np.median(latencies)),
        "95th percentile, ms": float(np.percentile(latencies, 95)),
    }


def _get_cpu_time(processes: Sequence[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


@contextmanager
def _run_nodes(store: Path, config: Configuration) -> Iterator[psutil.Process]:
    command = [sys.executable, "-m", "avision_ros", "up", "explore", f"--preset={config.preset}"]
    command += ["source:=topic", "tf:=false", f"model:={store}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
        try:
            yield psutil.Process(child.pid)
        finally:
            child.terminate()
