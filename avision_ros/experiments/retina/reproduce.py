"""`avision reproduce retina`: the experiments of Ozimek et al., with the published values."""

from collections.abc import Mapping, Sequence
from itertools import compress, groupby, islice
from pathlib import Path

import numpy as np

from avision_ros.errors import UserError
from avision_ros.experiments.retina.bootstrap import Bootstrap, format_interval
from avision_ros.experiments.retina.link import report_link
from avision_ros.experiments.retina.networks import TRANSFORMS, ViewResult, compare_views
from avision_ros.io.configuration import Configuration
from avision_ros.io.datasets import read_boxes
from avision_ros.io.images import list_image_files, read_image
from avision_ros.pipelines.retina import list_labels
from avision_ros.records import Array
from avision_ros.retina import PAPER_CORTEX, Retina
from avision_ros.retina.datasets import LabelledImage, find_labelled_images, select_held_out
from avision_ros.retina.training_settings import TrainingSettings
from avision_ros.visualization.confusion import report_confusion
from avision_ros.visualization.report import Report, Row

SEED_COUNT = 3
TEST_FRACTION = 0.2  # For a directory without a test split.
QUICK_IMAGE_COUNT, QUICK_SETTINGS = 20, {"training_fixations": 2, "epochs": 3}
LINK_IMAGE_COUNT, QUICK_LINK_IMAGE_COUNT = 12, 2

PAPER_NETWORKS = {  # F1, epochs, input
    "cortical": (0.80, 16, "96×179"),
    "back-projected": (0.84, 21, "168×168"),
    "conventional": (0.86, 25, "168×168"),
}
PAPER_REDUCTIONS = {"4k": (7.0, 1 / 0.6), "50k": (16.7, 5.8)}  # of the data, and of the input

Results = Mapping[str, Mapping[str, ViewResult]]  # by preset, then by view


