"""`avision features`: writes the tabletop features of labelled objects as CSV."""

import argparse
from pathlib import Path

from avision_ros.cli import options
from avision_ros.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", type=options.parse_path, metavar="DATA", help="class directories, a world or a CSV"
    )
    add_output_file(parser, "the CSV file to write")


def run(args: argparse.Namespace) -> None:
    from avision_ros.io.files import replace_atomically
    from avision_ros.pipelines.tabletop import load_samples
    from avision_ros.tabletop import SegmenterSettings
    from avision_ros.tabletop.feature_tables import write_samples
    from avision_ros.tabletop.features import FEATURE_NAMES

    config, path = options.load_configuration(args), check_output_file(args)
    samples = load_samples(args.data, config)
    names = FEATURE_NAMES[config[SegmenterSettings].feature_set]
    with replace_atomically(path) as temporary_path:
        write_samples(temporary_path, samples, names)
    print(f"Wrote {len(names)} features of {len(samples)} objects to {path}.")


def add_output_file(parser: argparse.ArgumentParser, help_text: str) -> None:
    """Add --out FILE, --overwrite and the tabletop pipeline's settings options."""
    parser.set_defaults(pipeline="tabletop")
    parser.add_argument(
        "--out", type=options.parse_path, required=True, metavar="FILE", help=help_text
    )
    parser.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")
    options.add_settings(parser)


def check_output_file(args: argparse.Namespace) -> Path:
    """Return --out. Raises UserError if it is unwritable, or exists without --overwrite."""
    from avision_ros.io.files import check_writable

    path: Path = args.out
    if path.is_dir():
        raise UserError(f"{path} is a directory; give --out a file.")
    if path.exists() and not args.overwrite:
        raise UserError(f"{path} exists; choose another name or add --overwrite.")
    check_writable(path)
    return path
