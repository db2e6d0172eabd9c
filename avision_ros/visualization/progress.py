"""Progress bars on standard error."""

import multiprocessing
import sys
import threading
from collections.abc import Iterable

# tqdm's default lock is a named semaphore, which a terminated process would leak.
_LOCK = threading.RLock()


def show_progress[Item](
    items: Iterable[Item], description: str, total: int | None = None
) -> Iterable[Item]:
    """Wrap `items` in a progress bar that appears after 1 s.

    No bar is shown if `total` is 1, or outside the main thread of the main process: node callbacks
    write to a log, and worker processes share one terminal.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    if total == 1 or not is_main_thread or multiprocessing.parent_process():
        return items
    from tqdm import tqdm  # Slow to import, relative to processing one image.

    tqdm.set_lock(_LOCK)
    interval = 0.2 if sys.stderr.isatty() else 10.0  # Seconds; a log file keeps every update.
    return tqdm(items, desc=description, total=total, delay=1.0, mininterval=interval, leave=False)
