"""Validates namespaces and topic names, for which rclpy gives only a traceback."""

import re

from avision_ros.errors import UserError

# The name that the ROS graph reports for a node whose endpoints were discovered before it was.
UNKNOWN_NODE_NAME = "_NODE_NAME_UNKNOWN_"


def validate_name(name: str) -> str:
    """Return `name`, which may be empty, without a trailing slash; raise UserError if invalid."""
    stripped_name = name.removesuffix("/")
    if not re.fullmatch(r"(/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*)?", stripped_name, re.ASCII):
        raise UserError(f"'{name}' is not a ROS name; use letters, digits, '_' and '/'.")
    return stripped_name
