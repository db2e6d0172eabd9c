"""Collects this package's logged warnings, for reports and for transfer between processes."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collect_warnings(*, is_exclusive: bool = False) -> Iterator[list[str]]:
    """Yield a list to which each warning's message is appended.

    With `is_exclusive`, the warnings are neither printed nor seen by an enclosing collector.
    """
    messages: list[str] = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            messages.append(record.getMessage())

    logger = logging.getLogger("avision_ros")
    handlers, propagate = logger.handlers, logger.propagate
    logger.handlers = [*([] if is_exclusive else handlers), Collector(logging.WARNING)]
    logger.propagate = propagate and not is_exclusive
    try:
        yield messages
    finally:
        logger.handlers, logger.propagate = handlers, propagate
