import pytest

pytest.importorskip("rclpy")

from avision_ros.resources import get_share_directory
from avision_ros.tools.node_reference import generate_node_reference


def test_the_node_reference_is_current():
    page = (get_share_directory() / "docs" / "nodes.md").read_text(encoding="utf-8")
    assert page == generate_node_reference(), "run `make docs`"
