"""Time and memory measurement for benchmarks."""

import os
import platform
import time
import tracemalloc
from collections.abc import Callable, Mapping
from statistics import median

import cv2
import numpy as np


def time_interleaved(
    functions: Mapping[str, Callable[[], object]], seconds: float = 1.0, min_round_count: int = 3
) -> dict[str, float]:
    """Time several functions in alternation, so that a change in load affects all equally.

    Parameters
    ----------
    functions : mapping of str to callable
        Each is called once to warm up.
    seconds : float
        The minimum total duration.
    min_round_count : int
        The minimum number of timed calls of each function.

    Returns
    -------
    dict of str to float
        The median time of each function in milliseconds.
    """
    for call in functions.values():
        call()
    times: dict[str, list[float]] = {name: [] for name in functions}
    round_count, end = 0, time.perf_counter() + seconds
    while round_count < min_round_count or time.perf_counter() < end:
        round_count += 1
        for name, call in functions.items():
            start = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - start)
    return {name: 1000 * median(durations) for name, durations in times.items()}


def measure_peak_megabytes(call: Callable[[], object]) -> float:
    """Return the peak MB that `call` allocates in Python and NumPy. C++ buffers are not traced."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def describe_machine() -> str:
    """Return the core count, platform and library versions as one line."""
    return (
        f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, Python"
        f" {platform.python_version()}, NumPy {np.__version__}, OpenCV {cv2.__version__}"
    )
