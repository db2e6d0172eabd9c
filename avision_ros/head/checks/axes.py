"""Compares the image rotation caused by each joint with the URDF's prediction.

One wrong sign changes the predictions for every preceding joint. Therefore complete fault
hypotheses are scored, and the simplest one that fits all trials is reported.
"""

import cmath
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np

from avision_ros.head.camera import compute_angle
from avision_ros.head.checks.finding import Finding
from avision_ros.head.checks.topics import compute_field_of_view
from avision_ros.head.checks.trials import Trial
from avision_ros.head.kinematics import Head, Positions
from avision_ros.io.calibration import Calibration
from avision_ros.records import Array

_INVERSE_DEPTHS = np.linspace(0, 4, 5)  # 1/m: scene distances from 0.25 m to infinity
_MAX_ROLL = math.radians(8)
_MAX_RESIDUAL = math.radians(20)  # between a measured and a predicted rotation axis
_MAX_GAIN_RATIO = 1.12  # between a measured and a predicted rotation angle
_DIRECTION_NAMES = (("down", "up"), ("left", "right"), ("anticlockwise", "clockwise"))


@dataclass(frozen=True)
class _Hypothesis:
    flipped: tuple[str, ...]
    swapped: tuple[str, ...]
    roll: float  # about the optical axis, relative to the URDF
    residual: float
    gain_ranges: dict[str, tuple[float, float]]  # measured over predicted angle, by joint

    @property
    def cost(self) -> float:
        fault_weight = len(self.flipped) + 1.5 * bool(self.swapped) + 1.2 * bool(self.roll)
        return fault_weight + 4 * self.residual / _MAX_RESIDUAL


def check_axes(head: Head, calibration: Calibration, trials: Sequence[Trial]) -> Iterator[Finding]:
    """Diagnose flipped, swapped and mis-scaled joints, camera roll and a wrong field of view.

    Parameters
    ----------
    head : Head
    calibration : Calibration
    trials : sequence of Trial
        From `run_axis_trials`.

    Yields
    ------
    Finding
        One for each trial, and one for each fault of the camera.
    """
    rotations = []
    for trial in trials:
        if fault := _describe_failure(trial):
            yield Finding("FAULT", trial.joint, fault)
        elif trial.rotation is not None:
            rotations.append((trial, trial.rotation))
    if not rotations:
        return
    names = [trial.joint for trial, _ in rotations]
    hypotheses = (
        _fit_hypothesis(head, rotations, flipped, swapped)
        for count in range(len(names) + 1)
        for flipped in combinations(names, count)
        for swapped in ((), *combinations(names, 2))
    )
    best = min(hypotheses, key=lambda hypothesis: hypothesis.cost)
    is_consistent = best.residual <= _MAX_RESIDUAL
    zoom = _estimate_common_gain(best.gain_ranges) if is_consistent else None
    for trial, rotation in rotations:
        predicted = _predict_rotations(head, trial.before, trial.after)
        description = (
            f"rotated the view {_format_rotation(rotation)}, and the URDF predicts "
            f"{_format_rotation(predicted[0])}"
        )
        if is_consistent:
            fix = _suggest_fix(trial.joint, best, zoom)
        elif compute_angle(predicted, rotation).min() > _MAX_RESIDUAL:
            fix = "fix its <axis>, or the optical frame, which needs z forward and x right"
        else:
            fix = ""
        yield Finding(
            "FAULT" if fix else "ok", trial.joint, f"{description}; {fix}" if fix else description
        )
    if is_consistent and best.roll:
        yield Finding("FAULT", "camera mount", _describe_roll(best.roll, len(rotations)))
    if zoom and zoom != 1:
        measured = compute_field_of_view(calibration, zoom)
        nominal = compute_field_of_view(calibration)
        yield Finding(
            "FAULT",
            "field of view",
            f"the rotations imply {math.degrees(measured):.0f}°, not {math.degrees(nominal):.0f}°;"
            f" calibrate the camera or, with no calibration, set field_of_view to {measured:.2f}",
        )


def _describe_failure(trial: Trial) -> str:
    """Return why `trial` has no usable measurement, or "" if it has one."""
    reported = math.remainder(trial.after[trial.joint] - trial.before[trial.joint], math.tau)
    if not trial.commanded_angle:
        return "has no range of motion; give it a lower and an upper <limit> in the URDF"
    if not 0.5 < reported / trial.commanded_angle < 1.5:
        return (
            f"was commanded {math.degrees(trial.commanded_angle):.1f}°"
            f" and reports {math.degrees(reported):.1f}°;"
            " check that the controller is active and has exactly these joints, and read its log"
        )
    if trial.rotation is None:
        return (
            "too little texture to measure rotation; point the camera at a lit, static, "
            "textured scene"
        )
    if np.linalg.norm(trial.rotation) < 0.15 * abs(reported):
        return (
            "no motion in the image; check the motor's power, and that the camera is on this head"
        )
    return ""


