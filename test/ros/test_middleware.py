import os

import pytest

pytest.importorskip("rclpy")

from avision_ros.ros.middleware import (
    PROFILE_VARIABLES,
    isolate_ros_domain,
    use_large_image_profile,
)


def test_a_users_dds_profile_is_kept_except_in_isolation(monkeypatch):
    monkeypatch.setattr(os, "environ", {PROFILE_VARIABLES[0]: "mine.xml", "ROS_DOMAIN_ID": "60"})
    use_large_image_profile()
    assert os.environ[PROFILE_VARIABLES[0]] == "mine.xml"
    isolate_ros_domain()
    use_large_image_profile()
    (profile,) = filter(None, map(os.environ.get, PROFILE_VARIABLES))
    assert profile.endswith("fastdds.xml")
    assert os.environ["ROS_DOMAIN_ID"] not in ("0", "60")
    assert os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"
