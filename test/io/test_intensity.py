import numpy as np
import pytest

from avision_ros.io.bags.writer import BagWriter, create_message
from avision_ros.io.intensity import IntensityScaler
from avision_ros.io.sources import open_source


def create_ramp(low, high):
    return np.tile(np.linspace(low, high, 64).round().astype(np.uint16), (48, 1))


def scale_single_frame(samples):
    return IntensityScaler().scale(samples, is_grey=True).astype(int)


@pytest.mark.parametrize("white", [1023, 4095, 16383, 65535])
def test_each_bit_depth_spans_the_range(white):
    assert np.abs(scale_single_frame(create_ramp(0, white)) - create_ramp(0, 255)).max() <= 1


@pytest.mark.parametrize("outlier", [0, 1024, 65535])
@pytest.mark.parametrize(("low", "high"), [(0, 1023), (29_500, 30_200)])
def test_one_outlier_does_not_change_the_scale(low, high, outlier):
    samples = create_ramp(low, high)
    expected = scale_single_frame(samples)
    samples[0, 30] = outlier
    assert np.array_equal(scale_single_frame(samples)[1:], expected[1:])


def test_scale_is_continuous_in_the_brightest_value():
    for white in (1023, 2047, 4095, 16383, 24575):
        below, above = (scale_single_frame(create_ramp(0, high)) for high in (white, white + 1))
        assert np.abs(below - above).max() <= 1


def test_radiometric_band_is_stretched_but_a_constant_is_not():
    assert np.abs(scale_single_frame(create_ramp(29_500, 30_200)) - create_ramp(0, 255)).max() <= 1
    assert (scale_single_frame(create_ramp(32_896, 32_896)) == 128).all()


@pytest.mark.parametrize(("low", "high", "hot"), [(0, 1000, 4000), (29_500, 30_200, 33_000)])
def test_brightness_is_stable_under_a_transient_highlight(low, high, hot):
    scaler, levels = IntensityScaler(), []
    for index in range(60):
        samples = create_ramp(low, high)
        samples[:10, :10] = hot if 10 <= index < 40 else low
        levels.append(int(scaler.scale(samples, is_grey=True)[-1, 32]))
    assert np.abs(np.diff(levels)).max() <= 2


def test_window_expands_immediately_and_does_not_contract_in_darkness():
    scaler = IntensityScaler()
    highs = [20, 4095, *[1023] * 50]  # A lens cap, a bright scene, then a dark one.
    peaks = [scaler.scale(create_ramp(0, high), is_grey=True)[0, 42] for high in highs]
    assert peaks[1:] == [170, *[42] * 50]


def test_frames_of_a_bag_share_one_scale(tmp_path):
    header = create_message(
        "std_msgs/Header", create_message("builtin_interfaces/Time", 0, 0), "eye"
    )
    with BagWriter(tmp_path / "bag") as bag:
        for time, highlight in enumerate([1023, 3000], 1):
            samples = create_ramp(0, 1023)
            samples[:10, :10] = highlight
            data = samples.view(np.uint8).ravel()
            image = create_message("sensor_msgs/Image", header, 48, 64, "mono16", 0, 128, data)
            bag.write_message("/image", time, image)
    assert [frame.image[-1, 21, 0] for frame in open_source(str(tmp_path / "bag"))] == [85, 84]
