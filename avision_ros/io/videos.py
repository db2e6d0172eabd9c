"""Video files and network streams, read through PyAV for its per-frame timestamps."""

import logging
import re
from collections.abc import Generator, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from avision_ros.credentials import redact_url
from avision_ros.errors import UserError
from avision_ros.io.frames import LazyFrame, Source
from avision_ros.io.images import MAX_PIXELS, check_size
from avision_ros.io.intensity import IntensityScaler
from avision_ros.io.live import FRAME_TIMEOUT, LazyImage, LiveSource
from avision_ros.records import SECOND, Frame, Image

_log = logging.getLogger(__name__)

_DEFAULT_RATE = 25.0  # Hz; for an elementary stream without timestamps or a rate.
# TCP avoids artefacts from lost UDP packets. FFmpeg's default probe takes 5 s.
_STREAM_OPTIONS = {"rtsp_flags": "prefer_tcp", "analyzeduration": "500000"}


class VideoSource(Source):
    """A video of finite length. Stamps are relative to its start."""

    def __init__(self, address: str, name: str) -> None:
        super().__init__(name)
        self._address = address
        with _open_container(address, name) as container:
            stream = container.streams.video[0]
            self.frame_count = stream.frames or None
            self._rate = float(stream.average_rate or stream.guessed_rate or _DEFAULT_RATE)

    @property
    def rate(self) -> float | None:
        return self._rate

    def _iterate_lazy_frames(self, start: float) -> Iterator[LazyFrame]:
        converter = FrameConverter()
        with _open_container(self._address, self.name) as container:
            stream = container.streams.video[0]
            origin = stream.start_time or 0
            # Only these formats guarantee a seek to a key frame before `start`.
            can_seek = start > 0 and re.search("mp4|matroska", container.format.name)
            # AVI stores no timestamps, and those that FFmpeg generates for B-frames are unordered.
            has_unordered_pts = container.format.name == "avi" and stream.codec_context.has_b_frames
            if can_seek:
                with suppress(av.FFmpegError, OverflowError):
                    container.seek(origin + int(start / stream.time_base), stream=stream)
            for index, frame in enumerate(self._decode_intact_frames(container, not can_seek)):
                has_time = frame.pts is not None and not has_unordered_pts
                elapsed = (
                    (frame.pts - origin) * stream.time_base if has_time else index / self._rate
                )
                decode = partial(
                    self._convert_frame, converter, frame, round(max(0, elapsed) * SECOND)
                )
                yield LazyFrame(max(0.0, float(elapsed)), decode)

    def _decode_intact_frames(self, container: Any, from_start: bool) -> Iterator[Any]:
        packet_count = error_count = frame_count = 0
        try:
            for packet in container.demux(video=0):
                packet_count += bool(packet.size)
                try:
                    for frame in packet.decode():
                        frame_count += 1
                        yield frame
                except av.FFmpegError:
                    error_count += 1
                    self.skipped_count += 1
        except av.FFmpegError:
            error_count += 1
        if error_count and not frame_count:
            raise UserError(
                f"No frame of {self.name} can be decoded; it is damaged, or beyond the limit of "
                f"{MAX_PIXELS // 10**6} megapixels."
            )
        # AVI counts the frames that a camera dropped, so only MP4's count can be trusted.
        expected_count = (
            (self.frame_count or 0) if from_start and "mp4" in container.format.name else 0
        )
        if error_count or packet_count < expected_count:
            _log.warning("%s is truncated or damaged; using its intact frames.", self.name)

    def _convert_frame(self, converter: "FrameConverter", frame: Any, stamp: int) -> Frame:
        return Frame(converter.convert_frame(frame), stamp, self.name)


def open_stream(url: str) -> Source:
    """Open `url` as a `VideoSource` if it has a duration, and otherwise as a `LiveSource`."""
    name = redact_url(url)
    container = _open_container(url, name)
    if container.duration:
        container.close()
        return VideoSource(url, name)
    return LiveSource(name, _read_images(container))


def _read_images(container: Any) -> Generator[LazyImage, None, None]:
    converter = FrameConverter()
    with container, suppress(av.FFmpegError):
        for packet in container.demux(video=0):
            with suppress(av.InvalidDataError):  # A stream recovers from packet loss.
                for frame in packet.decode():
                    yield partial(converter.convert_frame, frame)


def _open_container(address: str, name: str) -> Any:
    is_remote = "://" in address
    options = {"max_pixels": str(MAX_PIXELS), **(_STREAM_OPTIONS if is_remote else {})}
    try:
        container = av.open(address, options=options, timeout=FRAME_TIMEOUT if is_remote else None)
    except av.FFmpegError as error:  # Its message contains the URL's password.
        reason = "No answer" if isinstance(error, av.ExitError) else error.strerror
        hint = "check the address and password" if is_remote else "give a valid video, image or bag"
        raise UserError(f"Cannot open {name} ({reason}); {hint}.") from None
    videos = container.streams.video
    try:
        # FFmpeg's `tty` demuxer renders any text file as video.
        if not videos or not videos[0].codec_context or container.format.name == "tty":
            raise UserError(f"{name} holds no video; give a video, image, directory or bag.")
        codec = videos[0].codec_context
        check_size(codec.width or 1, codec.height or 1, name)
    except UserError:
        container.close()
        raise
    return container


class FrameConverter:
    """Converts the decoded frames of one stream to BGR."""

    def __init__(self) -> None:
        self._reformatter, self._scaler = VideoReformatter(), IntensityScaler()

    def convert_frame(self, frame: Any) -> Image:
        """Return a PyAV frame as a player shows it, with its display rotation applied."""
        check_size(frame.width, frame.height, "The frame")
        if frame.format.name.startswith("gray16"):
            grey = self._scaler.scale(frame.to_ndarray(), is_grey=True)
            image = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
        else:
            image = self._reformatter.reformat(frame, format="bgr24").to_ndarray()
        return np.ascontiguousarray(np.rot90(image, round(frame.rotation / 90)))
