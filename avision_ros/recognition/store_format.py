"""The store's SQLite schema and migrations, and transactions that raise UserError."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal

from avision_ros.errors import UserError
from avision_ros.io.model_files import STORE_APPLICATION_ID

_APPLICATION_ID = int.from_bytes(STORE_APPLICATION_ID, "big")
# The statements that upgrade each version to the next. An empty file is version 0.
_MIGRATIONS = (
    (
        "CREATE TABLE about (json TEXT NOT NULL)",
        "INSERT INTO about VALUES ('{}')",
        """CREATE TABLE samples (id INTEGER PRIMARY KEY, label TEXT NOT NULL, sharpness REAL,
           from_scene INTEGER, weight REAL, copies INTEGER, thumbnail BLOB, crop BLOB,
           vectors BLOB)""",
        f"PRAGMA application_id = {_APPLICATION_ID}",
    ),
    (
        "ALTER TABLE samples ADD COLUMN box TEXT",
        "ALTER TABLE samples ADD COLUMN mask BLOB",
        "ALTER TABLE samples ADD COLUMN descriptor BLOB",
    ),
    (
        "ALTER TABLE samples ADD COLUMN session INTEGER",
        "ALTER TABLE samples ADD COLUMN is_negative INTEGER DEFAULT 0",
        # A table of its own, so that removing a view does not rewrite its blobs.
        "CREATE TABLE removed (id INTEGER PRIMARY KEY)",
        """CREATE TABLE changes (id INTEGER PRIMARY KEY, time REAL NOT NULL,
           description TEXT NOT NULL, previous TEXT NOT NULL)""",
        """CREATE TABLE counters AS
           SELECT coalesce(max(id), 0) + 1 AS next_id, 1 AS next_change_id FROM samples""",
    ),
    ("ALTER TABLE samples ADD COLUMN source_digest BLOB",),
)
VERSION = len(_MIGRATIONS)


@contextmanager
def open_transaction(path: Path, action: Literal["read", "save"]) -> Iterator[sqlite3.Connection]:
    """Commit when the block ends, or roll back if it raises. Saving upgrades the schema first."""
    if path.is_dir():
        raise UserError(f"{path} is a directory; give the path of the model file.")
    try:
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as database:
            database.execute("BEGIN IMMEDIATE" if action == "save" else "BEGIN")
            if action == "save":
                _upgrade_schema(database, path)
            yield database
            database.execute("COMMIT")
    except sqlite3.OperationalError as error:
        raise UserError(
            f"Cannot {action} {path}: {error}; check the disk's space and permissions. "
            "What was taught before is unchanged."
        ) from None
    except sqlite3.DatabaseError:
        raise create_damage_error(path) from None


def create_damage_error(path: Path) -> UserError:
    """Return the error for a file that is not an intact store."""
    return UserError(
        f"{path} is truncated, damaged or not a recognition model; copy it again or give another."
    )


def read_version(database: sqlite3.Connection, path: Path) -> int:
    """Return the file's format, or 0 if it is empty. Raises UserError if it is not supported."""
    application_id, version, schema_version, page_size = (
        database.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("application_id", "user_version", "schema_version", "page_size")
    )
    if not schema_version and not application_id and path.stat().st_size == 0:
        return 0
    # SQLite would read the missing end of a page as zeros.
    if application_id != _APPLICATION_ID or version < 1 or path.stat().st_size % page_size:
        raise create_damage_error(path)
    if version > VERSION:
        raise UserError(
            f"{path} has the newer format {version} (this release reads {VERSION}); "
            "upgrade avision_ros."
        )
    return int(version)


def _upgrade_schema(database: sqlite3.Connection, path: Path) -> None:
    for version in range(read_version(database, path), VERSION):
        for statement in (*_MIGRATIONS[version], f"PRAGMA user_version = {version + 1}"):
            database.execute(statement)
