"""`avision up`: starts a pipeline's nodes without `ros2 launch`."""

import argparse
from contextlib import suppress

from avision_ros.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_pipeline(parser)
    parser.add_argument(
        "arguments",
        nargs="*",
        metavar="name:=value",
        help="the launch file's arguments, such as source:=0, world:=table or namespace:=left",
    )
    options.add_settings(parser)


def run(args: argparse.Namespace) -> None:
    from avision_ros.threads import share_cores

    share_cores()
    from avision_ros.ros.launch_graph.runner import EXPLORE_PROCESS_NODES, run_graph

    graph = options.create_launch_graph(
        args, args.pipeline, options.parse_assignments(args.arguments, ":=")
    )
    subprocess_nodes = EXPLORE_PROCESS_NODES if args.pipeline == "explore" else ("head_sim",)
    with suppress(KeyboardInterrupt), run_graph(graph, subprocess_nodes) as nodes:
        print(
            *graph.notes, f"Running {', '.join(graph.nodes)}. Ctrl-C stops.", sep="\n", flush=True
        )
        nodes.wait()
