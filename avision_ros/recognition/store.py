"""The SQLite store of taught views. Each change is one incremental, atomic transaction."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from avision_ros.errors import UserError
from avision_ros.io.model_files import check_model_kind
from avision_ros.recognition.contents import Assignment, Change, Contents, Updates, View
from avision_ros.recognition.crop_spool import CropSpool
from avision_ros.recognition.samples import Sample
from avision_ros.recognition.store_format import (
    VERSION,
    create_damage_error,
    open_transaction,
    read_version,
)
from avision_ros.records import Array

# The columns of `samples` in order, and how many of them each format has.
_COLUMNS = (
    *("id", "label", "sharpness", "from_scene", "weight", "copies", "thumbnail", "crop", "vectors"),
    *("box", "mask", "descriptor", "session", "is_negative", "source_digest"),
)
_COLUMN_COUNTS = {1: 9, 2: 12, 3: 14, 4: 15}
_FIRST_HISTORY_VERSION = 3
_ENCODED_COLUMNS = {"encoding": "vectors", "detector_encoding": "descriptor"}  # By `metadata` key.


def read_store(path: Path | str, samples: bool = True, vectors: bool = True) -> Contents:
    """Read a store. Any number of readers may run concurrently with its writer.

    Parameters
    ----------
    path : path-like
    samples : bool
        If False, read only the metadata.
    vectors : bool
        If False, skip the recogniser's vectors, which are most of the file.

    Raises
    ------
    UserError
        If `path` is missing, damaged, of a newer format or not a store.
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise UserError(f"There is no model at {path}; make one with 'avision train'.")
    check_model_kind(path, "recognition")
    with open_transaction(path, "read") as database, _report_damage(path):
        if not (version := read_version(database, path)):
            return Contents()
        metadata = _read_metadata(database)
        if not samples:
            return Contents(metadata)
        condition = "id NOT IN removed" if version >= _FIRST_HISTORY_VERSION else "1"
        views = _read_views(database, version, condition, vectors)
        _check_views(views.values(), metadata)
        if version < _FIRST_HISTORY_VERSION:
            return Contents(metadata, views, next_id=max(views, default=0) + 1)
        next_id, next_change_id = database.execute("SELECT * FROM counters").fetchone()
        return Contents(metadata, views, _read_history(database), int(next_id), int(next_change_id))


class Store:
    """The exclusive writer of `path`. Its lock is held until `close` or process exit."""

    def __init__(self, path: Path | str) -> None:
        self.path = path = Path(path).expanduser().resolve()
        if path.exists():
            # Validate first, to create no lock file beside a foreign file.
            read_store(path, samples=False)
        self._lock = FileLock(f"{path}.lock", timeout=0, thread_local=False)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout:
            raise UserError(
                f"Another recogniser or detector is writing to {path}; "
                "stop it, or give another model."
            ) from None
        except OSError as error:
            raise UserError(f"Cannot write {path}: {error.strerror}; give another path.") from None

    def read(self, vectors: bool = True) -> Contents:
        """As `read_store`; a missing file is empty."""
        return read_store(self.path, vectors=vectors) if self.path.exists() else Contents()

    def read_samples(self, view_ids: Collection[int], vectors: bool = True) -> dict[int, Sample]:
        """Return the samples with `view_ids`, removed or not, by id."""
        with open_transaction(self.path, "read") as database, _report_damage(self.path):
            condition = f"id IN ({', '.join(f'{view_id:d}' for view_id in view_ids)})"
            views = _read_views(database, VERSION, condition, vectors)
            _check_views(views.values(), _read_metadata(database))
            return {view_id: views[view_id].sample for view_id in view_ids}

    def write(self, contents: Contents, updates: Updates) -> None:
        """Store `contents`, whose views differ from the file's by `updates`, or change nothing.

        An unchanged value is not written, so that a store on a full disk still opens.
        """
        with open_transaction(self.path, "save") as database:
            _write_metadata(database, contents.metadata)
            for view_id, view in updates.items():
                if view is None:
                    database.execute("INSERT OR IGNORE INTO removed VALUES (?)", [view_id])
                else:
                    _write_view(database, view)
            _write_history(database, contents)

    def purge(self) -> int:
        """Erase the removed views and the history; return the number of original views erased."""
        with open_transaction(self.path, "save") as database:
            database.execute("PRAGMA secure_delete = ON")
            database.execute("DELETE FROM samples WHERE id IN removed AND source_digest NOT NULL")
            view_count = database.execute("DELETE FROM samples WHERE id IN removed").rowcount
            database.execute("DELETE FROM removed")
            database.execute("DELETE FROM changes")
        # This only shrinks the file, and needs free space for a copy of it.
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(self.path)) as database:
            database.execute("VACUUM")
        return view_count

    def close(self) -> None:
        """Release the writer's lock."""
        self._lock.release()


@contextmanager
def acquire_store(path: Path | str) -> Iterator[Store]:
    """Acquire the writer's lock of `path`, and release it only if the block raises."""
    store = Store(path)
    try:
        yield store
    except BaseException:
        store.close()
        raise


def is_finite(vectors: Array) -> bool:
    """Whether float16 `vectors` are finite, by their exponent bits: faster than `np.isfinite`."""
    return bool((vectors.view("<u2") & 0x7C00).max(initial=0) < 0x7C00)


@contextmanager
def _report_damage(path: Path) -> Iterator[None]:
    """SQLite has no checksums, so damage inside a value shows only when it is decoded."""
    try:
        yield
    except UserError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError):
        raise create_damage_error(path) from None


