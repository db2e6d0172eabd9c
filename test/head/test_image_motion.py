import cv2
import numpy as np
import pytest

from avision_ros.head.image_motion import FAILURE_DRIFT, ImageMotion
from avision_ros.io.calibration import Calibration
from avision_ros.io.sources import open_source

CALIBRATION = Calibration.from_field_of_view(320, 240, 1.0)


def create_texture(seed, size=(320, 240)):
    cells = np.random.default_rng(seed).integers(40, 215, (size[1] // 12, size[0] // 12, 3))
    return cv2.resize(cells.astype(np.uint8), size, interpolation=cv2.INTER_CUBIC)


def render_rotated(image, rotation):
    homography = CALIBRATION.matrix @ rotation.T @ np.linalg.inv(CALIBRATION.matrix)
    return cv2.warpPerspective(image, homography, (320, 240), borderMode=cv2.BORDER_REFLECT)


@pytest.mark.parametrize(("step", "count"), [(0.0005, 120), (0.005, 30), (0.04, 6)])
@pytest.mark.parametrize("axis", [(0, 1, 0), (0.6, 0, 0.8)])
def test_a_rotation_is_recovered_at_any_speed(step, count, axis):
    motion, image = ImageMotion(), create_texture(0)
    for index in range(count + 1):
        rotation = cv2.Rodrigues(np.multiply(axis, step * index))[0]
        motion.update(render_rotated(image, rotation), CALIBRATION)
    error = np.linalg.norm(cv2.Rodrigues(rotation.T @ motion.rotation)[0])
    assert error < 0.12 * step * count
    assert 0.5 * step * count < motion.drift < 1.2 * step * count


@pytest.mark.parametrize("background", [create_texture(0), np.full((240, 320, 3), 128, np.uint8)])
def test_a_fixed_camera_has_no_drift_under_noise_flicker_and_a_crossing_object(background):
    motion, generator = ImageMotion(), np.random.default_rng(0)
    patch = create_texture(1, (120, 120))
    for index, left in enumerate(range(0, 200, 5)):
        image = background.copy()
        image[60:180, left : left + 120] = patch
        noisy = image * (1 + 0.1 * np.sin(index)) + generator.normal(0, 3, image.shape)
        motion.update(noisy.clip(0, 255).astype(np.uint8), CALIBRATION)
    assert motion.drift == 0
    np.testing.assert_array_equal(motion.rotation, np.eye(3))


def test_a_failed_estimate_adds_a_large_drift():
    motion = ImageMotion()
    for seed in (0, 1):
        motion.update(create_texture(seed), CALIBRATION)
    assert motion.drift == FAILURE_DRIFT


@pytest.mark.parametrize("shape", [(1, 1), (8, 8), (4, 900)])
def test_tiny_images_are_accepted(shape):
    motion = ImageMotion()
    for _ in range(2):
        motion.update(np.zeros((*shape, 3), np.uint8), CALIBRATION)
    assert motion.drift == 0


def test_moving_foreground_in_a_real_video_causes_no_drift(data):
    motion, calibration = ImageMotion(), Calibration.from_field_of_view(640, 360, 1.0)
    for frame in open_source(str(data / "video/bottle-detection.mp4")):
        motion.update(frame.image, calibration)
    assert motion.drift == 0
