import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.tabletop.feature_tables import read_samples, write_samples
from avision_ros.tabletop.samples import Sample

NAMES = ("shape_a", "red")


def parse_csv(tmp_path, text, encoding="utf-8"):
    (tmp_path / "table.csv").write_bytes(text.encode(encoding))
    return [(s.label, s.features.tolist()) for s in read_samples(tmp_path / "table.csv", NAMES)]


@pytest.mark.parametrize("label", ["egg", "=1+1", "'-x", "it's", 'a, "b"; c', "007", "œuf\nfrais"])
def test_write_read_round_trip(tmp_path, label):
    sample = Sample(label, np.array([1 / 3, -2e-7], np.float32), str(tmp_path / "eggs/1.png"))
    write_samples(tmp_path / "table.csv", [sample], NAMES)
    (loaded,) = read_samples(tmp_path / "table.csv", NAMES)
    assert (loaded.label, loaded.source) == (label, sample.source)
    assert np.array_equal(loaded.features, sample.features)
    assert "\n=" not in (tmp_path / "table.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "text",
    [
        "\ufefflabel,shape_a,red\r\negg,0.5,-0.25\r\n",
        "sep=;\nlabel;shape_a;red\negg;0,5;-2,5E-01\n;;\n",
        'My eggs,,\n\n Red ,note,LABEL,Shape A,\n"-0,25",fresh, egg ,.5,\n',
        "label\tshape_a\tred\rlabel\tshape_a\tred\regg\t0.5\t−0.25",
    ],
)
def test_csv_dialects_parse_identically(tmp_path, text):
    assert parse_csv(tmp_path, text) == [("egg", [0.5, -0.25])]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        ("label,shape_a,red\n", "no rows"),
        ("label,red\negg,1\n", "no column 'shape_a'"),
        ("label,red,shape_a,red\negg,1,2,3\n", "two columns"),
        ("label,shape_a,red\n,1,2\n", "line 2: the label"),
        ("label,shape_a,red\negg,1\n", "line 2: red is ''"),
        ("label,shape_a,red\negg,nan,1\n", "line 2: shape_a is 'nan'"),
        ("label;shape_a;red\negg;1.234.567;1\n", "plain number"),
        ("label,shape_a,red\negg,0,5,0,25\n", "more cells"),
        ("label,shape_a,red\negg,1,2\nTotal,1,2\n", "line 3: 'Total' is not"),
        ("label,shape_a,red\negg,1,2\nEgg.,1,2\n", "spell it one way"),
    ],
)
def test_invalid_table_raises_user_error(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        parse_csv(tmp_path, text)


def test_non_utf8_encoding_raises_user_error(tmp_path):
    with pytest.raises(UserError, match="UTF-8"):
        parse_csv(tmp_path, "label,shape_a,red\nœuf,1,2\n", "cp1252")


@pytest.mark.parametrize("label", ["sum", "Total", "mean"])
def test_summary_keyword_is_valid_label(tmp_path, label):
    path = tmp_path / "a.csv"
    path.write_text(f"label,a,b\negg,1,2\negg,2,2\n{label},7,1\n{label},8,1\n")
    assert [sample.label for sample in read_samples(path, "ab")] == ["egg", "egg", label, label]


@pytest.mark.parametrize(
    "rows",
    [
        "egg,1,2\nsum,7,1\nsum,8,1\nTotal,16,4",
        "Sum,4,9\negg,1,2\negg,3,7",
        "egg,1,2\negg,1,2\negg,2,3\nAverage,1.33,2.33",
        "egg,1,2\negg,2,2\nTotal,3,4\ncup,5,5\nTotal,5,5",
    ],
)
def test_summary_row_is_rejected_by_values(tmp_path, rows):
    (tmp_path / "a.csv").write_text(f"label,a,b\n{rows}\n")
    with pytest.raises(UserError, match="sums or means"):
        read_samples(tmp_path / "a.csv", "ab")
