import gc
import sys

import cv2
import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.head.camera import project

pytest.importorskip("pybullet")


def update_settings(sim, **values):
    sim.settings = sim.settings.changed(**values)


def get_truth(sim, name):
    return next(truth for truth in sim.objects if truth.name == name)


def test_run_time_layout_change_equals_a_new_simulator(simulate):
    sim, reference = simulate(seed=3), simulate(seed=3, layout=2, absent=["mug"])
    first, image, outside = sim.objects, sim.render(), sim.render_outside(160, 120)
    update_settings(sim, layout=2)
    for before, after in zip(first, sim.objects, strict=True):
        assert (before.name, before.size) == (after.name, after.size)
        assert before.centre != after.centre
    others = [truth for truth in sim.objects if truth.name != "mug"]
    update_settings(sim, absent=["mug"])
    assert sim.objects == others == reference.objects
    assert sim.visible_objects() == reference.visible_objects()
    assert np.array_equal(sim.render(), reference.render())
    assert np.array_equal(sim.render_outside(160, 120), reference.render_outside(160, 120))
    assert not np.array_equal(sim.render_outside(160, 120), outside)
    update_settings(sim, layout=0, absent=[])
    assert sim.objects == first
    assert np.array_equal(sim.render(), image)


@pytest.mark.parametrize("values", [{"absent": ["mugg"]}, {"moving": "mugg"}])
def test_unknown_object_is_rejected_without_side_effects(simulate, values):
    sim = simulate(width=64, height=48)
    before = sim.settings, sim.objects
    with pytest.raises(UserError, match="did you mean 'mug'"):
        update_settings(sim, layout=1, **values)
    assert (sim.settings, sim.objects) == before


def test_moving_object_reverses_avoids_collisions_and_is_rendered_at_its_position(simulate):
    sim = simulate(seed=1, moving="egg", moving_speed=0.2, field_of_view=1.8)
    others = [cv2.convexHull(t.points[:, :2].astype(np.float32)) for t in sim.get_triangles()[:-1]]
    del others[2]
    outside, path = sim.render_outside(160, 120), [get_truth(sim, "egg").centre]
    for frame in range(100):
        sim.step(0.05)
        path.append(get_truth(sim, "egg").centre)
        assert all(cv2.pointPolygonTest(hull, path[-1][:2], True) < -0.015 for hull in others)
        if frame in (3, 9):
            sim.render()
            x, y, w, h = next(
                detection.box for detection in sim.visible_objects() if detection.label == "egg"
            )
            ray = np.linalg.solve(sim.head.pose(sim.positions), (*path[-1], 1))[:3]
            assert project(sim.calibration, [ray])[0] == pytest.approx(
                (x + w / 2, y + h / 2), abs=2
            )
            assert not np.array_equal(sim.render_outside(160, 120), outside)
    steps = np.diff(path, axis=0)
    assert np.median(np.linalg.norm(steps, axis=1)) == pytest.approx(0.01)
    assert (steps @ steps[0]).min() < 0
    update_settings(sim, moving="")
    assert get_truth(sim, "egg").centre == path[0]
    assert np.array_equal(sim.render_outside(160, 120), simulate(seed=1).render_outside(160, 120))


def test_repeated_layout_changes_do_not_leak_meshes(simulate):
    simulator, blocks = simulate(), []
    for layout in range(1, 5):
        simulator.settings = simulator.settings.changed(layout=layout)
        gc.collect()
        blocks.append(sys.getallocatedblocks())
    assert blocks[-1] - blocks[0] < 10_000  # the meshes of one layout take about 45,000
