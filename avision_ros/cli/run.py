"""`avision run`: runs a pipeline on every frame of an input, without ROS."""

import argparse
import atexit
import gc
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from avision_ros.cli import inputs, offline, options
from avision_ros.errors import UserError

if TYPE_CHECKING:
    from avision_ros.io.configuration import Configuration
    from avision_ros.pipelines.batch import BagBatch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = offline.PARALLEL_HELP
    options.add_pipeline(parser)
    parser.add_argument(
        "input",
        metavar="INPUT",
        help=(
            "an image, directory, video, bag, directory of bags, camera (0, /dev/video0) or "
            "stream URL"
        ),
    )
    parser.add_argument(
        "--model", type=options.parse_path, metavar="PATH", help="from 'avision train'"
    )
    options.add_output(parser)
    parser.add_argument(
        "--bag", action="store_true", help="also write the results as an MCAP bag, in DIR"
    )
    parser.add_argument(
        "--export",
        action="append",
        choices=("coco", "yolo"),
        default=[],
        help="also write the frames and their labelled detections to DIR/dataset; may be repeated",
    )
    inputs.add_selection(parser)
    options.add_settings(parser)


def run(args: argparse.Namespace) -> None:
    from avision_ros.threads import share_cores

    share_cores()
    # The interpreter's final collections traverse every object of Numba and SciPy, for 0.2 s.
    atexit.register(gc.freeze)
    from avision_ros.io.sources import CaptureSettings, list_bags
    from avision_ros.pipelines.offline import OfflineRun
    from avision_ros.visualization.report import format_table

    config, parallel_settings = offline.load_run_settings(args, CaptureSettings)
    create_run = partial(
        OfflineRun.from_pipeline,
        options.get_pipeline(args),
        config,
        args.model,
        inputs.parse_selection(args),
        with_bag=args.bag,
        export_formats=args.export,
    )
    if len(bags := list_bags(args.input)) > 1:
        batch = offline.create_batch(args, config, parallel_settings, create_run, [args.model])
        rows = _process_bags(args, config, batch, bags)
    else:
        directory = options.prepare_output_directory(args)
        rows = [create_run().process_input(args.input, args.topic, directory)]
    print(f"{format_table(rows)}\nReport: {args.out / 'report.html'}")


def _process_bags(
    args: argparse.Namespace, config: "Configuration", batch: "BagBatch", bags: Sequence[Path]
) -> list[dict[str, Any]]:
    from avision_ros.pipelines.batch_run import process_bags
    from avision_ros.pipelines.run_directory import RESULTS, assign_bag_directories

    root = options.prepare_output_directory(args, is_resuming=batch.is_resuming)
    directories = assign_bag_directories(Path(args.input).expanduser(), bags, root)
    for directory in directories.values():
        if (directory / RESULTS).exists() and not (args.overwrite or batch.is_resuming):
            raise UserError(
                f"{directory} already contains {RESULTS}; add --overwrite to replace it."
            )
    rows = process_bags(batch, directories, args.topic, args.pipeline, config)
    if not rows:
        raise UserError(f"None of the {len(bags)} bags could be processed; see the warnings above.")
    print(f"{len(rows)} of {len(bags)} bags ran.")
    return rows
