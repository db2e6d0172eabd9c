"""`avision doctor`: checks the installation or a running robot, and prints a fix for each fault."""

import argparse
import os
import platform
import subprocess
import sys
from collections.abc import Iterator, Sequence
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from avision_ros import __version__
from avision_ros.cli import options
from avision_ros.errors import EXTRAS, UserError, format_install_hint
from avision_ros.head.checks.finding import Finding
from avision_ros.resources import get_share_directory

if TYPE_CHECKING:
    from avision_ros.head.settings import SaccadeSettings
    from avision_ros.ros.node_settings import ImageNodeSettings

CORE_MODULES = (
    "numpy",
    "cv2",
    "numba",
    "scipy",
    "pydantic",
    "yaml",
    "av",
    "PIL",
    "rosbags",
    "matplotlib",
)
EXTRA_PURPOSES = {
    "ros": "the nodes, `avision up` and the demo",
    "sim": "the simulator and the demo",
    "networks": "the pipelines with a neural network",
    "cluster": "evolution and directories of bags on a Dask cluster",
}
OPTIONAL_ROS_MODULES = {
    "launch_ros": "`ros2 launch`; `avision up` is equivalent",
    "vision_msgs": "the `detections` topic; `results` has the same data",
    "tf2_ros": "gaze targets in frames outside the head",
}

DEFAULT_TOPICS = {
    "image_topic": "image",
    "joints_topic": "joint_states",
    "trajectory_topic": "head_controller/joint_trajectory",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "The exit code is 1 if there is a FAULT. An absent optional package is not a fault."
    )
    robot = parser.add_argument_group(
        "robot checks (any of these options replaces the installation check)"
    )
    robot.add_argument(
        "--topics", action="store_true", help="check the robot's topics, without publishing"
    )
    robot.add_argument(
        "--move",
        action="store_true",
        help=(
            "also rotate each axis slowly by up to 6.5° and back, and compare the image "
            "motion with the URDF"
        ),
    )
    robot.add_argument("--namespace", help="the namespace of the robot's topics")
    for name, default in DEFAULT_TOPICS.items():
        robot.add_argument(
            f"--{name.replace('_', '-')}", metavar="TOPIC", help=f"(default: {default})"
        )
    robot.add_argument("--urdf", help="a file or a shipped head (default: robot_description)")
    robot.add_argument(
        "--params", type=options.parse_path, metavar="FILE", help="the robot's ROS parameter file"
    )


def run(args: argparse.Namespace) -> int:
    robot_options = ("topics", "move", "namespace", "urdf", "params", *DEFAULT_TOPICS)
    if any(getattr(args, name) for name in robot_options):
        return _check_robot(args)
    return _print_findings(
        [*_check_core(), *_check_extras(), *(_check_ros() if find_spec("rclpy") else ())]
    )


def _print_findings(findings: Sequence[Finding]) -> int:
    """Print `findings`, and return 1 if any is a fault, else 0."""
    for state, subject, detail in findings:
        print(f"{state:7}{subject:15} {detail}", flush=True)
    return int(any(finding.state == "FAULT" for finding in findings))


def _check_robot(args: argparse.Namespace) -> int:
    from avision_ros.tools.doctor.robot_checks import RobotChecker
    from avision_ros.tools.doctor.robot_probe import RobotProbe

    settings = _load_robot_settings(args)
    topics = (getattr(args, name) or default for name, default in DEFAULT_TOPICS.items())
    with RobotProbe(args.namespace or "", *topics) as robot:
        checks = RobotChecker(robot, *settings)
        status = _print_findings(checks.check_topics())
        return _print_findings(checks.check_axes()) | status if args.move else status


def _load_robot_settings(args: argparse.Namespace) -> "tuple[SaccadeSettings, ImageNodeSettings]":
    """Return the `saccade` node's settings, and the `attention` node's camera settings."""
    from avision_ros.head.settings import SaccadeSettings
    from avision_ros.io.configuration import WILDCARD_NODE, Configuration, read_parameter_file
    from avision_ros.ros.node_settings import NODE_SETTINGS, ImageNodeSettings

    config, camera_values = Configuration((SaccadeSettings,)), {}
    if args.params:
        config = config.with_file(args.params, NODE_SETTINGS, args.namespace)
        sections = read_parameter_file(args.params, args.namespace)
        given = sections.get(WILDCARD_NODE, {}) | sections.get("attention", {})
        camera_values = {key: given[key] for key in given.keys() & ImageNodeSettings.model_fields}
    if args.urdf:
        config = config.with_values({"urdf": args.urdf})
    return config[SaccadeSettings], ImageNodeSettings.from_values(camera_values)


