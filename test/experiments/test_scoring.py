import pytest

from avision_ros.experiments.scoring import ScoreAccumulator, match_detections
from avision_ros.records import Detection, Fixation, Result, compute_iou


def create_box(label, x, width=10):
    return Detection(label, 1.0, (x, 0, width, 10))


def test_overlap_is_intersection_over_union():
    assert compute_iou((0, 0, 10, 10), (5, 0, 10, 10)) == pytest.approx(1 / 3)
    assert compute_iou((0, 0, 10, 10), (20, 20, 10, 10)) == 0


@pytest.mark.parametrize(
    ("detections", "expected"),
    [
        ([create_box("Mug", 0, 20)], [("mug", "mug")]),
        ([create_box("mug", 0, 21)], [("mug", "(nothing)"), ("(nothing)", "mug")]),
        ([create_box("cup", 0), create_box("mug", 2)], [("mug", "mug"), ("(nothing)", "cup")]),
        ([create_box("mug", 0), create_box("mug", 1)], [("mug", "mug"), ("(nothing)", "mug")]),
        ([create_box(None, 0), create_box(None, 50)], [("mug", "(unknown)")]),
    ],
)
def test_each_box_is_matched_at_most_once(detections, expected):
    assert match_detections([create_box("mug", 0)], detections, 0.5) == expected


def test_detection_metrics_match_hand_computed_values():
    score, true_boxes = ScoreAccumulator(), [create_box("mug", 0), create_box("egg", 20)]
    for seconds, truth, detections in [
        (0.0, [], []),
        (1.0, true_boxes, [create_box("egg", 0)]),
        (3.5, true_boxes, [create_box("mug", 0), create_box("mug", 50), create_box(None, 20)]),
    ]:
        score.add_frame(truth, Result("", 0, detections=detections), seconds, 0.5)
    assert ScoreAccumulator.from_scores([score]).compute_metrics() == {
        **{"accuracy": 2 / 6, "precision": 1 / 3, "recall": 1 / 4, "frames": 3, "objects": 4},
        **{"false_boxes": 1, "time_to_find": 2.5, "never_found": 1},
        **{"false_names_per_frame": 2 / 3, "ap": pytest.approx(51 / 202)},
        "ap50": pytest.approx(51 / 202),
    }
    assert score.compute_label_metrics()["mug"] == {
        **{"objects": 2, "precision": 0.5, "recall": 0.5, "time_to_find": 2.5, "never_found": 0},
        **{"ap": pytest.approx(51 / 101), "ap50": pytest.approx(51 / 101)},
    }


def test_label_metrics_are_case_insensitive():
    early, late = ScoreAccumulator(), ScoreAccumulator()
    early.add_frame(
        [create_box("egg", 0)],
        Result("", 0, detections=[create_box("mug", 0), create_box("mug", 50)]),
        0,
        0.5,
    )
    late.add_frame([create_box("Mug", 0)], Result("", 0, detections=[create_box("mug", 0)]), 0, 0.5)
    metrics = ScoreAccumulator.from_scores([early, late]).compute_label_metrics()
    assert (set(metrics), metrics["Mug"]["precision"]) == ({"Mug", "egg"}, 1 / 3)


def test_fixation_metrics_match_hand_computed_values():
    score = ScoreAccumulator()
    for x_values in ([5, 6, 50], [50, 25]):
        fixations = [Fixation(x, 5, 1, 1) for x in x_values]
        score.add_frame(
            [create_box("mug", 0), create_box("egg", 20)], Result("", 0, fixations), None, 0.5
        )
    expected = {"accuracy": 0.5, "precision": 0.6, "recall": 0.5, "frames": 2, "objects": 4}
    assert score.compute_metrics() == expected


def test_fixation_inside_only_an_ignore_box_is_not_counted():
    score, result = ScoreAccumulator(), Result("", 0, [Fixation(x, 5, 1, 1) for x in (15, 5, 50)])
    score.add_frame([create_box("mug", 0)], result, None, 0.5, [create_box("egg", 0, 20)])
    assert (score.compute_metrics()["accuracy"], score.compute_metrics()["precision"]) == (1, 0.5)


def test_matching_maximises_the_number_of_correct_detections():
    truth = [create_box("mug", 0), create_box("mug", 4)]
    detections = [create_box("mug", 1), create_box("mug", -3)]  # The first overlaps both.
    assert match_detections(truth, detections, 0.5) == [("mug", "mug")] * 2
