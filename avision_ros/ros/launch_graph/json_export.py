"""The `avision_plan` executable: prints launch arguments or a launch graph as JSON."""

import json
import sys
from typing import Any

from avision_ros.errors import run_program
from avision_ros.ros.launch_graph.arguments import LaunchArguments, get_launch_arguments
from avision_ros.threads import share_cores


def get_declarations() -> list[dict[str, Any]]:
    """Return the keyword arguments of each `DeclareLaunchArgument`."""
    return [
        {
            "name": name,
            "default_value": str(field.default).lower(),
            "description": field.description,
        }
        for name, field in get_launch_arguments().items()
    ]


def get_actions(pipeline: str, values: dict[str, str]) -> dict[str, Any]:
    """Return the notes to log, and the `launch_ros` keyword arguments of each node."""
    share_cores()
    from avision_ros.ros.launch_graph.graph import build_launch_graph  # Slow to import.

    graph = build_launch_graph(pipeline, LaunchArguments.from_values(values))
    # Relative, so that a namespace pushed by an including launch file still applies.
    shared = {"namespace": graph.namespace.lstrip("/") or None, "remappings": graph.remappings}
    return {
        "notes": graph.notes,
        "nodes": [
            {"executable": name, "parameters": [parameters], **shared}
            for name, parameters in graph.nodes.items()
        ],
        "external_nodes": [
            {
                "package": tool.package,
                "executable": tool.executable,
                "arguments": tool.arguments,
                "parameters": [tool.parameters],
                **shared,
            }
            for tool in graph.external_nodes
        ],
    }


def main() -> int:
    """Print the declarations or, given a pipeline and its JSON arguments, the actions."""

    def print_json() -> None:
        request = sys.argv[1:]
        print(
            json.dumps(
                get_actions(request[0], json.loads(request[1])) if request else get_declarations()
            )
        )

    return run_program(print_json, "avision_ros")
