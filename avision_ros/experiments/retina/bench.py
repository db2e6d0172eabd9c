"""`avision bench retina`: the kernels against SciPy's sparse product of the same weights."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from operator import matmul
from typing import Any

import numpy as np

from avision_ros.experiments.timing import measure_peak_megabytes, time_interleaved
from avision_ros.io.configuration import Configuration
from avision_ros.records import Array, Frame, Image
from avision_ros.retina import PAPER_CORTEX, Retina, Tessellation, annealing
from avision_ros.retina.link import pack
from avision_ros.retina.stage import RetinaSettings, RetinaStage
from avision_ros.retina.tessellation import STANDARD_NAMES
from avision_ros.visualization.report import Report, Row

SHAPE, FIXATION = (960, 1280, 3), (640.3, 479.6)
NODE_COUNT, ITERATION_COUNT = 4196, 20_000


def bench(report: Report, config: Configuration) -> None:
    image = np.random.default_rng(config.seed).integers(0, 256, SHAPE, np.uint8)
    kernels = [row for name in STANDARD_NAMES for row in measure_kernels(name, image)]
    caption = (
        "Retina kernels in colour, on one thread. SciPy receives float32 input (conversion "
        "is not timed), both interleaved for one product and as colour planes for three."
    )
    report.add_table("retina-kernels", kernels, caption)
    report.add_table(
        "retina-stage", list(_measure_stage(image, config)), "The 50k stage on 1280×960."
    )
    report.add_table(
        "retina-start", list(_measure_construction(image, config.seed)), "Construction time."
    )
    if _has_cuda():
        from avision_ros.experiments.retina.gpu_bench import report_gpu

        report_gpu(report, image, config.seed)
    else:
        report.add_text("The torch layer is not timed: there is no CUDA device.")


def measure_kernels(name: str, image: Image) -> Iterator[Row]:
    retina = Retina.standard(name, **PAPER_CORTEX)
    vector = retina.sample(image, FIXATION)
    fields = retina.fields.gaussians.to_sparse_matrix(image.shape, FIXATION)
    steps: dict[str, tuple[Callable[[], Array], object, Array]] = {
        "sample": (partial(retina.sample, image, FIXATION), fields, image.reshape(-1, 3)),
        "cortical image": (
            partial(retina.cortical, vector),
            retina.cortex.to_sparse_matrix(),
            vector,
        ),
        "back-projection": (
            partial(retina.backproject, vector),
            retina.backprojector.to_sparse_matrix(),
            vector,
        ),
    }
    for step, (kernel, matrix, values) in steps.items():
        product = partial(matmul, matrix, values.astype(np.float32))
        by_plane = partial(_multiply_planes, matrix, values.T.astype(np.float32, order="C"))
        times = time_interleaved({"ms": kernel, "SciPy CSR ms": product, "by plane ms": by_plane})
        yield {
            "retina": name,
            "step": step,
            **times,
            "times as fast": times["SciPy CSR ms"] / times["ms"],
            "against planes": times["by plane ms"] / times["ms"],
            "largest difference": np.abs(kernel().reshape(-1, 3) - product()).max(),
        }


def _multiply_planes(matrix: Any, planes: Array) -> list[Array]:
    return [matrix @ plane for plane in planes]


def _measure_stage(image: Image, config: Configuration) -> Iterator[Row]:
    settings, frame = config[RetinaSettings].changed(tessellation="50k"), Frame(image)
    outputs: dict[str, Callable[[RetinaStage], object]] = {
        "packed vector": lambda stage: pack(stage.step(frame), settings.link_quality),
        "both images": lambda stage: (
            stage.step(frame).cortical(),
            stage.glimpse.backprojection(),
        ),
        "ganglion view": lambda stage: (stage.step(frame), stage.render_ganglion_view()),
    }
    times = time_interleaved(
        {
            name: partial(compute_output, RetinaStage(settings))
            for name, compute_output in outputs.items()
        }
    )
    for name, compute_output in outputs.items():
        memory = measure_peak_megabytes(partial(compute_output, RetinaStage(settings)))
        yield {"output": name, "ms": times[name], "Hz": 1000 / times[name], "peak MB": memory}


def _measure_construction(image: Image, seed: int) -> Iterator[Row]:
    def load_retina(name: str) -> None:
        retina = Retina.standard(name, **PAPER_CORTEX)
        vector = retina.sample(image, FIXATION)
        retina.cortical(vector), retina.backproject(vector)

    for name, duration in time_interleaved(
        {name: partial(load_retina, name) for name in STANDARD_NAMES}, 0
    ).items():
        unevenness = Tessellation.load(name).compute_unevenness()
        yield {
            "job": f"load {name}, and all its tables",
            "s": duration / 1000,
            "uneven": unevenness,
        }
    start = time.perf_counter()
    tessellation = Tessellation.generate(NODE_COUNT, iterations=ITERATION_COUNT, seed=seed + 1)
    duration = time.perf_counter() - start
    yield {
        "job": "build 4k, 20,000 iterations",
        "s": duration,
        "uneven": tessellation.compute_unevenness(),
    }
    yield {
        "job": "the same by all pairs, from 20 iterations",
        "s": _time_brute_force_search(tessellation, seed),
    }


def _time_brute_force_search(tessellation: Tessellation, seed: int) -> float:
    """Time the authors' full distance matrix for 20 iterations, extrapolated to all, in seconds."""
    from scipy.spatial.distance import cdist

    points, start = tessellation.points @ (1, 1j), time.perf_counter()
    for gain, shift, _ in annealing.generate_schedule(0.1, 20, np.random.default_rng(seed)):
        copies = points * gain + shift
        cdist(copies[np.abs(copies) <= 1].view(float).reshape(-1, 2), tessellation.points).argmin(
            axis=1
        )
    return (time.perf_counter() - start) * ITERATION_COUNT / 20


def _has_cuda() -> bool:
    return find_spec("torch") is not None and import_module("torch").cuda.is_available()
