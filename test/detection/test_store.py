import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import cv2
import pytest

from avision_ros import Detector, DetectorSettings, Recogniser, UserError
from avision_ros.experiments.detection.scenes import generate_scene, generate_views
from avision_ros.recognition.store import read_store

RELEASED = Path(__file__).parents[1] / "cli" / "offline" / "released"


def get_crops(path):
    return {label: [s.file for s in samples] for label, samples in read_store(path).objects.items()}


def execute_sql(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchone()


@pytest.fixture
def scene():
    image, (box,) = generate_scene(200, 200, {(100, 100): 1}, 90)
    return image, box


def test_changes_are_saved_at_once_and_reloaded(store, scene, tmp_path):
    path = shutil.copy(store, tmp_path)
    with Detector.open(path, DetectorSettings(threshold=0.3)) as detector:
        detector.rename("object 1", "vase")
        detector.forget("object 0")
        reloaded = Detector.load(path)
        assert (reloaded.labels, reloaded.settings.threshold) == (["vase"], 0.3)
        assert reloaded.verify(*scene) == detector.verify(*scene)
        assert reloaded.verify(*scene).label == "vase"


def test_a_correction_moves_the_view(detector):
    image, (box,) = generate_scene(200, 200, {(100, 100): 2}, 90)
    scene = image, box
    detector.teach("wrong", *scene)
    assert detector.correct("right", *scene).forgotten == ("wrong",)
    assert detector.labels == ["object 0", "object 1", "right"]


def test_format_1_store_is_encoded_and_migrated(tmp_path):
    path = Path(shutil.copy(RELEASED / "recognition.db", tmp_path))
    crops, original = get_crops(path), path.read_bytes()
    settings = DetectorSettings(max_views=1)
    detector = Detector.load(path, settings)
    assert path.read_bytes() == original
    for label, file in (("cherry", "cherry.png"), ("玉米", "corn.png")):
        assert [detection.label for detection in detector.detect(RELEASED / file)] == [label]
    Detector.open(path, settings).close()
    assert execute_sql(path, "PRAGMA user_version") == (4,)
    assert get_crops(path) == crops
    assert execute_sql(path, "SELECT count(*) FROM samples WHERE descriptor IS NULL") == (0,)


def test_the_recogniser_and_the_detector_share_a_store(store, scene, tmp_path):
    path = shutil.copy(store, tmp_path)
    expected = Detector.load(path).objects["object 1"][0].descriptor
    view = generate_views(3, 1)[0]
    with Recogniser.open(path) as recogniser:
        assert recogniser.recognise(generate_views(1, 2)[0]).label == "object 1"
        recogniser.teach("object 3", view)
    detector = Detector.load(path)
    assert detector.objects["object 1"][0].descriptor == expected
    assert detector.verify(*scene).label == "object 1"
    assert detector.verify(cv2.rotate(view, cv2.ROTATE_180), (16, 28, 128, 104)).label == "object 3"


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE about SET json = json_set(json, '$.detector_encoding', 'other')",
        "UPDATE samples SET descriptor = substr(descriptor, 1, 100)",
        # Two float16 NaNs.
        "UPDATE samples SET descriptor = CAST(x'ffffffff' || substr(descriptor, 5) AS BLOB)",
        # As after a recogniser's correction that removes every encoded view.
        "UPDATE samples SET descriptor = x''",
    ],
)
def test_unusable_descriptors_are_computed_again(store, scene, tmp_path, damage, caplog):
    path = shutil.copy(store, tmp_path)
    execute_sql(path, damage)
    assert Detector.load(path).verify(*scene) == Detector.load(store).verify(*scene)
    assert "Encoding the stored crops of 2 objects" in caplog.text


def test_a_damaged_mask_is_segmented_again(store, scene, tmp_path):
    path = shutil.copy(store, tmp_path)
    execute_sql(path, "UPDATE samples SET descriptor = NULL, mask = x'0102' WHERE id = 3")
    assert Detector.load(path).verify(*scene).label == "object 1"


@pytest.mark.parametrize("damage", ["box = '[1, 2]'", "mask = 7", "descriptor = 'text'"])
def test_column_of_wrong_type_raises(store, tmp_path, damage):
    path = shutil.copy(store, tmp_path)
    execute_sql(path, f"UPDATE samples SET {damage}")
    with pytest.raises(UserError, match="damaged"):
        read_store(path)


@pytest.mark.parametrize("label", ["object 1", ""], ids=["crop", "background"])
def test_overwriting_other_image_creates_backup(detector, store, tmp_path, label):
    path = Path(shutil.copy(store, tmp_path))
    detector.save(path)
    assert not list(tmp_path.glob("*.previous"))
    execute_sql(
        path, f"UPDATE samples SET label = '{label}' WHERE id = (SELECT min(id) FROM samples)"
    )
    original = path.read_bytes()
    detector.save(path)
    assert Path(f"{path}.previous").read_bytes() == original


def test_saving_an_open_store_writes_changed_settings(store, tmp_path):
    path = shutil.copy(store, tmp_path)
    with Detector.open(path) as detector:
        detector.settings = detector.settings.changed(threshold=0.7)
        detector.save(path)
    assert read_store(path).metadata["detector"] == {"threshold": 0.7}


def test_a_negative_suppresses_one_label_on_one_object(detector, scene):
    image, box = scene
    marked = cv2.circle(image.copy(), (100, 100), 4, (0, 0, 0), cv2.FILLED)
    assert detector.verify(marked, box).label == "object 1"
    detector.reject("object 1", marked, box)
    assert "object 1" not in [detection.label for detection in detector.detect(marked)]
    assert detector.verify(generate_views(1, 2)[0], (16, 16, 128, 128)).label == "object 1"
    detector.undo()
    assert detector.verify(marked, box).label == "object 1"


def test_corrected_session_equals_correctly_labelled_session_after_reload(store, tmp_path):
    views, detections = generate_views(2, 2), []
    image, _ = generate_scene(300, 200, {(80, 100): 1, (220, 100): 2}, 90)
    for label in ("vase", "object 1"):
        path = shutil.copy(store, tmp_path / label)
        with Detector.open(path) as detector:
            detector.teach(label, views, [(16, 16, 128, 128)] * 2)
            if label != "vase":
                dimmed = cv2.convertScaleAbs(views[1], alpha=0.9)
                assert detector.correct("vase", dimmed, (14, 18, 130, 126)).moved == 2
        detections.append(Detector.load(path).detect(image))
    assert detections[0] == detections[1]
    assert "vase" in [detection.label for detection in detections[0]]
