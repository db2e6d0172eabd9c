"""Environment variables that configure the DDS middleware; set them before ROS starts."""

import os
from importlib import metadata
from pathlib import Path

from avision_ros.resources import get_share_directory

PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
ISOLATED_VARIABLE = "AVISION_ISOLATED"  # Set for a temporary simulated robot.
_TRANSPORT_VARIABLES = ("FASTDDS_BUILTIN_TRANSPORTS", "ROS2_EASY_MODE")
_PROFILE_FILE_NAMES = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")
_PEER_VARIABLES = ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "CYCLONEDDS_URI")


def find_user_transport_setting() -> str | None:
    """Return the variable, or the file in the working directory, that configures Fast DDS."""
    variables = filter(os.environ.get, (*PROFILE_VARIABLES, *_TRANSPORT_VARIABLES))
    files = (name for name in _PROFILE_FILE_NAMES if Path(name).exists())
    return next(variables, None) or next(files, None)


def get_profile_variable() -> str:
    """Return the variable that names a profile: Kilted (rclpy 9) deprecates Jazzy's."""
    return PROFILE_VARIABLES[int(metadata.version("rclpy").split(".")[0]) >= 9]


def use_large_image_profile() -> None:
    """Select the profile with a 32 MB shared-memory segment, unless the user configured DDS."""
    if find_user_transport_setting() is None:
        os.environ[get_profile_variable()] = str(get_share_directory() / "config" / "fastdds.xml")


def isolate_ros_domain() -> None:
    """Confine this process and its children to localhost and to a new ROS_DOMAIN_ID."""
    for name in (*_PEER_VARIABLES, *PROFILE_VARIABLES, *_TRANSPORT_VARIABLES):
        os.environ.pop(name, None)  # Each can list remote hosts.
    current_domain = os.environ.get("ROS_DOMAIN_ID")
    domains = [str(domain) for domain in range(50, 101) if str(domain) != current_domain]
    os.environ["ROS_DOMAIN_ID"] = domains[os.getpid() % len(domains)]
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    os.environ[ISOLATED_VARIABLE] = "1"
