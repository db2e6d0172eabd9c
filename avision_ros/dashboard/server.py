"""Serves the static page, and one WebSocket per client for all other data.

The server stores the latest message of each channel. A client receives a channel's next message
only after acknowledging the previous one, so a slow client skips messages and nothing queues.
"""

import asyncio
import json
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import BaseModel, Field, ValidationError
from tornado.httpserver import HTTPServer
from tornado.web import Application, HTTPError, RequestHandler, StaticFileHandler
from tornado.websocket import WebSocketClosedError, WebSocketHandler

from avision_ros.dashboard.access import AccessPolicy
from avision_ros.dashboard.requests import describe_error
from avision_ros.dashboard.tls_listener import TlsListener
from avision_ros.errors import UserError

Channel = Literal[
    "live", "saliency", "top_down", "cortical", "scene", "nodes", "library", "requests", "camera"
]
type QueryHandler = Callable[[str, Mapping[str, Any]], Future[dict[str, Any]]]
type FrameHandler = Callable[[bytes], Future[dict[str, Any]]]

MAX_MESSAGE_BYTES = 8192  # For JSON messages from a client.
MAX_FRAME_BYTES = 2**20
MAX_CLIENT_COUNT = 16
AUTHENTICATION_TIMEOUT = 5.0  # Seconds.
CLOSE_BAD_MESSAGE, CLOSE_BAD_TOKEN, CLOSE_TOO_MANY_CLIENTS = (
    4400,
    4401,
    4429,
)  # WebSocket close codes: 4000 plus the HTTP status.

_VOLATILE_CHANNELS = frozenset[Channel](
    ("live", "saliency", "top_down", "cortical")
)  # Not replayed.
_PAGE_DIRECTORY = Path(__file__).with_name("page")
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self';"
    " img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none';"
    " frame-ancestors 'none'; require-trusted-types-for 'script'",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


class Server:
    """HTTP and WebSocket server on its own thread, which also calls the handlers.

    `publish_message` and `close` are thread-safe.

    Parameters
    ----------
    access : AccessPolicy
    on_request : callable
        Receives each request. Its reply goes to all pages, through `publish_message`.
    on_query : callable
        Receives a page's id and a query, and returns the future of the reply for that page.
    on_frame : callable, optional
        Receives a JPEG from the page that is the camera, which sends its next one when the returned
        future is done. By default no page can be the camera.
    """

    def __init__(
        self,
        access: AccessPolicy,
        on_request: Callable[[Mapping[str, Any]], None],
        on_query: QueryHandler,
        on_frame: FrameHandler | None = None,
    ) -> None:
        self.access, self.on_request = access, on_request
        self.on_query, self.on_frame = on_query, on_frame
        self.sender: _SocketHandler | None = None  # That of the page that is the camera.
        self.page_ids: frozenset[str] = frozenset()  # Of the connected pages.
        self.latest_messages: dict[Channel, bytes] = {}
        self.sockets: set[_SocketHandler] = set()
        self.subscribed_channels: frozenset[Channel] = frozenset()  # Union over all clients.
        self._listener = access.create_listener()
        self._listener.setblocking(False)
        self.port: int = self._listener.getsockname()[1]
        self.address = access.get_url(self.port)
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(
            target=self._loop.run_until_complete,
            args=(self._serve_until_closed(),),
            name="page",
            daemon=True,
        )
        self._thread.start()

    def publish_message(self, channel: Channel, record: Any, jpeg: bytes = b"") -> None:
        """Replace the latest message of `channel` with a JSON `record` and an optional `jpeg`."""
        self._loop.call_soon_threadsafe(
            self._store_message, channel, _encode_line(channel, record) + jpeg
        )

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()
        self._loop.close()

    def update_subscriptions(self) -> None:
        subscribed_channels = frozenset(
            channel for socket in self.sockets for channel in socket.channel_tasks
        )
        for channel in _VOLATILE_CHANNELS - subscribed_channels:
            self.latest_messages.pop(channel, None)
        self.subscribed_channels = subscribed_channels
        self.page_ids = frozenset(socket.page_id for socket in self.sockets)

    def set_sender(self, sender: "_SocketHandler | None") -> None:
        """Make the page of `sender` the one camera, and notify all pages."""
        self.sender = sender
        record = {"enabled": self.on_frame is not None, "sender": sender and sender.page_id}
        self._store_message("camera", _encode_line("camera", record))

    def _store_message(self, channel: Channel, message: bytes) -> None:
        # Identical images are resent, to show that the camera is active; identical records are not.
        is_volatile = channel in _VOLATILE_CHANNELS
        if (
            channel in self.subscribed_channels
            if is_volatile
            else self.latest_messages.get(channel) != message
        ):
            self.latest_messages[channel] = message
            for socket in self.sockets:
                socket.update_events[channel].set()

    async def _serve_until_closed(self) -> None:
        files = {"path": str(_PAGE_DIRECTORY), "default_filename": "index.html"}
        http = self._create_http_server(
            [(r"/socket", _SocketHandler), (r"/(.*)", _FileHandler, files)]
        )
        redirect = self._create_http_server([(r".*", _RedirectHandler)])
        context = self.access.tls_context
        listener = TlsListener(context, http, redirect) if context else http
        listener.add_socket(self._listener)
        self.set_sender(None)
        await self._closing.wait()
        listener.stop()
        for socket in list(self.sockets):
            socket.abort_connection()
        await http.close_all_connections()
        await redirect.close_all_connections()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _create_http_server(self, routes: list[Any]) -> HTTPServer:
        application = Application(
            routes,
            server=self,
            log_function=lambda _: None,
            websocket_max_message_size=MAX_FRAME_BYTES if self.on_frame else MAX_MESSAGE_BYTES,
            websocket_ping_interval=20,
        )
        return HTTPServer(
            application,
            max_body_size=MAX_MESSAGE_BYTES,
            idle_connection_timeout=10,
            body_timeout=10,
        )


