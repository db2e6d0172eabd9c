"""Writes browser-compatible H.264 video with variable frame intervals."""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path
from typing import Any, Self

import av
import cv2

from avision_ros.records import SECOND, Image
from avision_ros.visualization.drawing import letterbox_image

_TIME_BASE = Fraction(1, 90_000)  # Seconds.
_MIN_FRAME_INTERVAL, _DEFAULT_FRAME_INTERVAL, _MAX_FRAME_INTERVAL = (
    SECOND // 1000,
    SECOND // 30,
    10 * SECOND,
)
_MAX_PIXEL_COUNT = 3840 * 2160  # The largest size that browsers reliably decode.
_BT601 = 6  # FFmpeg's AVCOL_SPC_SMPTE170M, the colour space of OpenCV's conversion.


class VideoWriter:
    """Encodes an MP4 file at `path` on a background thread. A context manager.

    The first frame sets the size; frames of another size are letterboxed. If consecutive stamps are
    less than 1 ms or more than 10 s apart, or decrease, the last valid interval is used.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._container: Any = None
        self._stream: Any = None
        self._last_stamp: int | None = None
        self._time = 0
        self._frame_interval = _DEFAULT_FRAME_INTERVAL
        self._encoder = ThreadPoolExecutor(1, "video")
        self._pending: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def write(self, image: Image, stamp: int) -> None:
        """Append a BGR or grey uint8 `image` with its `stamp` in nanoseconds."""
        if self._container is None:
            self._open_container(image.shape[1], image.shape[0])
        planes: Image = cv2.cvtColor(self._fit_to_stream(image), cv2.COLOR_BGR2YUV_I420)
        frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")
        frame.pts, frame.time_base = (
            round(Fraction(self._advance_time(stamp), SECOND) / _TIME_BASE),
            _TIME_BASE,
        )
        self._wait_for_encoder()
        self._pending = self._encoder.submit(self._encode_frame, frame)

    def close(self) -> None:
        """Finalise the file. No file is created if no frame was written."""
        self._encoder.shutdown()
        if self._container is not None:
            container, self._container = self._container, None
            with container:
                self._wait_for_encoder()
                container.mux(self._stream.encode(None))

    def _open_container(self, width: int, height: int) -> None:
        scale = min(1.0, math.sqrt(_MAX_PIXEL_COUNT / (width * height)), 8192 / max(width, height))
        self.path.parent.mkdir(parents=True, exist_ok=True)
        # Fragments stay playable after a full disk or a kill; closing makes a regular MP4 of them.
        flags = {"movflags": "hybrid_fragmented+frag_keyframe", "flush_packets": "1"}
        self._container = av.open(str(self.path.resolve()), "w", format="mp4", options=flags)
        options = {"preset": "ultrafast", "tune": "zerolatency", "crf": "24", "g": "60"}
        stream = self._stream = self._container.add_stream("libx264", 30, options)
        codec = stream.codec_context
        codec.width, codec.height = (2 * math.ceil(side * scale / 2) for side in (width, height))
        codec.pix_fmt = "yuv420p"
        stream.time_base = codec.time_base = _TIME_BASE
        codec.colorspace = _BT601
        codec.thread_count = 1

    def _fit_to_stream(self, image: Image) -> Image:
        width, height = self._stream.codec_context.width, self._stream.codec_context.height
        right_padding, bottom_padding = width - image.shape[1], height - image.shape[0]
        if image.ndim == 2 or not {right_padding, bottom_padding} <= {0, 1}:
            return letterbox_image(image, width, height)
        if right_padding or bottom_padding:  # H.264 requires even dimensions.
            return cv2.copyMakeBorder(
                image, 0, bottom_padding, 0, right_padding, cv2.BORDER_REPLICATE
            )
        return image

    def _advance_time(self, stamp: int) -> int:
        if self._last_stamp is not None:
            if _MIN_FRAME_INTERVAL <= stamp - self._last_stamp <= _MAX_FRAME_INTERVAL:
                self._frame_interval = stamp - self._last_stamp
            self._time += self._frame_interval
        self._last_stamp = stamp
        return self._time

    def _encode_frame(self, frame: av.VideoFrame) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = round(
                Fraction(self._frame_interval, SECOND) / _TIME_BASE
            )  # Used for the last frame.
            self._stream.container.mux(packet)

    def _wait_for_encoder(self) -> None:
        pending, self._pending = self._pending, None
        if pending is not None:
            pending.result()
