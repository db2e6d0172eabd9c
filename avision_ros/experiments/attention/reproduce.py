"""`avision reproduce attention`: the paper's three experiments, and this project's own."""

from pathlib import Path

from avision_ros.attention import Nlook, NlookSettings
from avision_ros.errors import UserError
from avision_ros.experiments.attention.ablation import report_ablation
from avision_ros.experiments.attention.accuracy import report_circles, report_marked_objects
from avision_ros.experiments.attention.baselines import Nvt, Safe, SiftKeypoints
from avision_ros.experiments.attention.closed_loop import report_closed_loop
from avision_ros.experiments.attention.comparison import Models
from avision_ros.experiments.attention.datasets import (
    ImageSample,
    find_dataset_images,
    read_samples,
)
from avision_ros.experiments.attention.first_fixation import report_off_centre, report_tabletop
from avision_ros.experiments.attention.human_gaze import report_human_gaze
from avision_ros.experiments.attention.repeatability import report_repeatability
from avision_ros.io.configuration import Configuration
from avision_ros.records import Image
from avision_ros.visualization.drawing import render_heat_map
from avision_ros.visualization.report import Report


def reproduce(report: Report, config: Configuration, data: Path | None, quick: bool) -> None:
    """Add to `report` every experiment whose images are in `data`."""
    report_still_images(report, config, data, quick)
    report_closed_loop(report, config, quick)


def report_still_images(
    report: Report, config: Configuration, data: Path | None, quick: bool
) -> None:
    presets = ("default", "paper")
    nlooks = {f"NLOOK {name}": Nlook(config.with_preset(name)[NlookSettings]) for name in presets}
    models: Models = {**nlooks, "NVT": Nvt(), "SAFE": Safe(), "SIFT": SiftKeypoints()}
    report.add_text(
        "Heinen & Engel, 'NLOOK: a computational attention model for robot vision' (2009). NVT and "
        "SAFE are compact versions written from the paper's account, not their authors' programs."
    )
    samples = _load_samples(report, data, 3 if quick else 100)
    if samples:
        _report_maps(report, nlooks, samples[0].image)
        report_repeatability(report, models, samples)
    report_circles(report, models, 10 if quick else 100, config.seed)
    paper_settings = nlooks["NLOOK paper"].settings
    report_ablation(report, paper_settings, samples, 2 if quick else 100, config.seed)
    if samples:
        report_marked_objects(report, models, samples)
        report_off_centre(report, models, samples)
    if data and (data / "icub_tabletop" / "boxes.csv").is_file():
        report_tabletop(report, models, data / "icub_tabletop", 20 if quick else 1000)
    if data and (data / "osie" / "fixations.csv").is_file():
        maps = {name: nlook.saliency for name, nlook in nlooks.items()} | {"NVT": Nvt().saliency}
        report_human_gaze(report, maps, data / "osie", 2 if quick else 1000)


def _load_samples(report: Report, data: Path | None, max_count: int) -> list[ImageSample]:
    files = find_dataset_images(data) if data else []
    if not files:
        if data and not (data / "icub_tabletop").is_dir():
            raise UserError(f"{data} contains no images; set --data to a directory of images.")
        report.add_text(
            "No images were given, so the only experiment of the paper that runs is the "
            "synthetic circles. Set --data to a directory of images to run the others."
        )
        return []
    samples = read_samples(files, max_count)
    report.add_text(
        f"Using {len(samples)} of the {len(files)} images found, evenly spaced by name."
    )
    if not all(sample.held_out for sample in samples):
        report.add_text(
            "The default settings were chosen on the even-numbered images of ECSSD, counting from "
            "0. 'Held out' columns use only the others."
        )
    return samples


def _report_maps(report: Report, nlooks: dict[str, Nlook], image: Image) -> None:
    report.add_heading("Channels and master map (§3)")
    report.add_image("source", image, "The source image.")
    for index, (title, nlook) in enumerate(nlooks.items()):
        maps = nlook.channels(image) | {"master map": nlook.saliency(image)}
        images = [(render_heat_map(values), f"{title}: {name}") for name, values in maps.items()]
        report.add_gallery(f"maps-{index}", images)
