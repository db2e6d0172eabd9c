"""`avision reproduce`: reruns a paper's experiments, and reports its figures beside ours."""

import argparse
import os
from importlib import import_module
from typing import TYPE_CHECKING

from avision_ros.cli import options
from avision_ros.errors import UserError

if TYPE_CHECKING:
    from avision_ros.io.configuration import Configuration
    from avision_ros.visualization.report import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_pipeline(parser)
    parser.add_argument(
        "--data",
        type=options.parse_path,
        default=os.environ.get("AVISION_DATA") or None,
        metavar="DIR",
        help="a directory of images, or of the named data sets (default: $AVISION_DATA)",
    )
    parser.add_argument(
        "--quick", action="store_true", help="run a small subset of each experiment"
    )
    options.add_output(parser)
    options.add_settings(parser)


def run(args: argparse.Namespace) -> None:
    from avision_ros.threads import share_cores
    from avision_ros.visualization.report import Report

    share_cores()
    config = options.load_configuration(args)
    if args.data and not args.data.is_dir():
        raise UserError(f"{args.data} is not a directory; give --data a directory of images.")
    report = Report(
        f"{args.pipeline.title()}: the experiments", options.prepare_output_directory(args)
    )
    experiments = import_module(f"avision_ros.experiments.{args.pipeline}.reproduce")
    try:
        experiments.reproduce(report, config, args.data, args.quick)
    except (KeyboardInterrupt, Exception) as error:
        if report.tables:  # Keep the completed experiments, which can take hours.
            report.add_heading("Stopped early")
            report.add_text(str(error) or "Interrupted before the last experiment.")
            _save_report(report, config)
        raise
    _save_report(report, config)


def _save_report(report: "Report", config: "Configuration") -> None:
    report_path = report.save()
    config.save(report.directory / "settings.yaml")
    print(report.format_tables(), f"Report: {report_path}", sep="\n\n")
