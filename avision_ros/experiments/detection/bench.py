"""The detector's part of `avision bench explore`: speed beside the baselines, and scaling."""

import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import psutil

from avision_ros.detection import Detector, DetectorSettings
from avision_ros.experiments.detection.scenes import generate_scene, generate_views
from avision_ros.experiments.detection.sift import SiftBaseline
from avision_ros.experiments.timing import time_interleaved
from avision_ros.records import Image
from avision_ros.threads import get_thread_limit, limit_threads
from avision_ros.visualization.report import Report, Row

_THREAD_COUNT = 2
_OBJECT_COUNT = _VIEW_COUNT = 8
_LARGE_OBJECT_COUNT, _STORED_OBJECT_COUNT = 200, 2000
_BASELINE_MASK_COUNT = 94  # The baseline's mean on cluttered images.
_TIMED_MASK_COUNT = 16


def bench_detector(report: Report, settings: DetectorSettings) -> None:
    """Add the detector's two tables to `report`."""
    previous_thread_count = get_thread_limit()
    limit_threads(_THREAD_COUNT)
    try:
        detector, sift, teach_seconds = Detector(settings), SiftBaseline(), []
        for index in range(_OBJECT_COUNT):
            views = generate_views(index, _VIEW_COUNT)
            sift.teach(str(index), views)
            start = time.perf_counter()
            detector.teach(str(index), views)
            teach_seconds.append(time.perf_counter() - start)
        report.add_table(
            "detector_scaling",
            _measure_scaling(detector, float(np.median(teach_seconds))),
            f"Each object has {_VIEW_COUNT} views. Memory is the RSS of a new process that opens"
            " the store and detects in one frame.",
        )
        report.add_table(
            "detector",
            _compare_with_baselines(detector, sift),
            f"One cluttered 640×480 frame with {_OBJECT_COUNT} taught objects, on {_THREAD_COUNT}"
            " threads. One batch of the CNOS-style baseline's prompts and of its crops is timed,"
            f" and scaled to its whole grid and to {_BASELINE_MASK_COUNT} masks.",
        )
    finally:
        limit_threads(previous_thread_count)


def _generate_frame(scale: int = 1) -> Image:
    centres = {
        (scale * (95.0 + 150 * (index % 4)), scale * (130.0 + 220 * (index // 4))): index
        for index in range(_OBJECT_COUNT)
    }
    return generate_scene(640 * scale, 480 * scale, centres, 90)[0]


def _compare_with_baselines(detector: Detector, sift: SiftBaseline) -> list[Row]:
    import torch

    from avision_ros.experiments.detection import cnos

    torch.set_num_threads(get_thread_limit())
    image, baseline = _generate_frame(), cnos.CnosBaseline()
    embedding, grid = baseline.encode_image(image), cnos.create_prompt_grid()
    masks = np.ones((_TIMED_MASK_COUNT, *image.shape[:2]), bool)
    dense_input = baseline.create_batch(cv2.resize(image, (644, 476))[None])
    times = time_interleaved(
        {
            "detector": lambda: detector.detect(image),
            "encoder": lambda: baseline.encode_image(image)[-1].cpu(),
            "decoder": lambda: baseline.decode_points(
                embedding, grid[: cnos.PROMPT_BATCH_SIZE], image.shape[:2]
            ),
            "crops": lambda: baseline.embed_masks(image, masks),
            "dense": lambda: baseline.backbone(dense_input).cpu(),
            "sift": lambda: sift.detect(image),
        }
    )
    crops = times["crops"] * _BASELINE_MASK_COUNT / _TIMED_MASK_COUNT
    segmentation = times["encoder"] + times["decoder"] * len(grid) / cnos.PROMPT_BATCH_SIZE
    methods = {
        "Detector.detect": times["detector"],
        "CNOS-style": segmentation + crops,
        "CNOS-style, its crop descriptors alone": crops,
        "One eager DINOv2-small pass at 644×476": times["dense"],
        "SIFT with RANSAC": times["sift"],
    }
    return [
        {"Method": name, "ms": milliseconds, "Over ours": milliseconds / times["detector"]}
        for name, milliseconds in methods.items()
    ]


def _measure_scaling(detector: Detector, teach_seconds: float) -> list[Row]:
    image, large_image = _generate_frame(), _generate_frame(3)
    large_detector = _replicate_objects(detector, _LARGE_OBJECT_COUNT)
    times = time_interleaved(
        {
            f"Detect, {_OBJECT_COUNT} objects": lambda: detector.detect(image),
            f"Detect, {_LARGE_OBJECT_COUNT} objects": lambda: large_detector.detect(image),
            "Detect at 1920×1440": lambda: detector.detect(large_image),
            "Verify one box": lambda: detector.verify(image, (50, 85, 90, 90)),
        }
    )
    rows: list[Row] = [{"Task": "Teach one object", "Seconds": teach_seconds}]
    rows += [{"Task": name, "Seconds": milliseconds / 1000} for name, milliseconds in times.items()]
    for count in (_OBJECT_COUNT, _STORED_OBJECT_COUNT):
        with (
            TemporaryDirectory() as directory,
            ProcessPoolExecutor(1, get_context("spawn")) as pool,
        ):
            _replicate_objects(detector, count).save(path := Path(directory) / "objects.db")
            seconds, megabytes = pool.submit(_measure_opening, path).result()
        rows.append({"Task": f"Open {count} objects", "Seconds": seconds, "MB": megabytes})
    return rows


def _replicate_objects(detector: Detector, count: int) -> Detector:
    """Return a detector with `count` objects, copied from the encoded ones of `detector`."""
    originals = list(detector.objects.values())
    replica = Detector(detector.settings.changed(screen=False))
    replica.teach_samples(
        {
            str(index): list(map(replace, originals[index % len(originals)]))
            for index in range(count)
        }
    )
    return replica


def _measure_opening(path: Path) -> tuple[float, float]:
    limit_threads(_THREAD_COUNT)
    start = time.perf_counter()
    detector = Detector.load(path)
    seconds = time.perf_counter() - start
    detector.detect(_generate_frame())
    return seconds, psutil.Process().memory_info().rss / 1e6
