import stat
from datetime import timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization

from avision_ros.dashboard import certificate
from avision_ros.dashboard.access import AccessPolicy
from avision_ros.dashboard.certificate import compute_fingerprint, ensure_certificate
from avision_ros.dashboard.settings import DashboardSettings
from avision_ros.errors import UserError


@pytest.fixture
def path(monkeypatch, tmp_path):
    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    ensure_certificate(tmp_path / "own.pem", ["robot", "192.0.2.1"])
    return tmp_path / "own.pem"


def create_access(**values):
    return AccessPolicy(
        DashboardSettings.preset(**{key: str(value) for key, value in values.items()})
    )


def test_certificate_is_private_and_is_kept_until_a_name_is_added(path):
    fingerprint = compute_fingerprint(path)
    ensure_certificate(path, ["Robot"])
    assert compute_fingerprint(path) == fingerprint
    path.chmod(0o644)
    ensure_certificate(path, ["büro.example"])
    extensions = x509.load_pem_x509_certificate(path.read_bytes()).extensions
    names = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert {str(name.value) for name in names} == {"robot", "192.0.2.1", "xn--bro-hoa.example"}
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_expiring_or_truncated_certificate_is_replaced(path, monkeypatch):
    original = path.read_bytes()
    path.write_bytes(original[:-60])
    ensure_certificate(path, ["robot"])
    renewed = create_access(certificate_file=path).fingerprint
    monkeypatch.setattr(certificate, "_RENEWAL_MARGIN", timedelta(days=801))
    ensure_certificate(path, ["robot"])
    assert compute_fingerprint(path) != renewed


@pytest.mark.usefixtures("path")
def test_non_loopback_host_uses_https_with_a_persistent_certificate():
    assert create_access().get_url(80) == "http://127.0.0.1:80/"
    first, second = create_access(host="0.0.0.0"), create_access(host="0.0.0.0")
    assert first.get_url(80).startswith("https://")
    assert first.fingerprint == second.fingerprint


def test_custom_certificate_and_key_are_loaded_or_rejected(path, tmp_path):
    key = serialization.load_pem_private_key(path.read_bytes(), None)
    formats = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    chain, key_file = tmp_path / "chain.pem", tmp_path / "key.pem"
    chain.write_bytes(path.read_bytes().partition(b"-----BEGIN PRIVATE")[0])
    key_file.write_bytes(key.private_bytes(*formats, serialization.NoEncryption()))
    access = create_access(certificate_file=chain, key_file=key_file)
    assert access.get_url(80) == "https://127.0.0.1:80/"
    assert access.fingerprint == compute_fingerprint(path)

    key_file.write_bytes(key.private_bytes(*formats, serialization.BestAvailableEncryption(b"x")))
    ensure_certificate(tmp_path / "other.pem", ["other"])
    for values, reason in [
        ({"certificate_file": chain, "key_file": key_file}, "is encrypted"),
        ({"certificate_file": chain, "key_file": tmp_path / "other.pem"}, "its own private key"),
        ({"certificate_file": chain}, "its own private key"),
        ({"certificate_file": tmp_path / "missing.pem"}, "Cannot read"),
        ({"key_file": key_file}, "set both"),
    ]:
        with pytest.raises(UserError, match=reason):
            create_access(**values)
