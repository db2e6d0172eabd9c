import asyncio
import json
import os
import socket
import sys
from concurrent.futures import Future
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from tornado.httpclient import HTTPClientError, HTTPRequest
from tornado.websocket import websocket_connect

from avision_ros.dashboard import server as server_module
from avision_ros.dashboard import tls_listener
from avision_ros.dashboard.access import AccessPolicy
from avision_ros.dashboard.server import Server
from avision_ros.dashboard.settings import DashboardSettings
from avision_ros.errors import UserError

HOLD = {"action": "hold"}


def echo_query(page_id, query):
    if not query:
        raise UserError("The query is empty.")
    future = Future()
    future.set_result({"page_id": page_id, **query})
    return future


@pytest.fixture
def server(request, monkeypatch, tmp_path):
    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    received_requests, frames = [], []
    settings = DashboardSettings.preset(**getattr(request, "param", {}))

    def submit_frame(data):
        frames.append((data, Future()))
        return frames[-1][1]

    on_frame = submit_frame if settings.browser_camera else None
    with closing(
        Server(AccessPolicy(settings), received_requests.append, echo_query, on_frame)
    ) as running:
        running.received_requests, running.frames = received_requests, frames
        yield running


def fetch_page(server, path="/", method="GET", **headers):
    with closing(HTTPConnection(urlsplit(server.address).netloc, timeout=30)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        response.read()
        return response


async def connect_client(server, *messages, **headers):
    url = f"{server.address.replace('http', 'ws')}socket"
    certificate = Path(os.environ["ROS_HOME"], "avision_ros", "dashboard.pem")
    trusted = str(certificate) if server.access.tls_context else None
    browser = await websocket_connect(HTTPRequest(url, headers=headers, ca_certs=trusted))
    for message in messages:
        browser.write_message(json.dumps(message))
    return browser


async def read_record(browser):
    """Return the next record, or the close code if the connection has closed."""
    message = await browser.read_message()
    return json.loads(message.partition(b"\n")[0]) if message else browser.close_code


async def wait_until(condition):
    while not condition():
        await asyncio.sleep(0.005)


def run_with_timeout(exchange_messages):
    asyncio.run(asyncio.wait_for(exchange_messages(), 30))


@pytest.mark.parametrize("path", ["/", "/main.js", "/style.css", "/missing.js"])
def test_responses_have_a_strict_content_security_policy(server, path):
    response = fetch_page(server, path)
    assert response.status == (404 if "missing" in path else 200)
    policy = response.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy


def test_only_same_origin_get_requests_for_page_files_are_served(server):
    assert fetch_page(server, Host="other.example").status == 403
    assert fetch_page(server, Origin="http://other.example").status == 403
    assert fetch_page(server, method="POST").status == 405
    assert fetch_page(server, "/socket", "POST").status == 405
    assert fetch_page(server, "/../server.py").status == 403
    assert fetch_page(server, method="POST", **{"Content-Length": "1000000"}).status == 400


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Origin": "http://other.example", "Host": "other.example"},
    ],
)
def test_cross_origin_websocket_is_rejected(server, headers):
    with pytest.raises(HTTPClientError, match="403"):
        run_with_timeout(lambda: connect_client(server, **headers))


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has no 127.0.0.2")
@pytest.mark.parametrize("server", [{"host": "127.0.0.2"}], indirect=True)
def test_non_loopback_server_requires_the_token(server, monkeypatch):
    valid_message = {"token": server.access.token_file.read_text().strip(), "watch": ["library"]}
    server.publish_message("library", ["mug"])

    async def exchange_messages():
        for credentials in ({}, {"token": "wrong"}):
            first = {"watch": ["library"], "request": HOLD, **credentials}
            browser = await connect_client(server, first, valid_message | {"request": HOLD})
            assert await read_record(browser) == server_module.CLOSE_BAD_TOKEN
        browser = await connect_client(server, valid_message)
        assert await read_record(browser) == ["library", ["mug"]]
        browser.close()
        monkeypatch.setattr(server_module, "AUTHENTICATION_TIMEOUT", 0.01)
        assert await read_record(await connect_client(server)) is None

    run_with_timeout(exchange_messages)
    assert not server.received_requests


def test_slow_client_skips_messages_without_blocking_others(server):
    async def exchange_messages():
        slow, fast = [
            await connect_client(server, {"watch": ["live"], "request": HOLD}) for _ in "ab"
        ]
        await wait_until(lambda: len(server.received_requests) == 2)
        for number in range(30):
            server.publish_message("live", number, b"jpeg")
            assert await read_record(fast) == ["live", number]
            fast.write_message('{"shown": "live"}')
        assert await read_record(slow) == ["live", 0]
        slow.write_message('{"shown": "live"}')
        assert await read_record(slow) == ["live", 29]
        slow.close()
        fast.close()
        await wait_until(lambda: not server.subscribed_channels)
        assert "live" not in server.latest_messages

    run_with_timeout(exchange_messages)


