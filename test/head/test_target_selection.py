"""Target selection, inhibition of return, dwell and corrective saccades."""

from itertools import pairwise

import numpy as np

from avision_ros.records import SECOND


def test_each_target_is_fixated_once_before_a_search(create_harness, targets, urdf):
    harness = create_harness(urdf, targets)
    harness.run(6)
    gaze_shifts = [saccade for saccade in harness.commands if saccade.reason != "correction"]
    assert [saccade.reason for saccade in gaze_shifts[:5]] == ["fixation"] * 4 + ["search"]
    landings = [a for a, b in pairwise(harness.commands) if b.reason != "correction"]
    assert (
        np.min([harness.compute_error(a.goal, targets) for a in landings[:4]], axis=0) < 1
    ).all()
    assert harness.compute_error(gaze_shifts[4].goal, targets).min() > 15


def test_parallax_corrects_the_distance_estimate(create_harness):
    harness = create_harness(targets=[(0.35, 0.25, 0)], distance=1.5, dwell=5)
    harness.run(2)
    assert [saccade.reason for saccade in harness.commands] == ["fixation", "correction"]
    assert harness.compute_error(harness.commands[0].goal, harness.targets[0]) > 3
    assert harness.compute_error(harness.positions, harness.targets[0]) < 0.3
    assert harness.stage.distance < 1


def test_inhibition_decays_and_the_target_is_fixated_again(create_harness, targets):
    harness = create_harness(targets=targets[:1], inhibition_time=4)
    harness.run(0.5)
    initial_region = harness.stage.get_inhibited_regions(harness.now)[0]
    harness.run(2)
    assert (
        0 < harness.stage.get_inhibited_regions(harness.now)[0].strength < initial_region.strength
    )
    harness.run(2)
    assert sum(saccade.reason == "fixation" for saccade in harness.commands) >= 2


def test_unreachable_target_is_attempted_once(create_harness):
    harness = create_harness(targets=[(-1, 0.3, 0)])
    harness.run(4)
    assert [saccade.reason for saccade in harness.commands[:2]] == ["fixation", "search"]


def test_target_outside_the_view_remains_a_candidate(create_harness):
    targets = np.array([(0.6, 0.25, 0.1), (0.6, -0.3, 0.1)])
    harness = create_harness(targets=targets)
    harness.run(0.1)
    harness.targets = targets[:1]
    harness.run(2.5)
    second = [saccade for saccade in harness.commands if saccade.reason != "correction"][1]
    assert second.reason == "fixation"
    assert harness.compute_error(second.goal, targets[1]) < 3


def test_selection_resumes_after_click_dwell(create_harness, targets):
    harness = create_harness(targets=targets, click_dwell=2).initialise_inputs()
    harness.look_at((1, 0, 0))
    harness.run(2)
    assert len(harness.commands) == 1
    harness.run(0.5)
    assert harness.commands[1].reason == "fixation"


def test_clock_regression_clears_inhibition(create_harness, targets):
    harness = create_harness(targets=targets)
    harness.run(2)
    harness.now, harness.active_command, harness.commands = 50 * SECOND, None, []
    assert harness.stage.get_inhibited_regions(harness.now) == []
    harness.run(0.1)
    assert len(harness.stage.get_inhibited_regions(harness.now)) == 1
    assert harness.commands[0].reason == "fixation"
