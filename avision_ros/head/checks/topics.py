"""Checks the messages received on a robot's camera and joint state topics."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from avision_ros.errors import UserError
from avision_ros.head.checks.finding import Finding
from avision_ros.head.gaze_solver import GazeSolver
from avision_ros.head.image_clock import MAX_CLOCK_OFFSET
from avision_ros.head.kinematics import Head, Positions
from avision_ros.head.settings import SaccadeSettings
from avision_ros.io.calibration import Calibration
from avision_ros.records import SECOND

_MIN_RATES = {"image": 5.0, "joint_states": 10.0}  # Hz
_MAX_STAMP_LEAD = 0.05  # seconds by which a stamp may be ahead of the clock
_MAX_LIMIT_VIOLATION = math.radians(5)  # beyond a limit


@dataclass
class TopicTiming:
    """The arrival times and header stamps of a topic's messages, in nanoseconds."""

    topic: str
    arrivals: list[int] = field(default_factory=list)  # by this computer's clock
    stamps: list[int] = field(default_factory=list)
    simulated_lags: list[int] = field(default_factory=list)  # behind /clock, if it is published


def check_timing(subject: str, timing: TopicTiming, stale_timeout: float) -> Iterator[Finding]:
    """Check the rate and stamps of `subject`, "image" or "joint_states". Requires one message."""
    span = (timing.arrivals[-1] - timing.arrivals[0]) / SECOND
    rate = (len(timing.arrivals) - 1) / span if span else 0.0
    gap = np.diff(timing.arrivals).max(initial=0) / SECOND
    summary = f"{rate:.0f} Hz on {timing.topic}"
    fix = (
        "lower the image's size, shorten its exposure, or give its driver config/fastdds.xml"
        if subject == "image"
        else "raise the update_rate of its publisher"
    )
    if rate < _MIN_RATES[subject]:
        yield Finding("FAULT", subject, f"{summary}, and {_MIN_RATES[subject]:g} are needed; {fix}")
    elif gap > stale_timeout:
        yield Finding("FAULT", subject, f"{summary}, with a gap of {gap:.1f} s; {fix}")
    else:
        yield Finding("ok", subject, summary)
    yield _check_stamps(f"{subject.removesuffix('_states')} stamps", timing, stale_timeout)


def _check_stamps(subject: str, timing: TopicTiming, stale_timeout: float) -> Finding:
    if not any(timing.stamps):
        return Finding("absent", subject, "zero, so each counts as new; a driver should set them")
    is_image = subject == "image stamps"
    if is_image and len(timing.stamps) > 1 and len(set(timing.stamps)) == 1:
        return Finding("absent", subject, "constant, so each counts as new; fix the driver")
    if len(timing.stamps) > 1 and timing.stamps[-1] <= timing.stamps[0]:
        return Finding("FAULT", subject, "they do not advance; have the driver stamp each message")
    lag = float(np.median(np.subtract(timing.arrivals, timing.stamps))) / SECOND
    if -_MAX_STAMP_LEAD <= lag <= stale_timeout:
        return Finding("ok", subject, f"{1000 * max(lag, 0):.0f} ms old on arrival")
    if timing.simulated_lags and abs(np.median(timing.simulated_lags)) <= stale_timeout * SECOND:
        return Finding("ok", subject, "they follow /clock, so launch with use_sim_time:=true")
    relation = "behind" if lag > 0 else "ahead of"
    if is_image and abs(lag) * SECOND <= MAX_CLOCK_OFFSET:
        correction = "the nodes measure the offset when the head moves"
        return Finding("ok", subject, f"{abs(lag):.2f} s {relation} the clock; {correction}")
    fix = (
        "have the driver stamp with ROS time, or publish /clock"
        if abs(lag) > 86_400
        else "synchronise the computers' clocks, as with chrony, or shorten the driver's queue"
    )
    return Finding("FAULT", subject, f"{abs(lag):.2f} s {relation} this computer's clock; {fix}")


