"""Serves HTTPS on a port, and redirects plain HTTP on the same port to it.

A browser that is given a bare `host:port` tries plain HTTP, and would show only a network error.
"""

import asyncio
import logging
import socket
import ssl
from contextlib import suppress
from typing import Any

from tornado.httpserver import HTTPServer
from tornado.iostream import IOStream
from tornado.tcpserver import TCPServer

_HANDSHAKE_RECORD = b"\x16"  # The first byte from a TLS client.
_HANDSHAKE_TIMEOUT = 10.0  # Seconds.


class TlsListener(TCPServer):
    """Passes TLS connections to `https_server`, and all others to `redirect_server`."""

    def __init__(
        self, context: ssl.SSLContext, https_server: HTTPServer, redirect_server: HTTPServer
    ) -> None:
        super().__init__()
        self._context = context
        self._https_server, self._redirect_server = https_server, redirect_server
        # A browser aborts many handshakes with a self-signed certificate, and each is a warning.
        logging.getLogger("tornado.general").setLevel(logging.ERROR)

    async def handle_stream(self, stream: IOStream, address: tuple[Any, ...]) -> None:
        connection = stream.socket.dup()
        with connection:
            try:
                async with asyncio.timeout(_HANDSHAKE_TIMEOUT):
                    if await _peek_byte(connection) == _HANDSHAKE_RECORD:
                        secure_stream = await stream.start_tls(True, self._context)
                        self._https_server.handle_stream(secure_stream, address)
                    else:
                        self._redirect_server.handle_stream(stream, address)
            except OSError:  # Includes TimeoutError and SSLError.
                _abort_connection(connection, stream)
            except asyncio.CancelledError:  # The server is closing.
                _abort_connection(connection, stream)


async def _peek_byte(connection: socket.socket) -> bytes:
    loop, is_readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(connection, is_readable.set)
    try:
        await is_readable.wait()
    finally:
        loop.remove_reader(connection)
    return connection.recv(1, socket.MSG_PEEK)


def _abort_connection(connection: socket.socket, stream: IOStream) -> None:
    """During a handshake `stream` no longer owns the socket, so the duplicate shuts it down."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    if stream.socket:
        stream.close()
