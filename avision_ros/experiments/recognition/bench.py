"""`avision bench recognition`: inference, training and teaching times beside their baselines."""

import copy
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np

from avision_ros.experiments.timing import time_interleaved
from avision_ros.io.configuration import Configuration
from avision_ros.pipelines.recognition import RecognitionProcessor
from avision_ros.recognition import FeatureSettings, Recogniser, RecogniserSettings
from avision_ros.recognition.encoder import Encoder
from avision_ros.recognition.enrolment import EnrolmentSession
from avision_ros.recognition.negative_samples import generate_dead_leaves
from avision_ros.recognition.samples import Sample
from avision_ros.recognition.svm import SvmClassifier, fit_liblinear
from avision_ros.records import SECOND, Array, Frame, Image
from avision_ros.threads import get_thread_limit
from avision_ros.visualization.progress import show_progress
from avision_ros.visualization.report import Report, Row

_OBJECT_COUNT, _CROP_COUNT = 150, 20
_FRAME_RATE = 15


def bench(report: Report, config: Configuration) -> None:
    rng = np.random.default_rng(config.seed)
    with TemporaryDirectory() as directory:
        model = Path(directory) / "objects.db"
        with Recogniser.open(
            model, config[FeatureSettings], config[RecogniserSettings]
        ) as recogniser:
            _populate_store(recogniser, rng)
            rows = [
                *_time_recognition(recogniser, generate_dead_leaves(rng, 200)),
                *_time_teaching(recogniser, rng),
            ]
        rows.append(_time_pipeline(RecognitionProcessor(config, model), rng))
    report.add_table(
        "recognition-speed",
        rows + _time_fitting(rng),
        f"Recognition with {_OBJECT_COUNT} objects of {_CROP_COUNT} crops in the store, and "
        f"{get_thread_limit()} thread(s). Targets: twice as fast as eager torch; usable within "
        "1,000 ms; a frame within 67 ms; ten times as fast as LinearSVC.",
    )


def _create_row(
    measure: str,
    milliseconds: float,
    baseline: str = "",
    baseline_milliseconds: float | None = None,
) -> Row:
    baseline_columns = (
        {
            "Baseline": baseline,
            "Baseline ms": baseline_milliseconds,
            "Ratio": baseline_milliseconds / milliseconds,
        }
        if baseline_milliseconds
        else {}
    )
    return {"Measure": measure, "ms": milliseconds, **baseline_columns}


def _generate_views(rng: np.random.Generator, count: int) -> list[Image]:
    """Return `count` randomly translated crops of one generated object."""
    scene = cv2.resize(generate_dead_leaves(rng, 100), (400, 400))
    return [scene[y : y + 320, x : x + 320] for x, y in rng.integers(0, 80, (count, 2))]


def _populate_store(recogniser: Recogniser, rng: np.random.Generator) -> None:
    """Teach generated objects. One crop of each is encoded; the rest get noisy copies of it."""
    objects = {}
    for index in show_progress(range(_OBJECT_COUNT), "Filling the store"):
        samples = [
            Sample.from_crop(view, from_scene=True) for view in _generate_views(rng, _CROP_COUNT)
        ]
        vectors = np.array(recogniser.encode_sample(samples[0]).vectors, np.float32)
        jitter = rng.standard_normal((_CROP_COUNT, *vectors.shape), np.float32)
        rows = _normalise_rows(vectors + 0.3 * _normalise_rows(jitter)).astype(np.float16)
        objects[f"object {index}"] = [
            replace(sample, vectors=sample_vectors)
            for sample, sample_vectors in zip(samples, rows, strict=True)
        ]
    recogniser.settings = recogniser.settings.changed(screen=False)
    recogniser.teach_samples(objects)


class _EagerEncoder(Encoder):
    """The baseline: the same layers of the same network in eager PyTorch."""

    def __init__(self, encoder: Encoder, settings: FeatureSettings) -> None:
        import torch

        from avision_ros.recognition.export import build_torch_network

        vars(self).update(vars(encoder))
        torch.set_num_threads(get_thread_limit())
        self._torch: Any = torch
        self._network = build_torch_network(settings)

    def __call__(self, image: Image) -> list[Array]:
        with self._torch.inference_mode():
            outputs = self._network(self._torch.from_numpy(self.create_batch(image)))
            return [output[0].numpy() for output in outputs]


