"""The SQLite storage of rosbag2."""

import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path

from avision_ros.io.bags.storage import CorruptChunk, Message, Topic

MAGIC = b"SQLite format 3\0"
_MAX_ID_STEP = 2**32


def count_messages(path: Path) -> Counter[Topic] | None:
    """Return the message count of each topic."""
    with closing(_open_database(path)) as database:
        topics = _read_topics(database)
        rows = database.execute("SELECT topic_id FROM messages")
        return Counter(topics[topic_id] for (topic_id,) in rows)


def read_messages(path: Path, topics: Collection[str] | None) -> Iterator[Message | CorruptChunk]:
    """Yield the messages on `topics` (None: all) in file order; raise if the file is truncated."""
    with closing(_open_database(path)) as database:
        # Without this, SQLite rejects a truncated file entirely.
        database.execute("PRAGMA writable_schema = ON")
        topics_by_id = _read_topics(database)
        for row in _list_rows(database):
            if isinstance(row, CorruptChunk):
                yield row
                continue
            row_id, topic_id, time = row
            if topic_id in topics_by_id and (
                topics is None or topics_by_id[topic_id].name in topics
            ):
                try:
                    query = "SELECT data FROM messages WHERE id = ?"
                    (data,) = database.execute(query, [row_id]).fetchone()
                except sqlite3.DatabaseError:
                    yield CorruptChunk(row_id)
                    data = b""
                yield Message(topics_by_id[topic_id], time, data)


def _list_rows(database: sqlite3.Connection) -> Iterator[tuple[int, int, int] | CorruptChunk]:
    """Yield each message's id, topic id and time, searching past corrupt pages in growing steps."""
    query = "SELECT id, topic_id, timestamp FROM messages WHERE id >= ? ORDER BY id"
    last_id, step = -1, 1
    while step < _MAX_ID_STEP:
        try:
            for row in database.execute(query, [last_id + step]):
                if step > 1:
                    yield CorruptChunk(last_id + 1)
                last_id, step = row[0], 1
                yield row
            if step == 1:
                return
            break
        except sqlite3.DatabaseError:
            step += step // 8 + 1
    raise EOFError


def _read_topics(database: sqlite3.Connection) -> dict[int, Topic]:
    rows = database.execute("SELECT id, name, type FROM topics")
    return {topic_id: Topic(name, type_name, ros1=False) for topic_id, name, type_name in rows}


def _open_database(path: Path) -> sqlite3.Connection:
    """Open without writing to the bag. After a crash, its last messages are in the -wal file."""
    wal_path = Path(f"{path}-wal")
    mode = "mode=ro" if wal_path.exists() and wal_path.stat().st_size else "immutable=1"
    return sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True, check_same_thread=False)
