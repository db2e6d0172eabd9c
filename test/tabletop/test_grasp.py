import math

import cv2
import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.head.camera import project
from avision_ros.io.calibration import Calibration
from avision_ros.tabletop import Segmenter, TabletopClassifier, TabletopSettings, grasp_of

CALIBRATION = Calibration.from_field_of_view(640, 480, 1.1)
POSITION = np.array([0.45, 0.08, -0.28])
ANGLES = np.linspace(0, 2 * np.pi, 60)
CIRCLE_POINTS = np.column_stack([np.cos(ANGLES), np.sin(ANGLES), 0 * ANGLES])
SPHERE_POINTS = np.vstack(
    [CIRCLE_POINTS * math.cos(elevation) + (0, 0, math.sin(elevation)) for elevation in ANGLES]
)


def create_camera_pose(tilt):
    """Return the pose of a camera at the origin that faces +x, pitched down by `tilt` radians."""
    cos, sin = math.cos(tilt), math.sin(tilt)
    return np.array([[0, -sin, cos, 0], [-1, 0, 0, 0], [0, -cos, -sin, 0], [0, 0, 0, 1]])


def segment_points(points, pose):
    image = np.full((480, 640, 3), (150, 120, 90), np.uint8)
    hull = cv2.convexHull(np.rint(project(CALIBRATION, points @ pose[:3, :3])).astype(np.int32))
    return Segmenter().segments(cv2.fillConvexPoly(image, hull, (30, 60, 230)))[0]


@pytest.mark.parametrize("yaw", [-1.2, 0.0, 0.7])
def test_capsule_position_yaw_and_width(yaw):
    end = 0.07 * np.array([math.cos(yaw), math.sin(yaw), 0])
    points = (
        np.vstack([0.02 * SPHERE_POINTS + end, 0.02 * SPHERE_POINTS - end])
        + POSITION
        + (0, 0, 0.02)
    )
    grasp = grasp_of(
        segment_points(points, create_camera_pose(0.6)),
        None,
        CALIBRATION,
        create_camera_pose(0.6),
        TabletopSettings(),
    )
    assert np.array(grasp.position) == pytest.approx(POSITION, abs=0.005)
    assert grasp.yaw == pytest.approx(yaw, abs=0.06)
    assert grasp.width == pytest.approx(0.04, abs=0.008)


@pytest.mark.parametrize("height", [0.09, 0.16])
def test_cylinder_position_is_independent_of_height(height):
    points = np.vstack([0.04 * CIRCLE_POINTS, 0.04 * CIRCLE_POINTS + (0, 0, height)]) + POSITION
    grasp = grasp_of(
        segment_points(points, create_camera_pose(0.5)),
        "mug",
        CALIBRATION,
        create_camera_pose(0.5),
        TabletopSettings(),
    )
    assert np.array(grasp.position) == pytest.approx(POSITION, abs=0.007)
    assert grasp.width == pytest.approx(0.08, abs=0.01)


def test_cylinder_position_from_top_down_view():
    position, pose = np.array([0.02, 0, -0.28]), create_camera_pose(math.pi / 2)
    points = np.vstack([0.04 * CIRCLE_POINTS, 0.04 * CIRCLE_POINTS + (0, 0, 0.09)]) + position
    grasp = grasp_of(segment_points(points, pose), "mug", CALIBRATION, pose, TabletopSettings())
    assert np.array(grasp.position) == pytest.approx(position, abs=0.01)
    assert 0.07 < grasp.width < 0.12


def test_tilted_plane_with_either_normal_sign():
    normal = np.array([-0.2, 0.1, 1]) / math.sqrt(1.05)
    segment = segment_points(0.03 * (SPHERE_POINTS + normal) + POSITION, create_camera_pose(0.6))
    for scale in (1, -3):
        settings = TabletopSettings(
            table_plane=tuple(scale * np.append(normal, -normal @ POSITION))
        )
        grasp = grasp_of(segment, "ball", CALIBRATION, create_camera_pose(0.6), settings)
        assert np.array(grasp.position) == pytest.approx(POSITION, abs=0.005)


def test_object_above_horizon_raises_user_error():
    segment = segment_points(0.03 * SPHERE_POINTS + POSITION, create_camera_pose(0.6))
    with pytest.raises(UserError, match="table_plane"):
        grasp_of(segment, "egg", CALIBRATION, create_camera_pose(-0.3), TabletopSettings())


@pytest.mark.parametrize("values", [{"table_plane": "0,0,0,1"}, {"statures": "plate"}])
def test_invalid_settings_raise_user_error(values):
    with pytest.raises(UserError, match=next(iter(values))):
        TabletopSettings.from_values(values)


def test_shipped_model_classifies_and_localises_simulated_objects():
    pytest.importorskip("pybullet")
    from avision_ros.head.simulation import Simulator
    from avision_ros.tabletop.simulated_data import capture_view

    classifier = TabletopClassifier.shipped()
    with Simulator() as simulator:
        for item in simulator.objects:
            segments = Segmenter().segments(capture_view(simulator, item.centre).image)
            segment = segments[
                [detection.label for detection in classifier.detect(segments)].index(item.name)
            ]
            pose = simulator.head.pose(simulator.positions)
            grasp = grasp_of(segment, item.name, simulator.calibration, pose, TabletopSettings())
            tolerance = 0.025 if item.name == "mug" else 0.01  # its box includes the handle
            assert math.dist(grasp.position[:2], item.centre[:2]) < tolerance, item.name