def reproduce(report: Report, config: Configuration, data: Path | None, quick: bool) -> None:
    if data is None:
        raise UserError(
            "The experiment needs images; set --data to a directory of class directories."
        )
    import avision_ros.retina.training  # noqa: F401  # Fails early if torch is missing.

    directory = data / "flowers" if (data / "flowers" / "train").is_dir() else data
    training, test = split_dataset(directory, config)
    seed_count = 1 if quick else SEED_COUNT
    if quick:
        training, test, config = (
            _select_quick_subset(training),
            _select_quick_subset(test),
            config.with_values(QUICK_SETTINGS),
        )
        report.add_text("This is a --quick run: the networks are trained for only a few epochs.")
    report.add_text(
        f"{len(training)} training and {len(test)} test images from {directory.name}; "
        f"{seed_count} seed(s). The paper's figures are for four ImageNet classes, and are "
        "not directly comparable. Intervals are 95%, from a paired bootstrap over images and "
        "seeds."
    )
    results = {
        preset: compare_views(training, test, config.with_preset(preset), seed_count)
        for preset in dict.fromkeys([config.preset, "paper"])
    }
    for preset in results:
        backbone = config.with_preset(preset)[TrainingSettings].trunk
        kind = (
            f"a head on {backbone}, which is pretrained and frozen" if backbone else "from scratch"
        )
        report.add_text(f"The {preset} preset trains {kind}.")
    labels = list_labels(training)
    true_classes = np.array([labels.index(labelled_image.label) for labelled_image in test])
    bootstrap = Bootstrap(true_classes, seed_count, config.seed)
    _report_networks(report, results, bootstrap)
    _report_invariance(report, results, bootstrap)
    _report_confusions(report, results, np.array(labels), true_classes)
    _report_reduction(report)

    osie_directory = data / "osie" / "images"
    paths = (
        list_image_files(osie_directory)
        if osie_directory.is_dir()
        else [labelled_image.path for labelled_image in test]
    )
    count = QUICK_LINK_IMAGE_COUNT if quick else LINK_IMAGE_COUNT
    report_link(report, [read_image(path) for path in paths[:: -(-len(paths) // count)]])


def split_dataset(
    directory: Path, config: Configuration
) -> tuple[list[LabelledImage], list[LabelledImage]]:
    """Return the training and test images: from `train/` and `test/`, or else a random split."""
    box_files = [
        path for path in (directory / "boxes.csv", directory.parent / "boxes.csv") if path.is_file()
    ]
    boxes, side = (
        read_boxes(box_files[0]) if box_files else {},
        config[TrainingSettings].smallest_side,
    )
    if not ((directory / "train").is_dir() and (directory / "test").is_dir()):
        labelled_images = find_labelled_images(directory, boxes, side)
        is_test = select_held_out(
            [labelled_image.label for labelled_image in labelled_images], TEST_FRACTION, config.seed
        )
        return list(compress(labelled_images, ~is_test)), list(compress(labelled_images, is_test))
    training, test = (
        find_labelled_images(directory / part, boxes, side) for part in ("train", "test")
    )
    if missing_labels := {item.label for item in test} - {item.label for item in training}:
        raise UserError(
            f"'{min(missing_labels)}' is in {directory / 'test'} but not in train; add it there."
        )
    return training, test


def _select_quick_subset(labelled_images: Sequence[LabelledImage]) -> list[LabelledImage]:
    classes = groupby(labelled_images, lambda labelled_image: labelled_image.label)
    return [item for _, members in classes for item in islice(members, QUICK_IMAGE_COUNT)]


def _report_networks(report: Report, results: Results, bootstrap: Bootstrap) -> None:
    report.add_heading("The same CNN on three views")
    views = next(iter(results.values()))
    report.add_gallery("view", [(result.example, view) for view, result in views.items()])
    scores: list[Row] = []
    costs: list[Row] = []
    gaps: list[Row] = []
    for preset, views in results.items():
        f1 = {
            view: {
                strategy: bootstrap.compute_f1(predictions)
                for strategy, predictions in result.predict_classes().items()
            }
            for view, result in views.items()
        }
        for view, result in views.items():
            paper_f1, paper_epochs, paper_input = PAPER_NETWORKS[view]
            key = {"preset": preset, "view": view}
            scores.append(
                key | {strategy: s[0] for strategy, s in f1[view].items()} | {"paper": paper_f1}
            )
            costs.append(
                {
                    **key,
                    "input": "{}×{}".format(*result.example.shape),
                    "paper's input": paper_input,
                    "weights trained": result.parameter_count,
                    "best epoch": np.mean(result.epochs),
                    "paper's epochs": paper_epochs,
                    "validation accuracy": result.validation_accuracy,
                }
            )
        deficits = {
            strategy: format_interval(s - f1["cortical"][strategy])
            for strategy, s in f1["conventional"].items()
        }
        gaps.append({"preset": preset, **deficits, "paper": 0.06})
    report.add_table("f1", scores, "Test macro F1. The paper scores each fixation on its own.")
    report.add_table(
        "gap", gaps, "F1 of the conventional network minus that of the cortical network."
    )
    report.add_table("training", costs, "Size and training of the networks.")


def _report_invariance(report: Report, results: Results, bootstrap: Bootstrap) -> None:
    report.add_heading("Rotation and scale")
    rows: list[Row] = []
    for preset, views in results.items():
        means = {}
        for view, result in views.items():
            before = bootstrap.compute_f1(result.predict_classes()["each fixation"])
            losses = {
                transform: before
                - bootstrap.compute_f1(result.predict_classes(transform)["each fixation"])
                for transform in TRANSFORMS
            }
            means[view] = np.mean(list(losses.values()), axis=0)
            values = {transform: round(loss[0], 3) for transform, loss in losses.items()}
            rows.append(
                {"preset": preset, "view": view, **values, "mean": format_interval(means[view])}
            )
        margin = format_interval(means["conventional"] / 2 - means["cortical"])
        rows.append({"preset": preset, "view": "half conventional, less cortical", "mean": margin})
    caption = "Per-fixation loss of F1 when the image is rotated or scaled about the fixation."
    report.add_table("tolerance", rows, caption)


def _report_confusions(
    report: Report, results: Results, labels: Array, true_classes: Array
) -> None:
    report.add_heading("Confusion")
    for preset, views in results.items():
        for view, result in views.items():
            predictions = result.predict_classes()["each fixation"]
            expected = np.broadcast_to(true_classes[:, None], predictions.shape)
            true, predicted = (
                labels[classes].ravel().tolist() for classes in (expected, predictions)
            )
            caption = f"{view.capitalize()}, {preset} preset: every fixation and seed."
            report_confusion(report, f"confusion-{preset}-{view}", true, predicted, caption)


def _report_reduction(report: Report) -> None:
    report.add_heading("Data reduction")
    rows = []
    for name, (data, inputs) in PAPER_REDUCTIONS.items():
        retina = Retina.standard(name, **PAPER_CORTEX)
        rows.append(
            {
                "retina": name,
                "nodes": len(retina),
                "field": retina.field,
                "data reduction": retina.data_reduction,
                "paper's": data,
                "cortex": "{}×{}".format(*retina.cortex.shape),
                "input reduction": retina.field**2 / retina.cortex.mask.size,
                "paper's input reduction": inputs,
            }
        )
    report.add_table(
        "reduction", rows, "Pixels in the retina's bounding square, per node or cortical pixel."
    )
