"""Runs a launch graph without `ros2 launch`, on threads and in child processes."""

import subprocess
import sys
import tempfile
import threading
from collections.abc import Container, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

import rclpy

from avision_ros.errors import UserError
from avision_ros.io.configuration import format_parameter_file
from avision_ros.ros.context import start_ros
from avision_ros.ros.executors import ExecutorGroup, open_ros_session
from avision_ros.ros.launch_graph.graph import LaunchGraph
from avision_ros.ros.launch_graph.node_classes import load_node_class
from avision_ros.ros.monitored_node import MonitoredNode
from avision_ros.ros.node_settings import ImageInputSettings

Process = subprocess.Popen[bytes]

# These nodes are too CPU-intensive to share a GIL or a thread limit with the others.
EXPLORE_PROCESS_NODES = ("head_sim", "attention", "scene_memory", "recogniser")

_SHUTDOWN_TIMEOUT = 30.0  # Seconds; allows the store to be saved and a bag to be closed.


@contextmanager
def run_graph(
    graph: LaunchGraph, process_nodes: Container[str] = ("head_sim",)
) -> Iterator[ExecutorGroup]:
    """Run the nodes of `graph` for the duration of a `with` block.

    Parameters
    ----------
    graph : LaunchGraph
    process_nodes : container of str
        The nodes that get a process each; the others get a thread. The default is `head_sim`,
        because PyBullet holds the GIL while it renders.

    Yields
    ------
    ExecutorGroup
        Its `wait` raises if a node fails or a process exits.
    """
    with open_ros_session() as executors, ExitStack() as stack:
        parameter_path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "parameters.yaml")
        sections = graph.nodes | {
            external_node.node_name: external_node.parameters
            for external_node in graph.external_nodes
        }
        parameter_path.write_text(format_parameter_file(sections), encoding="utf-8")
        arguments = ["--ros-args", "--params-file", str(parameter_path)]
        for name, target in [("__ns", graph.namespace), *graph.remappings]:
            arguments += ["-r", f"{name}:={target}"]
        for external_node in graph.external_nodes:
            stack.enter_context(
                _start_process(
                    [str(external_node.find_executable()), *external_node.arguments, *arguments]
                )
            )
        # The camera starts last, since processing its frames would delay the other nodes' start.
        for name in sorted(graph.nodes, key="camera".__eq__):
            if name in process_nodes:
                child = stack.enter_context(start_node_process(name, arguments))
                threading.Thread(
                    target=_monitor_process, args=(name, child, executors), daemon=True
                ).start()
            else:
                has_camera = "camera" in graph.nodes and "camera" not in process_nodes
                executors.add_node(_create_node(name, arguments, has_camera))
        yield executors


def _create_node(name: str, arguments: list[str], has_camera: bool) -> MonitoredNode:
    """Create a node, in its own ROS context if it reads images from another process.

    Such images arrive in fragments, which two readers in one context must not share; see
    `QosMatchedSubscription`. Images from the same process are not fragmented.
    """
    node_class, context = load_node_class(name), None
    classes = node_class.get_settings_classes()
    if any(issubclass(cls, ImageInputSettings) for cls in classes) and not has_camera:
        start_ros([], context := rclpy.Context())
    return node_class(cli_args=arguments, context=context)


def start_node_process(name: str, arguments: list[str]) -> AbstractContextManager[Process]:
    """Start the node `name` in a process that exits with the block or with this process."""
    return _start_process(
        [sys.executable, "-m", "avision_ros.ros.launch_graph.executable", name, *arguments]
    )


@contextmanager
def _start_process(command: list[str]) -> Iterator[Process]:
    # A new session keeps Ctrl-C from the child, so that the parent controls the shutdown order.
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as child:
        try:
            yield child
        finally:
            child.terminate()
            with suppress(subprocess.TimeoutExpired):
                child.wait(_SHUTDOWN_TIMEOUT)
            child.kill()


def _monitor_process(name: str, child: Process, executors: ExecutorGroup) -> None:
    exit_code = child.wait()
    cause = (
        f"was killed by signal {-exit_code}"
        if exit_code < 0
        else f"stopped, with exit code {exit_code}"
    )
    executors.report_failure(UserError(f"{name} {cause}."))
