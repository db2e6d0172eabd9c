"""Corrections, negatives, undo and purge."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.recognition import FeatureSettings, Recogniser, crop_spool
from avision_ros.recognition.contents import find_renamed_labels
from avision_ros.recognition.registration import is_same_object
from avision_ros.recognition.samples import Sample
from avision_ros.recognition.store import read_store

RELEASED = Path(__file__).parents[1] / "cli" / "offline" / "released"


def draw_box(text, font_scale=0.9, angle=0, scale=1.0, gain=1.0, text_level=30, seed=0):
    """A noisy crop of a white box printed with `text`."""
    image = np.full((240, 240, 3), (90, 110, 130), np.uint8)
    cv2.rectangle(image, (55, 45), (185, 195), (235, 235, 235), cv2.FILLED)
    cv2.rectangle(image, (55, 55), (185, 80), (160, 60, 20), cv2.FILLED)
    cv2.putText(image, text, (68, 135), cv2.FONT_HERSHEY_SIMPLEX, font_scale, (text_level,) * 3, 2)
    matrix = cv2.getRotationMatrix2D((117, 124), angle, scale)
    image = cv2.warpAffine(image, matrix, (240, 240), borderMode=cv2.BORDER_REPLICATE)
    noise = np.random.default_rng(seed).normal(0, 4, image.shape)
    return (gain * image + noise).clip(0, 255).astype(np.uint8)


def get_files(library):
    return {label: [s.file for s in samples] for label, samples in library.objects.items()}


@pytest.fixture
def library(tmp_path, tiny, views):
    with Recogniser.open(tmp_path / "objects.db", tiny) as recogniser:
        recogniser.teach("mug", views(0, 4))
        recogniser.teach("bowl", views(1, 4))
        yield recogniser


@pytest.mark.parametrize("pose", [{}, {"angle": 6}, {"scale": 1.15}, {"gain": 0.6}])
@pytest.mark.parametrize("font", [{}, {"font_scale": 0.45}, {"text_level": 170}])
def test_registration_distinguishes_printed_text(pose, font):
    taught = Sample.from_crop(draw_box("SALT", **font), True)
    for text in ("SALT", "SUGAR"):
        query = Sample.from_crop(draw_box(text, **font, **pose, seed=1), True)
        assert is_same_object(taught, query) == (text == "SALT")


def test_correcting_similar_object_preserves_existing_views(library):
    library.teach("salt", [draw_box("SALT", angle=angle) for angle in (0, 20, 40)])
    before = get_files(library)
    taught = library.correct("sugar", draw_box("SUGAR", seed=1))
    assert (taught.kept, taught.moved, taught.forgotten) == (1, 0, ())
    assert {label: get_files(library)[label] for label in before} == before


@pytest.mark.parametrize("is_session_known", [True, False])
@pytest.mark.parametrize("wrong_label", ["mug", "potato"])
def test_corrected_session_equals_correctly_labelled_session_after_reload(
    tmp_path, tiny, views, is_session_known, wrong_label
):
    images, results = views(2, 5), []
    for label in ("egg", wrong_label):
        with Recogniser.open(tmp_path / label, tiny) as recogniser:
            recogniser.teach("mug", views(0, 4))
            taught = recogniser.teach(label, images)
            recogniser.teach("bowl", views(1, 4))
            if label != "egg":
                sessions = [taught.session] if is_session_known else []
                query = views(2, 1, seed=9) if is_session_known else images[2] // 5 * 4
                corrected = recogniser.correct("egg", query, sessions=sessions)
                assert (corrected.views, corrected.kept) == (taught.views, 0)
                assert str(corrected).startswith(f"Moved 5 views from '{label}' to 'egg'.")
        loaded = Recogniser.load(tmp_path / label)
        predictions = [loaded.recognise(views(index, 1, seed=1)[0]) for index in range(4)]
        results.append((list(get_files(loaded).items()), predictions))
    assert results[0] == results[1]


def test_outlier_view_moves_without_its_session(library, views):
    library.teach("vase", [*views(2, 6), *views(3, 1)])
    assert library.correct("jug", views(3, 1)).moved == 1
    assert (len(library.objects["vase"]), len(library.objects["jug"])) == (6, 1)


def test_negative_suppresses_label_until_retaught(library, views, tmp_path):
    lookalike = cv2.circle(views(0, 1, seed=3)[0], (96, 96), 12, (0, 0, 0), cv2.FILLED)
    assert library.recognise(lookalike).label == "mug"
    assert library.reject("mug", lookalike) == "Learnt that this is not 'mug'."
    library.rename("mug", "cup")
    loaded = Recogniser.load(tmp_path / "objects.db")
    images = [lookalike, views(0, 1, seed=1)[0], views(1, 1, seed=1)[0]]
    assert [loaded.recognise(image).label for image in images] == [None, "cup", "bowl"]
    library.correct("cup", lookalike)
    assert (library.recognise(lookalike).label, library.negatives) == ("cup", {})


def test_rejecting_taught_object_removes_its_session(library, views):
    before = get_files(library)
    library.teach("mug", views(2, 4))
    assert library.reject("mug", views(2, 1)).endswith("Removed 4 views of it.")
    assert get_files(library) == before


def test_undo_restores_views_in_the_current_encoding(library, tiny, views, tmp_path):
    library.forget("mug")
    library.close()
    with Recogniser.open(tmp_path / "objects.db", tiny.changed(fusion="linear")) as reopened:
        assert reopened.undo() == "Undone: Forgot 'mug'."
        assert reopened.recognise(views(0, 1, seed=1)[0]).label == "mug"


def test_undo_with_a_stale_change_id_reverts_nothing(library):
    library.forget("mug")
    change_id = library.history[0].id
    library.undo(change_id)
    history = library.history
    with pytest.raises(UserError, match="Nothing was undone"):
        library.undo(change_id)
    assert (library.history, "mug" in library.labels) == (history, True)


def test_purge_erases_the_removed_crops_from_the_file(library, tmp_path):
    fragment = library.objects["mug"][0].file[2000:2032]
    library.forget("mug")
    assert fragment in (tmp_path / "objects.db").read_bytes()
    assert len(read_store(tmp_path / "objects.db").views) == 4
    assert library.purge() == "Deleted 4 removed views and the history for good."
    assert fragment not in (tmp_path / "objects.db").read_bytes()
    with pytest.raises(UserError, match="nothing to undo"):
        library.undo()


def test_saving_over_a_store_can_be_undone_there(library, tiny, views, tmp_path):
    expected, other = get_files(library), Recogniser(tiny)
    library.close()
    other.teach("vase", views(2, 2))
    other.save(tmp_path / "objects.db")
    with Recogniser.open(tmp_path / "objects.db") as reopened:
        assert [view.id for view in reopened.list_views("vase")] == [9, 10]
        reopened.undo()
        assert get_files(reopened) == expected


def test_a_copy_keeps_its_spooled_crops_when_the_store_is_deleted(library, tmp_path, monkeypatch):
    monkeypatch.setattr(crop_spool, "_MAX_MEMORY_BYTES", 1)
    loaded = Recogniser.load(tmp_path / "objects.db")
    (tmp_path / "objects.db").unlink()
    assert get_files(loaded) == get_files(library)


def test_renamed_labels_are_found_for_any_change(library):
    before = library.objects
    library.rename("mug", "cup")
    library.remove_views(view.id for view in library.list_views("bowl"))
    assert find_renamed_labels(before, library.objects) == {"mug": "cup", "bowl": None}
    with pytest.raises(UserError, match="no view 99"):
        library.remove_views([99])


def test_format_3_keeps_its_history_and_removed_views(library, tmp_path):
    library.forget("mug")
    library.close()
    with closing(sqlite3.connect(tmp_path / "objects.db", isolation_level=None)) as database:
        database.execute("ALTER TABLE samples DROP COLUMN source_digest")
        database.execute("PRAGMA user_version = 3")
    with Recogniser.open(tmp_path / "objects.db") as reopened:
        assert reopened.labels == ["bowl"]
        reopened.undo()
        assert reopened.labels == ["mug", "bowl"]


@pytest.mark.parametrize("version", [1, 2])
def test_migration_preserves_all_views(tmp_path, version):
    path = shutil.copy(RELEASED / "recognition.db", tmp_path)
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (1,)
        rows = database.execute("SELECT id, label, crop FROM samples").fetchall()
        for column in ("box TEXT", "mask BLOB", "descriptor BLOB")[: 3 * (version - 1)]:
            database.execute(f"ALTER TABLE samples ADD COLUMN {column}")
        database.execute(f"PRAGMA user_version = {version}")
    features = FeatureSettings(encoder=str(RELEASED / "encoder.onnx"))
    with Recogniser.open(path, features) as recogniser:
        recogniser.forget("cherry")
        assert min(recogniser.teach("box", draw_box("SALT")).views) > max(rows)[0]
    with Recogniser.open(path, features) as recogniser:
        recogniser.undo()
        recogniser.undo()
        assert recogniser.recognise(cv2.imread(RELEASED / "cherry.png")).label == "cherry"
    views = read_store(path).views
    assert [(i, view.assignment.label, view.sample.file) for i, view in views.items()] == rows
