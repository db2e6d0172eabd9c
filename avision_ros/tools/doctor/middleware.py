"""Checks that the ROS middleware can discover nodes and carry large images."""

import os
import shutil
import sys
from collections.abc import Iterator

import psutil
from rclpy.utilities import get_rmw_implementation_identifier

from avision_ros.head.checks.finding import Finding
from avision_ros.ros.middleware import (
    PROFILE_VARIABLES,
    find_user_transport_setting,
    get_profile_variable,
)

_ZENOH_CONFIG_VARIABLES = ("ZENOH_SESSION_CONFIG_URI", "ZENOH_CONFIG_OVERRIDE")


def check_middleware() -> Iterator[Finding]:
    """Yield the findings for the RMW implementation that rclpy loads."""
    implementation = get_rmw_implementation_identifier()
    yield Finding("ok", "middleware", implementation)
    domain_id = os.environ.get("ROS_DOMAIN_ID", "0")
    if "zenoh" in implementation:
        yield Finding("ok", "discovery", f"domain {domain_id}; Zenoh ignores the discovery range")
        yield _check_zenoh_router()
    else:
        discovery_range = os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE", "SUBNET")
        yield Finding("ok", "discovery", f"domain {domain_id}, range {discovery_range}")
    if "fastrtps" in implementation or "fastdds" in implementation:
        yield from _check_fast_dds()
    else:
        detail = f"ours is for Fast DDS and has no effect on {implementation}; see docs/ros.md"
        yield Finding("absent", "DDS profile", detail)


def _check_zenoh_router() -> Finding:
    names = {process.info["name"] for process in psutil.process_iter(["name"])}
    if names & {"rmw_zenohd", "zenohd"}:
        return Finding("ok", "Zenoh router", "running on this computer")
    if variable := next(filter(os.environ.get, _ZENOH_CONFIG_VARIABLES), None):
        return Finding("absent", "Zenoh router", f"no local process; {variable} may name another")
    fix = "nodes discover each other through it, so run `ros2 run rmw_zenoh_cpp rmw_zenohd`"
    return Finding("FAULT", "Zenoh router", f"no rmw_zenohd process; {fix}")


def _check_fast_dds() -> Iterator[Finding]:
    setting, old_variable = find_user_transport_setting(), PROFILE_VARIABLES[0]
    if setting is None:
        yield Finding("ok", "DDS profile", "avision_ros default, sized for full images")
    elif setting == PROFILE_VARIABLES[1] and get_profile_variable() == old_variable:
        yield Finding("FAULT", "DDS profile", f"Jazzy ignores {setting}; set {old_variable}")
    else:
        value = f"={os.environ[setting]}" if setting in os.environ else ""
        yield Finding("ok", "DDS profile", f"yours, from {setting}{value}")
    if sys.platform == "linux" and (free_bytes := shutil.disk_usage("/dev/shm").free) < 256e6:
        fix = "each node needs 34 MB; give Docker --shm-size=512m"
        detail = f"{free_bytes / 1e6:.0f} MB is free in /dev/shm; {fix}"
        yield Finding("FAULT", "shared memory", detail)
