"""The demo's scenario. Each step ends on completion, and is checked against the ground truth."""

import math
from statistics import median
from typing import Protocol

from avision_ros.nodes.client import Reply
from avision_ros.tools.demo.scripted_user import ScriptedUserNode

_TAUGHT_COUNT = 4
_DRIVE_BEARING = math.radians(40)
_LIGHT_FACTOR = 0.6
# Seconds of the robot's time.
_SURVEY_TIME = 3.0
_REMOVAL_TIMEOUT = 8.0
_SACCADE_TIMEOUT = 2.0
_PURSUIT_TIME = 3.5
_READING_TIME = 1.0  # For the viewer to read an outcome.


class ScenarioListener(Protocol):
    def begin_step(self, title: str) -> None: ...

    def show_outcome(self, outcome: Reply) -> None: ...


class Scenario:
    """Teaches a few objects in clutter, drives the base, changes the table and asks for them."""

    def __init__(self, user: ScriptedUserNode, listener: ScenarioListener) -> None:
        self._user, self._truth, self._listener = user, user.truth, listener
        self._taught: list[str] = []

    def run_steps(self) -> None:
        """Run every step that the taught objects allow."""
        self._listener.begin_step("It looks over a table that it has never seen")
        self._user.wait_for(_SURVEY_TIME)
        self._teach_objects()
        if not self._taught:
            return
        self._drive_base()
        recalled = max(self._taught, key=self._measure_gaze_error)
        self._find_object(recalled, "From this new viewpoint: ")
        others = [name for name in self._taught if name != recalled]
        if others:
            self._change_table(others[0], others[1:2])
        self._follow_object()

    def _teach_objects(self) -> None:
        self._listener.begin_step("A few objects are outlined and named")
        untaught = {target.name for target in self._truth.objects}
        for _ in range(min(_TAUGHT_COUNT, len(untaught))):
            untaught.remove(name := min(untaught, key=self._measure_gaze_error))
            self._listener.show_outcome(outcome := self._user.teach_object(name))
            self._taught += [name] * outcome.success

    def _drive_base(self) -> None:
        user, start_stamp = self._user, self._user.get_time_ns()
        self._listener.begin_step("The base drives round the table")
        if not (arrival := user.drive_base(_DRIVE_BEARING)):
            self._listener.show_outcome(arrival)
        user.wait_for_scene()
        entries = {name: user.find_entry(name) for name in self._taught}
        errors = [self._truth.measure_position_error(e) or 0.0 for e in entries.values() if e]
        faults = [f"lost the {name}" for name, entry in entries.items() if entry is None]
        faults += [
            f"reported the {event['label']} as {event['kind']}"
            for event in user.scene["events"]
            if event["label"] and event["kind"] in ("moved", "removed")
            if event["stamp"] > start_stamp
        ]
        faults += self._list_wrong_labels()
        if faults:
            self._conclude_step(Reply(False, f"The map {', '.join(faults)}."))
        else:
            text = f"The map holds all {len(errors)}, each within {100 * max(errors):.1f} cm"
            self._conclude_step(Reply(True, f"{text}, and reports no move."))

    def _change_table(self, moved: str, removed: list[str]) -> None:
        user, settings = self._user, self._user.simulator_settings
        removal = "".join(f", the {name} taken away" for name in removed)
        self._listener.begin_step(f"The {moved} is moved{removal}, and the light dimmed")
        change = user.set_simulator(
            displaced=[*settings.displaced, moved],
            absent=[*settings.absent, *removed] or None,
            light=settings.light * _LIGHT_FACTOR,
        )
        if not change:
            self._conclude_step(change)
            return
        user.wait_for(_READING_TIME)
        self._find_object(moved)
        for name in removed:
            self._taught.remove(name)
            self._check_removal(name)

    def _check_removal(self, name: str) -> None:
        user = self._user
        self._listener.begin_step(f"“Is the {name} still there?”")

        def list_ids() -> list[int]:
            return [entry["id"] for entry in user.entries if entry["label"] == name]

        def is_removed() -> bool:
            events = [(event["kind"], event["label"]) for event in user.scene["events"]]
            return ("removed", name) in events and not list_ids()

        for region in list_ids()[:1]:
            user.robot.look(region=region)
        if user.wait_until(is_removed, _REMOVAL_TIMEOUT):
            self._conclude_step(Reply(True, f"No: it has seen the {name}'s position empty."))
        else:
            self._conclude_step(Reply(False, f"The {name} was not reported as removed."))

    def _find_object(self, name: str, prefix: str = "") -> None:
        self._listener.begin_step(f"{prefix}“Find the {name}”")
        self._conclude_step(self._user.find_object(name))

    def _follow_object(self) -> None:
        """Follow a compact object with room to slide."""
        user, truth = self._user, self._truth

        def rank_candidate(name: str) -> tuple[bool, bool, float]:
            target = truth.get_object(name)
            gaps = (math.dist(target.position, t.position) for t in truth.objects if t != target)
            return bool(user.find_entry(name)), not target.is_elongated, min(gaps, default=0.0)

        name = max(self._taught, key=rank_candidate)
        self._listener.begin_step(f"The {name} moves, and it follows")
        if entry := user.find_entry(name):
            user.robot.follow(entry["id"])
        user.set_simulator(moving=name, moving_speed=0.0)  # It would jump during the stall.
        user.wait_until(lambda: truth.is_fixated(name), _SACCADE_TIMEOUT)
        speed = user.simulator_settings.moving_speed * user.real_time_factor
        change = user.set_simulator(moving_speed=speed)
        self._conclude_step(self._measure_pursuit(name, speed) if change else change)
        user.robot.follow(None)

    def _measure_pursuit(self, name: str, speed: float) -> Reply:
        user, truth, positions, errors = self._user, self._truth, [], []
        end = user.seconds + _PURSUIT_TIME
        while user.seconds < end:
            positions.append(truth.get_object(name).position)
            errors.append(self._measure_gaze_error(name))
            user.wait_for(0.1)
        travel = max(math.dist(first, second) for first in positions for second in positions)
        distance = math.dist(positions[-1], truth.camera_pose[:3, 3])
        # The median error of a still eye is a quarter of the travel.
        has_followed = median(errors) * distance < min(truth.get_object(name).radius, travel / 5)
        verb, error = "Followed" if has_followed else "Lost", math.degrees(median(errors))
        text = f"{verb} the {name} over {100 * travel:.0f} cm at {100 * speed:.0f} cm/s"
        return Reply(has_followed, f"{text}; the eye was a median {error:.1f}° from its centre.")

    def _list_wrong_labels(self) -> list[str]:
        return [
            f"has a false {entry['label']}"
            for entry in self._user.entries
            if entry["label"] and self._truth.measure_position_error(entry) is None
        ]

    def _measure_gaze_error(self, name: str) -> float:
        return self._truth.measure_gaze_error(self._truth.get_object(name))

    def _conclude_step(self, outcome: Reply) -> None:
        self._listener.show_outcome(outcome)
        self._user.wait_for(_READING_TIME)
