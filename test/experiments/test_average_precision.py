import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from avision_ros.experiments.scoring import score_detections
from avision_ros.records import Detection


def create_box(label, x, score=1.0, width=10, nearest=None):
    return Detection(label, score, (x, 0, width, 10), nearest=nearest)


def select_metrics(metrics):
    return [metrics[key] for key in ("precision", "recall", "false_names_per_frame", "ap50")]


def test_candidate_under_the_threshold_counts_only_for_ap(capsys):
    truth = [create_box("mug", 0), create_box("mug", 20)]
    detections = [
        create_box("Mug", 0, 0.9),
        create_box("mug", 50, 0.8),
        create_box(None, 20, 0.3, nearest="mug"),
        create_box(None, 70, 0.95),
    ]
    # Precision is 1 at the 51 recall levels up to 0.5, and 2/3 at the other 50.
    expected = [0.5, 0.5, 1, (51 + 50 * 2 / 3) / 101]
    assert select_metrics(score_detections([detections], [truth])) == pytest.approx(expected)
    assert capsys.readouterr().out == ""


def test_ap_averages_over_iou_thresholds_and_over_labels_with_true_boxes():
    truth = [create_box("mug", 0), create_box("egg", 50), create_box(None, 90)]
    detections = [create_box("mug", 0, width=16), create_box("pen", 70)]  # IoU 0.625
    metrics = score_detections([detections], [truth])
    assert (metrics["ap"], metrics["ap50"]) == pytest.approx((0.15, 0.5))
    by_label = {label: label_metrics["ap50"] for label, label_metrics in metrics["classes"].items()}
    assert by_label == {"mug": 1, "egg": 0, "pen": None, "(unknown)": None}


@pytest.mark.parametrize(
    ("ignore_box", "expected"),
    [
        (create_box("Mug", 59), [1, 1, 0, 1]),
        (create_box("mug", 0, width=60), [1, 1, 0, 1]),  # the true detection still counts
        (create_box("mug", 60), [0.5, 1, 1, 0.5]),
        (create_box("egg", 50), [0.5, 1, 1, 0.5]),
    ],
)
def test_detection_on_an_ignore_box_of_its_label_is_not_counted(ignore_box, expected):
    detections = [create_box("mug", 50, 0.9), create_box("mug", 0, 0.8)]
    metrics = score_detections([detections], [[create_box("mug", 0)]], [[ignore_box]])
    assert select_metrics(metrics) == expected


def test_wrong_label_is_false_positive_unless_on_ignore_box():
    images = [[create_box("mug", 0)]], [[create_box("egg", 0)]]
    assert select_metrics(score_detections(*images)) == [0, 0, 1, 0]
    assert select_metrics(score_detections(*images, [[create_box("mug", 5)]])) == [None, 0, 0, 0]


def test_metrics_without_detections_or_true_boxes():
    assert select_metrics(score_detections([[]], [[create_box("mug", 0)]])) == [None, 0, 0, 0]
    metrics = score_detections([[create_box("mug", 0)], []], [[], []])
    assert select_metrics(metrics) == [0, None, 0.5, None]
    assert select_metrics(score_detections([], [])) == [None] * 4
    with pytest.raises(ValueError, match="zip"):
        score_detections([[]], [])


def test_more_than_100_detections_in_an_image_are_ranked():
    boxes = [create_box("screw", 20 * index) for index in range(110)]
    assert score_detections([boxes], [boxes])["ap"] == 1


def test_ap_equals_the_summary_of_cocoeval_with_its_default_parameters():
    rng = np.random.default_rng(0)
    boxes = rng.integers(20, 100, (20, 6, 4))
    shifted = boxes + rng.integers(-8, 9, boxes.shape)
    categories, scores = rng.integers(3, size=(20, 6)), rng.random((20, 6))

    def build_detections(boxes):
        return [
            [Detection(str(c), s, tuple(b)) for c, s, b in zip(*image, strict=True)]
            for image in zip(categories, scores, boxes, strict=True)
        ]

    def build_annotations(boxes):
        return [
            {"id": 1 + 6 * i + j, "image_id": i, "category_id": int(categories[i, j]), "area": 1}
            | {"bbox": boxes[i, j].tolist(), "score": scores[i, j], "iscrowd": 0}
            for i, j in np.ndindex(scores.shape)
        ]

    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": index} for index in range(20)],
        "categories": [{"id": index} for index in range(3)],
        "annotations": build_annotations(boxes),
    }
    truth.createIndex()
    reference = COCOeval(truth, truth.loadRes(build_annotations(shifted)), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    metrics = score_detections(build_detections(shifted), build_detections(boxes))
    assert 0.1 < metrics["ap"] < 0.9
    assert [metrics["ap"], metrics["ap50"]] == pytest.approx(reference.stats[:2])
