import math

import pytest

from avision_ros.head.checks import topics
from avision_ros.head.gaze_solver import GazeSolver
from avision_ros.head.kinematics import Head
from avision_ros.head.settings import SaccadeSettings
from avision_ros.io.calibration import Calibration
from avision_ros.records import SECOND

NOW = 1_700_000_000 * SECOND


def create_timing(rate=30, lag=0.03, stamp=None, simulated_lags=(), pause=0):
    arrivals = [NOW + round((n / rate + pause * (n > 9)) * SECOND) for n in range(20)]
    stamps = [arrival - round(lag * SECOND) if stamp is None else stamp for arrival in arrivals]
    return topics.TopicTiming("/image", arrivals, stamps, list(simulated_lags))


def summarise_findings(findings):
    """Return the state and text of the findings that are not ok, or else of all."""
    findings = list(findings)
    selected = [finding for finding in findings if finding.state != "ok"] or findings
    return selected[0].state, " ".join(finding.detail for finding in selected)


@pytest.mark.parametrize(
    ("timing", "state", "expected_text"),
    [
        (create_timing(), "ok", "30 Hz on /image 30 ms old"),
        (create_timing(rate=2), "FAULT", "2 Hz"),
        (create_timing(pause=0.8), "FAULT", "gap of 0.8 s"),
        (create_timing(stamp=0), "absent", "zero"),
        (create_timing(stamp=NOW), "absent", "constant"),
        (create_timing(lag=1), "ok", "1.00 s behind"),
        (create_timing(lag=2), "FAULT", "2.00 s behind"),
        (create_timing(lag=-2), "FAULT", "ahead of"),
        (create_timing(lag=1.6e9), "FAULT", "ROS time"),
        (create_timing(lag=1.6e9, simulated_lags=[0]), "ok", "use_sim_time"),
    ],
)
def test_rate_and_stamp_findings(timing, state, expected_text):
    actual_state, text = summarise_findings(topics.check_timing("image", timing, 0.5))
    assert actual_state == state
    assert expected_text in text


@pytest.mark.parametrize(
    ("states", "is_commanded", "state", "expected_text"),
    [
        ([{"pan": 0.2}, {"tilt": 1.31, "wheel": 900}], False, "ok", "radians"),
        ([{"pan_joint": 0, "tilt": 0}], False, "FAULT", "for pan, and joint_states has pan_joint"),
        ([{"pan": 0, "tilt": 30}], False, "FAULT", "degrees"),
        ([{"pan": 3.0, "tilt": 0}], False, "FAULT", "zero or sign"),
        ([{"pan": math.nan, "tilt": 0}], False, "FAULT", "not a number"),
        ([{"pan": 0, "tilt": 0}, {"pan": 0.02}], False, "FAULT", "pan varies by 1.1°"),
        ([{"pan": 0, "tilt": 0}, {"pan": 0.02}], True, "ok", "pan, tilt"),
    ],
)
def test_joint_state_findings(states, is_commanded, state, expected_text):
    solver = GazeSolver(Head.load("pan_tilt"))
    actual_state, text = summarise_findings(
        topics.check_joint_states(states, solver, SaccadeSettings(), is_commanded)
    )
    assert actual_state == state
    assert expected_text in text


def test_image_frame_must_be_the_camera_frame():
    head = Head.load("icub_head")
    assert topics.check_image_frame("l_eye_optical_frame", head).state == "ok"
    assert (
        "set camera_frame to r_eye" in topics.check_image_frame("r_eye_optical_frame", head).detail
    )
    assert "frame_id to l_eye_optical_frame" in topics.check_image_frame("", head).detail


def test_calibration_must_fit_the_image_size():
    calibration = Calibration.from_field_of_view(640, 480, math.radians(60))
    assert "60° wide, scaled from 640×480" in topics.check_calibration(calibration, 320, 240).detail
    assert topics.check_calibration(calibration, 1280, 720).state == "FAULT"
    assert (
        "another size"
        in topics.check_calibration(Calibration(1280, 960, calibration.matrix), 1280, 960).detail
    )
