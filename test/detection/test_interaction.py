import cv2
import numpy as np
import pytest

from avision_ros import Detector, UserError
from avision_ros.experiments.detection.scenes import generate_scene
from avision_ros.records import compute_iou

IMAGE, BOXES = generate_scene(640, 480, {(150, 140): 0, (430, 300): 1}, 110)


def get_labels(detections):
    return sorted(detection.label for detection in detections if detection.label)


def test_point_and_box_prompts_segment_and_background_point_refines(detector):
    clicked = detector.segment(IMAGE, [(150, 140)])
    assert compute_iou(clicked.box, BOXES[0]) > 0.7
    assert compute_iou(detector.segment(IMAGE, box=BOXES[1]).box, BOXES[1]) > 0.8
    refined = detector.segment(IMAGE, [(130, 140)], [(180, 140)])
    assert (clicked.mask[140, 180], refined.mask[140, 180], refined.mask[140, 130]) == (1, 0, 1)


@pytest.mark.parametrize("points", [[], [(640, 3)], [(3, float("nan"))]])
def test_missing_or_out_of_bounds_point_raises(detector, points):
    with pytest.raises(UserError, match="point"):
        detector.segment(IMAGE, points)


def test_an_excluded_box_gets_no_fixation(detector):
    assert get_labels(detector.detect(IMAGE, exclude=[(0, 0, 320, 480)])) == ["object 1"]
    assert detector.detect(IMAGE, exclude=[(0, 0, 640, 480)]) == []


def test_reject_suppresses_only_that_label(detector):
    detector.reject("object 0", IMAGE, BOXES[0])
    assert get_labels(detector.detect(IMAGE)) == ["object 1"]


def test_novel_object_mask_covers_object_not_highlight():
    image = np.full((240, 320, 3), 110, np.uint8)
    cv2.circle(image, (220, 80), 24, (30, 30, 220), -1)
    cv2.circle(image, (212, 72), 6, (200, 200, 255), -1)
    cv2.rectangle(image, (40, 150), (90, 190), (220, 60, 30), -1)
    cv2.rectangle(image, (50, 159), (70, 166), (255, 220, 200), -1)
    block, ball = sorted(detection.box for detection in Detector().detect(image, novel_count=10))
    assert compute_iou(block, (40, 150, 51, 41)) > 0.8
    assert compute_iou(ball, (196, 56, 49, 49)) > 0.8


def test_peaks_below_min_peak_height_get_no_fixation(detector):
    detector.settings = detector.settings.changed(min_peak_height=2)
    assert detector.detect(IMAGE, novel_count=0) == []
