"""The options that commands share. Slow imports are deferred, so that --help is fast."""

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING

from avision_ros.credentials import redact_url
from avision_ros.errors import UserError
from avision_ros.pipelines import PIPELINES, load_pipeline

if TYPE_CHECKING:
    from avision_ros.io.configuration import Configuration
    from avision_ros.pipelines.protocol import Pipeline
    from avision_ros.ros.launch_graph.graph import LaunchGraph
    from avision_ros.settings import Settings

OUTPUT_NAMES = (
    *("report.html", "results.jsonl", "metrics.json", "settings.yaml"),
    *("annotated.mp4", "annotated", "results.previous", "tables", "plots", "figures"),
    "demo-objects.db",
)


def parse_path(text: str) -> Path:
    """Convert a path argument and expand `~`, which a shell does not do in --out=~/results."""
    if re.match(r"[A-Za-z][\w+.-]+://", text):  # As a Path, its password could reach an error.
        raise argparse.ArgumentTypeError(f"{redact_url(text)} is a URL, not a path")
    return Path(text).expanduser()


def add_pipeline(parser: argparse.ArgumentParser, *, optional: bool = False) -> None:
    """Add the PIPELINE argument."""
    parser.add_argument(
        "pipeline",
        choices=PIPELINES,
        nargs="?" if optional else None,
        metavar="PIPELINE",
        help=", ".join(PIPELINES),
    )


def add_settings(parser: argparse.ArgumentParser) -> None:
    """Add --preset, --params, --set and --seed."""
    group = parser.add_argument_group("settings (default < preset < file < argument)")
    group.add_argument("--preset", default="default", help="default, or paper: as published")
    group.add_argument("--params", type=parse_path, metavar="FILE", help="a ROS parameter file")
    group.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="one setting, such as count=5 or attention.count=5; may be repeated",
    )
    group.add_argument("--seed", type=parse_seed, default=0, help="the random seed (default: 0)")


def add_output(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    """Add --out DIR and --overwrite."""
    parser.add_argument(
        "--out", type=parse_path, required=required, metavar="DIR", help="the output directory"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier output in DIR")


def get_pipeline(args: argparse.Namespace) -> "Pipeline":
    """Return the pipeline that the PIPELINE argument selects."""
    return load_pipeline(args.pipeline)


def load_configuration(
    args: argparse.Namespace, *extra_classes: "type[Settings]"
) -> "Configuration":
    """Resolve the settings of the selected pipeline, if there is one, and of `extra_classes`."""
    from avision_ros.io.configuration import Configuration

    pipeline = get_pipeline(args) if args.pipeline else None
    classes = (*(pipeline.settings_classes if pipeline else ()), *extra_classes)
    config = Configuration(tuple(dict.fromkeys(classes)), args.preset, seed=args.seed)
    if args.params:
        from avision_ros.head.settings import SaccadeSettings
        from avision_ros.ros.node_settings import NODE_SETTINGS

        config = config.with_file(args.params, unused_classes=(*NODE_SETTINGS, SaccadeSettings))
    config = config.with_values(parse_assignments(args.set, "="))
    return pipeline.apply_defaults(config) if pipeline else config


def load_model_configuration(
    args: argparse.Namespace, *extra_classes: "type[Settings]"
) -> "Configuration":
    """As `load_configuration`, with the values stored in --model for the settings not given."""
    config = load_configuration(args, *extra_classes)
    return get_pipeline(args).apply_model_settings(config, args.model) if args.model else config


def create_launch_graph(
    args: argparse.Namespace, pipeline: str, launch_arguments: dict[str, str]
) -> "LaunchGraph":
    """Return the nodes of `pipeline`. `launch_arguments` override --preset and --params."""
    from avision_ros.ros.launch_graph import arguments, graph
    from avision_ros.settings import format_unknown_name

    given = {"preset": args.preset, "params_file": str(args.params or ""), **launch_arguments}
    for name in given.keys() - arguments.get_launch_arguments():
        message = format_unknown_name("launch argument", name, arguments.get_launch_arguments())
        raise UserError(f"{message} A node's setting goes in --set {name}=VALUE.")
    validated = arguments.LaunchArguments.from_values(given)
    seed_values = {"head_sim.seed": args.seed} if args.seed and validated.source == "sim" else {}
    return graph.build_launch_graph(
        pipeline, validated, seed_values | parse_assignments(args.set, "=")
    )


def parse_assignments(texts: list[str], separator: str) -> dict[str, str]:
    """Convert ["count=5"] to {"count": "5"}. Values stay strings, for the settings to parse."""
    pairs = [text.partition(separator) for text in texts]
    for key, has_separator, _ in pairs:
        if not has_separator:
            # What follows the name may be a URL with a password.
            name = re.split(r"[:=]", key)[0]
            raise UserError(f"'{name}' has no value; write it as name{separator}value.")
    return {key.strip(): value for key, _, value in pairs}


def prepare_output_directory(
    args: argparse.Namespace, *other_outputs: str, is_resuming: bool = False
) -> Path:
    """Create and return the --out directory.

    Parameters
    ----------
    args : argparse.Namespace
    *other_outputs : str
        The files that the command writes besides the report and the settings.
    is_resuming : bool
        Whether existing outputs are from an interrupted run of the same command.

    Raises
    ------
    UserError
        If it is unwritable, has an earlier output without --overwrite, or has a user's file under
        an output's name.
    """
    from avision_ros.io.files import check_writable
    from avision_ros.pipelines.run_directory import REPORT, SETTINGS, check_overwritable

    directory: Path = args.out
    if directory.exists() and not directory.is_dir():
        raise UserError(f"{directory} is a file; give --out a directory.")
    check_overwritable(directory, (REPORT, SETTINGS, *other_outputs))
    for name in OUTPUT_NAMES:
        if (directory / name).exists() and not (args.overwrite or is_resuming):
            raise UserError(f"{directory} already holds {name}; choose another or add --overwrite.")
    check_writable(directory / "report.html")
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def parse_seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**31:
        raise argparse.ArgumentTypeError(f"'{text}' is not an integer from 0 to 2^31 - 1")
    return int(text)
