from itertools import combinations

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from avision_ros.head.simulation import SimulatorSettings
from avision_ros.simulation.meshes import concatenate_vertices
from avision_ros.simulation.scene import Scene
from avision_ros.simulation.shapes import SHAPES, generate_shape
from avision_ros.simulation.world import load_world

LONGEST_SIDE = {"banana": 0.2, "cucumber": 0.22, "egg": 0.058, "kiwi": 0.07, "eggplant": 0.19}
LONGEST_SIDE |= {"capsicum": 0.115, "mug": 0.115, "plate": 0.19, "spoon": 0.19, "knife": 0.225}


@pytest.mark.parametrize("shape", SHAPES)
def test_shapes_have_real_size_bounded_face_count_outward_winding_and_variation(shape):
    meshes, others = (generate_shape(shape, np.random.default_rng(seed)) for seed in (0, 1))
    assert np.ptp(concatenate_vertices(meshes), axis=0).max() == pytest.approx(
        LONGEST_SIDE[shape], rel=0.12
    )
    assert sum(len(mesh.faces) for mesh in meshes) < 900
    body = meshes[0]
    assert np.linalg.det(body.vertices[body.faces]).sum() > 0
    assert not np.allclose(body.vertices, others[0].vertices)


@pytest.mark.parametrize("seed", range(8))
def test_objects_rest_on_the_table_without_overlap(seed):
    scene = Scene(*load_world("table"), SimulatorSettings(seed=seed))
    table, clouds = scene.world.table, [concatenate_vertices(meshes) for meshes in scene.objects]
    for cloud in clouds:
        assert cloud[:, 2].min() == pytest.approx(table.height)
        assert (np.abs(cloud[:, :2] - table.centre) < np.divide(table.size, 2)).all()
    hulls = [cv2.convexHull(cloud[:, :2].astype(np.float32)) for cloud in clouds]
    assert all(cv2.intersectConvexConvex(*pair)[0] == 0 for pair in combinations(hulls, 2))


def test_ground_truth_boxes_bound_the_meshes_with_a_rotated_base(simulate):
    objects = [
        {"shape": "mug", "position": [1, 2.5, 1.2], "orientation": [0.3, -0.5, 2], "name": "cup"},
        {"shape": "banana", "scale": 2},
    ]
    sim = simulate({"head": {"position": [1, 2, 1], "yaw": np.pi / 2}, "objects": objects})
    assert sim.objects[0].name == "cup"
    assert sim.objects[0].centre == pytest.approx((0.5, 0, 0.2))
    assert sim.objects[1].size[0] == pytest.approx(0.4, rel=0.12)
    for truth, mesh in zip(sim.objects, sim.get_triangles(), strict=True):
        local_points = (mesh.points - truth.centre) @ Rotation.from_quat(
            truth.orientation
        ).as_matrix()
        assert local_points.max(axis=0) == pytest.approx(np.divide(truth.size, 2), abs=1e-6)
        assert local_points.min(axis=0) == pytest.approx(-np.divide(truth.size, 2), abs=1e-6)
    red, green, blue = np.median(mesh.colours, axis=0)
    assert min(red, green) > 2 * blue


def test_scattered_objects_avoid_fixed_objects(simulate):
    objects = [{"shape": "plate", "position": [0.5, 0]}, *[{"shape": "egg"}] * 3]
    scatter = {"x": [0.35, 0.65], "y": [-0.15, 0.15]}
    plate, *eggs = simulate({"table": {}, "scatter": scatter, "objects": objects}).objects
    assert all(np.linalg.norm(np.subtract(egg.centre, plate.centre)) > 0.12 for egg in eggs)
