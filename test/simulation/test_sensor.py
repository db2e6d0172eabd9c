import cv2
import numpy as np
import pytest
import yaml

from avision_ros.head.camera import rays

pytest.importorskip("pybullet")

EMPTY_TABLE = {"table": {}, "head": {"look_at": [0.9, 0.6, 0.75]}}


def compute_world_points(simulator):
    depth = simulator.render_depth()
    pixels = np.stack(np.meshgrid(*map(np.arange, depth.shape[::-1])), axis=-1)
    directions = rays(simulator.calibration, pixels)
    points = directions / directions[:, 2:] * depth.reshape(-1, 1)
    return points @ simulator.camera_pose[:3, :3].T + simulator.camera_pose[:3, 3]


@pytest.mark.parametrize("clutter", [None, {"distractors": 0}])
@pytest.mark.parametrize("radial_distortion", [0, -0.3])
def test_depth_lies_on_the_table_floor_and_sphere(simulate, tmp_path, clutter, radial_distortion):
    calibration = {
        "image_width": 320,
        "image_height": 240,
        "camera_matrix": {"rows": 3, "cols": 3, "data": [300, 0, 150, 0, 310, 125, 0, 0, 1]},
        "distortion_model": "plumb_bob",
        "distortion_coefficients": {"rows": 1, "cols": 5, "data": [radial_distortion, 0, 0, 0, 0]},
    }
    (tmp_path / "lens.yaml").write_text(yaml.safe_dump(calibration))
    objects = [{"shape": "sphere", "position": [0.6, 0.55, 0.85]}]
    world = EMPTY_TABLE | {"clutter": clutter, "objects": objects}
    simulator = simulate(world, calibration=str(tmp_path / "lens.yaml"))
    points = compute_world_points(simulator)
    is_sphere = np.abs(np.linalg.norm(points - objects[0]["position"], axis=1) - 0.065) < 0.002
    is_table, is_floor = (np.abs(points[:, 2] - z) < e for z, e in ((0.75, 0.003), (0, 0.01)))
    is_wall = np.abs(np.abs(points[:, :2]).max(axis=1) - 3) < 0.01
    assert min(is_sphere.sum(), is_table.sum(), is_floor.sum()) > 1000
    assert (is_sphere | is_table | is_floor | is_wall).mean() > 0.995
    sphere_box = cv2.boundingRect(is_sphere.reshape(240, 320).view(np.uint8))
    assert sphere_box == pytest.approx(simulator.visible_objects()[0].box, abs=1)


def test_depth_noise_grows_with_the_square_of_depth_and_differs_between_frames(simulate):
    simulator = simulate()
    exact = simulator.render_depth()
    simulator.settings = simulator.settings.changed(depth_noise=0.004)
    first, second = ((simulator.render_depth() - exact) / exact**2 for _ in range(2))
    assert 0 < np.isnan(first).mean() < 0.05
    assert np.nanstd(first) == pytest.approx(0.004, rel=0.05)
    assert np.nanstd(first - second) == pytest.approx(0.004 * 2**0.5, rel=0.05)


def test_motion_blur_equals_the_mean_over_the_exposure_and_ends_with_the_motion(simulate):
    simulator = simulate(world="clutter", exposure=0.04)
    simulator.follow(["neck_yaw"], [(0.5, [0.5])])
    simulator.step(0.2)
    blurred, positions = simulator.render(), simulator.positions
    views = [
        simulator.render_positions(positions | {"neck_yaw": positions["neck_yaw"] + offset})
        for offset in np.linspace(-0.0178, 0.0178, 9)
    ]
    expected = np.mean(views, axis=0)
    assert np.abs(blurred - expected).mean() < 0.35 * np.abs(views[4] - expected).mean()
    simulator.step(1)
    assert np.array_equal(simulator.render(), simulator.render_positions(simulator.positions))
