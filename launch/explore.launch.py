"""Object mapping, teaching and search. `--show-args` lists the arguments."""

from launch import LaunchDescription

from avision_ros.ros.launch_graph.launch_description import create_launch_description


def generate_launch_description() -> LaunchDescription:
    return create_launch_description("explore")