def _read_metadata(database: sqlite3.Connection) -> dict[str, Any]:
    metadata = json.loads(database.execute("SELECT json FROM about").fetchone()[0])
    sections = ("features", "recogniser", "detector")
    if not all(isinstance(metadata.get(key, {}), dict) for key in sections):
        raise ValueError("A settings section is not a mapping.")
    return dict(metadata)


def _read_views(
    database: sqlite3.Connection, version: int, condition: str, has_vectors: bool
) -> dict[int, View]:
    present = set(_COLUMNS[: _COLUMN_COUNTS[version]]) - (set() if has_vectors else {"vectors"})
    columns = ", ".join(name if name in present else "NULL" for name in _COLUMNS)
    cursor = database.execute(f"SELECT {columns} FROM samples WHERE {condition} ORDER BY id")
    spool = CropSpool()
    return {row[0]: _decode_view(dict(zip(_COLUMNS, row, strict=True)), spool) for row in cursor}


def _decode_view(row: dict[str, Any], spool: CropSpool) -> View:
    if not row["crop"]:
        raise ValueError("The crop is empty.")
    blob = row["vectors"]
    sample = Sample(
        spool.append_bytes(row["crop"]),
        np.frombuffer(row["thumbnail"], np.uint8).reshape(-1, 3),
        row["sharpness"],
        bool(row["from_scene"]),
        row["weight"],
        None if blob is None else np.frombuffer(blob, "<f2").reshape(row["copies"], -1),
        row["box"] and tuple(json.loads(row["box"])),
        row["mask"],
        row["descriptor"],
        row["id"],
        row["session"],
        row["source_digest"],
    )
    return View(Assignment(row["label"], bool(row["is_negative"])), sample)


def _check_views(views: Collection[View], metadata: dict[str, Any]) -> None:
    samples = [view.sample for view in views]
    shapes = {sample.vectors.shape for sample in samples if sample.vectors is not None}
    is_valid = (
        (not shapes or (isinstance(metadata["encoding"], str) and len(shapes) == 1))
        and len({sample.thumbnail.shape for sample in samples}) <= 1
        and all(isinstance(view.assignment.label, str) for view in views)
        and all(sample.weight > 0 and isinstance(sample.session, int | None) for sample in samples)
        and all(sample.vectors is None or is_finite(sample.vectors) for sample in samples)
        and all(
            isinstance(blob, bytes | None)
            for s in samples
            for blob in (s.mask, s.descriptor, s.source_digest)
        )
        and all(s.box is None or list(map(type, s.box)) == [int] * 4 for s in samples)
    )
    if not is_valid:
        raise ValueError("A view has a value of the wrong type or shape.")


def _read_history(database: sqlite3.Connection) -> list[Change]:
    def decode_previous(pairs: Iterable[Any]) -> dict[int, Assignment | None]:
        return {int(view_id): fields and Assignment(*fields) for view_id, fields in pairs}

    return [
        Change(change_id, time, description, decode_previous(json.loads(previous)))
        for change_id, time, description, previous in database.execute("SELECT * FROM changes")
    ]


def _write_metadata(database: sqlite3.Connection, metadata: dict[str, Any]) -> None:
    stored = _read_metadata(database)
    for key, column in _ENCODED_COLUMNS.items():
        if stored.get(key) != metadata.get(key):  # Otherwise `undo` would restore a stale encoding.
            database.execute(f"UPDATE samples SET {column} = NULL WHERE {column} IS NOT NULL")
    database.execute(
        "UPDATE about SET json = :text WHERE json != :text", {"text": json.dumps(metadata)}
    )


def _write_view(database: sqlite3.Connection, view: View) -> None:
    (label, is_negative), sample = view
    vectors = None if sample.vectors is None else np.asarray(sample.vectors, "<f2")
    copies, blob = (0, None) if vectors is None else (len(vectors), vectors.tobytes())
    values = (
        *(sample.id, label, sample.sharpness, sample.from_scene, sample.weight, copies),
        *(sample.thumbnail.tobytes(), sample.file, blob, sample.box and json.dumps(sample.box)),
        *(sample.mask, sample.descriptor, sample.session, is_negative, sample.source_digest),
    )
    # A detector does not read the vectors, and must not erase them.
    retained = {"id", "crop", "thumbnail", *(("copies", "vectors") if vectors is None else ())}
    assignments = ", ".join(f"{c} = excluded.{c}" for c in _COLUMNS if c not in retained)
    database.execute(
        f"INSERT INTO samples VALUES ({', '.join('?' * len(values))}) "
        f"ON CONFLICT (id) DO UPDATE SET {assignments}",
        values,
    )
    database.execute("DELETE FROM removed WHERE id = ?", [sample.id])


def _write_history(database: sqlite3.Connection, contents: Contents) -> None:
    """Delete the entry that was undone, or append the new one, and advance the counters."""
    newest = contents.history[-1] if contents.history else None
    database.execute("DELETE FROM changes WHERE id > ?", [newest.id if newest else 0])
    if newest:
        previous = json.dumps([*newest.previous.items()])
        values = (newest.id, newest.time, newest.description, previous)
        database.execute("INSERT OR IGNORE INTO changes VALUES (?, ?, ?, ?)", values)
    database.execute(
        "UPDATE counters SET next_id = :view, next_change_id = :change "
        "WHERE (next_id, next_change_id) != (:view, :change)",
        {"view": contents.next_id, "change": contents.next_change_id},
    )
