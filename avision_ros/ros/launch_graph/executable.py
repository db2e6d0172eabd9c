"""The entry point of every node executable.

Imports are deferred until the signal handlers are installed, so Ctrl-C prints no traceback.
"""

import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

from avision_ros.ros.launch_graph.node_classes import load_node_class


def main(name: str = "") -> int:
    """Run the node `name`, by default the executable's file name, and return the exit code."""
    name = name or Path(sys.argv[0]).stem
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: os._exit(0))  # No resource is open yet.
    from avision_ros.errors import run_program

    def spin_node() -> None:
        with suppress(KeyboardInterrupt):
            from avision_ros.threads import share_cores

            share_cores()
            from avision_ros.ros.executors import open_ros_session

            node_class = load_node_class(name)
            with open_ros_session(sys.argv) as executors:
                executors.add_node(node_class())
                executors.wait()
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            # A late signal would interrupt interpreter shutdown.
            signal.signal(signal_number, signal.SIG_IGN)

    return run_program(spin_node, name)


def _exit_with_parent() -> None:
    os.read(0, 1)  # Blocks until the parent's end of the pipe closes.
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    sys.exit(main(sys.argv[1]))
