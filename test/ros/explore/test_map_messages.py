import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("rclpy")

from std_msgs.msg import Header

from avision_ros.records import Detection
from avision_ros.ros.explore.map_messages import get_frame_name
from avision_ros.ros.messages.point_clouds import (
    create_classifications_message,
    read_classifications,
)


@pytest.mark.parametrize(
    ("namespace", "label", "expected"),
    [
        ("/", "Coffee mug", "objects/coffee_mug_3"),
        ("/left", "/café/", "left/objects/cafe_3"),
        ("/", "мяч", "objects/object_3"),
    ],
)
def test_a_frame_name_is_readable(namespace, label, expected):
    assert get_frame_name(namespace, label, 3) == expected


@given(st.text(min_size=1), st.integers(1, 2**31))
def test_a_frame_name_is_valid_and_ends_with_the_id(label, object_id):
    assert re.fullmatch(
        f"objects/[a-z0-9_]{{1,40}}_{object_id}", get_frame_name("/", label, object_id)
    )


@pytest.mark.parametrize("labels", [[], [None], ["a"], ["мяч", None, "x" * 1000]])
def test_classifications_round_trip(labels):
    detections = {i: Detection(label, 0.5, (i, 2, 3, 4), id=i) for i, label in enumerate(labels, 7)}
    assert read_classifications(create_classifications_message(Header(), detections)) == detections
