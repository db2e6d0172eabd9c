"""The paper's experiment: one CNN, trained on cortical, back-projected and conventional views."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import get_args

import cv2
import numpy as np

from avision_ros.io.configuration import Configuration
from avision_ros.pipelines.retina import (
    FixationLoop,
    create_training_scans,
    create_view_renderer,
    train_on_scans,
)
from avision_ros.records import Array, Image, Point
from avision_ros.retina.classifier import ClassifierSettings
from avision_ros.retina.datasets import LabelledImage, ScanPath, compute_network_inputs
from avision_ros.retina.network import Network
from avision_ros.retina.view_renderer import View, ViewRenderer
from avision_ros.visualization.progress import show_progress

# (degrees, scale) about the fixation. Used only in testing.
TRANSFORMS = {"+45°": (45, 1.0), "−45°": (-45, 1.0), "×0.7": (0, 0.7), "×1.4": (0, 1.4)}
IDENTITY = "none"


@dataclass(frozen=True)
class ViewResult:
    """The results of one view's networks, over all seeds."""

    example: Image
    parameter_count: int
    epochs: Sequence[int]
    validation_accuracy: float
    log_probabilities: dict[str, Array]  # By transform: seeds x images x fixations x classes.

    def predict_classes(self, transform: str = IDENTITY) -> dict[str, Array]:
        """Return class indices, seeds x images x predictions, for each pooling strategy."""
        scores = self.log_probabilities[transform]
        return {
            "first fixation": scores[:, :, :1].argmax(-1),
            "each fixation": scores.argmax(-1),
            "pooled": scores.mean(axis=2, keepdims=True).argmax(-1),
        }


def compare_views(
    training: Sequence[LabelledImage],
    test: Sequence[LabelledImage],
    config: Configuration,
    seed_count: int,
) -> dict[str, ViewResult]:
    """Train and test on each view, with the same images, fixations, splits and settings."""
    renderer = create_view_renderer(config)
    scan_paths = create_training_scans(training, config)
    test_scan_paths = FixationLoop(config).scan_images(
        test, [config[ClassifierSettings].fixations] * len(test)
    )
    configs = [replace(config, seed=config.seed + offset) for offset in range(seed_count)]
    results = {}
    for view in get_args(View):
        inputs = compute_network_inputs(scan_paths, renderer, view)
        runs = [train_on_scans(scan_paths, inputs, seeded) for seeded in configs]
        networks = [run.network for run in runs]
        results[view] = ViewResult(
            example=renderer.render_view(
                view, scan_paths[0].read_scaled(), scan_paths[0].fixations[0]
            ),
            parameter_count=networks[0].parameter_count,
            epochs=[run.epochs for run in runs],
            validation_accuracy=float(np.mean([run.accuracy for run in runs])),
            log_probabilities={
                transform: _evaluate_networks(
                    networks, test_scan_paths, renderer, view, *parameters
                )
                for transform, parameters in {IDENTITY: (0, 1.0), **TRANSFORMS}.items()
            },
        )
    return results


def rotate_and_scale(image: Image, centre: Point, degrees: float, scale: float) -> Image:
    """Rotate and scale `image` about `centre`, reflecting it at the borders."""
    warp = cv2.getRotationMatrix2D(centre, degrees, scale)
    # Bicubic, so that interpolation blur does not confound the measurement.
    return cv2.warpAffine(
        image, warp, image.shape[1::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
    )


def _evaluate_networks(
    networks: Sequence[Network],
    scan_paths: Sequence[ScanPath],
    renderer: ViewRenderer,
    view: View,
    degrees: float,
    scale: float,
) -> Array:
    scores = []
    for scan_path in show_progress(scan_paths, "Testing"):
        image = scan_path.read_scaled()
        views = (
            renderer.render_view(view, rotate_and_scale(image, fixation, degrees, scale), fixation)
            for fixation in scan_path.fixations
        )
        inputs = list(map(renderer.compute_network_input, views))
        scores.append(
            [list(map(network.compute_log_probabilities, inputs)) for network in networks]
        )
    return np.swapaxes(scores, 0, 1)