def _predict_rotations(head: Head, before: Positions, after: Positions) -> Array:
    """Return the apparent rotation vector, including parallax, for each of `_INVERSE_DEPTHS`."""
    motion = np.linalg.solve(head.pose(before), head.pose(after))
    parallax = np.outer(_INVERSE_DEPTHS, np.cross((0, 0, 1), motion[:3, 3]))
    return cv2.Rodrigues(motion[:3, :3])[0].ravel() + parallax


def _fit_hypothesis(
    head: Head,
    rotations: Sequence[tuple[Trial, Array]],
    flipped: tuple[str, ...],
    swapped: tuple[str, ...],
) -> _Hypothesis:
    def correct_readings(readings: Positions) -> Positions:
        names = dict(zip(swapped, swapped[::-1], strict=True))
        return {names.get(n, n): -value if n in flipped else value for n, value in readings.items()}

    predictions = [
        _predict_rotations(head, correct_readings(t.before), correct_readings(t.after))
        for t, _ in rotations
    ]
    # With pan + i tilt, the ratio's phase is the roll and its modulus is the zoom.
    ratios = {
        trial.joint: complex(*rotation[:2]) / (predicted[:, 0] + 1j * predicted[:, 1])
        for (trial, rotation), predicted in zip(rotations, predictions, strict=True)
        if abs(predicted[0, 2]) < 0.8 * np.linalg.norm(predicted[0])
    }
    nominal_ratios = [ratio[1] for ratio in ratios.values()] or [1]
    roll = -cmath.phase(sum(nominal_ratios))
    roll *= abs(roll) > _MAX_ROLL
    correction = cmath.rect(1 / max(float(np.median(np.abs(nominal_ratios))), 1e-6), roll)
    residual = 0.0
    for (_, rotation), predicted in zip(rotations, predictions, strict=True):
        pan_tilt = complex(*rotation[:2]) * correction
        corrected = np.array([pan_tilt.real, pan_tilt.imag, rotation[2]])
        residual = max(residual, float(compute_angle(predicted, corrected).min()))
    gain_ranges = {
        name: (float(abs(ratio).min()), float(abs(ratio).max())) for name, ratio in ratios.items()
    }
    return _Hypothesis(flipped, swapped, roll, residual, gain_ranges)


def _estimate_common_gain(gain_ranges: dict[str, tuple[float, float]]) -> float | None:
    """Return a gain that fits every axis, exactly 1 if possible; None if there is none."""
    if all(map(_is_unit_gain, gain_ranges.values())):
        return 1.0
    lower = max(low for low, _ in gain_ranges.values())
    upper = min(high for _, high in gain_ranges.values())
    is_shared = len(gain_ranges) > 1 and lower <= upper * _MAX_GAIN_RATIO
    return math.sqrt(lower * upper) if is_shared else None


def _is_unit_gain(gain_range: tuple[float, float]) -> bool:
    return gain_range[0] / _MAX_GAIN_RATIO <= 1 <= gain_range[1] * _MAX_GAIN_RATIO


def _suggest_fix(joint: str, hypothesis: _Hypothesis, zoom: float | None) -> str:
    fixes = []
    if joint in hypothesis.swapped:
        other = next(name for name in hypothesis.swapped if name != joint)
        fixes.append(f"it is swapped with {other}, so exchange their names or their wires")
    if joint in hypothesis.flipped:
        fixes.append("its sign is flipped, so negate its <axis>, unless the driver mirrors images")
    if zoom is None and not _is_unit_gain(gain_range := hypothesis.gain_ranges.get(joint, (1, 1))):
        fixes.append(
            f"it rotates {np.mean(gain_range):.1f} times as far as it reports, so fix its "
            "gear ratio"
        )
    return "; ".join(fixes)


def _describe_roll(roll: float, axis_count: int) -> str:
    fix = f"rotate the optical frame by {roll:.2f} rad about its z in the URDF"
    if abs(roll) < math.pi - _MAX_ROLL:
        return f"rolled {abs(math.degrees(roll)):.0f}° {_DIRECTION_NAMES[2][roll > 0]}; {fix}"
    alternative = "; if the image is upright, negate both axes instead" if axis_count == 2 else ""
    return f"upside down; {fix}{alternative}"


def _format_rotation(rotation: Array) -> str:
    """Format a rotation vector like "4.3° left and 2.5° clockwise", without minor components."""
    return " and ".join(
        f"{abs(math.degrees(component)):.1f}° {direction_names[component > 0]}"
        for component, direction_names in zip(rotation.tolist(), _DIRECTION_NAMES, strict=True)
        if abs(component) >= 0.3 * np.abs(rotation).max()
    )
