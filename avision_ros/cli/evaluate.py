"""`avision evaluate`: scores a pipeline on class directories, or on frames with true boxes."""

import argparse
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from avision_ros.cli import inputs, offline, options
from avision_ros.errors import UserError

if TYPE_CHECKING:
    from avision_ros.io.annotations.data_set import DataSet


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = offline.PARALLEL_HELP
    options.add_pipeline(parser)
    parser.add_argument(
        "data",
        type=options.parse_path,
        metavar="DATA",
        help="class directories; a COCO, YOLO, Pascal VOC or CSV data set; a bag or bags from the "
        "simulator; or, with --labels, any recording",
    )
    parser.add_argument(
        "--model", type=options.parse_path, metavar="PATH", help="from 'avision train'"
    )
    truth = parser.add_mutually_exclusive_group()
    truth.add_argument(
        "--labels", type=options.parse_path, metavar="FILE", help="the ground-truth boxes"
    )
    truth.add_argument(
        "--template",
        action="store_true",
        help="write DIR/labels.csv to fill in, instead of scoring",
    )
    parser.add_argument(
        "--split", metavar="NAME", help="the data set's split (default: test, else val)"
    )
    ignore = parser.add_mutually_exclusive_group()
    ignore.add_argument(
        "--ignored",
        type=options.parse_path,
        metavar="CSV",
        help="boxes where a detection is neither true nor false (default: ignored.csv "
        "beside --labels, if there is one)",
    )
    ignore.add_argument("--no-ignored", action="store_true", help="do not read ignored.csv")
    options.add_output(parser)
    inputs.add_selection(parser)
    options.add_settings(parser)


def run(args: argparse.Namespace) -> None:
    from avision_ros.threads import share_cores

    share_cores()
    pipeline = options.get_pipeline(args)
    is_world = args.data.suffix.lower() in (".yaml", ".yml") or not args.data.exists()
    data_set = _read_data_set(args)
    if data_set or args.labels or args.template:
        _evaluate_frames(args, data_set)
    elif is_world and pipeline.has_world_trials:
        _evaluate_classes(args, is_simulated=True)
    elif not args.data.exists() or _has_class_directories(args.data):
        _evaluate_classes(args, is_simulated=False)
    else:
        _evaluate_frames(args)


def _read_data_set(args: argparse.Namespace) -> "DataSet | None":
    """Return None if the ground truth is class directories, a simulator's bag or a --labels CSV."""
    from avision_ros.io.annotations.data_set import read_data_set

    pipeline = options.get_pipeline(args)
    is_table = args.labels and args.labels.suffix.lower() not in (".json", ".xml", ".yaml", ".yml")
    is_classifier = pipeline.is_trainable and not pipeline.accepts_boxes
    if args.template or is_table or (is_classifier and not args.labels):
        if args.split:
            raise UserError("--split applies only to a data set of labelled boxes; omit it.")
        return None
    data_set = read_data_set(args.data, "evaluate", args.split, args.labels)
    if data_set and args.ignored:
        raise UserError("--ignored applies to a table of boxes; give --labels CSV too, or omit it.")
    return data_set


def _find_ignored_table(args: argparse.Namespace) -> Path | None:
    from avision_ros.io.labels import IGNORED_FILE_NAME

    if args.ignored or args.no_ignored or not args.labels:
        return args.ignored
    path = args.labels.parent / IGNORED_FILE_NAME
    return path if path.is_file() and args.labels.name != IGNORED_FILE_NAME else None


def _has_class_directories(data: Path) -> bool:
    """Return whether `data` has class directories. Two or more take precedence over any bags."""
    from avision_ros.io.bags.layout import find_bags, list_bag_files
    from avision_ros.io.images import list_image_files, list_visible_entries

    if not data.is_dir() or list_bag_files(data):
        return False
    classes = [
        path for path in list_visible_entries(data) if path.is_dir() and list_image_files(path)
    ]
    return len(classes) > 1 or not find_bags(data)


