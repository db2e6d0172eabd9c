import pytest

from avision_ros.cli.main import main
from avision_ros.credentials import redact_text, redact_url
from avision_ros.io.configuration import Configuration
from avision_ros.ros.node_settings import CameraNodeSettings

URL = "http://user:secret@127.0.0.1/live"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("rtsp://me:s@e/c?ret@cam/live", "rtsp://cam/live"),
        ("rtsp://cam/live?token=secret", "rtsp://cam/live"),
        ("rtsp://cam/live;pw=secret", "rtsp://cam/live"),
        ("http://cam/live?pw=top@secret", "http://…"),
        ("tcp://host:8786", "tcp://host:8786"),
    ],
)
def test_credentials_are_removed_from_a_url(url, expected):
    assert redact_url(url) == expected
    assert redact_text(f"Cannot open '{url}'; retry.") == f"Cannot open '{expected}'; retry."


def test_other_text_is_unchanged():
    text = "Write source:=me@home.mp4 or /data/12:00@lab, not C:/a=b; see http://host/a."
    assert redact_text(text) == text


@pytest.mark.parametrize(
    "arguments",
    [
        ["up", "attention", f"source={URL}"],
        ["up", "attention", "source=http://user:top secret@127.0.0.1/live"],
        ["up", "attention", URL],
        ["up", "attention", f"--source={URL}"],
        ["up", "attention", f"namespace:={URL}"],
        ["up", "attention", f"params_file:={URL}"],
        ["up", "attention", "--set", f"source:={URL}"],
        ["up", URL],
        ["run", "attention", URL.removeprefix("http://"), "--out", "out"],
        ["run", "attention", f"source:={URL}", "--out", "out"],
        ["evaluate", "attention", URL, "--out", "out"],
    ],
)
def test_no_error_echoes_a_password(arguments, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 2
    assert "secret" not in "".join(capfd.readouterr())


def test_saved_settings_contain_no_password(tmp_path):
    Configuration((CameraNodeSettings,)).with_values({"source": URL}).save(tmp_path / "a.yaml")
    assert "source: http://127.0.0.1/live" in (tmp_path / "a.yaml").read_text()


def test_a_url_given_as_a_path_is_refused_without_its_password(capfd, tmp_path):
    url = "http://user:two words@127.0.0.1/video"
    assert main(["evaluate", "attention", url, "--out", str(tmp_path)]) == 2
    assert "DATA: http://127.0.0.1/video is a URL" in capfd.readouterr().err