def check_image_frame(frame_id: str, head: Head) -> Finding:
    """Check that the images' `frame_id` is the head's camera frame."""
    if frame_id.removeprefix("/") == head.camera_frame:
        return Finding("ok", "image frame", head.camera_frame)
    fix = (
        f"set camera_frame to {frame_id}"
        if frame_id in head.optical_frames
        else f"set the driver's frame_id to {head.camera_frame}"
    )
    return Finding(
        "FAULT", "image frame", f"'{frame_id}', but the head's is {head.camera_frame}; {fix}"
    )


def check_calibration(calibration: Calibration, width: int, height: int) -> Finding:
    """Check that `calibration` is plausible for images of `width` by `height` pixels."""
    try:
        resized = calibration.scale_to_size(width, height)
    except UserError as error:
        return Finding("FAULT", "calibration", str(error))
    if np.abs(resized.matrix[:2, 2] / (width, height) - 0.5).max() > 0.2:
        x, y = resized.matrix[:2, 2]
        fix = "it may be for another size or crop, so calibrate the camera again"
        return Finding("FAULT", "calibration", f"its centre is at ({x:.0f}, {y:.0f}); {fix}")
    scaled = (
        "" if resized is calibration else f", scaled from {calibration.width}×{calibration.height}"
    )
    degrees = math.degrees(compute_field_of_view(resized))
    return Finding("ok", "calibration", f"{calibration.model}, about {degrees:.0f}° wide{scaled}")


def compute_field_of_view(calibration: Calibration, zoom: float = 1.0) -> float:
    """Return the horizontal pinhole field of view in radians, at `zoom` times the focal length."""
    return 2 * math.atan2(calibration.width / 2, zoom * calibration.matrix[0, 0])


def check_joint_states(
    states: Sequence[Positions], solver: GazeSolver, settings: SaccadeSettings, is_commanded: bool
) -> Iterator[Finding]:
    """Check the names, units and jitter of `states`; jitter only unless `is_commanded`."""
    reported_names = {name for state in states for name in state}
    if missing := [name for name in solver.names if name not in reported_names]:
        others = ", ".join(sorted(reported_names - {*solver.names})[:12]) or "no others"
        fix = "give the robot's own URDF, or make the driver's names match it"
        detail = f"no position for {', '.join(missing)}, and joint_states has {others}; {fix}"
        yield Finding("FAULT", "joint names", detail)
        return
    yield Finding("ok", "joint names", ", ".join(solver.names))
    faults = [
        f"{name} {fault}"
        for name in solver.names
        if (fault := _describe_reading_fault(name, states, solver, settings, is_commanded))
    ]
    yield from (Finding("FAULT", "joint readings", fault) for fault in faults)
    if not faults:
        yield Finding("ok", "joint readings", "within the URDF's limits, as radians")


def _describe_reading_fault(
    name: str,
    states: Sequence[Positions],
    solver: GazeSolver,
    settings: SaccadeSettings,
    is_commanded: bool,
) -> str:
    joint = solver.head.joints[name]
    values = np.array([state[name] for state in states if name in state])
    if not np.isfinite(values).all():
        return "is not a number; have the hardware interface report a position"
    worst = max(values.tolist(), key=lambda value: abs(value - joint.clamp(value)))
    if abs(worst - joint.clamp(worst)) > _MAX_LIMIT_VIOLATION:
        in_degrees = abs(worst) > math.pi and joint.lower <= math.radians(worst) <= joint.upper
        fix = "it looks like degrees, so publish radians" if in_degrees else "fix its zero or sign"
        return (
            f"reads {worst:.2f}, outside the URDF's {joint.lower:.2f} to {joint.upper:.2f}; {fix}"
        )
    if not is_commanded and (travel := math.degrees(np.ptp(values))) > settings.still_degrees:
        return (
            f"varies by {travel:.1f}°, so no frame would count as stationary; stop other "
            "nodes that command or publish it, or raise still_degrees"
        )
    return ""
