"""Model files: a ZIP of `model.json` and NumPy arrays, which `numpy.load` opens. Never pickle."""

import json
import logging
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from avision_ros.errors import UserError
from avision_ros.io.files import check_writable, replace_atomically
from avision_ros.records import Array

_log = logging.getLogger(__name__)

STORE_APPLICATION_ID = b"avis"  # SQLite application id of a recognition store.
_HEADER = "model.json"


def save_model(
    path: Path | str, kind: str, version: int, meta: Mapping[str, Any], arrays: Mapping[str, Array]
) -> None:
    """Write a model file atomically and durably.

    Parameters
    ----------
    path : Path or str
    kind : str
        The model type, such as "retina".
    version : int
        Format version of that type.
    meta : mapping
        JSON-serialisable metadata.
    arrays : mapping of str to ndarray
        Object arrays are not allowed.

    Raises
    ------
    UserError
        If `path` cannot be written, or holds anything but a `kind` model up to `version`.
    """
    path = Path(path).expanduser()
    check_replaceable(path, kind, version)
    header = {"kind": kind, "version": version, "meta": dict(meta)}
    with (
        replace_atomically(path, durable=True) as temporary_path,
        zipfile.ZipFile(temporary_path, "x") as archive,
    ):
        # A bare ZipInfo has a fixed date, so equal models give equal files.
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, default=np.generic.item))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, np.asarray(array), allow_pickle=False)


def load_model(
    path: Path | str, kind: str, version: int
) -> tuple[dict[str, Any], dict[str, Array]]:
    """Read a file that `save_model` wrote with the same `kind` and `version`.

    Returns
    -------
    meta : dict
    arrays : dict of str to ndarray

    Raises
    ------
    UserError
        If the file is missing or corrupt, or has another kind or version.
    """
    path = Path(path).expanduser()
    with _open_archive(path, kind) as archive:
        meta, file_version = _read_header(archive, path, version)
        if file_version < version:
            raise UserError(f"{path} has the older format {file_version}; train it again.")
        arrays = {}
        for name in archive.namelist():
            if name != _HEADER:
                with archive.open(name) as entry:
                    array = np.lib.format.read_array(entry, allow_pickle=False)
                    entry.read()  # zipfile verifies the CRC only at the entry's end.
                arrays[name.removesuffix(".npy")] = array
    return meta, arrays


@contextmanager
def report_invalid_model(path: Path | str) -> Iterator[None]:
    """Convert errors in constructing a model from the contents of `path` into a UserError."""
    try:
        yield
    except (UserError, ModuleNotFoundError):
        raise
    except Exception:
        raise UserError(
            f"{path} is damaged, since its contents are inconsistent; "
            "copy it again or train a new one."
        ) from None


def read_model_kind(path: Path) -> str | None:
    """Return the type of the model at `path`, or None if it is not a model file."""
    with suppress(Exception):
        with path.open("rb") as file:
            start = file.read(72)
        if start.startswith(b"SQLite") and start.endswith(STORE_APPLICATION_ID):
            return "recognition"
        with zipfile.ZipFile(path) as archive:
            return str(json.loads(archive.read(_HEADER))["kind"])
    return None


def check_model_kind(path: Path, kind: str) -> None:
    """Raise UserError if `path` is a model of another type than `kind`."""
    if (actual_kind := read_model_kind(path)) not in (kind, None):
        raise UserError(f"{path} is a {actual_kind} model; give a {kind} model.")


def check_replaceable(path: Path, kind: str, version: int) -> None:
    """Raise UserError if `save_model` would reject `path`. Call it before training."""
    if path.exists() and (path.is_dir() or path.stat().st_size):
        try:
            with _open_archive(path, kind) as archive:
                _read_header(archive, path, version)
        except UserError as error:
            cause = str(error).rpartition("; ")[0] or str(error).rstrip(".")
            raise UserError(f"{cause}, so it is left as it is; save to another path.") from None
    check_writable(path)


def back_up_model(path: Path) -> None:
    """Copy the model at `path`, if any, to `<name>.previous` before training replaces it."""
    if kind := read_model_kind(path):
        backup_path, indices = path.with_name(f"{path.name}.previous"), count(2)
        while backup_path.exists() and read_model_kind(backup_path) != kind:  # A user's own file.
            backup_path = path.with_name(f"{path.name}.previous-{next(indices)}")
        with replace_atomically(backup_path, durable=True) as temporary_path:
            shutil.copyfile(path, temporary_path)
        _log.warning("The model that was in %s is kept as %s.", path, backup_path.name)


@contextmanager
def _open_archive(path: Path, kind: str) -> Iterator[zipfile.ZipFile]:
    if not path.exists():
        raise UserError(f"There is no model at {path}; make one with 'avision train'.")
    if path.is_dir():
        raise UserError(f"{path} is a directory; give the model's file.")
    check_model_kind(path, kind)
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except UserError:
        raise
    except PermissionError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except Exception:  # Corruption raises many error types in zipfile, json and NumPy.
        raise UserError(
            f"{path} is truncated, damaged or not a model; copy it again or train a new one."
        ) from None


def _read_header(archive: zipfile.ZipFile, path: Path, version: int) -> tuple[dict[str, Any], int]:
    header = json.loads(archive.read(_HEADER))
    if header["version"] > version:
        raise UserError(
            f"{path} has the newer format {header['version']} (this release reads {version}); "
            "upgrade avision_ros."
        )
    return dict(header["meta"]), header["version"]
