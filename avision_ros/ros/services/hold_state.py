"""The hold state of a head, persisted across node restarts."""

import os
from pathlib import Path

from avision_ros.errors import UserError
from avision_ros.io.files import write_text
from avision_ros.ros.middleware import ISOLATED_VARIABLE


def get_hold_path(namespace: str) -> Path:
    """Return the file that exists while the head in `namespace` and ROS_DOMAIN_ID is held."""
    ros_home = Path(os.environ.get("ROS_HOME") or "~/.ros").expanduser()
    domain_id = int(os.environ.get("ROS_DOMAIN_ID") or 0)
    return ros_home / "avision_ros" / namespace.strip("/") / f"domain_{domain_id}.hold"


class HoldState:
    """Whether a head is held.

    Parameters
    ----------
    namespace : str
        The node's namespace.
    starts_held : bool
        The node's `held` setting. False does not override a persisted hold.
    """

    def __init__(self, namespace: str, starts_held: bool) -> None:
        self._path = get_hold_path(namespace)
        # An isolated robot, as in `avision demo`, has a temporary domain ID, so it persists
        # nothing.
        self._is_persistent = ISOLATED_VARIABLE not in os.environ
        self.is_held = starts_held or (self._is_persistent and self._path.exists())

    def set_held(self, is_held: bool) -> str:
        """Apply and persist the state. Return a warning if persisting failed, or else ""."""
        self.is_held = is_held
        if not self._is_persistent:
            return ""
        try:
            if is_held:
                write_text(self._path, "Held until `avision release`.\n")
            else:
                self._path.unlink(missing_ok=True)
        except (OSError, UserError) as error:
            return f"This will not survive a restart: {error}"
        return ""
