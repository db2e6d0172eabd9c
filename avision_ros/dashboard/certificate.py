"""The dashboard's TLS certificate: the user's own, or a self-signed one that is cached."""

import ipaddress
import ssl
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from avision_ros.errors import UserError
from avision_ros.io.files import replace_atomically

_LIFETIME = timedelta(days=800)  # Apple systems reject more than 825 days.
_RENEWAL_MARGIN = timedelta(days=30)
_MAX_CLOCK_SKEW = timedelta(days=1)


def ensure_certificate(path: Path, host_names: Iterable[str]) -> None:
    """Make `path` a private PEM file with a key and a self-signed certificate for `host_names`.

    An existing file is kept unless it is damaged, is about to expire or lacks a name, since
    browsers warn again about each new certificate. Its replacement keeps its names.

    Parameters
    ----------
    host_names : iterable of str
        DNS names and IP addresses.
    """
    names, now = set(map(_create_general_name, host_names)), datetime.now(UTC)
    with suppress(OSError, ValueError, x509.ExtensionNotFound):
        cached = x509.load_pem_x509_certificate(path.read_bytes())
        serialization.load_pem_private_key(path.read_bytes(), None)
        covered = set(cached.extensions.get_extension_for_class(x509.SubjectAlternativeName).value)
        is_current = (
            cached.not_valid_before_utc < now < cached.not_valid_after_utc - _RENEWAL_MARGIN
        )
        if is_current and names <= covered:
            return
        names |= covered
    with replace_atomically(path) as temporary_path:
        temporary_path.touch(0o600)
        temporary_path.write_bytes(_create_pem(names, now))
    path.chmod(0o600)  # `replace_atomically` copies the mode of the previous file.


def create_tls_context(certificate_path: Path, key_path: Path | None = None) -> ssl.SSLContext:
    """Return a server context. With no `key_path`, the key is in the certificate's file.

    Raises
    ------
    UserError
        If a file is unreadable or not PEM, or the key is encrypted or does not match.
    """

    def reject_encrypted_key() -> str:
        raise UserError(
            f"The key in {key_path or certificate_path} is encrypted; decrypt it with"
            " `openssl pkey`."
        )

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    files = f"certificate_file {certificate_path}" + (f", key_file {key_path}" if key_path else "")
    try:
        context.load_cert_chain(certificate_path, key_path, reject_encrypted_key)
    except ssl.SSLError:
        raise UserError(f"Expected a PEM certificate and its own private key in {files}.") from None
    except OSError as error:
        raise UserError(f"Cannot read {files}: {error.strerror}.") from None
    return context


def compute_fingerprint(path: Path) -> str:
    """Return the SHA-256 fingerprint of the first certificate in `path`, as browsers show it."""
    certificate = x509.load_pem_x509_certificate(path.read_bytes())
    return certificate.fingerprint(hashes.SHA256()).hex(":").upper()


def _create_general_name(name: str) -> x509.GeneralName:
    with suppress(ValueError):
        return x509.IPAddress(ipaddress.ip_address(name.partition("%")[0]))
    try:
        return x509.DNSName(name.encode("idna").decode().lower())
    except UnicodeError:
        raise UserError(f"'{name}' is not a host name; check host and host_names.") from None


def _create_pem(names: Iterable[x509.GeneralName], now: datetime) -> bytes:
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "avision dashboard")])
    certificate = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _MAX_CLOCK_SKEW)
        .not_valid_after(now + _LIFETIME)
        .add_extension(x509.SubjectAlternativeName(sorted(names, key=repr)), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    return certificate.public_bytes(serialization.Encoding.PEM) + key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
