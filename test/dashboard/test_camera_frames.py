import cv2
import numpy as np
import pytest

from avision_ros.dashboard.camera_frames import compute_horizontal_angle, decode_frame
from avision_ros.errors import UserError
from avision_ros.io.calibration import Calibration


def encode_image(width, height, suffix=".jpg"):
    return cv2.imencode(suffix, np.full((height, width, 3), (200, 0, 0), np.uint8))[1].tobytes()


def test_frame_is_decoded_as_bgr():
    image = decode_frame(encode_image(360, 640), 640)
    assert image.shape == (640, 360, 3)
    assert image[0, 0].tolist() == pytest.approx([200, 0, 0], abs=3)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "not a JPEG"),
        (encode_image(64, 64, ".png"), "not a JPEG"),
        (encode_image(360, 641), "360×641.*camera_size"),
        (encode_image(2, 2), "2×2"),
        (encode_image(640, 480)[:1000], "damaged"),
    ],
    ids=["empty", "png", "large", "small", "truncated"],
)
def test_bad_frame_is_rejected_with_the_cause(data, reason):
    with pytest.raises(UserError, match=reason):
        decode_frame(data, 640)


def test_rotation_keeps_the_focal_length():
    landscape, portrait = (
        Calibration.from_field_of_view(*size, compute_horizontal_angle(*size, 1.1)).matrix[0, 0]
        for size in [(640, 360), (360, 640)]
    )
    assert landscape == pytest.approx(portrait)
    assert compute_horizontal_angle(640, 360, 1.1) == pytest.approx(1.1)
