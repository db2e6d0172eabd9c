import numpy as np
import pytest

from avision_ros.io.frames import LazyFrame, Source
from avision_ros.io.playback import restamp_joints, schedule_frames
from avision_ros.io.sources import CaptureSettings
from avision_ros.records import SECOND, Frame


class FakeSource(Source):
    def _iterate_lazy_frames(self, _start):
        for seconds in (1, 1.05, 1.25, 60, 2):
            frame = Frame(np.zeros((40, 60, 3), np.uint8), round(seconds * SECOND))
            yield LazyFrame(0.0, lambda frame=frame: frame)


def test_delays_follow_stamps_and_are_bounded():
    delays = [delay for delay, _ in schedule_frames(FakeSource("r"), CaptureSettings(), 1)]
    assert delays == pytest.approx([0.1, 0.05, 0.2, 2, 0.1])


def test_capture_settings_override_rate_and_size():
    schedule = schedule_frames(FakeSource("r"), CaptureSettings(rate=50, height=20), 1)
    assert {(delay, frame.image.shape) for delay, frame in schedule} == {(0.02, (20, 30, 3))}


def test_restamped_joints_preserve_age_and_order():
    # The first is from the previous loop.
    readings = [(stamp, {}) for stamp in (5000, 10, 70, 100)]
    frame = Frame(np.zeros((1, 1, 3)), 100, joints=readings)
    assert [stamp for stamp, _ in restamp_joints(frame, 950, 900)] == [901, 901, 920, 950]


def test_restamped_joints_preserve_offset_from_an_early_stamp():
    frame = Frame(np.zeros((1, 1, 3)), 100, joints=[(380, {}), (400, {})], arrival=405)
    assert [stamp for stamp, _ in restamp_joints(frame, 950, 900)] == [1230, 1250]
