"""Processes the bags of a directory in parallel, with a checkpoint after each bag.

Each bag gets a new processor, and its result always passes through its checkpoint file, so the
output does not depend on the number of workers or on interruptions.
"""

import hashlib
import json
import logging
import shutil
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import chdir, closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock

from avision_ros import __version__
from avision_ros.errors import UserError
from avision_ros.io.bags.layout import list_bag_files
from avision_ros.io.files import write_text
from avision_ros.parallel import iterate_jobs
from avision_ros.pipelines.offline import OfflineRun
from avision_ros.pipelines.settings import ParallelSettings
from avision_ros.pipelines.warning_capture import collect_warnings

CHECKPOINT_DIRECTORY_NAME = ".avision-checkpoints"

type Record = dict[str, Any]  # Of JSON-compatible values.

# The working directory and the log handlers are per process, and a Dask worker may have threads.
_process_lock = threading.Lock()
_log = logging.getLogger(__name__)


class BagTask(NamedTuple):
    """The work on one bag.

    Attributes
    ----------
    name : str
        Unique within a batch.
    bag : Path
    function : callable
        Does the work with a new `OfflineRun`, and returns a record. It must be picklable.
    outputs : sequence of Path
        Files that `function` writes. A later change to them or to `bag` voids the checkpoint.
    """

    name: str
    bag: Path
    function: Callable[[OfflineRun], Record]
    outputs: Sequence[Path] = ()


class BagResult(NamedTuple):
    """A task's record, or the message of the `UserError` that it raised."""

    name: str
    record: Record
    error: str | None = None
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class BagBatch:
    """The execution of one command on a directory of bags.

    Attributes
    ----------
    create_run : callable
        Creates an `OfflineRun` for one bag, in the worker. It must be picklable.
    settings : ParallelSettings
    output_directory : Path
        Contains the checkpoints until the command completes.
    fingerprint : str
        From `compute_fingerprint`. Checkpoints of another fingerprint are discarded.
    """

    create_run: Callable[[], OfflineRun]
    settings: ParallelSettings
    output_directory: Path
    fingerprint: str

    @property
    def is_resuming(self) -> bool:
        """Whether the same command was started in `output_directory` and did not complete."""
        return self._checkpoint_directory.is_dir()

    @contextmanager
    def execute_tasks(self, tasks: Sequence[BagTask]) -> Iterator[Iterator[BagResult]]:
        """Yield an iterator of the tasks' results, in order, which also logs their warnings.

        Tasks with a valid checkpoint are not repeated; those that failed are. The checkpoints are
        deleted once the iterator is exhausted.

        Raises
        ------
        UserError
            If `create_run` does, a worker process is killed, or the cluster is unreachable.
        """
        try:
            with closing(self._generate_results(tasks)) as results:
                yield results
        except KeyboardInterrupt:
            raise KeyboardInterrupt("The same command resumes with the unfinished bags.") from None

    @property
    def _checkpoint_directory(self) -> Path:
        return self.output_directory / CHECKPOINT_DIRECTORY_NAME / self.fingerprint

    def _generate_results(self, tasks: Sequence[BagTask]) -> Generator[BagResult, None, None]:
        root = self._checkpoint_directory.parent
        if root.exists() and not self.is_resuming:
            shutil.rmtree(root)
        self._checkpoint_directory.mkdir(parents=True, exist_ok=True)
        execute = partial(_execute_task, self.create_run, self._checkpoint_directory, Path.cwd())
        logged_warnings: set[str] = set()  # Those about the model recur for every bag.
        with closing(iterate_jobs(execute, tasks, self.settings, "Bags")) as results:
            for result in results:
                for warning in result.warnings:
                    if warning not in logged_warnings:
                        _log.warning("%s", warning)
                logged_warnings.update(result.warnings)
                if result.error is not None:
                    _log.warning("Skipped: %s", result.error)
                yield result
        shutil.rmtree(root)


def compute_fingerprint(values: object, files: Sequence[Path]) -> str:
    """Hash `repr(values)`, the package version, and the size and modification time of `files`."""
    description = repr((__version__, values, _describe_files(files)))
    return hashlib.sha256(description.encode()).hexdigest()[:16]


def _describe_files(paths: Sequence[Path]) -> list[tuple[int, int] | None]:
    statuses = (path.stat() if path.exists() else None for path in paths)
    return [(status.st_size, status.st_mtime_ns) if status else None for status in statuses]


def _execute_task(
    create_run: Callable[[], OfflineRun],
    checkpoint_directory: Path,
    working_directory: Path,
    task: BagTask,
) -> BagResult:
    """Return the result of `task` from its checkpoint, computing that first if necessary."""
    path = checkpoint_directory / f"{compute_fingerprint(task.name, ())}.json"
    with (
        _process_lock,
        # A cluster's worker has its own, and needs the command's only for relative paths.
        chdir(working_directory) if working_directory.is_dir() else nullcontext(),
        FileLock(path.with_suffix(".lock")),  # A cluster finishes the tasks of a killed command.
    ):
        compute_key = partial(compute_fingerprint, None, [*list_bag_files(task.bag), *task.outputs])
        checkpoint = json.loads(path.read_bytes()) if path.exists() else None
        if checkpoint is None or checkpoint["key"] != compute_key():
            with collect_warnings(is_exclusive=True) as warnings:
                run = create_run()
                try:
                    record = task.function(run)
                except UserError as error:
                    return BagResult(task.name, {}, str(error), warnings)
            checkpoint = {"key": compute_key(), "record": record, "warnings": warnings}
            text = json.dumps(checkpoint, default=np.generic.item)
            write_text(path, text)
            checkpoint = json.loads(text)
    return BagResult(task.name, checkpoint["record"], None, checkpoint["warnings"])
