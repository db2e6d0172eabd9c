"""Executes independent jobs on local processes or a Dask cluster, through `concurrent.futures`."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from threading import Thread
from typing import Protocol

from avision_ros.errors import UserError
from avision_ros.threads import get_thread_limit, limit_threads
from avision_ros.visualization.progress import show_progress

CONNECT_TIMEOUT = 10  # Seconds, for the scheduler and again for its first worker.

_MAX_DEFAULT_WORKER_COUNT = 8  # Bounds the memory, since each worker loads its own model.


class WorkerSettings(Protocol):
    """Where jobs are executed."""

    @property
    def workers(self) -> int:
        """The number of local processes. 0 is one per core, and 1 is the calling process."""

    @property
    def dask_address(self) -> str:
        """The address of a Dask scheduler, or empty for local execution."""


def map_jobs[Job, Output](
    function: Callable[[Job], Output], jobs: Sequence[Job], settings: WorkerSettings
) -> list[Output]:
    """Return the outputs of `iterate_jobs` as a list."""
    return list(iterate_jobs(function, jobs, settings, "Runs"))


def iterate_jobs[Job, Output](
    function: Callable[[Job], Output],
    jobs: Sequence[Job],
    settings: WorkerSettings,
    description: str,
) -> Generator[Output, None, None]:
    """Yield `function(job)` for each job, in order. Closing the generator cancels the rest.

    Parameters
    ----------
    function : callable
        Picklable, as are the jobs and the outputs. Dask repeats the jobs of a worker that dies.
    jobs : sequence
    settings : WorkerSettings
    description : str
        The label of the progress bar.

    Raises
    ------
    UserError
        If a local worker is killed, or the scheduler is unreachable or has no workers.
    """
    default_count = min(get_thread_limit(), _MAX_DEFAULT_WORKER_COUNT)
    worker_count = min(settings.workers or default_count, len(jobs))
    if worker_count <= 1 and not settings.dask_address:
        yield from show_progress(map(function, jobs), description, len(jobs))
        return
    with (
        _open_dask_executor(settings.dask_address)
        if settings.dask_address
        else _open_process_pool(worker_count) as executor
    ):
        with _block_sigint():
            outputs = executor.map(function, jobs)
        yield from show_progress(outputs, description, len(jobs))


@contextmanager
def _block_sigint() -> Iterator[None]:
    """Block SIGINT. Workers started meanwhile inherit the mask, leaving Ctrl-C to the parent."""
    if not hasattr(signal, "pthread_sigmask"):  # Windows
        yield
        return
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


@contextmanager
def _open_process_pool(worker_count: int) -> Iterator[Executor]:
    thread_count = max(1, get_thread_limit() // worker_count)
    spawn = multiprocessing.get_context("spawn")  # A fork would inherit other threads' locks.
    existing_children = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(worker_count, spawn, _initialise_worker, (thread_count,))
    try:
        yield pool
    except BrokenProcessPool:
        raise UserError(
            "A worker process was killed, perhaps for lack of memory; "
            "run the command again to resume, with a lower `workers` if necessary."
        ) from None
    except BaseException:  # Otherwise shutdown would wait for the running jobs.
        for worker in set(multiprocessing.active_children()) - existing_children:
            worker.terminate()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _initialise_worker(thread_count: int) -> None:
    """Limit the worker's threads, and make it exit if its parent is killed."""

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    limit_threads(thread_count)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=exit_with_parent, daemon=True).start()


@contextmanager
def _open_dask_executor(address: str) -> Iterator[Executor]:
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError, RuntimeError):
        raise UserError(
            f"No Dask scheduler responds at '{address}'; start one with `dask scheduler`, "
            "or leave dask_address empty."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=CONNECT_TIMEOUT)
        except TimeoutError:
            raise UserError(
                f"The scheduler has no workers; start some with `dask worker {address}`."
            ) from None
        yield client.get_executor(pure=False)
