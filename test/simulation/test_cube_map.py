import cv2
import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.head.camera import project
from avision_ros.io.images import write_image
from avision_ros.simulation.world import load_world

ROTATED_POSITIONS = {"r_eye_pan_joint": 0.5, "eyes_tilt": -0.6}


def test_cube_map_view_matches_a_direct_render(simulate):
    world = load_world("solids")[0].model_dump(mode="json", exclude={"eye"})
    direct = simulate(world, urdf="icub_eye", width=100, height=100, field_of_view=1.6755)
    sampled = simulate(load_world("solids")[0].model_dump(mode="json"), urdf="icub_eye")
    for positions in ({}, ROTATED_POSITIONS):
        assert (
            cv2.absdiff(
                direct.render_positions(positions), sampled.render_positions(positions)
            ).mean()
            < 1.5
        )
        assert sampled.visible_objects()[0].box == pytest.approx(
            direct.visible_objects()[0].box, abs=2
        )


def test_seed_selects_one_solid_and_its_scale(simulate):
    world = load_world("solids")[0].model_dump(mode="json")
    objects = [simulate(world, urdf="icub_eye", seed=seed).objects for seed in (0, 1, 2, 3, 4)]
    assert [truth.name for (truth,) in objects] == ["sphere", "cube", "cone", "torus", "sphere"]
    assert objects[0][0].size == pytest.approx([0.13] * 3, abs=0.001)
    assert 0.01 < abs(objects[4][0].size[0] / 0.13 - 1) <= 0.15


def test_panorama_keeps_its_orientation_and_brightness(simulate, tmp_path):
    image = np.full((512, 1024, 3), 60, np.uint8)
    cv2.circle(image, (512 + 64, 256 - 32), 6, (255, 255, 255), -1)  # 22.5° right, 11.25° up
    write_image(tmp_path / "a.png", image)
    world = load_world("panorama")[0].model_dump(mode="json")
    simulator = simulate(world, urdf="icub_eye", panorama=str(tmp_path / "a.png"))
    view = simulator.render()[..., 0]
    right, up = np.radians([22.5, 11.25])
    expected = project(simulator.calibration, [np.sin(right), -np.tan(up), np.cos(right)])[0]
    assert np.argwhere(view > 200).mean(axis=0)[::-1] == pytest.approx(expected, abs=1.5)
    assert np.abs(simulator.render_positions(ROTATED_POSITIONS)[100:].astype(int) - 60).max() <= 1


def test_panorama_with_wrong_aspect_ratio_is_rejected(simulate, tmp_path):
    write_image(tmp_path / "a.png", np.zeros((30, 40, 3), np.uint8))
    with pytest.raises(UserError, match="twice as wide"):
        simulate(panorama=str(tmp_path / "a.png"))
