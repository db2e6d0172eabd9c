"""The options that select the frames of an input."""

import argparse
import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from avision_ros.io.frames import Selection


def add_selection(parser: argparse.ArgumentParser) -> None:
    """Add --topic, --start, --end and --every."""
    group = parser.add_argument_group("frame selection")
    group.add_argument("--topic", help="the image topic, where a bag has several")
    group.add_argument(
        "--start",
        type=float,
        default=0.0,
        metavar="S",
        help="start time, in seconds after the first frame",
    )
    group.add_argument(
        "--end",
        type=float,
        default=math.inf,
        metavar="S",
        help="end time, on the same scale (default: the last frame)",
    )
    group.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth frame")


def parse_selection(args: argparse.Namespace) -> "Selection":
    """Return the `Selection` of --start, --end and --every."""
    from avision_ros.io.frames import Selection

    return Selection(args.start, args.end, args.every)
