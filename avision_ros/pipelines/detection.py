"""The detector in a pipeline: its settings, loading, and training from class directories."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from avision_ros.detection import Detector, DetectorSettings
from avision_ros.detection.views import select_evenly
from avision_ros.errors import UserError
from avision_ros.io.configuration import Configuration
from avision_ros.io.datasets import list_class_images
from avision_ros.io.images import read_valid_images
from avision_ros.recognition.store import read_store
from avision_ros.records import Box, Detection, compute_containment
from avision_ros.visualization.progress import show_progress

_MAX_SHARED_FRACTION = 0.3  # Of the smaller box, between an unknown region and a detection.


def apply_detector_settings(config: Configuration, model: Path | None) -> Configuration:
    """Return `config` with the detector settings stored in `model` for those not given."""
    if model is None or not model.expanduser().exists():
        return config
    saved = read_store(model, samples=False).metadata.get("detector", {})
    given = config.values.get("detector", {})
    return replace(config, values=config.values | {"detector": saved | given})


def load_detector(config: Configuration, model: Path) -> Detector:
    """Load the store at `model`. Raises UserError if it is unreadable or has no objects."""
    detector = Detector.load(model, apply_detector_settings(config, model)[DetectorSettings])
    if not detector.labels:
        raise UserError(f"Nothing is taught in {model}; teach it with 'avision train explore'.")
    return detector


def train_detector(
    data: Path,
    model: Path,
    config: Configuration,
    max_images: int | None = None,
    are_scenes: bool = False,
) -> str:
    """Add the class directories in `data` to the store at `model`, as one change.

    Of a class with more than `max_images` images (default: `max_views`), an even selection is used.
    With `are_scenes`, no image is stored as a close-up. Returns a summary for the user.
    """
    classes, settings = (
        list_class_images(data),
        apply_detector_settings(config, model)[DetectorSettings],
    )
    with Detector.open(model, settings) as detector:
        samples = {}
        for label, paths in show_progress(classes.items(), "Reading"):
            selected = select_evenly(paths, max_images or settings.max_views)
            samples[label] = detector.create_samples(
                path for path, _ in read_valid_images(selected)
            )
            if are_scenes:
                samples[label] = [replace(sample, from_scene=True) for sample in samples[label]]
            if not samples[label]:
                raise UserError(f"No image in {paths[0].parent} can be read; fix or remove it.")
        results = detector.teach_samples(samples, is_data_set=True)
        return (
            f"Taught {len(results)} objects from {sum(t.kept for t in results)} new views "
            f"{'of regions cropped from scenes ' if are_scenes else ''}"
            f"(dropped {sum(t.duplicates for t in results)} near-duplicate); "
            f"{model} now has {len(detector.labels)}."
        )


def is_separate(box: Box, detections: Sequence[Detection]) -> bool:
    """Return whether `box` neither lies in nor contains the box of any of `detections`."""
    return all(compute_containment(box, d.box) <= _MAX_SHARED_FRACTION for d in detections)
