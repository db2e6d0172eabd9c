"""The entry point of `avision`: argument parsing, and dispatch to a command by its name."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn, Protocol, cast

from avision_ros import __version__
from avision_ros.cli.client_commands import CLIENT_COMMANDS
from avision_ros.errors import UserError, run_program

COMMANDS = {
    "demo": "teach objects to a simulated robot, and have it find them in clutter",
    "run": "run a pipeline on an image, directory, video, camera or bag, without ROS",
    "up": "start a pipeline's nodes without `ros2 launch`",
    "hold": "stop a running head and keep it stationary",
    "release": "allow a held head to move",
    "pause": "suspend a running explore pipeline's processing, to free the CPU",
    "resume": "resume a paused explore pipeline",
    "scene": "list the objects in a running robot's map, with their positions",
    "find": "search for a taught object, and fixate it",
    "look": "fixate a pixel, or an object in the map",
    "follow": "keep the gaze on an object in the map",
    "cloud": "get the point cloud of an object in the map",
    "cancel": "cancel every running or queued request",
    "select": "segment one object, and pin it as the target of `teach`",
    "deselect": "unpin a selected object",
    "teach": "add views of an object to a running pipeline's store, under a label",
    "ask": "print the label of the object in focus",
    "correct": "give the correct label of a mislabelled object",
    "reject": "mark an object's current label as wrong",
    "list": "list the labels of the taught objects",
    "rename": "change a taught object's label",
    "forget": "remove a taught object",
    "views": "list the stored views of a taught object",
    "remove-view": "remove one stored view",
    "history": "list the changes that `undo` can revert",
    "undo": "revert the last change to the store",
    "purge": "permanently delete removed views and the history",
    "grasp": "search for an object, and publish its grasp pose",
    "train": "train a model on class directories or labelled boxes",
    "evaluate": "score a pipeline on class directories, or on frames with labelled boxes",
    "capture": "add images from a camera, topic, video or bag to a class directory",
    "reproduce": "rerun a paper's experiments",
    "bench": "measure speed and memory against the baselines",
    "tessellate": "generate the node positions of a new retina",
    "features": "write the tabletop features of labelled objects as CSV",
    "tune": "fit the tabletop segmenter's settings to ground-truth masks",
    "doctor": "check the installation or a running robot, and print a fix for each fault",
}


class Command(Protocol):
    """A subcommand: an entry of `CLIENT_COMMANDS`, or the module of that name in this package."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        """Declare the arguments, without importing a slow library."""

    def run(self, args: argparse.Namespace) -> int | None:
        """Execute the command, and return its exit code; None means 0."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; see '{self.prog} --help'.")


def main(argv: Sequence[str] | None = None) -> int:
    """Run `avision` with `argv` (default: the process's arguments), and return the exit code."""

    def run_command() -> int | None:
        args = parse_arguments(sys.argv[1:] if argv is None else argv)
        return args.run(args)

    return run_program(run_command, "avision")


def load_command(name: str) -> Command:
    """Return the implementation of `name`, one of `COMMANDS`."""
    return CLIENT_COMMANDS.get(name) or cast("Command", import_module(f"avision_ros.cli.{name}"))


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    """Parse `argv`. The result's `run(args)` executes the command."""
    parser = _Parser(prog="avision", description="Active vision for ROS 2 on a CPU.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if name in argv[:1]:  # Importing the other commands would only slow start-up.
            command = load_command(name)
            command.add_arguments(subparser)
            subparser.set_defaults(run=command.run)
            if name == "up":  # Its launch arguments may both precede and follow an option.
                return subparser.parse_intermixed_args(argv[1:])
    return parser.parse_args(argv)
