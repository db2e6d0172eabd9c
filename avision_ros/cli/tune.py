"""`avision tune`: fits the tabletop segmenter's settings to ground-truth masks."""

import argparse

from avision_ros.cli import options
from avision_ros.cli.features import add_output_file, check_output_file
from avision_ros.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "images",
        type=options.parse_path,
        metavar="IMAGES",
        help="a directory of images, or class directories",
    )
    parser.add_argument(
        "masks",
        type=options.parse_path,
        metavar="MASKS",
        help="masks with the images' relative paths, black on the table",
    )
    parser.add_argument(
        "--max-masks",
        type=int,
        default=24,
        metavar="N",
        help="use a random sample of at most N masks (default: 24)",
    )
    add_output_file(parser, "the parameter file to write")


def run(args: argparse.Namespace) -> None:
    import numpy as np

    from avision_ros.io.configuration import format_parameter_file
    from avision_ros.io.files import write_text
    from avision_ros.tabletop import SegmenterSettings, TunerSettings, segmenter_tuning

    if args.max_masks < 1:
        raise UserError("--max-masks must be 1 or more.")
    config, path = options.load_configuration(args), check_output_file(args)
    rng = np.random.default_rng(config.seed)
    pairs = segmenter_tuning.find_mask_pairs(args.images, args.masks)
    indices = rng.permutation(len(pairs))[: args.max_masks]
    examples = segmenter_tuning.read_examples([pairs[index] for index in indices])
    tuned, fitness = segmenter_tuning.tune_segmenter(
        examples, config[SegmenterSettings], config[TunerSettings], rng
    )
    tuned_iou = np.mean(segmenter_tuning.compute_ious(tuned, examples))
    values = tuned.model_dump(exclude={"feature_set"})
    write_text(path, format_parameter_file({tuned.section: values}))
    print(
        f"Mean IoU with {len(examples)} masks went from {fitness[0, 0]:.3f} to "
        f"{tuned_iou:.3f}. Use the settings with --params {path} or params_file:={path}."
    )
