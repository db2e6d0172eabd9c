"""Names the things on a table, and says how to grasp them. `--show-args` lists the arguments."""

from launch import LaunchDescription

from avision_ros.nodes.launching import launch_description


def generate_launch_description() -> LaunchDescription:
    return launch_description("tabletop")
