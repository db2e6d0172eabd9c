"""A minimal dashboard client that loads the server as a browser does, for soak tests."""

import asyncio
import json
import time
from collections import Counter
from contextlib import suppress
from typing import get_args

from tornado.httpclient import AsyncHTTPClient
from tornado.websocket import websocket_connect

from avision_ros.dashboard.server import Channel


async def receive_channels(address: str, duration: float) -> Counter[str]:
    """Fetch the page, subscribe to all channels for `duration` seconds, and count the messages."""
    await AsyncHTTPClient().fetch(address)
    socket = await websocket_connect(f"ws{address.removeprefix('http')}socket")
    message_counts, deadline = Counter[str](), time.monotonic() + duration
    try:
        await socket.write_message(json.dumps({"watch": get_args(Channel)}))
        with suppress(asyncio.TimeoutError):
            while message := await asyncio.wait_for(
                socket.read_message(), deadline - time.monotonic()
            ):
                assert isinstance(message, bytes)
                channel = json.loads(message.partition(b"\n")[0])[0]
                message_counts[channel] += 1
                await socket.write_message(json.dumps({"shown": channel}))
    finally:
        socket.close()
    return message_counts
