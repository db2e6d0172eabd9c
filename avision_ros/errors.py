"""User errors, their messages, and the exit status of a program."""

import _thread
import errno
import io
import logging
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from avision_ros.credentials import redact_text

EXTRAS = {
    "ros": ("rclpy", "rcl_interfaces", "std_srvs", "sensor_msgs", "geometry_msgs"),
    "sim": ("pybullet",),
    "networks": (
        "torch",
        "torchvision",
        "timm",
        "transformers",
        "onnx",
        "onnxruntime",
        "huggingface_hub",
        "safetensors",
    ),
    "cluster": ("distributed",),
}
_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class UserError(ValueError):
    """An error that the user can fix. Its message is one line that states the cause and the fix.

    The credentials of any URL in the message are removed.
    """

    def __init__(self, message: str) -> None:
        super().__init__(redact_text(message))


def run_program(program: Callable[[], int | None], name: str) -> int:
    """Run `program` with signal handling and error reporting.

    SIGTERM is handled as SIGINT. The message of a KeyboardInterrupt, which may say what was saved,
    is printed.

    Parameters
    ----------
    program : callable
        Returns an exit status, or None for 0.
    name : str
        The prefix of messages on stderr.

    Returns
    -------
    int
        The status of `program`; 2 after a user error, which is printed as one line; or 128 plus the
        number of the signal that interrupted it.
    """
    logging.basicConfig(format=f"{name}: %(message)s")
    if isinstance(sys.stdout, io.TextIOWrapper):  # stdout's encoding may not cover a label.
        sys.stdout.reconfigure(errors="backslashreplace")
    with _record_signals() as signals:
        try:
            return program() or 0
        except (Exception, KeyboardInterrupt) as error:
            if (reason := format_user_error(error)) is not None:
                print(f"{name}: {reason}", file=sys.stderr)
                return 2
            # Numba and extension module imports convert KeyboardInterrupt to other exceptions.
            if not (signals or isinstance(error, KeyboardInterrupt)):
                raise
            detail = str(error) if isinstance(error, KeyboardInterrupt) else ""
            print(f"{name}: interrupted. {detail}".rstrip(), file=sys.stderr)
            return 128 + next(iter(signals), int(signal.SIGINT))


def format_user_error(error: BaseException) -> str | None:
    """Format `error` as one line if the user can fix it; return None for an internal error."""
    if isinstance(error, OSError) and error.errno in _DISK_FULL_ERRNOS:
        return (
            f"Cannot write {error.filename or 'the output'}: {error.strerror}; "
            f"{suggest_write_fix(error)}."
        )
    if isinstance(error, UserError | OSError):
        return redact_text(" ".join(str(error).splitlines()))
    if isinstance(error, MemoryError):
        return "There is not enough memory; use fewer or smaller images, or close other programs."
    if isinstance(error, RuntimeError) and "no locator available" in str(error):  # Raised by Numba.
        return "Cannot write the Numba cache; set NUMBA_CACHE_DIR to a writable directory."
    if isinstance(error, ModuleNotFoundError):
        for extra, modules in EXTRAS.items():
            if error.name in modules:
                return f"This needs {error.name}, which is missing; {format_install_hint(extra)}."
    return None


def suggest_write_fix(error: OSError) -> str:
    """Return the fix for the failed write that raised `error`."""
    return (
        "free some space, or use another disk"
        if error.errno in _DISK_FULL_ERRNOS
        else "give another path"
    )


def format_install_hint(extra: str) -> str:
    """Return the instruction that installs `extra`, a key of `EXTRAS`."""
    install = f'run `pip install ".[{extra}]"` in the avision_ros checkout'
    return f"source your ROS 2 setup or, with no ROS here, {install}" if extra == "ros" else install


@contextmanager
def _record_signals() -> Iterator[list[int]]:
    """Yield the list of received signals. SIGTERM is re-raised as SIGINT, to share its handler."""
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield received
        return

    def handle_signal(signal_number: int, _frame: object) -> None:
        received.append(signal_number)
        if signal_number == signal.SIGINT:
            raise KeyboardInterrupt
        signal.raise_signal(signal.SIGINT)

    def reraise_dropped_interrupt(unraisable: Any) -> None:
        """Raise a KeyboardInterrupt again if Python discarded it in a callback, such as Numba's."""
        if unraisable.exc_type is not KeyboardInterrupt:
            return previous_hook(unraisable)
        timers.append(threading.Timer(0.02, _thread.interrupt_main))
        return timers[-1].start()

    timers: list[threading.Timer] = []
    previous_handlers = {
        signal_number: signal.signal(signal_number, handle_signal)
        for signal_number in (signal.SIGINT, signal.SIGTERM)
    }
    previous_hook, sys.unraisablehook = sys.unraisablehook, reraise_dropped_interrupt
    try:
        yield received
    finally:
        for timer in timers:
            timer.cancel()
        sys.unraisablehook = previous_hook
        for signal_number, handler in previous_handlers.items():
            if (
                signal.getsignal(signal_number) is handle_signal
            ):  # Keep a handler that `program` set.
                signal.signal(signal_number, handler)