def _evaluate_frames(args: argparse.Namespace, data_set: "DataSet | None" = None) -> None:
    from avision_ros.experiments.batch_evaluation import score_bags
    from avision_ros.experiments.data_set_evaluation import score_data_set
    from avision_ros.experiments.frame_evaluation import FrameEvaluation
    from avision_ros.experiments.scoring import ScoringSettings
    from avision_ros.experiments.scoring_report import ErrorGallery, report_scores
    from avision_ros.pipelines.offline import OfflineRun
    from avision_ros.pipelines.warning_capture import collect_warnings
    from avision_ros.visualization.report import Report, format_table

    config, parallel_settings = offline.load_run_settings(args, ScoringSettings)
    pipeline, selection = options.get_pipeline(args), inputs.parse_selection(args)
    create_run = partial(OfflineRun.from_pipeline, pipeline, config, args.model, selection)
    ignored = None if data_set else _find_ignored_table(args)
    input_files = (args.model, args.labels, ignored)
    batch = offline.create_batch(args, config, parallel_settings, create_run, input_files)
    directory = options.prepare_output_directory(
        args, "metrics.json", is_resuming=batch.is_resuming
    )
    job = create_run()
    if args.template:
        path = FrameEvaluation(job, args.data, args.topic).write_template(
            directory, overwrite=args.overwrite
        )
        print(f"Fill in {path}, then give it to --labels. Rows marked 'no' are unchecked guesses.")
        return
    error_gallery = ErrorGallery()
    if ignored:
        print(f"Using the ignore boxes in {ignored}.")
    with collect_warnings() as warnings:
        if data_set:
            print(f"Scoring {data_set}.")
            scores = score_data_set(job, data_set, error_gallery, uses_ignored=not args.no_ignored)
        else:
            evaluation = FrameEvaluation(job, args.data, args.topic, error_gallery)
            if len(evaluation.inputs) > 1:
                scores = score_bags(evaluation, batch, args.labels, ignored)
            else:
                scores = evaluation.score_single_input(args.labels, ignored)
    report = Report(f"{args.pipeline.capitalize()} on {args.data.resolve().name}", directory)
    truth = data_set or args.labels or "the simulator's"
    model = f" Model: {args.model}." if args.model else ""
    report.add_text(f"Input: {args.data}. Truth: {truth}.{model} Preset: {config.preset}.")
    if ignored:
        report.add_text(
            f"Ignore boxes: {ignored}. A false positive that overlaps an ignore box of its "
            "label is not counted."
        )
    overall = report_scores(report, scores, error_gallery, config[ScoringSettings], warnings)
    config.save(directory / "settings.yaml")
    print(f"{format_table([overall])}\nReport: {report.save()}")


def _evaluate_classes(args: argparse.Namespace, *, is_simulated: bool) -> None:
    from avision_ros.experiments.evaluation import evaluate_classifier, evaluate_trials
    from avision_ros.io.datasets import list_class_images
    from avision_ros.io.frames import ALL_FRAMES
    from avision_ros.visualization.report import Report

    pipeline = options.get_pipeline(args)
    if not is_simulated and args.data.is_dir() and not pipeline.is_trainable:
        raise UserError(
            f"The {args.pipeline} pipeline is scored against boxes; give --labels CSV, "
            "or --template to start one."
        )
    classes = {} if is_simulated else list_class_images(args.data)
    if args.ignored:
        raise UserError("--ignored applies to true boxes; give --labels CSV too, or omit it.")
    if args.model is None:
        raise UserError(f"Give the --model to score on {args.data}; 'avision train' makes one.")
    if inputs.parse_selection(args) != ALL_FRAMES:
        raise UserError("Class directories are scored in full; omit --start, --end and --every.")
    config, directory = (
        options.load_model_configuration(args),
        options.prepare_output_directory(args, "metrics.json"),
    )
    report = Report(f"{args.pipeline.capitalize()}: {args.model.name} on {args.data}", directory)
    if is_simulated:
        metrics = evaluate_trials(pipeline.run_world_trials(args.data, args.model, config), report)
    else:
        metrics = evaluate_classifier(
            pipeline.create_classifier(config, args.model), classes, report
        )
    config.save(directory / "settings.yaml")
    print(
        f"Accuracy {metrics['accuracy']:.1%} and macro F1 {metrics['macro_f1']:.3f}, "
        f"on {metrics['images']} images of {len(metrics['classes'])} classes."
    )
    print(f"Report: {report.save()}")
