import numpy as np
import pytest

pytest.importorskip("rclpy")

from std_msgs.msg import Header

from avision_ros.errors import UserError
from avision_ros.head.camera import compute_angular_radii
from avision_ros.io.bags.clouds import build_point_rows
from avision_ros.io.calibration import Calibration
from avision_ros.records import Fixation
from avision_ros.ros.messages.point_clouds import (
    create_cloud_message,
    create_fixations_message,
    estimate_angular_radii,
    read_cloud,
    read_fixations,
)

CAMERA = Calibration.from_field_of_view(320, 240, 1.0)
FIXATIONS = [Fixation(159.5, 119.5, 8, 2.5, 7), Fixation(200, 100, 12, 1.5, 3)]


@pytest.mark.parametrize("count", [0, 1, 2])
def test_fixations_round_trip(count):
    fixations, rays = read_fixations(create_fixations_message(Header(), FIXATIONS[:count], CAMERA))
    assert fixations == FIXATIONS[:count]
    assert rays.shape == (count, 3)
    assert estimate_angular_radii(fixations, rays).shape == (count,)


def test_angular_radii_need_no_calibration():
    fixations, rays = read_fixations(create_fixations_message(Header(), FIXATIONS, CAMERA))
    exact = compute_angular_radii(CAMERA, [(f.x, f.y) for f in FIXATIONS], [8, 12])
    assert estimate_angular_radii(fixations, rays) == pytest.approx(exact, rel=0.03)


def test_a_vector_is_one_field():
    vectors = np.arange(10, dtype=np.float32).reshape(2, 5)
    cloud = create_cloud_message(
        Header(), build_point_rows(np.eye(3)[:2], [4, 5], {"hog": vectors})
    )
    assert (cloud.fields[-1].name, cloud.fields[-1].count) == ("hog", 5)
    assert np.array_equal(read_cloud(cloud, ["hog"])["hog"], vectors)
    with pytest.raises(UserError, match="lacks ulbp; it has x, y, z, id, hog"):
        read_cloud(cloud, ["ulbp"])


def test_truncated_cloud_is_rejected():
    cloud = create_fixations_message(Header(), FIXATIONS, CAMERA)
    cloud.data = cloud.data[:-4]
    with pytest.raises(UserError, match="does not match"):
        read_fixations(cloud)
