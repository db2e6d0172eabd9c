from collections import deque

import numpy as np
import pytest

from avision_ros.head.camera import compute_angle
from avision_ros.head.kinematics import Head
from avision_ros.head.saccades import Saccades, SaccadeSettings
from avision_ros.records import SECOND

PERIOD = SECOND // 30
POINTS = np.random.default_rng(0).uniform((0.6, -0.6, -0.3), (0.8, 0.6, 0.4), (14, 3))


class ClockHarness:
    """A `Saccades` stage on ideal servos, whose camera sees POINTS with 0.2° of noise."""

    def __init__(self, latency_frames=0, is_blurred=False):
        self.head = Head.load("pan_tilt")
        self.stage = Saccades(self.head, SaccadeSettings(held=False))
        self.now, self.errors = 100 * SECOND, []
        self._positions, self._move = {"pan": 0.0, "tilt": 0.0}, None
        self._frames, self._is_blurred = deque(maxlen=latency_frames + 1), is_blurred
        self._rng = np.random.default_rng(1)

    def run(self, seconds, stamp_image):
        for _ in range(seconds * 30):
            self.now, previous = self.now + PERIOD, self._positions
            if self._move:
                saccade, start, start_time = self._move
                self._positions = saccade.interpolate_positions(
                    start, (self.now - start_time) / SECOND
                )
            self.stage.observe_joints(self.now, self._positions)
            self._frames.append((self.now, self._capture_rays(previous != self._positions)))
            capture_time, rays = self._frames[0]
            ones, stamp = np.ones(len(rays)), stamp_image(capture_time)
            if saccade := self.stage.observe_fixations(stamp, rays, 0.03 * ones, ones, self.now):
                self._move = saccade, self._positions, self.now
                if saccade.reason == "fixation":
                    origin = self.head.pose(self._positions)[:3, 3]
                    angles = compute_angle(POINTS - origin, saccade.target - origin)
                    self.errors.append(np.degrees(angles.min()))

    def _capture_rays(self, is_moving):
        if is_moving and self._is_blurred:
            return self._rng.uniform((-0.6, -0.45, 1), (0.6, 0.45, 1), (8, 3))
        camera = self.head.pose(self._positions)
        rays = (POINTS - camera[:3, 3]) @ camera[:3, :3]
        rays = rays[np.abs(rays[:, :2]).max(axis=1) < 0.6 * rays[:, 2]]
        return rays + self._rng.normal(0, 0.0025, rays.shape)


@pytest.mark.parametrize("is_blurred", [False, True], ids=["sharp", "blurred"])
@pytest.mark.parametrize(
    ("stamp_image", "latency_frames", "expected_offset"),
    [
        (lambda time: time, 3, 0.0),
        (lambda time: time - SECOND // 10, 0, 0.1),
        (lambda time: time - SECOND, 3, 1.0),
        (lambda time: time + SECOND // 2, 3, -0.5),
        (lambda _: 0, 9, -0.3),
        (lambda _: 7, 9, -0.3),
        (lambda time: time + SECOND * (time // PERIOD % 10 == 0), 0, 0.0),
    ],
    ids=["right", "0.1 s early", "1 s early", "0.5 s late", "zero", "constant", "stepping"],
)
def test_offset_is_estimated_and_target_error_is_below_one_degree(
    stamp_image, latency_frames, expected_offset, is_blurred
):
    harness = ClockHarness(latency_frames, is_blurred)
    harness.run(7, stamp_image)
    assert harness.stage.clock_offset / SECOND == pytest.approx(expected_offset, abs=0.035)
    assert len(harness.errors) >= 4
    assert np.median(harness.errors) < 1


def test_offset_is_reestimated_after_a_driver_restart():
    harness = ClockHarness(latency_frames=3)
    harness.run(8, lambda time: time - SECOND * 9 // 10)
    harness.run(3, lambda time: time - SECOND // 5)
    assert harness.stage.clock_offset / SECOND == pytest.approx(0.2, abs=0.035)


def test_images_on_another_clock_block_the_head():
    harness = ClockHarness()
    harness.run(1, lambda time: time - 5 * SECOND)
    assert "Images are stale" in harness.stage.blocked(harness.now)


def test_small_clock_regression_keeps_inhibition():
    harness = ClockHarness()
    harness.run(2, lambda time: time)
    assert harness.stage.get_inhibited_regions(harness.now - SECOND // 10)
