import pytest

from avision_ros.errors import UserError
from avision_ros.io.yaml_files import MAX_BYTES, MAX_DEPTH, read_yaml


def chain_aliases(template, count):
    lines = (f"a{i}: &a{i} " + template.replace("@", f"*a{i - 1}") for i in range(1, count))
    return "a0: &a0 {x: 1}\n" + "\n".join(lines)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param("a: " + "[" * 5000 + "]" * 5000, "64 levels", id="brackets"),
        pytest.param("a:\n" + "- " * 5000 + "1", "64 levels", id="sequences"),
        pytest.param(chain_aliases("[@]", 200), "64 levels", id="alias depth"),
        pytest.param("a: &a {b: *a}", "line 1: an alias refers", id="recursion"),
        pytest.param(chain_aliases("[@, @, @, @, @]", 20), "100,000 values", id="aliases"),
        pytest.param(chain_aliases("{<<: [@, @, @]}", 20), "100,000 values", id="merges"),
        pytest.param("#" * (MAX_BYTES + 1), "1,000,000 bytes", id="size"),
    ],
)
def test_file_exceeding_a_limit_is_rejected(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(UserError, match=f"a.yaml: .*{message}"):
        read_yaml(tmp_path / "a.yaml")


def test_aliases_and_nesting_within_the_limits_are_read(tmp_path):
    brackets = "[" * (MAX_DEPTH - 1) + "]" * (MAX_DEPTH - 1)
    (tmp_path / "a.yaml").write_text(f"deep: {brackets}\na: &a {{x: 1}}\nb: {{<<: *a, y: 2}}")
    assert read_yaml(tmp_path / "a.yaml")["b"] == {"x": 1, "y": 2}