def test_invalid_messages_and_excess_clients_are_disconnected(server, monkeypatch):
    monkeypatch.setattr(server_module, "MAX_CLIENT_COUNT", 1)
    server.publish_message("library", [])

    async def exchange_messages():
        for message in ([], {"watch": ["all"]}, {"request": 3}):
            assert (
                await read_record(await connect_client(server, message))
                == server_module.CLOSE_BAD_MESSAGE
            )
        large = {"request": {"label": "x" * server_module.MAX_MESSAGE_BYTES}}
        assert await read_record(await connect_client(server, large)) in (1009, None)
        first = await connect_client(server, {"watch": ["library"]})
        assert await read_record(first) == ["library", []]
        assert (
            await read_record(await connect_client(server, {"request": HOLD}))
            == server_module.CLOSE_TOO_MANY_CLIENTS
        )
        first.close()

    run_with_timeout(exchange_messages)
    assert not server.received_requests


def test_closing_frees_the_port():
    server = Server(AccessPolicy(DashboardSettings()), print, echo_query)
    assert fetch_page(server).status == 200
    server.close()
    socket.create_server(("127.0.0.1", urlsplit(server.address).port)).close()


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has no 127.0.0.2")
@pytest.mark.parametrize("server", [{"host": "127.0.0.2"}], indirect=True)
def test_non_loopback_http_is_redirected_to_https(server):
    assert server.address.startswith("https://127.0.0.2:")
    for path in ("/", "/main.js", "/socket"):
        response = fetch_page(server, path, Upgrade="websocket", Connection="Upgrade")
        assert (response.status, response.headers["Location"]) == (302, server.address)
    assert fetch_page(server, Host="other.example").status == 403


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has no 127.0.0.2")
@pytest.mark.parametrize("server", [{"host": "127.0.0.2"}], indirect=True)
@pytest.mark.parametrize("payload", [b"", b"\x16"])
def test_stalled_handshake_times_out(server, monkeypatch, payload):
    monkeypatch.setattr(tls_listener, "_HANDSHAKE_TIMEOUT", 0.05)
    with socket.create_connection(("127.0.0.2", server.port), timeout=30) as connection:
        connection.sendall(payload)
        try:
            received = connection.recv(1)
        except ConnectionResetError:
            received = b""
    assert received == b""


def test_query_reply_is_sent_to_the_requesting_page(server):
    async def exchange_messages():
        browser = await connect_client(server, {"page_id": "a", "query": [1, {"action": "views"}]})
        assert await read_record(browser) == ["reply", {"id": 1, "page_id": "a", "action": "views"}]
        browser.write_message('{"query": [2, {}]}')
        assert await read_record(browser) == ["reply", {"id": 2, "error": "The query is empty."}]
        browser.close()

    run_with_timeout(exchange_messages)


async def send_frame(browser, data):
    browser.write_message(data, binary=True)
    return (await read_record(browser))[1].get("error")


def test_no_page_is_the_camera_by_default(server):
    async def exchange_messages():
        browser = await connect_client(server, {"camera": "take"})
        assert "not the camera" in await send_frame(browser, b"frame")
        browser.close()

    run_with_timeout(exchange_messages)


@pytest.mark.parametrize("server", [{"browser_camera": True}], indirect=True)
def test_one_page_is_the_camera_with_one_frame_in_flight(server):
    async def exchange_messages():
        first = await connect_client(server, {"page_id": "first", "camera": "take"})
        first.write_message(b"1" * 100_000, binary=True)
        assert "still being published" in await send_frame(first, b"2")
        server.frames[0][1].set_result({})
        assert await read_record(first) == ["reply", {"id": "frame"}]

        second = await connect_client(server, {"page_id": "second", "camera": "resume"})
        assert "not the camera" in await send_frame(second, b"3")
        second.write_message('{"camera": "take"}')
        await wait_until(lambda: server.sender.page_id == "second")
        assert "not the camera" in await send_frame(first, b"4")
        second.write_message(b"5" * (server_module.MAX_FRAME_BYTES + 1), binary=True)
        await wait_until(lambda: server.sender is None)
        first.close()
        second.close()

    run_with_timeout(exchange_messages)
    assert [len(data) for data, _ in server.frames] == [100_000]
