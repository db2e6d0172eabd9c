"""`make soak`: runs explore on a changing scene, and checks that memory and latency stay flat."""

import argparse
import asyncio
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from random import Random

from avision_ros.dashboard.websocket_client import receive_channels
from avision_ros.errors import UserError, run_program
from avision_ros.experiments.drift import format_verdict, report_drift
from avision_ros.nodes.client import Reply
from avision_ros.ros.executors import ExecutorGroup
from avision_ros.ros.launch_graph.graph import LaunchArguments, build_launch_graph
from avision_ros.ros.launch_graph.runner import run_graph
from avision_ros.ros.middleware import isolate_ros_domain
from avision_ros.tools.demo.process_metrics import ProcessMetricsNode
from avision_ros.tools.demo.scripted_user import SIMULATOR_DEFAULTS, START_TIMEOUT, ScriptedUserNode
from avision_ros.visualization.report import Report

_LIGHTS = (1.0, 0.5, 0.75)
_BEARINGS = (-0.4, 0.4)  # Radians round the table, of the base.
_IDLE_TIME = 5.0  # Seconds without a request.
_PAGE_LOAD_PERIOD = 10.0  # Seconds.


class Workload:
    """Rounds of user operations. `outcome_counts` holds each operation's successes and failures."""

    def __init__(self, user: ScriptedUserNode) -> None:
        self.outcome_counts: dict[str, Counter[bool]] = defaultdict(Counter)
        self._user, self._random = user, Random(0)

    def run_rounds(self) -> None:
        names = [target.name for target in self._user.truth.objects]
        for round_number in count(1):
            self._run_round(round_number, names)
            named_count = sum(self._user.find_entry(name) is not None for name in names)
            print(f"Round {round_number}: {named_count} objects named correctly.", flush=True)

    def _run_round(self, round_number: int, names: list[str]) -> None:
        user, robot = self._user, self._user.robot
        moving_name, forgotten, *absent = self._random.sample(names, 4)
        user.wait_for(_IDLE_TIME)
        for name in sorted({target.name for target in user.truth.objects} - {*robot.labels()}):
            self._record_outcome("teach", user.teach_object(name))
        self._record_outcome("move an object", user.set_simulator(moving=moving_name))
        user.wait_for(_IDLE_TIME)
        table = {
            "layout": round_number,
            "light": _LIGHTS[round_number % len(_LIGHTS)],
            "absent": absent,
        }
        self._record_outcome(
            "rearrange, relight and remove", user.set_simulator(moving="", **table)
        )
        self._record_outcome(
            "drive the base", user.drive_base(_BEARINGS[round_number % len(_BEARINGS)])
        )
        known = sorted({*robot.labels()} - {*absent})
        for name in self._random.sample(known, min(2, len(known))):
            self._record_outcome("find", user.find_object(name))
        if forgotten in known:
            self._record_outcome("forget", robot.forget(forgotten))

    def _record_outcome(self, operation: str, outcome: Reply) -> None:
        self.outcome_counts[operation][outcome.success] += 1
        if not outcome:
            print(f"MISS: {outcome.message}", flush=True)


@contextmanager
def _poll_dashboard(address: str, nodes: ExecutorGroup) -> Iterator[Counter[str]]:
    """Reload the dashboard while the block runs, and yield its message counts by channel."""
    received, stopping = Counter[str](), threading.Event()

    async def load_pages() -> None:
        try:
            while not stopping.is_set():
                received.update(await receive_channels(address, _PAGE_LOAD_PERIOD))
        except Exception as error:
            nodes.report_failure(UserError(f"Loading the dashboard at {address} failed: {error}"))

    with ThreadPoolExecutor(1, "websocket_client") as executor:
        executor.submit(asyncio.run, load_pages())
        try:
            yield received
        finally:
            stopping.set()


def run_soak_test(minutes: float, output_directory: Path) -> int:
    """Run for `minutes`, and write a report to `output_directory`.

    Returns
    -------
    int
        0 if the run completed with no drift and every operation succeeded at least once, else 1.
    """
    if not 0 < minutes <= 10_000:
        raise UserError("--minutes must be above 0 and at most 10000.")
    if output_directory.exists() and any(output_directory.iterdir()):
        raise UserError(f"{output_directory} is not empty; give --out a new directory.")
    output_directory.mkdir(parents=True, exist_ok=True)
    isolate_ros_domain()
    with tempfile.TemporaryDirectory() as scratch:
        arguments = LaunchArguments.from_values({"tf": False, "model": f"{scratch}/db"})
        values = {f"head_sim.{key}": value for key, value in SIMULATOR_DEFAULTS.items()}
        launch_plan = build_launch_graph("explore", arguments, values)
        with run_graph(launch_plan, process_nodes=launch_plan.nodes) as nodes:
            nodes.add_node(user := ScriptedUserNode(launch_plan))
            nodes.wait_until(lambda: user.is_ready, START_TIMEOUT, "the first result")
            print(
                f"Running for {minutes:g} minutes; the dashboard is at {user.dashboard}", flush=True
            )
            nodes.add_node(metrics := ProcessMetricsNode(launch_plan.nodes, user))
            workload, problems = Workload(user), []
            with _poll_dashboard(user.dashboard, nodes) as received:
                try:
                    user.run_script(workload.run_rounds, nodes, 60 * minutes)
                # The samples so far may show the cause.
                except (UserError, KeyboardInterrupt) as error:
                    problems.append(f"The run ended early: {str(error) or 'it was interrupted.'}")
                seconds = metrics.seconds
    problems += [
        f"Never succeeded: {name}." for name, n in workload.outcome_counts.items() if not n[True]
    ]
    problems += [f"{name} logged an unexpected error." for name in sorted(metrics.failed_nodes)]
    report = Report(f"Soak test of explore, {seconds / 60:.1f} minutes", output_directory)
    for problem in problems:
        report.add_text(problem)
    faults = report_drift(report, metrics.readings, seconds)
    rows = [
        {"operation": name, "succeeded": n[True], "failed": n[False]}
        for name, n in workload.outcome_counts.items()
    ]
    report.add_table("operations", rows, "The requests, checked against the ground truth.")
    report.add_table("dashboard", [dict(received)], "The dashboard's messages on each channel.")
    print(*problems, format_verdict(faults), f"Report: {report.save()}", sep="\n")
    return int(bool(problems or faults))


def main() -> int:
    parser = argparse.ArgumentParser("python -m avision_ros.tools.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=30.0, help="duration (default: 30)")
    default_directory = Path("out", time.strftime("soak-%Y%m%d-%H%M%S"))
    parser.add_argument(
        "--out", type=Path, default=default_directory, metavar="DIR", help="report directory"
    )
    args = parser.parse_args()
    return run_program(lambda: run_soak_test(args.minutes, args.out.expanduser()), "soak")


if __name__ == "__main__":
    sys.exit(main())