def _encode_line(kind: str, record: Any) -> bytes:
    return json.dumps([kind, record], separators=(",", ":")).encode() + b"\n"


class _SameOriginHandler(RequestHandler):
    """Rejects cross-origin requests and unknown Host headers, and sets security headers."""

    @property
    def server(self) -> Server:
        return self.settings["server"]

    def set_default_headers(self) -> None:
        self.clear_header("Server")
        for name, value in _HEADERS.items():
            self.set_header(name, value)

    def prepare(self) -> None:
        host, origin = self.request.headers.get("Host", ""), self.request.headers.get("Origin")
        if not self.server.access.is_allowed_host(host):
            raise HTTPError(403, reason="Unknown host; add it to the dashboard's host_names")
        if origin not in (None, f"http://{host}", f"https://{host}"):
            raise HTTPError(403, reason="Other sites may not use the dashboard")


class _RedirectHandler(_SameOriginHandler):
    def get(self) -> None:
        self.redirect(f"https://{self.request.headers['Host']}/")


class _FileHandler(_SameOriginHandler, StaticFileHandler):
    def get_content_type(self) -> str:
        # The system's MIME table may map .js to text/plain.
        content_type = _CONTENT_TYPES.get(Path(str(self.absolute_path)).suffix, "text/plain")
        return f"{content_type}; charset=utf-8"


class _ClientMessage(BaseModel, extra="forbid", defer_build=True):
    """A client's JSON message. The first carries the token, which is never in a URL or cookie."""

    token: str = ""
    page_id: str = Field("", max_length=64)  # The same after a reconnection.
    watch: frozenset[Channel] | None = None
    shown: Channel | None = None
    request: dict[str, Any] | None = None
    query: tuple[int, dict[str, Any]] | None = None  # With the id that its reply carries.
    camera: Literal["take", "resume", "release"] | None = None