def _check_core() -> Iterator[Finding]:
    yield Finding("ok", "avision_ros", f"{__version__} on Python {platform.python_version()}")
    try:
        yield Finding("ok", "shipped files", str(get_share_directory()))
    except UserError as error:
        yield Finding("FAULT", "shipped files", str(error))
    if failure := _run_in_subprocess(f"import {', '.join(CORE_MODULES)}"):
        yield Finding(
            "FAULT", "core", f"{failure}; run `pip install .` in the avision_ros checkout"
        )
    else:
        yield Finding(
            "ok", "core", _format_versions("numpy", "numba", "scipy", "pydantic", "rosbags")
        )
    if (spec := find_spec("cv2")) and spec.origin:
        yield _check_opencv(Path(spec.origin))


def _check_opencv(module_path: Path) -> Finding:
    """Check the wheels that own the imported `cv2`; shadowed or system packages do no harm."""
    site_directory = module_path.parents[module_path.stem == "__init__"]
    wheels = {
        distribution.name.lower().replace("_", "-"): distribution.version
        for distribution in metadata.distributions(path=[str(site_directory)])
        if distribution.name.lower().startswith("opencv") and distribution.read_text("RECORD")
    }
    builds = ", ".join(f"{name} {version}" for name, version in sorted(wheels.items()))
    if len(wheels) > 1 or any("headless" not in name for name in wheels):
        fix = "their Qt breaks rviz and they overwrite each other; keep one headless build"
        return Finding("FAULT", "OpenCV", f"{builds}: {fix}")
    return Finding("ok", "OpenCV", builds or f"the system's, in {site_directory}")


def _check_extras() -> Iterator[Finding]:
    for extra, modules in EXTRAS.items():
        if missing := [module for module in modules if not find_spec(module)]:
            detail = f"no {missing[0]}, for {EXTRA_PURPOSES[extra]}; {format_install_hint(extra)}"
            yield Finding("absent", extra, detail)
        else:
            yield Finding("ok", extra, f"for {EXTRA_PURPOSES[extra]}")


def _check_ros() -> Iterator[Finding]:
    distribution = os.environ.get("ROS_DISTRO")
    prefixes = map(Path, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep))
    has_system_ros = any(
        (p / "share" / "rclpy").exists() for p in prefixes if p != Path(sys.prefix)
    )
    if has_system_ros and "ros-rclpy" in _list_distributions():
        fix = "use a venv without the `ros` extra, or a shell in which ROS is not sourced"
        yield Finding("FAULT", "rclpy", f"the ROS wheels shadow ROS {distribution}; {fix}")
    elif failure := _run_in_subprocess(
        "from avision_ros.ros import context, middleware\n"
        "middleware.isolate_ros_domain(); context.Connection().close()"
    ):
        yield Finding("FAULT", "rclpy", f"no node starts ({failure}); {format_install_hint('ros')}")
    else:
        yield Finding(
            "ok", "rclpy", f"a node starts ({distribution or _format_versions('ros-rclpy')})"
        )
        from avision_ros.tools.doctor.middleware import check_middleware

        yield from check_middleware()
    for module, purpose in OPTIONAL_ROS_MODULES.items():
        if find_spec(module):
            yield Finding("ok", module, "installed")
        else:
            yield Finding("absent", module, f"comes with a ROS 2 install; needed for {purpose}")


def _run_in_subprocess(source_code: str) -> str | None:
    """Run `source_code` in a subprocess, since a broken library may crash; return any error."""
    process = subprocess.run([sys.executable, "-c", source_code], capture_output=True, text=True)
    last_line = process.stderr.strip().rpartition("\n")[2]
    return (last_line or f"exit code {process.returncode}") if process.returncode else None


def _list_distributions() -> set[str]:
    return {
        distribution.name.lower().replace("_", "-") for distribution in metadata.distributions()
    }


def _format_versions(*names: str) -> str:
    return ", ".join(f"{name} {metadata.version(name)}" for name in names)
