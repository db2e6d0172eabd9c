import cv2
import numpy as np
import pytest

from avision_ros.dashboard.image_stream import RateLimiter, encode_jpeg


@pytest.mark.parametrize(("input_rate", "expected_rate"), [(30, 12), (15, 12), (100, 12), (5, 5)])
def test_output_rate_is_the_minimum_of_limit_and_input_rate(input_rate, expected_rate):
    limiter = RateLimiter()
    frame_count = sum(
        limiter.try_acquire(frame / input_rate, 12) for frame in range(10 * input_rate)
    )
    assert frame_count == pytest.approx(10 * expected_rate, abs=1)


def test_large_frame_is_downscaled_at_its_aspect_ratio():
    data = np.frombuffer(encode_jpeg(np.zeros((1080, 1920, 3), np.uint8)), np.uint8)
    assert cv2.imdecode(data, cv2.IMREAD_COLOR).shape == (540, 960, 3)
