"""Replays a source as a camera, at its recorded timing or at a configured size and rate."""

from collections.abc import Iterator
from dataclasses import replace

import cv2

from avision_ros.io.cameras import CaptureSettings
from avision_ros.io.frames import Source
from avision_ros.records import SECOND, Frame, JointReading

_DEFAULT_RATE = 10.0  # Hz; for still images and recordings without usable stamps.
_MAX_FRAME_DELAY = 2.0  # Seconds.


def schedule_frames(
    source: Source, capture: CaptureSettings, still_duration: float
) -> Iterator[tuple[float, Frame]]:
    """Iterate over `source` once, with the delay before each frame.

    Parameters
    ----------
    source : Source
    capture : CaptureSettings
        A non-zero `width`, `height` or `rate` overrides that of the source.
    still_duration : float
        Seconds for which each still image is repeated.

    Yields
    ------
    delay : float
        Seconds since the previous frame.
    frame : Frame
    """
    period = 1 / (capture.rate or source.rate or _DEFAULT_RATE)
    last_stamp = 0
    for frame in source:
        gap = (frame.stamp - last_stamp) / SECOND
        last_stamp = max(last_stamp, frame.stamp) if frame.continues else frame.stamp
        uses_stamps = frame.continues and gap > 0 and not capture.rate
        delay = 0.0 if source.is_live else min(gap, _MAX_FRAME_DELAY) if uses_stamps else period
        repeat_count = max(1, round(still_duration / period)) if source.has_still_images else 1
        yield from [(delay, _resize_frame(frame, capture.width, capture.height))] * repeat_count


def restamp_joints(frame: Frame, stamp: int, last_stamp: int) -> list[JointReading]:
    """Shift the joint readings of a recorded frame to the replay clock.

    Parameters
    ----------
    frame : Frame
    stamp, last_stamp : int
        The replay stamps of this frame and of the previous one, in nanoseconds.

    Returns
    -------
    list of JointReading
        In their original order, with stamps after `last_stamp`.
    """
    arrival = frame.arrival or frame.stamp
    reference = min(frame.stamp, arrival)  # Readings after an early stamp keep their lead.
    readings, age, max_age = [], reference - arrival, max(0, stamp - last_stamp - 1)
    for reading_stamp, positions in reversed(frame.joints):
        age = min(max(age, reference - reading_stamp), max_age)
        readings.append((stamp - age, positions))
    return readings[::-1]


def _resize_frame(frame: Frame, width: int, height: int) -> Frame:
    """Resize the image. A zero `width` or `height` is derived from the aspect ratio."""
    rows, columns = frame.image.shape[:2]
    width = width or max(1, round(columns * (height or rows) / rows))
    height = height or max(1, round(rows * width / columns))
    if (width, height) == (columns, rows):
        return frame
    return replace(
        frame, image=cv2.resize(frame.image, (width, height), interpolation=cv2.INTER_AREA)
    )
