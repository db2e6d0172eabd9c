"""Single-use pairing codes, which authenticate another device without typing the token."""

import base64
import hmac
import secrets
import threading
import time
from collections.abc import Sequence
from typing import Any

import cv2

CODE_LIFETIME = 120.0  # Seconds.


class Pairing:
    """Holds at most one code; a new one replaces it. Thread-safe."""

    def __init__(self) -> None:
        self._code, self._deadline = "", 0.0
        self._lock = threading.Lock()

    def create_links(self, addresses: Sequence[str]) -> dict[str, Any]:
        """Return a new code's `lifetime`, and `links`: each address with a base64 PNG QR code.

        The code is in the URL's fragment, which a browser never sends.
        """
        code = secrets.token_urlsafe(16)
        with self._lock:
            self._code, self._deadline = code, time.monotonic() + CODE_LIFETIME
        links = [{"address": url, "png": _encode_qr_code(f"{url}#{code}")} for url in addresses]
        return {"lifetime": CODE_LIFETIME, "links": links}

    def redeem_code(self, code: str) -> bool:
        """Return whether `code` is the current one, and if so invalidate it."""
        with self._lock:
            is_current = time.monotonic() < self._deadline
            if is_valid := is_current and hmac.compare_digest(code.encode(), self._code.encode()):
                self._deadline = 0.0
            return is_valid


def _encode_qr_code(text: str) -> str:
    modules = cv2.QRCodeEncoder.create().encode(text)
    return base64.b64encode(cv2.imencode(".png", modules)[1].tobytes()).decode()
