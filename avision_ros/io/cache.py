"""The cache of downloaded and derived files, such as networks."""

import logging
import os
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from avision_ros.errors import UserError

_log = logging.getLogger(__name__)


def get_cache_directory() -> Path:
    """Return $AVISION_CACHE, or else avision_ros in the user's cache directory."""
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("AVISION_CACHE") or cache_home / "avision_ros").expanduser()


def ensure_cached(path: Path, create: Callable[[Path], None]) -> Path:
    """Return `path`, first creating it atomically, in one process only, if it does not exist.

    `create` writes the file to the temporary path that it is given.
    """
    if path.is_file():
        return path
    temporary_path = path.with_suffix(".partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.is_file():
                _log.warning("Preparing %s; this happens once.", path)
                create(temporary_path)
                temporary_path.replace(path)
    except OSError as error:
        raise UserError(
            f"Cannot write to {path.parent}: {error.strerror}; "
            "set AVISION_CACHE to another directory."
        ) from None
    return path
