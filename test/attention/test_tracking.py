from dataclasses import replace

from avision_ros.attention.tracking import FixationTracker, FocusSelector
from avision_ros.records import Fixation

FIXATIONS = [
    Fixation(x, y, 10, 1 / (1 + index), index)
    for index, (x, y) in enumerate([(50, 50), (120, 60), (200, 150), (90, 190), (260, 40)])
]


def track_ids(tracker, fixations, time):
    return [fixation.id for fixation in tracker.assign_ids(fixations, time, timeout=1.0)]


def shift_fixations(fixations, step):
    return [replace(fixation, x=fixation.x + step) for fixation in fixations]


def test_ids_are_assigned_by_position_not_rank():
    tracker = FixationTracker(min_gate=16)
    assert track_ids(tracker, FIXATIONS, 0) == [0, 1, 2, 3, 4]
    assert track_ids(tracker, shift_fixations(FIXATIONS[::-1], 3), 0.1) == [4, 3, 2, 1, 0]


def test_an_id_expires_only_after_the_timeout():
    tracker = FixationTracker(min_gate=16)
    track_ids(tracker, FIXATIONS[:2], 0)
    track_ids(tracker, [], 0.3)
    assert track_ids(tracker, FIXATIONS[1:2], 0.6) == [1]
    assert track_ids(tracker, FIXATIONS[1:2], 1.2) == [1]
    assert track_ids(tracker, FIXATIONS[:2], 1.3) == [2, 1]


def test_ids_persist_through_a_global_shift():
    tracker = FixationTracker(min_gate=16)
    track_ids(tracker, FIXATIONS, 0)
    assert track_ids(tracker, shift_fixations(FIXATIONS[1:], 70), 0.1) == [1, 2, 3, 4]
    assert track_ids(tracker, shift_fixations(FIXATIONS, 70), 0.2) == [0, 1, 2, 3, 4]


def test_a_single_distant_fixation_starts_a_new_track():
    tracker = FixationTracker(min_gate=16)
    track_ids(tracker, FIXATIONS[:1], 0)
    assert track_ids(tracker, FIXATIONS[1:2], 0.1) == [1]


def test_the_focus_cycles_and_returns_after_recovery():
    focus = FocusSelector()
    order = [
        focus.reorder_fixations(FIXATIONS[:3], step / 4, dwell_time=0.5, recovery_time=2)[0].id
        for step in range(12)
    ]
    assert order[:6] == [0, 0, 1, 1, 2, 2]
    assert order[6] == 0


def test_the_focus_switches_immediately_when_its_track_is_lost():
    focus = FocusSelector()
    focus.reorder_fixations(FIXATIONS, 0, dwell_time=5, recovery_time=2)
    assert (
        focus.reorder_fixations(FIXATIONS[1:], 0.1, dwell_time=5, recovery_time=2) == FIXATIONS[1:]
    )
