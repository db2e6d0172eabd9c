"""Runs independent network passes concurrently, within the thread budget.

The passes are small, so two at once on half of the threads each are faster than one on all.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from avision_ros.threads import get_thread_limit

_MAX_WORKER_COUNT = 2


def get_threads_per_pass() -> int:
    """Return the thread count for one ONNX Runtime session."""
    return max(get_thread_limit() // _MAX_WORKER_COUNT, 1)


def map_parallel[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """Apply `function`, which must release the GIL to gain from it, to `items` in order."""
    with ThreadPoolExecutor(min(get_thread_limit(), _MAX_WORKER_COUNT), "detector") as executor:
        return list(executor.map(function, items))
