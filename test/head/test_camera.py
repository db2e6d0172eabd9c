import cv2
import numpy as np
import pytest

from avision_ros.head.camera import compute_angle, compute_angular_radii, project, rays
from avision_ros.io.calibration import Calibration, read_calibration

MATRIX = np.array([[220.067, 0, 172.046], [0, 219.786, 107.069], [0, 0, 1]])
RATIONAL = [0.5, 0.05, 1e-3, -2e-3, 0.01, 0.8, 0.1, 0.01]
LENSES = {
    "ideal": ("plumb_bob", [0] * 5),
    "icub": ("plumb_bob", [-0.425445, 0.165625, -0.001769, -0.000468, 0]),
    "rational": ("rational_polynomial", RATIONAL),
    "prism": ("rational_polynomial", [*RATIONAL, 2e-3, -1e-3, 3e-3, 1e-3]),
    "fisheye": ("equidistant", [-0.03, 0.01, -0.002, 0.0005]),
}


def create_calibration(model, distortion):
    return Calibration(320, 240, MATRIX, np.array(distortion, float), model)


def create_pixel_grid(calibration):
    xs, ys = (np.linspace(0, size - 1, 9) for size in (calibration.width, calibration.height))
    return np.dstack(np.meshgrid(xs, ys)).reshape(-1, 2)


@pytest.mark.parametrize("name", LENSES)
def test_opencv_projects_rays_to_their_pixels(name):
    calibration = create_calibration(*LENSES[name])
    pixels = create_pixel_grid(calibration)
    directions = rays(calibration, pixels)
    opencv = cv2.fisheye if name == "fisheye" else cv2
    zero = np.zeros(3)
    projected = opencv.projectPoints(
        directions[:, None], zero, zero, MATRIX, calibration.distortion
    )[0]
    assert np.linalg.norm(directions, axis=1) == pytest.approx(1)
    assert projected[:, 0] == pytest.approx(pixels, abs=1e-3)
    assert project(calibration, 3 * directions) == pytest.approx(pixels, abs=1e-3)


def test_real_calibrations_round_trip(data):
    paths = sorted((data / "calibration").glob("*.yaml"))
    assert paths
    for calibration in map(read_calibration, paths):
        pixels = create_pixel_grid(calibration)
        assert project(calibration, rays(calibration, pixels)) == pytest.approx(pixels, abs=0.01)


def test_non_monotonic_distortion_gives_ordered_finite_rays():
    calibration = create_calibration("plumb_bob", [-0.6, 0, 0, 0, 0])
    directions = rays(calibration, [(x, 107.069) for x in range(0, 320, 10)])
    assert np.isfinite(directions).all()
    assert (np.diff(directions[:, 0]) > -1e-9).all()
    assert np.isnan(project(calibration, [(2, 0, 1), (0, 0, -1)])).all()


def test_empty_input_gives_empty_output():
    calibration = create_calibration(*LENSES["icub"])
    assert rays(calibration, []).shape == (0, 3)
    assert project(calibration, []).shape == (0, 2)
    assert compute_angular_radii(calibration, [], []).shape == (0,)


def test_angular_radius_at_the_principal_point():
    radius = compute_angular_radii(create_calibration(*LENSES["ideal"]), [MATRIX[:2, 2]], [22])
    assert radius == pytest.approx([np.arctan(0.1)], rel=1e-3)
    assert compute_angle(np.array([2, 0, 0]), np.array([0, 3, 0])) == pytest.approx(np.pi / 2)
