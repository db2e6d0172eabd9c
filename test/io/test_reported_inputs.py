"""Input types that users of other tools reported, each checked against its expected result."""

import math

import numpy as np
import pytest

from avision_ros.attention import Nlook
from avision_ros.io.calibration import read_calibration
from avision_ros.io.datasets import filter_readable_classes, list_class_images
from avision_ros.io.sources import open_source


@pytest.fixture
def open_reported(data):
    return lambda name: open_source(str(data / "reported" / name))


def test_h264_message_types_decode_identically(open_reported):
    first, second = (
        [frame.image for frame in open_reported(f"h264_bags/{name}")]
        for name in ("compressed_image", "ffmpeg_packet")
    )
    assert np.shape(first) == (10, 90, 160, 3)
    assert np.array_equal(first, second)


def test_nv24_matches_the_control_image(open_reported):
    (frame,), (control,) = (open_reported(f"nv24_encoding/{name}") for name in ("bag", "control"))
    # The sample has full-range luma and the control limited-range, which no message declares.
    for channel in range(3):
        planes = frame.image[..., channel].ravel(), control.image[..., channel].ravel()
        assert np.corrcoef(*planes)[0, 1] > 0.99


def test_fisheye_alias_is_read_as_equidistant(open_reported):
    bag, control = (open_reported(f"fisheye_model_name/{name}") for name in ("bag", "control"))
    assert bag.calibration.model == "equidistant"
    assert bag.calibration == control.calibration


@pytest.mark.parametrize("name", ["bag", "frame.png", "control.png"])
def test_radiometric_hot_spot_is_fixated(open_reported, name):
    frame = next(iter(open_reported(f"radiometric_mono16/{name}")))
    fixation = Nlook().fixations(frame.image, 1)[0]
    assert math.dist((fixation.x, fixation.y), (111, 43)) < 3


def test_opencv_calibration_is_parsed(data):
    calibration = read_calibration(data / "reported/opencv_calibration/camera.yaml")
    assert (calibration.matrix[0, 0], calibration.distortion[0]) == (130, -0.2)


def test_heic_class_directories_are_readable(data):
    classes = filter_readable_classes(list_class_images(data / "reported/heic_photos/objects"))
    assert {label: len(paths) for label, paths in classes.items()} == {"apple": 2, "cup": 2}
