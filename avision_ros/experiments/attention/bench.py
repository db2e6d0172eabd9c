"""`avision bench attention`: the time to compute ten fixations, against OpenCV baselines."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from avision_ros.attention import Nlook, NlookSettings
from avision_ros.experiments.attention.baselines import NVT_RADIUS, SiftKeypoints
from avision_ros.experiments.attention.stimuli import generate_circle_image
from avision_ros.experiments.timing import measure_peak_megabytes, time_interleaved
from avision_ros.io.configuration import Configuration
from avision_ros.records import Image
from avision_ros.threads import get_thread_limit, limit_threads
from avision_ros.visualization.progress import show_progress
from avision_ros.visualization.report import Report, Row

FIXATION_COUNT = 10
SIZES = ((320, 240), (640, 480), (1280, 720))
_BASELINE_NAMES = ("Fine-grained", "SIFT")


def bench(report: Report, config: Configuration) -> None:
    methods: dict[str, Callable[[Image, int], object]] = {
        "NLOOK": Nlook(config[NlookSettings]).fixations,
        "Paper preset": Nlook(config.with_preset("paper")[NlookSettings]).fixations,
        "SIFT": SiftKeypoints().fixations,
    }
    if hasattr(getattr(cv2, "saliency", None), "StaticSaliencyFineGrained"):
        methods["Fine-grained"] = _find_fine_grained_peaks
    else:
        report.add_text(
            "This OpenCV build has no saliency module, so the fine-grained baseline is "
            "skipped. To include it, replace opencv-python-headless with "
            "opencv-contrib-python-headless."
        )
    rng = np.random.default_rng(config.seed)
    frames, rows = [_generate_cluttered_frame(rng, size) for size in SIZES], []
    for thread_count in show_progress(
        sorted({1, get_thread_limit()}), "Attention"
    ):  # The last iteration restores the limit.
        limit_threads(thread_count)
        rows += [{"Threads": thread_count, **_time_methods(methods, frame)} for frame in frames]
    report.add_table(
        "attention-speed",
        rows,
        f"Median time from an image to {FIXATION_COUNT} fixations, on the same frame. NLOOK "
        "is single-threaded. Memory is the peak of NumPy allocations. Targets: twice as fast "
        "as OpenCV's fine-grained saliency, and three times as fast as its SIFT detector.",
    )


def _time_methods(methods: dict[str, Callable[[Image, int], object]], frame: Image) -> Row:
    calls = {name: partial(method, frame, FIXATION_COUNT) for name, method in methods.items()}
    times = time_interleaved(calls, seconds=2.0)
    row: dict[str, object] = {"Size": f"{frame.shape[1]}×{frame.shape[0]}"}
    row |= {f"{name} ms": milliseconds for name, milliseconds in times.items()}
    row |= {
        f"{name} ÷ NLOOK": times[name] / times["NLOOK"] for name in _BASELINE_NAMES if name in times
    }
    return row | {"NLOOK MB": measure_peak_megabytes(calls["NLOOK"])}


def _find_fine_grained_peaks(image: Image, count: int) -> list[tuple[int, ...]]:
    """Return `count` peaks of OpenCV's fine-grained saliency map, suppressing each in turn."""
    _, saliency = cv2.saliency.StaticSaliencyFineGrained.create().computeSaliency(image)
    peaks = []
    for _ in range(count):
        peaks.append(tuple(cv2.minMaxLoc(saliency)[3]))
        cv2.circle(saliency, peaks[-1], int(NVT_RADIUS), (0,), cv2.FILLED)
    return peaks


def _generate_cluttered_frame(rng: np.random.Generator, size: tuple[int, int]) -> Image:
    """Generate circles with multi-scale noise, for the feature density of a natural image."""
    frame = cv2.resize(generate_circle_image(rng)[0], size).astype(np.float32)
    for cell in (2, 4, 8, 16, 32):
        noise = rng.normal(0, 10, (size[1] // cell, size[0] // cell, 3)).astype(np.float32)
        frame += cv2.resize(noise, size, interpolation=cv2.INTER_CUBIC)
    return frame.clip(0, 255).astype(np.uint8)
