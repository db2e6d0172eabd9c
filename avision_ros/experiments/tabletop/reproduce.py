"""`avision reproduce tabletop`."""

from importlib.util import find_spec
from pathlib import Path

from avision_ros.errors import format_install_hint
from avision_ros.experiments.tabletop.comparison import compare_classifiers, report_accuracy
from avision_ros.experiments.tabletop.corruption import report_corruption
from avision_ros.experiments.tabletop.segmentation import report_segmentation
from avision_ros.experiments.tabletop.splits import Split, load_image_split
from avision_ros.io.configuration import Configuration
from avision_ros.visualization.report import Report

_IMAGE_DATASET, _MASK_DATASET = "icub_tabletop", "eth80"


def reproduce(report: Report, config: Configuration, data: Path | None, quick: bool) -> None:
    """Run the experiments that `data` and the installed extras support, and add them to `report`.

    `data` contains the datasets `icub_tabletop` and `eth80`, or class directories, or `train` and
    `test` directories of those with an optional `masks`.
    """
    if quick and not config.is_given("tuner", "generations"):
        config = config.with_values({"tuner.generations": 5})
    has_named_datasets = data is not None and any(
        (data / name).is_dir() for name in (_IMAGE_DATASET, _MASK_DATASET)
    )
    image_directory, mask_directory = (
        (data / _IMAGE_DATASET, data / _MASK_DATASET)
        if data and has_named_datasets
        else (data, data)
    )
    splits = {}
    if image_directory and image_directory.is_dir():
        splits["pictures"] = load_image_split(image_directory, config, quick)
    else:
        report.add_text(
            "No real images were classified; pass a directory of class directories as --data."
        )
    if find_spec("pybullet"):
        splits["simulated"] = _run_simulated_experiments(report, config, quick)
    else:
        report.add_text(
            f"The simulated table is omitted; to include it, {format_install_hint('sim')}."
        )
    for name, split in splits.items():
        report.add_heading(f"Classifiers on {split.name}")
        report_accuracy(report, name, split, config, draw_count=2 if quick else 20)
        compare_classifiers(report, name, split, config)
    if splits:
        report.add_heading("Corrupted training samples")
        report_corruption(
            report, next(iter(splits.values())), config, seed_count=1 if quick else 10
        )
    if mask_directory and all(
        (mask_directory / part).is_dir() for part in ("train", "test", "masks")
    ):
        report.add_heading("Segmentation")
        report_segmentation(report, mask_directory, config, quick)


def _run_simulated_experiments(report: Report, config: Configuration, quick: bool) -> Split:
    from avision_ros.experiments.tabletop import lifting, simulation

    report.add_heading("From a scene to a grasp")
    simulation.report_scene(report, config)
    simulation.report_grasps(report, config, table_count=1 if quick else 30)
    lifting.report_lifts(report, config, simulation.get_test_seeds(config, 1 if quick else 30))
    return simulation.create_simulated_split(config, table_count=2 if quick else 30)
