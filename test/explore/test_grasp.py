"""Grasps of solids on a table, from ray-cast depth images with sensor noise."""

import math

import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.explore.grasp import measure_support_height
from avision_ros.explore.observation import Observation
from avision_ros.explore.view import View
from avision_ros.head.cloud_grasp import compute_grasp
from avision_ros.head.pose_source import CameraPose
from avision_ros.io.calibration import Calibration
from avision_ros.records import Detection, Frame

CENTRE, TABLE_HEIGHT, YAW, DISTANCE = np.array([1.0, 2.0]), 0.7, 0.6, 0.7

# Whether local points (along, across, up) are inside, and the solid's width and height.
SOLIDS = {
    "box": (lambda x, y, z: (abs(x) < 0.06) & (abs(y) < 0.025) & (z < 0.08), 0.05, 0.08),
    "can": (lambda x, y, z: (x**2 + y**2 < 0.035**2) & (z < 0.12), 0.07, 0.12),
    "ball": (lambda x, y, z: x**2 + y**2 + (z - 0.04) ** 2 < 0.04**2, 0.08, 0.08),
    "egg": (
        lambda x, y, z: (x / 0.031) ** 2 + (y / 0.023) ** 2 + (z / 0.022 - 1) ** 2 < 1,
        0.046,
        0.044,
    ),
    "roll": (lambda x, y, z: (abs(x) < 0.08) & (y**2 + (z - 0.02) ** 2 < 0.02**2), 0.04, 0.04),
    "ruler": (lambda x, y, z: (abs(x) < 0.09) & (abs(y) < 0.015) & (z < 0.006), 0.03, 0.006),
}


def observe_solid(is_inside, elevation):
    forward = np.array([math.cos(elevation), 0, -math.sin(elevation)])
    camera = np.eye(4)
    camera[:3, :3] = np.column_stack([(0, -1, 0), np.cross(forward, (0, -1, 0)), forward])
    camera[:3, 3] = (*CENTRE, TABLE_HEIGHT + 0.03) - DISTANCE * forward
    frame = Frame(np.zeros((100, 100, 3), np.uint8), depth=np.zeros((100, 100), np.float32))
    view = View(
        frame, 0.0, Calibration.from_field_of_view(100, 100, 0.4), CameraPose(camera, "map")
    )
    directions = view.compute_rays(np.argwhere(np.ones((100, 100)))[:, ::-1])
    directions /= (directions @ forward)[:, None]
    table_depth = (TABLE_HEIGHT - view.origin[2]) / directions[:, 2]
    depth = table_depth.copy()
    for step in np.arange(DISTANCE + 0.12, DISTANCE - 0.12, -0.001):
        x, y, z = (view.origin + step * directions - (*CENTRE, TABLE_HEIGHT)).T
        along, across = x * math.cos(YAW) + y * math.sin(YAW), y * math.cos(YAW) - x * math.sin(YAW)
        depth[is_inside(along, across, z) & (z > 0)] = step
    mask = (depth < table_depth).reshape(100, 100)
    frame.depth[:] = depth.reshape(100, 100) + np.random.default_rng(0).normal(0, 0.001, (100, 100))
    (top, left), (bottom, right) = np.argwhere(mask).min(0), np.argwhere(mask).max(0) + 1
    box = (left, top, right - left, bottom - top)
    return Observation.from_detection(view, Detection(None, 0.0, box, mask))


@pytest.mark.parametrize("elevation", [10, 40, 85])
@pytest.mark.parametrize("name", SOLIDS)
def test_the_grasp_is_centred_on_the_table_and_spans_the_width(name, elevation):
    is_inside, width, height = SOLIDS[name]
    seen = observe_solid(is_inside, math.radians(elevation))
    support_height = measure_support_height(seen.view, seen.detection.box)
    grasp = compute_grasp(seen.points, seen.view.origin, support_height)
    assert grasp.position == pytest.approx((*CENTRE, TABLE_HEIGHT), abs=0.01)
    assert (grasp.width, grasp.height) == pytest.approx((width, height), abs=0.01)
    if name not in ("can", "ball"):
        assert grasp.yaw == pytest.approx(YAW, abs=0.1 if name != "egg" or elevation > 30 else 0.4)


def test_a_surface_far_below_is_not_the_support():
    seen = observe_solid(SOLIDS["can"][0], math.radians(25))
    grasp = compute_grasp(seen.points, seen.view.origin, support_height=0.0)
    assert grasp.position[2] == pytest.approx(TABLE_HEIGHT, abs=0.008)


def test_stray_points_do_not_widen_the_grasp():
    seen = observe_solid(SOLIDS["box"][0], math.radians(50))
    stray = seen.points[:30] + np.random.default_rng(0).uniform(-0.15, 0.15, (30, 3))
    grasp = compute_grasp(np.concatenate([seen.points, stray]), seen.view.origin, TABLE_HEIGHT)
    assert grasp.width == pytest.approx(0.05, abs=0.01)


def test_an_object_without_depth_is_refused():
    with pytest.raises(UserError, match="depth_topic"):
        compute_grasp(np.empty((0, 3)), np.zeros(3))
