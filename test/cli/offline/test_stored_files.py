"""Released files load unchanged, and a corrupt file either loads or raises UserError."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from avision_ros.errors import UserError
from avision_ros.io.configuration import Configuration
from avision_ros.io.images import read_image
from avision_ros.io.model_files import load_model, read_model_kind, save_model
from avision_ros.pipelines import load_pipeline
from avision_ros.retina import Retina, Tessellation, link

SCORES = {  # Of the two images, in the release.
    "recognition": [0.9996, 0.9986],
    "retina": [0.6706, 0.9206],
    "gaze": [0.9568, 0.9751],
    "tabletop": [0.9993, 0.9996],
}
INVALID_VALUES = st.sampled_from([None, "text", -1, 0, 2.5, [], {}, [1]])


def classify_images(name, model, released):
    pipeline = load_pipeline(name)
    config = Configuration(pipeline.settings_classes)
    if name == "recognition":
        config = config.with_values({"encoder": str(released / "encoder.onnx")})
    classify = pipeline.create_classifier(config, model)
    return [classify(read_image(released / f"{label}.png")) for label in ("cherry", "corn")]


def test_released_model_reproduces_its_predictions(trainable, released, caplog):
    found = classify_images(trainable.name, trainable.model, released)
    assert [detection.label for detection in found] == ["cherry", "玉米"]
    assert [detection.score for detection in found] == pytest.approx(
        SCORES[trainable.name], abs=0.05
    )
    assert all("re-encoded" in message for message in caplog.messages)


def test_a_released_store_keeps_every_crop_through_a_change(released, tmp_path):
    pytest.importorskip("onnxruntime")
    from avision_ros.recognition import FeatureSettings, Recogniser
    from avision_ros.recognition.store import read_store

    (copy := tmp_path / "copy").write_bytes((released / "recognition.db").read_bytes())
    with Recogniser.open(copy, FeatureSettings(encoder=str(released / "encoder.onnx"))) as taught:
        taught.rename("玉米", "corn")
    shapes = {
        k: [s.crop().shape for s in samples] for k, samples in read_store(copy).objects.items()
    }
    assert shapes == {"cherry": [(120, 160, 3)] * 6, "corn": [(120, 160, 3)] * 6}


@pytest.mark.parametrize("name", ["tessellation.npz", "retina.npz"])
def test_a_released_tessellation_has_its_nodes(released, name):
    tessellation = Tessellation.load(released / name)
    assert (len(tessellation), tessellation.fingerprint) == (256, 3429154058)


def test_released_packet_decodes_to_its_glimpse(released):
    glimpse = link.Receiver().unpack((released / "link.packet").read_bytes())
    assert (glimpse.fixation, glimpse.shape) == ((80, 60), (120, 160))
    expected_vector = Retina.standard("4k").sample(read_image(released / "cherry.png"), (80, 60))
    assert glimpse.vector == pytest.approx(expected_vector, abs=0.51)


def set_future_version(model):
    if (kind := read_model_kind(model)) == "recognition":
        with closing(sqlite3.connect(model)) as database:
            database.execute("PRAGMA user_version = 99")
    else:
        save_model(model, kind, 99, *load_model(model, kind, 1))


@pytest.mark.parametrize("fault", ["truncated", "newer format 99", "is a .* model"])
def test_every_command_rejects_an_invalid_model_without_modifying_it(
    trainable, fault, released, classes, avision, tmp_path
):
    model, name = trainable.model, trainable.name
    if fault == "truncated":
        model.write_bytes(model.read_bytes()[:-700])
    elif fault == "newer format 99":
        set_future_version(model)
    else:
        other = "gaze.npz" if name == "recognition" else "recognition.db"
        model.write_bytes((released / other).read_bytes())
    before, out = model.read_bytes(), ("--out", tmp_path / "out")
    commands = [("run", name, classes, *out), ("evaluate", name, classes, *out)]
    commands = [(*c, *trainable.options) for c in (*commands, ("train", name, classes))]
    if name == "recognition":
        commands += [("list",), ("rename", "cherry", "plum"), ("forget", "cherry")]
    for command in commands:
        code, message = avision(*command, "--model", model)
        assert (code, message.count("\n")) == (2, 1), command
        assert all(argument in message for argument in fault.split(" .* ")), command
    assert model.read_bytes() == before


def score_unless_rejected(name, model, released):
    """Return the scores of the two images, or none if `model` is rejected with UserError."""
    try:
        return [detection.score for detection in classify_images(name, model, released)]
    except UserError:
        return []


def count_samples_unless_rejected(path):
    try:
        return len(Retina.standard(path).sample(np.zeros((9, 9), np.uint8), (4, 4)))
    except UserError:
        return None


@pytest.mark.parametrize("name", ["retina", "gaze", "tabletop", "tessellation"])
def test_corrupt_model_field_loads_or_raises_user_error(name, released, tmp_path):
    path, kind = tmp_path / "model", read_model_kind(released / f"{name}.npz")
    meta, arrays = load_model(released / f"{name}.npz", kind, 1)

    @settings(max_examples=25)
    @given(st.sampled_from([*meta, *arrays]), st.booleans(), INVALID_VALUES)
    def check_mutation(key, is_missing, value):
        parts = dict(meta), dict(arrays)
        part = parts[key in arrays]
        part[key] = np.atleast_1d(part[key])[1:] if key in arrays else value
        if is_missing:
            del part[key]
        save_model(path, kind, 1, *parts)
        if name == "tessellation":
            assert count_samples_unless_rejected(path) != 0
        else:
            assert all(0 <= score <= 1 for score in score_unless_rejected(name, path, released))

    check_mutation()


def test_corrupt_store_value_loads_or_raises_user_error(released, tmp_path):
    pytest.importorskip("onnxruntime")
    columns = ["label", "sharpness", "weight", "copies", "thumbnail", "crop", "vectors"]
    updates = [f"samples SET {column} = ? WHERE id = 2" for column in columns]
    values = ["{}", "[]", '{"features": 1}', -1, b"\xff" * 6, b""]

    @settings(max_examples=25)
    @given(st.sampled_from([*updates, "about SET json = ?"]), st.sampled_from(values))
    def check_mutation(update, value):
        (path := tmp_path / "store").write_bytes((released / "recognition.db").read_bytes())
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(f"UPDATE {update}", [value])
        scores = score_unless_rejected("recognition", path, released)
        assert all(0 <= score <= 1 for score in scores)

    check_mutation()
