"""`avision capture`: adds images to a class directory, for `avision train`."""

import argparse
import math
import re
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from avision_ros.cli import inputs, options
from avision_ros.errors import UserError

if TYPE_CHECKING:
    from avision_ros.io.sources import Source

_DEFAULT_LIVE_COUNT, _DEFAULT_LIVE_INTERVAL = (
    30,
    0.2,
)  # Six seconds in all, to rotate the object.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input",
        metavar="INPUT",
        help="a camera (0, /dev/video0), live topic (/camera/image_raw), stream, video or bag",
    )
    parser.add_argument("label", metavar="LABEL", help="the label of the object in view")
    parser.add_argument(
        "--out",
        type=options.parse_path,
        required=True,
        metavar="DIR",
        help="images are added to DIR/LABEL",
    )
    parser.add_argument(
        "--count",
        type=int,
        metavar="N",
        help=f"stop after N images (default: {_DEFAULT_LIVE_COUNT} if live and no --end, else all)",
    )
    parser.add_argument(
        "--interval",
        type=float,
        metavar="S",
        help=f"minimum seconds between images (default: {_DEFAULT_LIVE_INTERVAL} if live, else 0)",
    )
    inputs.add_selection(parser)
    options.add_settings(parser)
    parser.set_defaults(pipeline=None)


def run(args: argparse.Namespace) -> None:
    from avision_ros.io.datasets import add_class_images, encode_directory_name
    from avision_ros.visualization.progress import show_progress

    if args.count is not None and args.count < 1:
        raise UserError("--count must be 1 or more.")
    directory = args.out / encode_directory_name(args.label)
    selection = replace(inputs.parse_selection(args), interval=args.interval or 0.0)
    added_count = 0
    with _open_input(args) as source:
        max_count = args.count or (
            _DEFAULT_LIVE_COUNT if source.is_live and math.isinf(args.end) else None
        )
        if source.is_live and args.interval is None:
            selection = replace(selection, interval=_DEFAULT_LIVE_INTERVAL)
        frames = islice(source.read_frames(selection), max_count)
        try:
            for _ in show_progress(
                add_class_images(directory, (f.image for f in frames)), "capture", max_count
            ):
                added_count += 1
        except KeyboardInterrupt:
            if not source.is_live:
                raise
        finally:
            if added_count:
                noun = "images" if added_count > 1 else "image"
                print(f"Added {added_count} {noun} of '{args.label}' to {directory}.")


def _open_input(args: argparse.Namespace) -> "Source":
    from avision_ros.io.live import IteratorSource
    from avision_ros.io.sources import CaptureSettings, open_source

    config = options.load_configuration(args, CaptureSettings)
    if not _is_topic_name(args.input):
        return open_source(args.input, args.topic, config[CaptureSettings])
    from avision_ros.ros.topics.frame_reader import read_topic_frames

    topic = (args.topic or "image") if args.input == "topic" else args.input
    return IteratorSource(topic, read_topic_frames(topic))


def _is_topic_name(text: str) -> bool:
    """Return whether `text` is `topic`, or an absolute name outside every local directory."""
    if not re.fullmatch(r"topic|(/\w+)+", text) or Path(text).exists():
        return False
    return text == "topic" or not Path(*Path(text).parts[:2]).exists()