def _time_recognition(recogniser: Recogniser, crop: Image) -> list[Row]:
    calls = {"ours": lambda: recogniser.recognise(crop)}
    network = recogniser.extractor.network
    if network.is_torch_model:
        eager = copy.copy(recogniser)
        eager.extractor = copy.copy(recogniser.extractor)
        eager.extractor.encoder = _EagerEncoder(recogniser.extractor.encoder, network.settings)
        calls["eager"] = lambda: eager.recognise(crop)
    times = time_interleaved(calls, seconds=3.0)
    return [
        _create_row("Crop to label", times["ours"], "eager torch, same layers", times.get("eager"))
    ]


def _time_teaching(recogniser: Recogniser, rng: np.random.Generator) -> list[Row]:
    session_times, batch_times = [], []
    for index in range(3):
        session = EnrolmentSession(recogniser, f"session {index}", "centre", seconds=2)
        for frame_index, view in enumerate(_generate_views(rng, 2 * _FRAME_RATE)):
            time.sleep(1 / _FRAME_RATE)
            session.add_frame(view, frame_index * SECOND // _FRAME_RATE, {})
        start = time.perf_counter()
        session.finish()
        session_times.append(1000 * (time.perf_counter() - start))
        views, start = _generate_views(rng, 10), time.perf_counter()
        recogniser.teach(f"batch {index}", views)
        batch_times.append(1000 * (time.perf_counter() - start))
    return [
        _create_row(
            "Add an object: from a session's last frame to saved and usable", median(session_times)
        ),
        _create_row("Add an object: teach() of 10 crops, with their encoding", median(batch_times)),
    ]


def _time_pipeline(step: Callable[[Frame], object], rng: np.random.Generator) -> Row:
    image, stamps = (
        cv2.resize(generate_dead_leaves(rng, 200), (640, 480)),
        count(step=SECOND // _FRAME_RATE),
    )
    times = time_interleaved(
        {"frame": lambda: step(Frame(image, next(stamps), continues=True))}, 2.0
    )
    return _create_row("A 640×480 frame: attention, regions and labels", times["frame"])


def _time_fitting(rng: np.random.Generator) -> list[Row]:
    blocks = generate_fused_classes(rng, class_count=28, sample_count=100, width=4096)
    SvmClassifier().fit([block[:5] for block in blocks])  # Triggers Numba's compilation.
    times = {}
    svm = SvmClassifier()
    methods: dict[str, Callable[[], object]] = {
        "LinearSVC": lambda: fit_liblinear(blocks),
        "cold": lambda: svm.fit(blocks),
        "warm": lambda: svm.fit([*blocks[:-1], blocks[-1].copy()]),
    }
    for name, fit in show_progress(methods.items(), "Fitting"):
        start = time.perf_counter()
        fit()
        times[name] = 1000 * (time.perf_counter() - start)
    measures = {
        "cold": "SVM, 28 classes × 100 × 20,480, cold start",
        "warm": "The same with one new class",
    }
    return [
        _create_row(text, times[key], "LinearSVC", times["LinearSVC"])
        for key, text in measures.items()
    ]


def generate_fused_classes(
    rng: np.random.Generator, class_count: int, sample_count: int, width: int
) -> list[Array]:
    """Return unit vectors like fused CNN features: rectified, low-rank, in five similar parts."""
    factor_count = 256
    mixing = rng.standard_normal((factor_count, 1, width), np.float32)
    mixing = mixing + 0.3 * rng.standard_normal((factor_count, 5, width), np.float32)
    strength = 1 / np.sqrt(np.arange(1, factor_count + 1, dtype=np.float32))
    blocks = []
    for _ in range(class_count):
        centre = 0.5 * rng.standard_normal(factor_count, np.float32)
        factors = strength * (
            centre + rng.standard_normal((sample_count, factor_count), np.float32)
        )
        blocks.append(_normalise_rows(np.maximum(factors @ mixing.reshape(factor_count, -1), 0)))
    return blocks


def _normalise_rows(rows: Array) -> Array:
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)
