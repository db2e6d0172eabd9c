import socket
import stat

import pytest

from avision_ros.dashboard import access
from avision_ros.dashboard.access import AccessPolicy
from avision_ros.dashboard.settings import DashboardSettings
from avision_ros.errors import UserError


@pytest.fixture(autouse=True)
def ros_home(monkeypatch, tmp_path):
    monkeypatch.setenv("ROS_HOME", str(tmp_path))


def create_policy(**values):
    return AccessPolicy(DashboardSettings.preset(**values))


@pytest.mark.parametrize("values", [{}, {"host": "localhost"}, {"host": "::1"}])
def test_loopback_needs_no_token(values, tmp_path):
    assert create_policy(**values).is_valid_token("")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "values",
    [{"host": host} for host in ("0.0.0.0", "::", "0", "192.0.2.1", "127.0.0.2", "robot")]
    + [{"host_names": "robot.example"}],
)
def test_non_loopback_access_creates_a_private_persistent_token(values):
    first = create_policy(**values)
    token = first.token_file.read_text().strip()
    assert stat.S_IMODE(first.token_file.stat().st_mode) == 0o600
    assert create_policy(**values).is_valid_token(token)
    assert not any(map(first.is_valid_token, ["", token[:-1], token + "x", "é"]))
    assert token not in first.get_url(80)


def test_empty_host_is_rejected():
    with pytest.raises(UserError, match="host"):
        create_policy(host="")


def test_token_file_enables_authentication_on_loopback(tmp_path):
    file = tmp_path / "mine"
    file.write_text("\ufeffcorrect-horse-battery\r\n", encoding="utf-8")
    file.chmod(0o600)
    policy = create_policy(token_file=str(file))
    assert policy.is_valid_token("correct-horse-battery")
    assert not policy.is_valid_token("")


@pytest.mark.parametrize(
    ("text", "mode", "reason"),
    [("", 0o600, "no token"), ("hunter2", 0o600, "no token"), ("x" * 20, 0o644, "chmod 600")],
)
def test_weak_or_world_readable_token_is_rejected_and_not_logged(tmp_path, text, mode, reason):
    file = tmp_path / "mine"
    file.write_text(text)
    file.chmod(mode)
    with pytest.raises(UserError, match=reason) as error_info:
        create_policy(token_file=str(file))
    assert not text or text not in str(error_info.value)
    assert file.read_text() == text


@pytest.mark.parametrize(
    ("values", "header", "is_allowed"),
    [
        ({}, "localhost:9000", True),
        ({}, "[::1]:8350", True),
        ({}, "", False),
        ({}, "192.0.2.1:8350", False),
        ({}, "localhost.other.example", False),
        ({}, "localhost:80@other.example", False),
        ({"host": "0.0.0.0"}, "192.0.2.1:8350", True),
        ({"host": "0.0.0.0"}, f"{socket.gethostname()}.local:8350", True),
        ({"host": "0.0.0.0"}, "other.example:8350", False),
        ({"host_names": "Robot.example"}, "robot.EXAMPLE", True),
    ],
)
def test_host_header_is_validated(values, header, is_allowed):
    assert create_policy(**values).is_allowed_host(header) == is_allowed


def test_port_in_use_falls_back_only_for_the_default_port(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        monkeypatch.setattr(access, "DEFAULT_PORT", port)
        with create_policy().create_listener() as listener:
            assert listener.getsockname()[0] == "127.0.0.1"
            assert listener.getsockname()[1] != port
        with pytest.raises(UserError, match=f"Port {port} is in use"):
            create_policy(port=port).create_listener()
    with create_policy().create_listener() as listener:
        assert listener.getsockname()[1] == port
