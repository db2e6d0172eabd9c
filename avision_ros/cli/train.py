"""`avision train`: trains a model on class directories or labelled boxes."""

import argparse
import logging
from itertools import count
from pathlib import Path

from avision_ros.cli import options
from avision_ros.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_pipeline(parser)
    parser.add_argument(
        "data",
        type=options.parse_path,
        metavar="DATA",
        help="images as DATA/<label>/<file>; for recognition and explore, also a COCO, YOLO, "
        "Pascal VOC or CSV data set",
    )
    parser.add_argument(
        "--model",
        type=options.parse_path,
        required=True,
        metavar="PATH",
        help="the model file to write",
    )
    parser.add_argument(
        "--labels", type=options.parse_path, metavar="FILE", help="the boxes of the images in DATA"
    )
    parser.add_argument("--split", metavar="NAME", help="the data set's split (default: train)")
    options.add_settings(parser)


def run(args: argparse.Namespace) -> None:
    from avision_ros.threads import share_cores

    share_cores()
    from avision_ros.io.annotations.data_set import read_data_set

    pipeline, config = options.get_pipeline(args), options.load_configuration(args)
    if (args.labels or args.split) and not pipeline.accepts_boxes:
        raise UserError(
            f"The {pipeline.name} pipeline cannot train on boxes; omit --labels and --split."
        )
    if pipeline.accepts_boxes and (
        data_set := read_data_set(args.data, "train", args.split, args.labels)
    ):
        print(pipeline.train_boxes(data_set, args.model, config))
    else:
        print(pipeline.train(args.data, args.model, config))
    options.load_model_configuration(args).save(_choose_settings_path(args.model))


def _choose_settings_path(model: Path) -> Path:
    """Return MODEL.settings.yaml, or a numbered name if that would replace a user's text."""
    from avision_ros.io.configuration import is_unedited_settings_file

    path = default_path = model.with_name(f"{model.name}.settings.yaml")
    numbers = count(2)
    while path.exists() and not is_unedited_settings_file(path):
        path = model.with_name(f"{model.name}.settings-{next(numbers)}.yaml")
    if path != default_path:
        logging.warning("%s is kept as it is; the settings used are in %s.", default_path, path)
    return path
