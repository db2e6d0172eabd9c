"""`avision bench`: measures speed and memory against the baselines, in one run."""

import argparse
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from avision_ros.cli import options
from avision_ros.errors import format_user_error
from avision_ros.pipelines import PIPELINES, load_pipeline


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_pipeline(parser, optional=True)
    parser.add_argument("--no-ros", action="store_true", help="skip the benchmarks of live nodes")
    options.add_output(parser, required=False)
    options.add_settings(parser)


def run(args: argparse.Namespace) -> None:
    from avision_ros.experiments.timing import describe_machine
    from avision_ros.visualization.report import Report

    names = [args.pipeline] if args.pipeline else PIPELINES
    classes = [cls for name in names for cls in load_pipeline(name).settings_classes]
    config = options.load_configuration(args, *classes)
    with TemporaryDirectory() as temporary_directory:
        report = Report(
            "Speed",
            options.prepare_output_directory(args) if args.out else Path(temporary_directory),
        )
        report.add_text(describe_machine())
        for name in names:
            report.add_heading(name.title())
            try:
                import_module(f"avision_ros.experiments.{name}.bench").bench(report, config)
                if not args.no_ros:
                    import_module("avision_ros.tools.bench.pipelines").bench(report, name, config)
            except ModuleNotFoundError as error:
                report.add_text(
                    note := f"Part of {name} is skipped. {format_user_error(error) or error}"
                )
                print(note)
        config.save(report.directory / "settings.yaml")
        report_path = report.save()
    print(describe_machine(), report.format_tables(), sep="\n\n")
    if args.out:
        print(f"\nReport: {report_path}")
