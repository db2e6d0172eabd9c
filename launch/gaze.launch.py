"""An evolved gaze that tells what it is looking at. `--show-args` lists the arguments."""

from launch import LaunchDescription

from avision_ros.nodes.launching import launch_description


def generate_launch_description() -> LaunchDescription:
    return launch_description("gaze")
