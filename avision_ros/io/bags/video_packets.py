"""Decodes a topic whose messages are packets of one compressed video stream."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import av

from avision_ros.errors import UserError
from avision_ros.io.bags.reader import deserialise_message, get_stamp
from avision_ros.io.bags.storage import Message
from avision_ros.io.images import MAX_PIXELS

_MAX_REORDER_DEPTH = 16  # The limit of H.264 and H.265, in frames.


class DecodedPacket(NamedTuple):
    time: int  # Of recording, in nanoseconds.
    stamp: int
    frame: av.VideoFrame | None  # None if the packet gave no intact frame.


def decode_packets(messages: Iterable[Message], codec: str) -> Iterator[DecodedPacket]:
    """Decode a video topic.

    Parameters
    ----------
    messages : Iterable[Message]
        CompressedImage, FFMPEGPacket or CompressedVideo messages, in the order recorded.
    codec : str
        The name of an FFmpeg decoder, from `find_video_codec`.

    Yields
    ------
    DecodedPacket
        One for each message, in display order. Those before the first key frame, and those from a
        corrupt packet up to the next key frame, have no frame.
    """
    decoder: Any = av.CodecContext.create(codec, "r")
    decoder.options = {"max_pixels": str(MAX_PIXELS), "err_detect": "explode"}
    pending: dict[int, DecodedPacket] = {}  # By message index, which is passed through as `pts`.
    awaits_key_frame = True

    def emit_frames(frames: Iterable[Any]) -> Iterator[DecodedPacket]:
        nonlocal awaits_key_frame
        for frame in frames:
            awaits_key_frame = frame.is_corrupt or (awaits_key_frame and not frame.key_frame)
            if frame.key_frame or not decoder.has_b_frames:
                yield from emit_undecoded_packets(frame.pts)
            if packet := pending.pop(frame.pts, None):
                yield packet if awaits_key_frame else packet._replace(frame=frame)

    def emit_undecoded_packets(end_index: int) -> Iterator[DecodedPacket]:
        return (pending.pop(index) for index in sorted(pending) if index < end_index)

    def drain_decoder() -> Iterator[DecodedPacket]:
        with suppress(av.FFmpegError):
            yield from emit_frames(decoder.decode(None))
        decoder.flush_buffers()

    for index, message in enumerate(messages):
        pending[index] = DecodedPacket(message.time, message.time, None)
        try:
            content = deserialise_message(message)
            pending[index] = DecodedPacket(message.time, get_stamp(content, message), None)
            if len(content.data):  # An empty packet would signal the end of the stream.
                packet = av.Packet(bytes(content.data))
                packet.pts = index
                yield from emit_frames(decoder.decode(packet))
        except (UserError, av.FFmpegError):
            yield from drain_decoder()
            awaits_key_frame = True
        yield from emit_undecoded_packets(index - 2 * _MAX_REORDER_DEPTH)
    yield from drain_decoder()
    yield from pending.values()
