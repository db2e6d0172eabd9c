import math

import pytest

pytest.importorskip("rclpy")
pytest.importorskip("pybullet")

from avision_ros.io.calibration import Calibration
from avision_ros.records import SECOND, Detection
from avision_ros.tools.bench.clutter_clip import Clip
from avision_ros.tools.bench.explore import _measure_naming_delay
from avision_ros.tools.bench.frame_publisher import FrameResult


def test_labelling_delay_ends_when_the_first_correct_box_arrives():
    box, other_box = (10, 10, 20, 20), (50, 50, 20, 20)
    boxes = [{}] + [{"egg": box, "mug": other_box}] * 4
    calibration = Calibration.from_field_of_view(100, 100, 1.0)
    clip = Clip(calibration, boxes=boxes, first_indices={"egg": 1, "mug": 1})
    answers = [
        FrameResult(0, 0.1, [Detection("egg", 1, box)]),
        FrameResult(SECOND),
        FrameResult(2 * SECOND, 0.1, [Detection(None, 0, box), Detection("egg", 1, other_box)]),
        FrameResult(3 * SECOND, 0.25, [Detection("egg", 1, box)]),
        FrameResult(4 * SECOND, 0.1, [Detection("egg", 1, box)]),
    ]
    assert _measure_naming_delay(clip, answers, "egg") == 2.25
    assert _measure_naming_delay(clip, answers, "mug") == math.inf
