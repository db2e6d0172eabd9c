import subprocess
import sys

import cv2
import numpy as np
import pytest
import yaml

from avision_ros.head.camera import project
from avision_ros.head.gaze_solver import GazeSolver

pybullet = pytest.importorskip("pybullet")

HEADS = ["icub_head", "pan_tilt"]


def look_at(sim, point):
    solver, point = GazeSolver(sim.head), np.array(point)
    goal = solver.solve_eyes(solver.solve_neck(sim.positions, point), point)
    sim.follow(list(goal), [(0, list(goal.values()))])
    sim.step(5)
    return solver.compute_gaze_error(sim.positions, point)


def project_point(sim, point):
    ray = np.linalg.solve(sim.head.pose(sim.positions), (*point, 1))[:3]
    return project(sim.calibration, [ray])[0]


def write_calibration(directory, model, coefficients):
    path = directory / "lens.yaml"
    content = {
        "image_width": 300,
        "image_height": 220,
        "camera_matrix": {"data": [330, 0, 158.3, 0, 322, 101.6, 0, 0, 1]},
        "distortion_model": model,
        "distortion_coefficients": {"data": coefficients},
    }
    path.write_text(yaml.safe_dump(content))
    return str(path)


@pytest.mark.parametrize(
    "lens",
    [
        None,
        ("plumb_bob", [0] * 5),
        ("plumb_bob", [-0.43, 0.2, 0.002, 0, 0]),
        ("equidistant", [0] * 4),
    ],
)
def test_rendered_points_match_the_calibrated_projection(simulate, tmp_path, lens):
    (tmp_path / "ball.urdf").write_text(
        '<robot><link name="a"><visual><geometry><sphere radius="0.04"/></geometry>'
        "</visual></link></robot>"
    )
    positions = [[2, y, z] for y in (-0.61, 0.03, 0.67) for z in (0.71, 1.17, 1.59)]
    world = {
        "light": {"ambient": 1, "diffuse": 0},
        "room": {"wall_colour": [0, 0, 0], "floor_colour": [0, 0, 0]},
        "objects": [
            {"file": "ball.urdf", "position": position, "colour": [1, 1, 1]}
            for position in positions
        ],
    }
    sim = simulate(world, calibration=write_calibration(tmp_path, *lens) if lens else "")
    image = sim.render()[..., 0]
    assert image.shape == (sim.calibration.height, sim.calibration.width)
    errors = []
    for truth, detection in zip(sim.objects, sim.visible_objects(), strict=True):
        x, y, width, height = detection.box
        moments = cv2.moments(image[y - 3 : y + height + 3, x - 3 : x + width + 3])
        centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + (x - 3, y - 3)
        errors.append(centre - project_point(sim, truth.centre))
    assert np.abs(errors).max() < 0.3
    assert np.abs(np.mean(errors, axis=0)).max() < 0.1


def test_table_top_matches_the_projection_and_occludes_objects_below(simulate):
    world = {
        "head": {"position": [0, 0, 1], "look_at": [0.6, 0, 0.5]},
        "light": {"ambient": 1, "diffuse": 0},
        "room": {"wall_colour": [0, 0, 0], "floor_colour": [0, 0, 0]},
        "table": {"centre": [0.6, 0.05], "size": [0.3, 0.3], "height": 0.5, "colour": [1, 1, 1]},
        "objects": [{"shape": "egg", "position": [0.66, 0.05, 0.44]}],
    }
    sim = simulate(world, urdf="pan_tilt")
    _, top, _, _ = cv2.boundingRect((sim.render()[..., 0] > 127).astype(np.uint8))
    assert top == np.ceil(project_point(sim, (0.75, 0, -0.5))[1])
    assert sim.visible_objects() == []


@pytest.mark.parametrize("urdf", HEADS)
def test_each_head_initially_faces_the_table_and_can_centre_every_object(simulate, urdf):
    sim = simulate(urdf=urdf, seed=4, width=160, height=120)
    assert project_point(sim, (0.5, 0, 0.75 - 1.03)) == pytest.approx((79.5, 59.5), abs=1)
    assert len(sim.objects) == 10
    for truth, mesh in zip(sim.objects, sim.get_triangles(), strict=False):
        assert look_at(sim, truth.centre) < np.radians(0.5)
        sim.render()
        box = next(
            detection.box for detection in sim.visible_objects() if detection.label == truth.name
        )
        pixels = np.array([project_point(sim, point) for point in np.unique(mesh.points, axis=0)])
        expected_box = (*pixels.min(axis=0), *np.ptp(pixels, axis=0))
        assert box == pytest.approx(expected_box, abs=3), truth.name


def test_rendering_is_deterministic_per_seed(simulate):
    first, repeated, other = (simulate(seed=seed, noise=2).render() for seed in (1, 1, 2))
    assert np.array_equal(first, repeated)
    assert cv2.absdiff(first, other).mean() > 5


def test_light_and_noise_change_at_run_time_and_render_returns_a_copy(simulate):
    sim = simulate()
    bright = sim.render().astype(float)
    sim.render()[:] = 0
    sim.settings = sim.settings.changed(light=0.5)
    assert np.abs(sim.render() - bright / 2).max() <= 0.5
    sim.settings = sim.settings.changed(light=1, noise=4)
    assert np.std(sim.render() - bright) == pytest.approx(4, rel=0.05)


def test_observer_view_shows_head_motion_and_does_not_affect_the_camera(simulate):
    sim = simulate()
    camera_image, before = sim.render(), sim.render_outside(240, 180)
    assert np.array_equal(sim.render(), camera_image)
    sim.follow(["neck_yaw"], [(0, [0.8])])
    sim.step(1)
    changed = cv2.absdiff(before, sim.render_outside(240, 180)).max(axis=2) > 20
    assert changed[:90].sum() > 50
    assert not changed[120:].any()


def test_closing_twice_does_not_affect_another_simulator(simulate):
    first = simulate({})
    first.close()
    second = simulate({"objects": [{"shape": "mug", "position": [1, 0, 1.1]}]})
    first.close()
    look_at(second, second.objects[0].centre)
    second.render()
    assert [detection.label for detection in second.visible_objects()] == ["mug"]


def test_pybullet_tuple_buffers_give_the_same_image(simulate, monkeypatch):
    expected, render = simulate(width=64, height=48).render(), pybullet.getCameraImage

    def render_as_tuples(*args, **options):
        width, height, *buffers = render(*args, **options)
        return width, height, *(tuple(np.ravel(buffer).tolist()) for buffer in buffers)

    monkeypatch.setattr(pybullet, "getCameraImage", render_as_tuples)
    assert np.array_equal(simulate(width=64, height=48).render(), expected)


def test_simulator_writes_nothing_to_stdout_or_stderr():
    script = "from avision_ros.head.simulation import Simulator; Simulator().render_outside(64, 48)"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert run.stdout + run.stderr == b""
