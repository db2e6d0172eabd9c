"""Atomic file writes: after any failure, a file has either its old or its new content."""

import os
import secrets
import shutil
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

from avision_ros.errors import UserError, suggest_write_fix


@contextmanager
def replace_atomically(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block exits without an exception.

    Parameters
    ----------
    path : Path
        The destination. Missing parent directories are created.
    durable : bool
        Also sync to disk, to survive a power loss, and delete temporary files of killed writes.

    Raises
    ------
    UserError
        If writing or replacing raises OSError.
    """
    if path.exists() and not (path.is_file() or path.is_dir()):  # Such as /dev/stdout.
        yield path
        return
    target = path.resolve()  # Preserves a symbolic link.
    stem = f".{zlib.crc32(os.fsencode(target.name)):08x}"  # The name may be of maximum length.
    temporary_path = target.with_name(f"{stem}.{secrets.token_hex(4)}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        if durable:
            for stale_path in target.parent.glob(f"{stem}.????????.partial"):
                stale_path.unlink(missing_ok=True)
        yield temporary_path
        if durable:
            _sync_path(temporary_path, os.O_RDWR)
        with suppress(OSError):
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)
    except OSError as error:
        raise _create_write_error(path, error) from None
    finally:
        with suppress(OSError):
            temporary_path.unlink()
    if durable:
        with suppress(OSError):  # Windows cannot open a directory.
            _sync_path(target.parent, os.O_RDONLY)


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write `contents` atomically. No file is replaced until all temporary files are written."""
    with ExitStack() as stack:
        for path, data in contents.items():
            stack.enter_context(replace_atomically(path)).write_bytes(data)


def write_text(path: Path, text: str) -> None:
    """Write `text` atomically as UTF-8. Surrogates, as from undecodable file names, become '?'."""
    write_files({path: text.encode(errors="replace")})


def check_writable(path: Path) -> None:
    """Raise UserError if the directory of `path` is read-only, full or a file."""
    directory = next(parent for parent in path.resolve().parents if parent.exists())
    try:
        with TemporaryFile(dir=directory, buffering=0) as file:
            file.write(b"\0")
    except OSError as error:
        raise _create_write_error(path, error) from None


def _create_write_error(path: Path, error: OSError) -> UserError:
    note = " The earlier file is unchanged." if path.is_file() and path.stat().st_size else ""
    return UserError(f"Cannot write {path}: {error.strerror}; {suggest_write_fix(error)}.{note}")


def _sync_path(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
