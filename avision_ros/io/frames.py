"""The base class of frame sources: frame selection, error handling and discontinuity detection."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import dropwhile, islice, takewhile
from typing import NamedTuple, Self

from avision_ros.errors import UserError
from avision_ros.io.calibration import Calibration
from avision_ros.io.encodings import DepthImageError
from avision_ros.io.stamps import StreamClock
from avision_ros.records import SECOND, Frame

_log = logging.getLogger(__name__)
_MAX_WARNING_COUNT = 20
NO_TOPIC = "none"  # Disables an optional input.


@dataclass(frozen=True)
class Selection:
    """The frames to read from a source. Times are recording or arrival times, not header stamps.

    Attributes
    ----------
    start, end : float
        Seconds after the first frame; `end` is exclusive.
    every : int
        Stride in frames.
    interval : float
        Minimum time between selected frames, in seconds.

    Raises
    ------
    UserError
        If a value is out of range.
    """

    start: float = 0.0
    end: float = math.inf
    every: int = 1
    interval: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.start < self.end:
            raise UserError("--start must be 0 or more, and --end must be later than it.")
        if self.every < 1:
            raise UserError("--every must be 1 or more.")
        if not 0 <= self.interval < math.inf:
            raise UserError("--interval must be 0 seconds or more.")

    @property
    def is_timed(self) -> bool:
        return self.start > 0 or self.end < math.inf


ALL_FRAMES = Selection()


class LazyFrame(NamedTuple):
    """A frame that is decoded only if it is selected."""

    elapsed: float  # Seconds since the first frame.
    decode: Callable[[], Frame]


class Source:
    """An iterable of `Frame`, and a context manager. Each iteration restarts a recorded source.

    Attributes
    ----------
    name : str
        Display name, without URL credentials.
    is_live : bool
        Whether it yields only the newest frame, and raises UserError on disconnection.
    has_still_images : bool
        Whether frames are independent image files without times.
    frame_count : int or None
        Total number of frames, if known.
    skipped_count : int
        Frames that could not be decoded in the latest iteration.
    topic, depth_topic : str or None
        The topics of a bag. `enable_geometry` sets `depth_topic`.
    """

    is_live = False
    has_still_images = False
    frame_count: int | None = None
    topic: str | None = None
    depth_topic: str | None = None

    def __init__(self, name: str) -> None:
        self.name = name
        self.skipped_count = 0

    @property
    def rate(self) -> float | None:
        """Frame rate in Hz, or None if unknown."""
        return None

    @property
    def calibration(self) -> Calibration | None:
        """The camera's intrinsics, or None if the source has none."""
        return None

    @property
    def robot_description(self) -> str | None:
        """The recorded URDF, or None if the source has none."""
        return None

    def read_strings(self, _name: str, /) -> Iterator[str]:
        """Yield the std_msgs/String data of a bag's topic in the image topic's namespace."""
        return iter(())

    def enable_geometry(self, depth_topic: str = "", odometry_topic: str = "") -> None:
        """Fill `Frame.depth` and `Frame.transforms` in later iterations, if the source has them.

        Parameters
        ----------
        depth_topic, odometry_topic : str
            Empty to select the topic automatically, or "none" to use none.

        Raises
        ------
        UserError
            If a named topic is absent, or its depth is not aligned with the images.
        """
        for topic in (depth_topic, odometry_topic):
            if topic not in ("", NO_TOPIC):
                _log.warning("%s is not a bag, so the topic %s is ignored.", self.name, topic)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the device or connection, if any."""

    def __iter__(self) -> Iterator[Frame]:
        return self.read_frames()

    def read_frames(self, selection: Selection = ALL_FRAMES) -> Iterator[Frame]:
        """Yield the frames in `selection`. Undecodable frames are skipped with a warning.

        Raises
        ------
        UserError
            If no selected frame can be decoded, or a live source disconnects.
        """
        return (frame for _, frame in self._select_frames(selection, selection.start))

    def enumerate_frames(self, selection: Selection = ALL_FRAMES) -> Iterator[tuple[int, Frame]]:
        """Yield (1-based frame number in the whole input, frame), as `read_frames` without
        seeking.
        """
        return self._select_frames(selection, 0.0)

    def _select_frames(self, selection: Selection, seek_time: float) -> Iterator[tuple[int, Frame]]:
        if self.has_still_images and selection.is_timed:
            raise UserError(f"{self.name} holds still images; omit --start and --end.")
        lazy_frames: Iterator[tuple[int, LazyFrame]] = enumerate(
            self._iterate_lazy_frames(seek_time), 1
        )
        lazy_frames = dropwhile(
            lambda lazy_frame: lazy_frame[1].elapsed < selection.start, lazy_frames
        )
        lazy_frames = takewhile(
            lambda lazy_frame: lazy_frame[1].elapsed < selection.end, lazy_frames
        )
        lazy_frames = islice(lazy_frames, 0, None, selection.every)
        if not self.has_still_images:
            lazy_frames = _limit_rate(lazy_frames, selection.interval)
        clock, previous_frame, has_warned = StreamClock(), None, False
        for frame_number, frame in self._decode_frames(lazy_frames):
            if self.has_still_images or (
                previous_frame and frame.image.shape != previous_frame.image.shape
            ):
                clock.reset()
            continues = clock.advance_to(frame.stamp)
            if (
                continues
                and previous_frame
                and frame.stamp < previous_frame.stamp
                and not has_warned
            ):
                has_warned = True
                _log.warning(
                    "The stamps of %s step back by %.3f s at frame %d; check the camera driver.",
                    *(self.name, (previous_frame.stamp - frame.stamp) / SECOND, frame_number),
                )
            yield frame_number, replace(frame, continues=continues)
            previous_frame = frame
        if previous_frame is None:
            range_text = " between --start and --end" if selection.is_timed else ""
            raise UserError(f"{self.name} has no frames{range_text}; check its length.")

    def _iterate_lazy_frames(self, start: float, /) -> Iterator[LazyFrame]:
        """Yield all frames in order. A seekable source may omit those before `start` seconds."""
        raise NotImplementedError

    def _decode_frames(
        self, lazy_frames: Iterator[tuple[int, LazyFrame]]
    ) -> Iterator[tuple[int, Frame]]:
        self.skipped_count = 0
        # Deferred until a frame decodes, so that an unreadable input gives one error.
        errors: list[str] = []
        has_valid_frame = False
        for frame_number, lazy_frame in lazy_frames:
            try:
                frame = lazy_frame.decode()
            except UserError as error:
                if isinstance(error, DepthImageError) and not has_valid_frame:
                    raise
                self.skipped_count += 1
                if self.skipped_count <= _MAX_WARNING_COUNT:
                    errors.append(str(error))
            else:
                has_valid_frame = True
                _log_skipped_frames(errors)
                yield frame_number, frame
        if errors and not has_valid_frame:
            raise UserError(errors[0])
        _log_skipped_frames(errors)
        if self.skipped_count > _MAX_WARNING_COUNT:
            _log.warning("Skipped %d more bad frames.", self.skipped_count - _MAX_WARNING_COUNT)


def _limit_rate(
    lazy_frames: Iterable[tuple[int, LazyFrame]], interval: float
) -> Iterator[tuple[int, LazyFrame]]:
    """Drop each frame that follows the last yielded one by less than `interval` seconds."""
    last_elapsed = -math.inf
    for frame_number, lazy_frame in lazy_frames:
        if not 0 <= round(lazy_frame.elapsed - last_elapsed, 6) < interval:
            last_elapsed = lazy_frame.elapsed
            yield frame_number, lazy_frame


def _log_skipped_frames(errors: list[str]) -> None:
    while errors:
        _log.warning("Skipped: %s", errors.pop(0))
