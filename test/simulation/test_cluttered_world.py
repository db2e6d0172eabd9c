from contextlib import closing

import cv2
import numpy as np
import pytest

from avision_ros.head.simulation import SimulatorSettings
from avision_ros.io.calibration import Calibration
from avision_ros.simulation.meshes import concatenate_vertices
from avision_ros.simulation.poses import create_look_at_pose
from avision_ros.simulation.rasteriser import Rasteriser
from avision_ros.simulation.renderer import PyBulletRenderer
from avision_ros.simulation.scene import Scene
from avision_ros.simulation.world import load_world

pytest.importorskip("pybullet")

CAMERA = Calibration.from_field_of_view(320, 240, 1.9)


def render_meshes(renderer, meshes, position):
    with closing(renderer):
        bodies = renderer.add_meshes(meshes)
        pose = create_look_at_pose(np.array(position), np.array([0.68, 0, 0.75]))
        return renderer.render(pose, CAMERA.matrix, (320, 240)), bodies


def test_the_rasteriser_agrees_with_pybullet():
    scene = Scene(*load_world("table"), SimulatorSettings())
    meshes = [mesh for group in (*scene.objects, scene.surroundings) for mesh in group]
    actual, reference = (
        render_meshes(renderer(scene.world.light, (0.5, 0.4, 0.3)), meshes, (0.3, 0, 1))[0]
        for renderer in (Rasteriser, PyBulletRenderer)
    )
    assert (actual.bodies == reference.bodies).mean() > 0.995
    assert (np.abs(actual.inverse_depth - reference.inverse_depth) < 0.01).mean() > 0.995
    assert cv2.absdiff(actual.image, reference.image).mean() < 1.5


def test_labelled_objects_are_mostly_visible_and_some_are_occluded(simulate):
    scene = Scene(*load_world("clutter"), SimulatorSettings(seed=2))
    footprints = [
        cv2.convexHull(concatenate_vertices(m)[:, :2].astype(np.float32)) for m in scene.objects
    ]
    for index, footprint in enumerate(footprints):
        assert not any(cv2.intersectConvexConvex(footprint, f)[0] > 0 for f in footprints[:index])
    owners = np.array([index for index, group in enumerate(scene.objects) for _ in group] + [-1])
    all_meshes, fractions = [mesh for group in scene.objects for mesh in group], []
    for x, y, _ in simulate(world="clutter").generate_base_poses(4):
        full, *isolated = (
            render_meshes(Rasteriser(scene.world.light, (0, 0, 0)), meshes, (x, y, 1.27))[0].bodies
            for meshes in (all_meshes, *scene.objects[:10])
        )
        fractions += [(owners[full[each >= 0]] == i).mean() for i, each in enumerate(isolated)]
    assert 0.5 < min(fractions) < 0.95


def test_each_seed_has_its_own_textures_and_distractors(simulate):
    first, repeated, other = (simulate(world="clutter", seed=seed) for seed in (1, 1, 2))
    assert (len(first.objects), len(first.distractors)) == (10, 16)
    assert np.array_equal(first.render(), repeated.render())
    assert cv2.absdiff(first.render(), other.render()).mean() > 15
    assert first.distractors[0].size != other.distractors[0].size
    visible = {detection.label for detection in first.visible_objects()}
    assert set() < visible < {truth.name for truth in first.objects}


@pytest.mark.parametrize("world", ["table", "clutter"])
def test_displacing_or_removing_an_object_leaves_the_others(simulate, world):
    simulator = simulate(world=world, seed=4, width=64, height=48)

    def get_positions(**values):
        simulator.settings = simulator.settings.changed(**values)
        return {truth.name: truth.position for truth in simulator.objects + simulator.distractors}

    previous = initial = get_positions()
    for displaced in (["mug"], ["mug", "egg"], ["mug", "egg", "mug"]):
        current, name = get_positions(displaced=displaced), displaced[-1]
        assert [key for key in current if current[key] != previous[key]] == [name]
        assert np.linalg.norm(np.subtract(current[name], previous[name])) >= 0.15
        previous = current
    del previous["plate"]
    assert get_positions(absent=["plate"]) == previous
    assert get_positions(absent=[], displaced=[]) == initial
