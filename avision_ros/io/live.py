"""Live sources: a thread reads the device continuously, and the consumer gets the newest frame."""

import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial

from avision_ros.errors import UserError
from avision_ros.io.frames import LazyFrame, Source
from avision_ros.records import Frame, Image

FRAME_TIMEOUT = 10.0  # Seconds without a frame after which a source is disconnected.

LazyImage = Callable[[], Image]  # Converted only if the frame is consumed.


class LiveSource(Source):
    """A source whose frames are stamped with the system time of their arrival.

    Parameters
    ----------
    name : str
    lazy_images : generator of callables
        Ends when the device disconnects, and releases the device when closed.
    """

    is_live = True

    def __init__(self, name: str, lazy_images: Generator[LazyImage, None, None]) -> None:
        super().__init__(name)
        self._newest: tuple[LazyImage, int] | None = None
        self._is_stopped = False
        self._condition = threading.Condition()
        self._thread = threading.Thread(target=self._drain_device, args=[lazy_images], daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._request_stop()
        self._thread.join(timeout=2.0)

    def _iterate_lazy_frames(self, _start: float) -> Iterator[LazyFrame]:
        start_time = None
        while True:
            with self._condition:
                self._condition.wait_for(lambda: self._newest or self._is_stopped, FRAME_TIMEOUT)
                newest, self._newest = self._newest, None
            if newest is None:
                raise UserError(
                    f"{self.name} stopped giving frames (it disconnected, or sent none for "
                    f"{FRAME_TIMEOUT:g} s); check its power and connection."
                )
            start_time = start_time or time.monotonic()
            yield LazyFrame(
                max(0.0, time.monotonic() - start_time), partial(self._decode_frame, *newest)
            )

    def _decode_frame(self, lazy_image: LazyImage, stamp: int) -> Frame:
        return Frame(lazy_image(), stamp, self.name)

    def _drain_device(self, lazy_images: Generator[LazyImage, None, None]) -> None:
        try:
            with closing(lazy_images):
                for lazy_image in lazy_images:
                    with self._condition:
                        if self._is_stopped:
                            return
                        self._newest = (lazy_image, time.time_ns())
                        self._condition.notify()
        finally:
            self._request_stop()

    def _request_stop(self) -> None:
        with self._condition:
            self._is_stopped = True
            self._condition.notify_all()


class IteratorSource(Source):
    """A live source over an iterator of frames, such as those of a ROS subscription."""

    is_live = True

    def __init__(self, name: str, frames: Iterator[Frame]) -> None:
        super().__init__(name)
        self._frames = frames

    def close(self) -> None:
        if isinstance(self._frames, Generator):
            self._frames.close()

    def _iterate_lazy_frames(self, _start: float) -> Iterator[LazyFrame]:
        start_time = None
        for frame in self._frames:
            now = time.monotonic()
            start_time = start_time or now
            yield LazyFrame(
                now - start_time, partial(replace, frame, stamp=frame.stamp or time.time_ns())
            )
