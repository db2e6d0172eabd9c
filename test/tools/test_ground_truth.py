import numpy as np
import pytest

pytest.importorskip("rclpy")

from visualization_msgs.msg import Marker

from avision_ros.tools.demo.ground_truth import TrueObject, find_object_at

EGG = TrueObject("egg", 0, np.array([1.0, 0.0, 0.0]), 0.03)
PLATE = TrueObject("plate", 0, np.array([1.0, 0.2, 0.0]), 0.1)


@pytest.mark.parametrize(
    ("position", "expected"),
    [((1, 0.05, 0), EGG), ((1, -0.07, 0), None), ((1.1, 0, 0), None), ((1, 0.32, 0), PLATE)],
)
def test_a_position_is_on_the_nearest_object_or_on_none(position, expected):
    assert find_object_at([EGG, PLATE], position) == expected


def test_a_marker_is_converted_to_the_world_frame():
    box = Marker(ns="knife")
    box.pose.position.x, box.scale.x, box.scale.y, box.scale.z = 0.5, 0.2, 0.02, 0.01
    base_pose = np.array([[0, -1, 0, 1], [1, 0, 0, 0], [0, 0, 1, 2], [0, 0, 0, 1]])
    knife = TrueObject.from_marker(box, base_pose)
    assert (knife.position.tolist(), knife.radius, knife.is_elongated) == ([1, 0.5, 2], 0.1, True)
