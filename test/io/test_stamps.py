import itertools

import numpy as np
import pytest

from avision_ros.cli.main import main
from avision_ros.io.frames import Selection
from avision_ros.io.images import list_image_files
from avision_ros.io.live import IteratorSource
from avision_ros.io.sources import open_source
from avision_ros.io.stamps import StreamClock
from avision_ros.records import SECOND, Frame

MILLISECOND = SECOND // 1000
# A driver that rounds the seconds, and so is one second late for half of each second.
STEPPING = [5000 + 100 * index + 1000 * (index % 10 >= 5) for index in range(40)]


def run_clock(stamps_ms):
    clock = StreamClock()
    return zip(*[(clock.advance_to(s * MILLISECOND), clock.time) for s in stamps_ms], strict=True)


@pytest.mark.parametrize("stamps_ms", [STEPPING, [0] * 5, [7] * 5, [50, 60, 40, 70]])
def test_jitter_continues_the_stream_and_time_increases(stamps_ms):
    continues, times = run_clock(stamps_ms)
    assert continues == (False, *[True] * (len(stamps_ms) - 1))
    assert (np.diff(times) > 0).all()


def test_stepping_stamps_do_not_accumulate_time():
    assert list(run_clock(STEPPING))[1][-1] == (STEPPING[-1] - STEPPING[0]) * MILLISECOND


@pytest.mark.parametrize("stamps_ms", [[1000, 3000, 1100], [1000, 1200, 1000]])
def test_loop_restarts_the_stream(stamps_ms):
    continues, times = run_clock(stamps_ms)
    assert (continues, times[-1]) == ((False, True, False), 0)


@pytest.mark.parametrize("stamps_ms", [[7] * 40, STEPPING])
def test_live_interval_uses_arrival_time(stamps_ms, monkeypatch):
    arrival_times = itertools.count(1, 0.1)
    monkeypatch.setattr("avision_ros.io.live.time.monotonic", lambda: next(arrival_times))
    image = np.zeros((4, 4, 3), np.uint8)
    source = IteratorSource("image", (Frame(image, stamp * MILLISECOND) for stamp in stamps_ms))
    numbers = [number for number, _ in source.enumerate_frames(Selection(interval=0.2))]
    assert numbers == list(range(1, 41, 2))


def test_non_monotonic_bag_warns_once_and_stays_continuous(data, tmp_path, caplog):
    bag = str(data / "reported/nonmonotonic_stamps/bag")
    assert [frame.continues for frame in open_source(bag)].count(False) == 1
    assert caplog.text.count("step back by 0.900 s at frame 11") == 1
    assert main(["capture", bag, "mug", "--interval=0.5", "--out", str(tmp_path)]) == 0
    assert len(list_image_files(tmp_path / "mug")) == 10
