import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from avision_ros.errors import UserError
from avision_ros.io.datasets import (
    add_class_images,
    decode_directory_name,
    encode_directory_name,
    list_class_images,
    read_boxes,
)


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


@given(st.text("%2Ff./\\ :a杯\n", min_size=1, max_size=12).filter(str.strip))
@example("..")
@example("%2F")
@example("NUL.txt")
def test_label_encoding_is_portable_and_round_trips(label):
    name = encode_directory_name(label)
    assert decode_directory_name(name) == label
    assert not set(name) & set("/\\:\n")
    assert not name.startswith((".", "NUL"))


@pytest.mark.parametrize("label", ["mug", "red mug", "чашка", "100% juice", "v1.2", "20%fat"])
def test_safe_labels_are_not_escaped(label):
    assert encode_directory_name(label) == decode_directory_name(label) == label


@pytest.mark.parametrize("label", ["", " ", "杯" * 100])
def test_blank_or_overlong_label_is_rejected(label):
    with pytest.raises(UserError, match="blank or too long"):
        encode_directory_name(label)


def test_class_listing_skips_other_files_and_warns_of_empty_directories(tmp_path, caplog):
    create_files(
        tmp_path, "a%2Fb/1.jpg", "cafe\u0301/1.PNG", ".git/1.jpg", "notes.txt", "bare/x.db"
    )
    assert list(list_class_images(tmp_path)) == ["a/b", "caf\u00e9"]
    assert "bare" in caplog.text


@pytest.mark.parametrize(
    ("names", "message"),
    [(["train/a/1.jpg", "test/a/1.jpg"], "splits.*test or .*train"), (["1.jpg"], "no class")],
)
def test_wrong_directory_level_is_rejected(tmp_path, names, message):
    create_files(tmp_path, *names)
    with pytest.raises(UserError, match=message):
        list_class_images(tmp_path)


def test_added_images_take_the_next_free_index(tmp_path):
    create_files(tmp_path, "00007.jpg")
    added = add_class_images(tmp_path, [np.zeros((4, 4, 3), np.uint8)] * 2)
    assert next(added).name == "00008.jpg"
    create_files(tmp_path, "00009.jpg")
    assert next(added).name == "00010.jpg"
    assert (tmp_path / "00009.jpg").stat().st_size == 0


@pytest.mark.parametrize(
    "text",
    [
        "file,x,y,w,h\na/é.jpg,1,2,30,40\n",
        "\ufeffBoxes;;\r\n\r\nFile;X;Y;Width;Height\r\na\\é.jpg;1,0;2;30;40\r\n;;;;\r\n",
        "Boxes, May\nfile,x,y,w,h,note\na/é.jpg,1,2,30,40\n",
        "file;x;y;w;h;size (w, h)\na/é.jpg;1,0;2;30;40;\n",
        "file,x,y,w,h,note\ra/é.jpg,1,2,30,40,two\u2028lines\r",
        'h\tw\tnote\ty\tx\tfile\n40.0\t30\t"a, b"\t2\t 1\t"a/é.jpg"',
    ],
)
def test_boxes_are_read_in_any_csv_dialect(tmp_path, text):
    (tmp_path / "boxes.csv").write_bytes(text.encode())
    assert read_boxes(tmp_path / "boxes.csv") == {tmp_path / "a" / "é.jpg": (1, 2, 30, 40)}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.jpg,1,2,3", "line 2"),
        ("Total,1,2,3,4", "line 2.*not an image file"),
        ("a.jpg,1,2,0,4", "line 2"),
        ('a.jpg,"1,200",2,3,4', "line 2.*1,200"),
        ("a.jpg,1,2,3,4\na.jpg,5,6,7,8", "line 3.*already"),
    ],
)
def test_invalid_box_error_has_the_line_number(tmp_path, rows, message):
    (tmp_path / "boxes.csv").write_text(f"file,x,y,w,h\n{rows}")
    with pytest.raises(UserError, match=message):
        read_boxes(tmp_path / "boxes.csv")


def test_label_in_another_case_is_rejected_on_a_case_insensitive_disk(tmp_path, monkeypatch):
    (tmp_path / "mug").mkdir()
    monkeypatch.setattr(type(tmp_path), "exists", lambda path: path.name.lower() == "mug")
    with pytest.raises(UserError, match="another case"):
        list(add_class_images(tmp_path / "Mug", []))
