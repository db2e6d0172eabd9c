"""The dashboard's listening address, Host validation and token authentication."""

import errno
import hmac
import os
import re
import secrets
import socket
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
from tornado.netutil import is_valid_ip

from avision_ros.dashboard.certificate import (
    compute_fingerprint,
    create_tls_context,
    ensure_certificate,
)
from avision_ros.dashboard.pairing import Pairing
from avision_ros.dashboard.settings import DEFAULT_PORT, LOOPBACK, DashboardSettings
from avision_ros.errors import UserError

_WILDCARD_ADDRESSES = ("0.0.0.0", "::")
_HOST_HEADER = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d{1,5})?", re.ASCII)


class AccessPolicy:
    """Access control for one dashboard server.

    Attributes
    ----------
    token_file : Path or None
        None if no token is required.
    tls_context : ssl.SSLContext or None
        None for plain HTTP, which is served only on loopback.
    fingerprint : str
        The certificate's SHA-256, or "".
    pairing : Pairing
    """

    def __init__(self, settings: DashboardSettings) -> None:
        self._settings = settings
        self.token_file = _get_token_path(settings) if settings.needs_token else None
        self._token = _load_or_create_token(self.token_file) if self.token_file else None
        self._is_wildcard = settings.host in _WILDCARD_ADDRESSES
        names = [*LOOPBACK, settings.host, *settings.host_names]
        if settings.host not in LOOPBACK:
            names += [socket.gethostname(), f"{socket.gethostname()}.local"]
        self._names = {name.lower() for name in names}
        self.pairing = Pairing()
        self.tls_context, self.fingerprint = None, ""
        if settings.uses_tls:
            path = Path(settings.certificate_file or _get_state_path("dashboard.pem")).expanduser()
            if not settings.certificate_file:
                names = [name for name in names if name not in _WILDCARD_ADDRESSES]
                ensure_certificate(path, names + self._list_network_hosts())
            key_path = Path(settings.key_file).expanduser() if settings.key_file else None
            self.tls_context = create_tls_context(path, key_path)
            self.fingerprint = compute_fingerprint(path)

    def is_allowed_host(self, header: str) -> bool:
        """Return whether a Host `header` names this server. Any port is allowed, for SSH tunnels.

        This prevents DNS rebinding, which needs a host name; on a wildcard address, any IP address
        is therefore allowed.
        """
        match = _HOST_HEADER.fullmatch(header.lower())
        name = (match[1] or match[2]) if match else ""
        return name in self._names or (self._is_wildcard and is_valid_ip(name))

    def is_valid_token(self, token: str) -> bool:
        """Return whether `token` is correct, or none is required."""
        return self._token is None or hmac.compare_digest(token.encode(), self._token.encode())

    def exchange_code(self, code: str) -> str | None:
        """Return the token if `code` is the unused pairing code."""
        return self._token if self.pairing.redeem_code(code) else None

    def create_listener(self) -> socket.socket:
        """Return a listening socket; raise UserError if the address cannot be bound."""
        host, port = self._settings.host, self._settings.port
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            with suppress(OSError):
                return socket.create_server((host, port or DEFAULT_PORT), family=family)
            return socket.create_server((host, port), family=family)  # 0 selects a free port.
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise UserError(
                    f"Port {port} is in use; set the dashboard's port to another, or to 0."
                ) from None
            raise UserError(
                f"Cannot listen on '{host}', port {port}: {error.strerror}; set the dashboard's"
                " host to an address of this computer, and its port to 0 or above 1023."
            ) from None

    def get_url(self, port: int) -> str:
        """Return the page's URL, which contains no secret."""
        host = socket.gethostname() if self._is_wildcard else self._settings.host
        return self._format_url(host, port)

    def list_network_urls(self, port: int) -> list[str]:
        """Return the page's URLs for other devices; there are none if it listens on loopback."""
        host = self._settings.host
        hosts = [] if host in LOOPBACK else self._list_network_hosts() or [host]
        return [self._format_url(each, port) for each in hosts if each not in _WILDCARD_ADDRESSES]

    def _list_network_hosts(self) -> list[str]:
        interfaces = psutil.net_if_addrs().values() if self._is_wildcard else []
        hosts = [a.address for each in interfaces for a in each if a.family == socket.AF_INET]
        return [host for host in hosts if not host.startswith("127.")]

    def _format_url(self, host: str, port: int) -> str:
        scheme = "https" if self.tls_context else "http"
        return f"{scheme}://[{host}]:{port}/" if ":" in host else f"{scheme}://{host}:{port}/"


def _get_state_path(name: str) -> Path:
    return Path(os.environ.get("ROS_HOME") or "~/.ros", "avision_ros", name)


def _get_token_path(settings: DashboardSettings) -> Path:
    return Path(settings.token_file or _get_state_path("dashboard.token")).expanduser()


def _load_or_create_token(path: Path) -> str:
    path.parent.mkdir(parents=True, exist_ok=True)
    open_private = partial(os.open, mode=0o600)
    with suppress(FileExistsError), open(path, "x", encoding="utf-8", opener=open_private) as file:
        file.write(secrets.token_urlsafe(24) + "\n")
    token = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    if not re.fullmatch(r"[!-~]{16,256}", token):
        raise UserError(
            f"{path} holds no token of 16 to 256 ASCII characters without spaces; write one, or"
            " set token_file to a new path to generate one."
        )
    if os.name == "posix" and path.stat().st_mode & 0o077:
        raise UserError(f"Other users can open the token in {path}; run `chmod 600` on it.")
    return token
