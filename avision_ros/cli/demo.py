"""`avision demo`: a simulated robot is taught objects on a cluttered table, and finds them."""

import argparse
import math
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from avision_ros.cli import options
from avision_ros.errors import UserError

if TYPE_CHECKING:
    from avision_ros.ros.launch_graph.graph import LaunchGraph

_STORE_FILE_NAME = "demo-objects.db"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seconds",
        type=float,
        metavar="N",
        help=(
            "total duration in seconds: a shorter one ends the scenario early, and a longer "
            "one keeps the robot running for the dashboard (default: until the scenario "
            "ends, about a minute)"
        ),
    )
    options.add_output(parser, required=False)
    options.add_settings(parser)
    parser.set_defaults(out=Path("out", time.strftime("demo-%Y%m%d-%H%M%S")))


def run(args: argparse.Namespace) -> None:
    from avision_ros.threads import share_cores

    share_cores()
    from avision_ros.ros.launch_graph.runner import EXPLORE_PROCESS_NODES, run_graph
    from avision_ros.ros.middleware import isolate_ros_domain
    from avision_ros.tools.demo.recorder import DemoRecorderNode
    from avision_ros.tools.demo.scenario import Scenario
    from avision_ros.tools.demo.scripted_user import START_TIMEOUT, ScriptedUserNode

    if args.seconds is not None and not 0 < args.seconds <= 86400:
        raise UserError("--seconds must be above 0 and at most 86400.")
    store = (args.out / _STORE_FILE_NAME).absolute()
    graph = _create_demo_graph(args, store)
    if any(
        values.get("model", str(store)) != str(store) for values in graph.config.values.values()
    ):
        raise UserError("The demo creates its own store in the output directory; omit `model`.")
    directory = options.prepare_output_directory(args, "results.jsonl", "annotated.mp4")
    _prepare_networks(graph)
    store.unlink(missing_ok=True)  # The scenario starts with an empty store.
    isolate_ros_domain()
    print(f"Starting {', '.join(graph.nodes)}.", flush=True)
    with run_graph(graph, EXPLORE_PROCESS_NODES) as nodes:
        nodes.add_node(scripted_user := ScriptedUserNode(graph))
        nodes.add_node(recorder := DemoRecorderNode(scripted_user, directory))
        graph.config.save(directory / "settings.yaml")
        is_complete, end_time = False, 0.0
        try:
            nodes.wait_until(
                lambda: scripted_user.is_ready and recorder.is_ready, START_TIMEOUT, "a frame"
            )
            print(f"Watch it live at {scripted_user.dashboard}", flush=True)
            end_time = time.monotonic() + (args.seconds or 0)
            scenario = Scenario(scripted_user, recorder)
            is_complete = scripted_user.run_script(
                scenario.run_steps, nodes, args.seconds or math.inf
            )
        except KeyboardInterrupt:
            pass  # Ctrl-C ends the scenario early, with exit code 0.
        finally:
            recorder.close()
            report = recorder.create_report(is_complete).save()
            print(recorder.format_summary(is_complete))
            if (video := directory / "annotated.mp4").exists():
                print(f"Video:  {video}")
            print(f"Report: {report}", flush=True)
        if is_complete and (remaining_seconds := end_time - time.monotonic()) > 0:
            print(
                f"The robot keeps running for {remaining_seconds:.0f} s at "
                f"{scripted_user.dashboard}; Ctrl-C stops.",
                flush=True,
            )
            with suppress(KeyboardInterrupt):
                nodes.wait(remaining_seconds)


def _create_demo_graph(args: argparse.Namespace, store: Path) -> "LaunchGraph":
    """Return explore's launch graph, with the demo's defaults for the simulator settings not
    given.
    """
    from avision_ros.tools.demo.scripted_user import SIMULATOR_DEFAULTS

    arguments = {"tf": "false", "model": str(store)}
    config = options.create_launch_graph(args, "explore", arguments).config
    args.set = args.set + [
        f"head_sim.{key}={value}"
        for key, value in SIMULATOR_DEFAULTS.items()
        if not config.is_given("head_sim", key)
    ]
    return options.create_launch_graph(args, "explore", arguments)


def _prepare_networks(graph: "LaunchGraph") -> None:
    """Download and export the networks before any node starts, so that a failure leaves no
    process.
    """
    from avision_ros.detection import Detector
    from avision_ros.recognition import FeatureSettings
    from avision_ros.recognition.networks import Network

    if "recogniser" not in graph.nodes:
        print("Loading the detector's networks, which the first run downloads.", flush=True)
        Detector()
        return
    network = Network(graph.config[FeatureSettings])
    if network.is_torch_model and not network.is_available_offline:
        print("Downloading and exporting the encoder, which only the first run does.", flush=True)
        network.load_graph()
