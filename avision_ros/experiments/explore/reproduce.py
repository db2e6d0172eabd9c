"""`avision reproduce explore`: mapping and search in simulated clutter, and on real recordings."""

from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from avision_ros.errors import format_install_hint
from avision_ros.experiments.detection.prompts import report_prompts
from avision_ros.experiments.explore.desk import report_desk
from avision_ros.experiments.explore.frames import score_frames
from avision_ros.experiments.explore.teaching import report_busy_background, report_pointing
from avision_ros.io.configuration import Configuration
from avision_ros.io.datasets import list_class_images
from avision_ros.pipelines import explore
from avision_ros.visualization.progress import show_progress
from avision_ros.visualization.report import Report

FIRST_SEED = 9100  # The defaults were chosen on seeds below 200.
_SCENE_COUNT = 30


def reproduce(report: Report, config: Configuration, data: Path | None, quick: bool) -> None:
    report.add_text(
        "No paper joins these parts, so the figures stand beside this project's targets."
    )
    if find_spec("pybullet") is None:
        report.add_text(
            f"The scenes are skipped: they need PyBullet; {format_install_hint('sim')}."
        )
    else:
        _report_simulator(report, config, quick)
    if data and not quick and (data / "clutter" / "desk").is_dir():
        report.add_heading("A hand-held RGB-D recording")
        report_desk(report, config, data / "clutter" / "desk")
        report.add_heading("Clicks and boxes")
        report_prompts(report, [path.parent for path in sorted(data.glob("clutter/*/labels.csv"))])
        report.add_heading("Teaching")
        report_pointing(report, config, data / "video" / "bottle-detection.mp4")
        report_busy_background(report, config, data / "clutter" / "lmo" / "scenes", data / "eth80")
    report.add_heading("Whole frames, with no boxes given")
    directories = [data / "icub_tabletop", data] if data else []
    if directory := next(
        (directory for directory in directories if (directory / "boxes.csv").is_file()), None
    ):
        _report_frames(report, config, directory, quick)
    else:
        report.add_text("Skipped: give --data a directory with boxes.csv, train/ and test/.")


def _report_simulator(report: Report, config: Configuration, quick: bool) -> None:
    from avision_ros.experiments.explore.scene_report import report_scenes
    from avision_ros.experiments.explore.scenes import run_scene
    from avision_ros.experiments.pursuit import report_pursuit

    model, first_seed = explore.create_model(config), FIRST_SEED + config.seed
    seeds = range(first_seed, first_seed + (1 if quick else _SCENE_COUNT))
    report_scenes(
        report, [run_scene(config, model, seed) for seed in show_progress(seeds, "Scenes")]
    )
    if not quick:
        report_pursuit(report, seeds[:2], 8.0)


def _report_frames(report: Report, config: Configuration, directory: Path, quick: bool) -> None:
    tests = [file for files in list_class_images(directory / "test").values() for file in files]
    with TemporaryDirectory() as scratch:
        model = Path(scratch, "objects.db")
        explore.train(directory / "train", model, config, 5 if quick else None)
        explorer = explore.create_processor(config, model)
    row, faults = score_frames(explorer, tests[:: 20 if quick else 1], directory / "boxes.csv")
    report.add_table(
        "frames",
        [row],
        "Taught from the training frames, also with no boxes. An object is found if its box and the"
        " labelled one each contain the other's centre. A false object is any other that is"
        " reported, named or not. Targets: 97% found and named, 0.05 false objects a frame.",
    )
    report.add_gallery("faults", faults)