class _SocketHandler(_SameOriginHandler, WebSocketHandler):
    def initialize(self) -> None:
        self.channel_tasks: dict[Channel, asyncio.Task[None]] = {}
        self.update_events: dict[Channel, asyncio.Event] = defaultdict(asyncio.Event)
        self._acknowledgement_events: dict[Channel, asyncio.Event] = defaultdict(asyncio.Event)
        self._is_authenticated = False
        self.page_id = ""
        self._reply_tasks: set[asyncio.Task[None]] = set()
        self._frame_future: Future[dict[str, Any]] | None = None

    def open(self, *_: str, **__: str) -> None:
        self.set_nodelay(True)
        self.server.sockets.add(self)
        asyncio.get_running_loop().call_later(
            AUTHENTICATION_TIMEOUT, self._abort_if_unauthenticated
        )

    def on_message(self, text: str | bytes) -> None:
        if self.ws_connection is None:  # Already closed; allows one token attempt per connection.
            return
        if isinstance(text, bytes) and self._is_authenticated:
            self._start_reply("frame", partial(self._submit_frame, text))
        elif len(text) > MAX_MESSAGE_BYTES:
            self.close(CLOSE_BAD_MESSAGE)
        else:
            self._handle_json(text)

    def _handle_json(self, text: str | bytes) -> None:
        try:
            message = _ClientMessage.model_validate_json(text)
        except ValidationError:
            self.close(CLOSE_BAD_MESSAGE)
            return
        if not (self._is_authenticated or self._authenticate_client(message.token)):
            return
        self.page_id = self.page_id or message.page_id
        if message.watch is not None:
            self._set_subscriptions(message.watch)
        if message.shown:
            self._acknowledgement_events[message.shown].set()
        if message.request is not None:
            self.server.on_request(message.request)
        if message.query is not None:
            query_id, query = message.query
            self._start_reply(query_id, partial(self.server.on_query, self.page_id, query))
        if message.camera:
            self._change_sender(message.camera)

    def on_close(self) -> None:
        self.server.sockets.discard(self)
        self._set_subscriptions(frozenset())
        self._change_sender("release")

    def abort_connection(self) -> None:
        """Close the connection without the closing handshake."""
        if self.ws_connection and self.ws_connection.stream:
            self.ws_connection.stream.close()

    def _change_sender(self, change: str) -> None:
        """Only "take" replaces another page; "resume" replaces this page's stale connection."""
        sender = self.server.sender
        if change == "release":
            if sender is self:
                self.server.set_sender(None)
        elif self.server.on_frame and (
            change == "take" or sender is None or sender.page_id == self.page_id
        ):
            self.server.set_sender(self)

    def _submit_frame(self, data: bytes) -> Future[dict[str, Any]]:
        if self.server.sender is not self or not self.server.on_frame:
            raise UserError("This page is not the camera.")
        if self._frame_future and not self._frame_future.done():
            raise UserError("The previous frame is still being published.")
        self._frame_future = self.server.on_frame(data)
        return self._frame_future

    def _start_reply(self, reply_id: int | str, submit: Callable[[], Future[Any]]) -> None:
        task = asyncio.create_task(self._send_reply(reply_id, submit))
        self._reply_tasks.add(task)
        task.add_done_callback(self._reply_tasks.discard)

    async def _send_reply(self, reply_id: int | str, submit: Callable[[], Future[Any]]) -> None:
        try:
            reply = await asyncio.wrap_future(submit())
        except Exception as error:
            reply = {"error": describe_error(error)}
        with suppress(WebSocketClosedError):
            await self.write_message(_encode_line("reply", reply | {"id": reply_id}), binary=True)

    def _abort_if_unauthenticated(self) -> None:
        if not self._is_authenticated:
            self.abort_connection()

    def _authenticate_client(self, token: str) -> bool:
        if exchanged := self.server.access.exchange_code(token):  # For its later connections.
            self.write_message(_encode_line("token", token := exchanged), binary=True)
        if not self.server.access.is_valid_token(token):
            self.close(CLOSE_BAD_TOKEN)
        elif sum(socket._is_authenticated for socket in self.server.sockets) >= MAX_CLIENT_COUNT:
            self.close(CLOSE_TOO_MANY_CLIENTS)
        else:
            self._is_authenticated = True
        return self._is_authenticated

    def _set_subscriptions(self, channels: frozenset[Channel]) -> None:
        for channel in get_args(Channel):
            if channel in channels and channel not in self.channel_tasks:
                self.channel_tasks[channel] = asyncio.create_task(self._stream_channel(channel))
            elif channel not in channels and channel in self.channel_tasks:
                self.channel_tasks.pop(channel).cancel()
        self.server.update_subscriptions()

    async def _stream_channel(self, channel: Channel) -> None:
        updated, acknowledged = self.update_events[channel], self._acknowledgement_events[channel]
        while True:
            updated.clear()
            if message := self.server.latest_messages.get(channel):
                acknowledged.clear()
                try:
                    await self.write_message(message, binary=True)
                except WebSocketClosedError:
                    return
                await acknowledged.wait()
            await updated.wait()
