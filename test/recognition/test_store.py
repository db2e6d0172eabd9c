import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from avision_ros.errors import UserError
from avision_ros.recognition import Recogniser
from avision_ros.recognition.store import read_store

LABELS = ["red cup", "../a/b\\c", "чашка 杯 ☕", "'; DROP TABLE samples; --", "a\n\0b", "007"]


@pytest.fixture
def path(tmp_path, tiny, views):
    """A store with the labels "a" and "b"."""
    with Recogniser.open(tmp_path / "new directory" / "objects.db", tiny) as recogniser:
        recogniser.teach("a", views(0))
        recogniser.teach("b", views(1))
    return tmp_path / "new directory" / "objects.db"


def test_save_and_load_preserve_predictions_and_arbitrary_labels(tiny, views, tmp_path):
    recogniser = Recogniser(tiny)
    for index, label in enumerate(LABELS):
        recogniser.teach(label, views(index, 3))
    for _ in range(2):
        recogniser.save(str(tmp_path / "model"))
    loaded = Recogniser.load(tmp_path / "model")
    assert loaded.labels == LABELS
    assert [len(samples) for samples in loaded.objects.values()] == [3] * len(LABELS)
    for image in views(2, 3, seed=1):
        before, after = recogniser.recognise(image), loaded.recognise(image)
        assert (after.label, after.score) == (before.label, pytest.approx(before.score, abs=1e-3))


def test_every_change_is_saved_at_once(path, views):
    with Recogniser.open(path) as recogniser:
        for change in (
            lambda: recogniser.teach("c", views(2)),
            lambda: recogniser.rename("a", "d"),
            lambda: recogniser.correct("c", views(1, 1)),
            lambda: recogniser.save(path),
            lambda: recogniser.forget("c", "d"),
        ):
            change()
            saved = Recogniser.load(path).objects
            assert {label: [s.file for s in samples] for label, samples in saved.items()} == {
                label: [s.file for s in samples] for label, samples in recogniser.objects.items()
            }


def test_encoder_change_re_encodes_crops(path, tiny, views):
    other, before = tiny.changed(layer="conv", fusion="linear"), path.read_bytes()
    assert Recogniser.load(path, other).recognise(views(1, 1, seed=1)[0]).label == "b"
    assert path.read_bytes() == before
    Recogniser.open(path, other).close()
    loaded = Recogniser.load(path)
    assert loaded.extractor.settings == other
    assert loaded.recognise(views(0, 1, seed=1)[0]).label == "a"


def test_opening_writes_nothing(path):
    before = path.read_bytes()
    Recogniser.open(path).close()
    assert path.read_bytes() == before


def test_writer_lock_is_exclusive_until_close(path):
    with Recogniser.open(path):
        reader = Recogniser.load(path)
        for write in (Recogniser.open, reader.save):
            with pytest.raises(UserError, match="Another recogniser or detector is writing"):
                write(path)
    reader.save(path)
    assert Recogniser.load(path).labels == ["a", "b"]


def test_a_full_disk_changes_neither_memory_nor_file(path, views, monkeypatch):
    connect = sqlite3.connect

    def connect_to_a_full_disk(*args, **options):
        database = connect(*args, **options)
        pages = database.execute("PRAGMA page_count").fetchone()[0]
        database.execute(f"PRAGMA max_page_count = {pages + 8}")
        return database

    with Recogniser.open(path) as recogniser:
        with monkeypatch.context() as patch:
            patch.setattr(sqlite3, "connect", connect_to_a_full_disk)
            with pytest.raises(UserError, match="disk is full"):
                recogniser.teach("c", views(2))
        assert recogniser.labels == Recogniser.load(path).labels == ["a", "b"]
        assert recogniser.recognise(views(2)[0]).label != "c"
        assert recogniser.teach("c", views(2)).kept == 6
    assert Recogniser.load(path).labels == ["a", "b", "c"]


KILLED_WHILE_SAVING = """
import sys, numpy as np
from avision_ros.recognition import Recogniser, store

recogniser, insert, rows = Recogniser.open(sys.argv[1]), store._write_view, []

def insert_then_wait(database, *row):
    database.execute("PRAGMA cache_size = 1")  # Uncommitted pages reach the file.
    rows.append(insert(database, *row))
    if len(rows) == 9:
        print("saving", flush=True)
        sys.stdin.read()
    return rows[-1]

store._write_view = insert_then_wait
recogniser.teach("c", np.random.default_rng(0).integers(0, 256, (12, 99, 99, 3), np.uint8))
"""


@pytest.mark.parametrize("open_store", [Recogniser.load, Recogniser.open])
def test_sigkill_during_save_rolls_back_and_releases_lock(path, views, open_store):
    before, pipe = path.read_bytes(), subprocess.PIPE
    command = [sys.executable, "-c", KILLED_WHILE_SAVING, path]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as writer:
        assert writer.stdout.readline() == "saving\n"
        writer.kill()
    assert path.stat().st_size > len(before)
    with open_store(path) as recogniser:
        assert recogniser.labels == ["a", "b"]
        assert recogniser.recognise(views(1)[0]).label == "b"


def test_invalid_files_raise_and_are_not_modified(path, tmp_path):
    recogniser = Recogniser.load(path)
    (tmp_path / "notes").write_text("Things to buy\n" * 20)
    (tmp_path / "letter").write_text("x")
    (tmp_path / "short").write_bytes(path.read_bytes()[:20_000])
    with closing(sqlite3.connect(tmp_path / "bag.db3")) as database:
        database.execute("CREATE TABLE topics (name)")
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    for file in (*(tmp_path / name for name in ("notes", "letter", "short", "bag.db3")), path):
        before = file.read_bytes()
        for operation in (Recogniser.load, Recogniser.open, recogniser.save):
            with pytest.raises(UserError, match="newer" if file == path else "not a recognition"):
                operation(file)
        assert file.read_bytes() == before
    with pytest.raises(UserError, match="no model at"):
        Recogniser.load(tmp_path / "absent")
    with pytest.raises(UserError, match="is a directory"):
        recogniser.save(tmp_path)


def test_the_crops_can_be_read_without_their_vectors(path):
    with_vectors, without_vectors = (
        read_store(path, vectors=has_vectors).objects["b"] for has_vectors in (True, False)
    )
    assert [sample.file for sample in without_vectors] == [sample.file for sample in with_vectors]
    assert all(sample.vectors is None for sample in without_vectors)


def test_overwriting_other_objects_creates_backup(tiny, views, tmp_path):
    path, earlier = tmp_path / "objects.db", tmp_path / "objects.db.previous"
    for label, is_kept in (("cup", False), ("cup", False), ("ball", True)):
        recogniser = Recogniser(tiny)
        recogniser.teach(label, views(0, 2))
        recogniser.save(path)
        assert earlier.exists() == is_kept
    assert (Recogniser.load(path).labels, Recogniser.load(earlier).labels) == (["ball"], ["cup"])
