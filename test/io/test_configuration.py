from typing import ClassVar

import pytest
from pydantic import Field

from avision_ros.errors import UserError
from avision_ros.io.configuration import Configuration, read_parameter_file
from avision_ros.settings import Settings


class EyeSettings(Settings):
    section = "eye"
    presets: ClassVar = {"paper": {"gain": 2.0, "count": 2, "name": "paper"}}

    gain: float = Field(1.0, ge=0)
    count: int = 1
    name: str = "default"
    scales: tuple[float, ...] = ()


class NeckSettings(Settings):
    section = "neck"

    gain: float = 1.0


class EyeNodeSettings(Settings):
    section = "eye"

    threads: int = 1


CONFIG = Configuration((EyeSettings, NeckSettings))


def load_parameter_text(tmp_path, text, encoding="utf-8", config=CONFIG):
    (tmp_path / "p.yaml").write_bytes(text.encode(encoding))
    return config.with_file(tmp_path / "p.yaml", unused_classes=[EyeNodeSettings])


def test_precedence_is_default_preset_file_argument(tmp_path):
    text = "/**/eye: {ros__parameters: {gain: 3, count: 3}}"
    config = load_parameter_text(tmp_path, text, config=CONFIG.with_preset("paper")).with_values(
        {"count": "4"}
    )
    assert config[EyeSettings] == EyeSettings(name="paper", gain=3.0, count=4)
    assert config[NeckSettings].gain == 1


def test_unqualified_key_sets_every_node_that_declares_it():
    config = CONFIG.with_values({"gain": 5, "neck.gain": 6, "scales": "[1, 2.5]"})
    assert (config[EyeSettings].gain, config[NeckSettings].gain, config[EyeSettings].scales) == (
        5,
        6,
        (1, 2.5),
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_ros_parameter_files_are_read_in_windows_encodings(tmp_path, encoding):
    text = (
        "/**:\r\n  ros__parameters: {gain: 7, use_sim_time: true, theirs: 1}\r\n"
        "robot:\r\n  eye:\r\n    ros__parameters: {name: œil, threads: 2, use_sim_time: true}\r\n"
        "neck2:\r\n  ros__parameters: {count: 9}\r\n"
        "amcl:\r\n  ros__parameters: {count: 9}\r\n"
    )
    assert load_parameter_text(tmp_path, text, encoding)[EyeSettings] == EyeSettings(
        gain=7, name="œil"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("/**/eye: {ros__parameters: {gian: 1}}", "did you mean 'eye.gain'"),
        ("/**: {ros__parameters: {scale: 1}}", "did you mean 'scales'"),
        ("/**/necks: {ros__parameters: {gain: 1}}", "did you mean 'neck'"),
        ("/**/eye: {ros__parameters: {gain: -1}}", "gain cannot be -1"),
        ("/**/eye: {ros__parameters: {gain: .nan}}", "gain cannot be nan"),
        ("gain: 1", "ros__parameters"),
        ("/**/eye: {ros__parameters: [1]}", "key: value"),
        ("a: [", "not valid YAML"),
        ("a: 2024-13-01", "not valid YAML"),
        ("/**: {ros__parameters: {cuont: 1}}", "did you mean 'count'"),
        ("/**: {ros__parameters: {Gain: 1}}", "did you mean 'gain'"),
        ("/**/eye: {ros_parameters: {gain: 1}}", "did you mean 'ros__parameters'"),
        ("/**/eye:\n\tros__parameters:", "line 2 has a tab"),
        ("a:\N{NO-BREAK SPACE}1\nb: 2", "no-break spaces"),
        (r'a: "C:\Users\me"', "use single quotes"),
    ],
)
def test_invalid_file_error_has_path_and_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=f"p.yaml.*{message}"):
        load_parameter_text(tmp_path, text)


def test_cp1252_file_is_rejected_with_a_hint(tmp_path):
    with pytest.raises(UserError, match="save it as UTF-8"):
        load_parameter_text(tmp_path, "/**/eye: {ros__parameters: {name: œil}}", "cp1252")


def test_duplicate_node_blocks_are_merged(tmp_path):
    block = "/**/eye:\n  ros__parameters: {}\n"
    text = block.format("{gain: 3, count: 2}") + block.format("{count: 4}")
    assert load_parameter_text(tmp_path, text)[EyeSettings] == EyeSettings(gain=3, count=4)


def test_saved_settings_round_trip(tmp_path):
    config = CONFIG.with_preset("paper").with_values({"name": "007"})
    config.save(tmp_path / "settings.yaml")
    assert CONFIG.with_file(tmp_path / "settings.yaml")[EyeSettings] == config[EyeSettings]


def test_parameters_are_filtered_by_namespace(tmp_path):
    path = tmp_path / "both.yaml"
    path.write_text(
        "/**/attention: {ros__parameters: {method: sift}}\n"
        "/left/attention: {ros__parameters: {count: 1}}\n"
        "right: {attention: {ros__parameters: {count: 2}}}\n"
    )
    assert read_parameter_file(path, "left") == {"attention": {"method": "sift", "count": 1}}
    assert read_parameter_file(path, "/right")["attention"]["count"] == 2
    assert read_parameter_file(path, "third") == {"attention": {"method": "sift"}}
    with pytest.raises(UserError, match="/left and in /right"):
        read_parameter_file(path)
