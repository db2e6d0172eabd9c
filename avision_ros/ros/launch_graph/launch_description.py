"""Converts a pipeline's launch graph to a `LaunchDescription`, for the launch files.

`ros2 launch` runs on the system Python, which cannot import from the nodes' virtual environment.
This module therefore imports only ROS and the standard library, and gets the graph from the
`avision_plan` executable.
"""

import json
import subprocess
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_prefix
from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction, Shutdown
from launch.events.process import ProcessExited
from launch_ros.actions import Node

from avision_ros.errors import UserError
from avision_ros.ros.middleware import use_large_image_profile

PACKAGE = "avision_ros"
# Respawning is safe: the object store is on disk, and a real head starts held.
_RESPAWN_OPTIONS: dict[str, Any] = {"respawn": True, "respawn_delay": 1.0, "respawn_max_retries": 5}


def create_launch_description(pipeline: str) -> LaunchDescription:
    """Return a description that declares the launch arguments and starts `pipeline`."""
    declarations = [DeclareLaunchArgument(**keywords) for keywords in _query_launch_graph()]
    names = [declaration.name for declaration in declarations]
    start = OpaqueFunction(function=_create_actions, args=[pipeline, names])
    return LaunchDescription([*declarations, start])


def _query_launch_graph(*request: str) -> Any:
    program = Path(get_package_prefix(PACKAGE), "lib", PACKAGE, "avision_plan")
    result = subprocess.run([program, *request], capture_output=True, text=True)
    if result.returncode:
        raise UserError(result.stderr.strip())
    return json.loads(result.stdout.splitlines()[-1])  # A library may print earlier lines.


def _create_node(remappings: list[list[str]], **keywords: Any) -> Node:
    return Node(remappings=[tuple(rule) for rule in remappings], **keywords)


def _shut_down_on_usage_error(event: ProcessExited, _context: LaunchContext) -> list[Action]:
    """Shut down on exit code 2, since a node with invalid arguments would fail again."""
    is_usage_error = event.returncode == 2
    return [Shutdown(reason=f"{event.process_name}: usage error")] if is_usage_error else []


def _create_actions(context: LaunchContext, pipeline: str, names: list[str]) -> list[Action]:
    values = {name: context.launch_configurations[name] for name in names}
    graph = _query_launch_graph(pipeline, json.dumps(values))
    use_large_image_profile()
    node_options: dict[str, Any] = {
        "package": PACKAGE,
        "output": "screen",
        "on_exit": _shut_down_on_usage_error,
    }
    return [
        *(LogInfo(msg=note) for note in graph["notes"]),
        *(
            _create_node(**keywords, **node_options, **_RESPAWN_OPTIONS)
            for keywords in graph["nodes"]
        ),
        *(_create_node(**keywords) for keywords in graph["external_nodes"]),
    ]
