"""One thread limit for OpenCV, BLAS and OpenMP, because the nodes share the CPU.

This module imports no numerical library, so `share_cores` can run before any is loaded.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController, threadpool_limits

_get_controller = cache(ThreadpoolController)


class _BlasLimit:
    """The process-wide limit, held from the first thread's entry to the last thread's exit."""

    def __init__(self) -> None:
        self._lock, self._stack, self._holder_count = threading.Lock(), ExitStack(), 0

    def acquire(self) -> None:
        with self._lock:
            if not self._holder_count:
                self._stack.enter_context(_get_controller().limit(limits=1, user_api="blas"))
            self._holder_count += 1

    def release(self) -> None:
        with self._lock:
            self._holder_count -= 1
            if not self._holder_count:
                self._stack.close()


_blas_limit = _BlasLimit()


def limit_threads(count: int) -> None:
    """Limit OpenCV, BLAS and OpenMP to `count` threads each, whether or not they are loaded yet.

    Numba's thread pool is not started: no kernel uses it, and on Python 3.14 its lock adds a
    resource tracker process to each node.

    Parameters
    ----------
    count : int
        The maximum number of threads. It is clamped to the number of CPUs.
    """
    import cv2

    count = min(count, os.cpu_count() or 1)
    cv2.setNumThreads(count)
    threadpool_limits(count)
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = str(count)


def share_cores() -> None:
    """Disable busy-waiting in OpenMP and BLAS. Call this before importing NumPy or torch.

    Their threads spin at barriers, so on a loaded CPU one preempted thread stalls the others. This
    sets `OMP_WAIT_POLICY=PASSIVE` and, because OpenBLAS has no such policy,
    `OPENBLAS_NUM_THREADS=1`. A variable that is already set is not changed.
    """
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    if "OPENBLAS_NUM_THREADS" not in os.environ:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Applies to libraries loaded later.
        threadpool_limits(1, "blas")


@contextmanager
def limit_blas_to_one_thread() -> Iterator[None]:
    """Limit BLAS to one thread within the context.

    Its threads busy-wait, so one loaded core makes small matrix products 100 times slower.
    """
    _blas_limit.acquire()
    try:
        yield
    finally:
        _blas_limit.release()


def get_thread_limit() -> int:
    """Return the current limit, for libraries that take a thread count as an argument."""
    import cv2

    return max(1, cv2.getNumThreads())
