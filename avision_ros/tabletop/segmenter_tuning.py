"""Fits the segmenter's settings to ground-truth masks with the genetic algorithm."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from avision_ros.errors import UserError
from avision_ros.evolution import mutate_reals
from avision_ros.io.images import list_image_files, list_visible_entries, read_image
from avision_ros.records import Array, Image
from avision_ros.settings import get_bounds
from avision_ros.tabletop.genetic_algorithm import evolve_population
from avision_ros.tabletop.segmenter import Segmenter, preprocess_image
from avision_ros.tabletop.settings import SegmenterSettings, TunerSettings

_log = logging.getLogger(__name__)

MaskedImage = tuple[Image, Array]  # An image, and its boolean object mask.

TUNED_SETTINGS = (
    "smoothing",
    "edge_contrast",
    "colour_tolerance",
    "tint_tolerance",
    "halo",
    "shadow",
    "glare",
)
_CHANGE_PENALTY = 0.1  # Regularises towards the initial settings, since few masks overfit easily.
_MUTATION_SIGMA = 0.15  # As a fraction of a setting's range.


def compute_mask_iou(predicted: Array, expected: Array) -> float:
    """Return the intersection over union of two boolean masks; 1 if both are empty."""
    union = np.count_nonzero(predicted | expected)
    return np.count_nonzero(predicted & expected) / union if union else 1.0


def compute_ious(settings: SegmenterSettings, examples: Sequence[MaskedImage]) -> list[float]:
    """Return, for each of `examples`, the IoU of the union of its segments with its mask."""
    segmenter = Segmenter(settings.changed(feature_set="paper"))  # The cheapest features.
    return [
        compute_mask_iou(segmenter.segment_image(image).regions > 0, mask)
        for image, mask in resize_examples(examples, settings.max_image_side)
    ]


def tune_segmenter(
    examples: Sequence[MaskedImage],
    initial_settings: SegmenterSettings,
    settings: TunerSettings,
    rng: Generator,
) -> tuple[SegmenterSettings, Array]:
    """Optimise the settings in `TUNED_SETTINGS` for the mean mask IoU.

    Parameters
    ----------
    examples : sequence of MaskedImage
    initial_settings : SegmenterSettings
        Included in the first population, so the result is never worse on `examples`.
    settings : TunerSettings
        The parameters of the genetic algorithm.
    rng : numpy.random.Generator

    Returns
    -------
    tuned_settings : SegmenterSettings
    fitness : ndarray, shape (generations, population)
    """
    examples = list(resize_examples(examples, initial_settings.max_image_side))
    low, high = np.array(
        [get_bounds(SegmenterSettings.model_fields[name]) for name in TUNED_SETTINGS]
    ).T

    def decode_genes(genes: Array) -> SegmenterSettings:
        values = (low + genes * (high - low)).round(3).tolist()
        return initial_settings.changed(**dict(zip(TUNED_SETTINGS, values, strict=True)))

    initial_genes = (
        np.array([getattr(initial_settings, name) for name in TUNED_SETTINGS]) - low
    ) / (high - low)

    def compute_fitness(genes: Array) -> float:
        mean_iou = np.mean(compute_ious(decode_genes(genes), examples))
        return float(mean_iou / (1 + _CHANGE_PENALTY * abs(genes - initial_genes).mean()))

    mutants = mutate_reals(
        np.tile(initial_genes, (settings.population - 1, 1)), 1, _MUTATION_SIGMA, rng
    )
    evolution = evolve_population(
        np.vstack([initial_genes, mutants]),
        compute_fitness,
        lambda children: mutate_reals(children, settings.mutation, _MUTATION_SIGMA, rng),
        settings,
        rng,
    )
    return decode_genes(evolution.best), evolution.fitness


def find_mask_pairs(image_directory: Path, mask_directory: Path) -> list[tuple[Path, Path]]:
    """Pair images with the masks of the same stem, also within same-named subdirectories."""
    if image_directory.resolve() == mask_directory.resolve():
        raise UserError(
            f"{mask_directory} is given for both images and masks; use separate directories."
        )
    pairs: list[tuple[Path, Path]] = []
    subdirectories = [path.name for path in list_visible_entries(image_directory) if path.is_dir()]
    for name in ["", *subdirectories]:
        if (mask_directory / name).is_dir() or not name:
            by_stem = {mask.stem: mask for mask in list_image_files(mask_directory / name)}
            pairs += [
                (f, by_stem[f.stem])
                for f in list_image_files(image_directory / name)
                if f.stem in by_stem
            ]
    if not pairs:
        raise UserError(
            f"No image in {image_directory} has a mask of the same name in {mask_directory}."
        )
    return pairs


def read_examples(pairs: Sequence[tuple[Path, Path]]) -> list[MaskedImage]:
    """Read (image, mask) pairs. Invalid pairs are skipped with a warning, unless all are."""
    examples, errors = [], []
    for pair in pairs:
        try:
            examples.append(read_masked_image(*pair))
        except UserError as error:
            errors.append(error)
    if not examples:
        raise errors[0]
    for skipped_error in errors:
        _log.warning("Skipped: %s", skipped_error)
    return examples


def read_masked_image(image_path: Path, mask_path: Path) -> MaskedImage:
    """Read an image and its ground-truth mask.

    Parameters
    ----------
    image_path : Path
    mask_path : Path
        An image in which the table is black. If its maximum exceeds 127, values up to an eighth of
        that maximum also count as black.

    Returns
    -------
    image : ndarray of uint8, shape (H, W, 3)
        BGR.
    mask : ndarray of bool, shape (H, W)
        True on objects.

    Raises
    ------
    UserError
        If a file is unreadable, or their sizes differ.
    """
    image, mask_values = read_image(image_path), read_image(mask_path).max(axis=2)
    if mask_values.shape != image.shape[:2]:
        raise UserError(
            f"{mask_path} is not the size of {image_path}; a mask must cover the whole image."
        )
    objects = mask_values > mask_values.max() // 8 * (
        mask_values.max() > 127
    )  # The threshold ignores JPEG ringing.
    return image, objects


def resize_examples(examples: Iterable[MaskedImage], max_side: int) -> Iterator[MaskedImage]:
    """Yield each image and its mask at the segmenter's resolution, at most `max_side` pixels."""
    for image, mask in examples:
        resized = preprocess_image(image, max_side)
        yield resized, cv2.resize(mask.view(np.uint8), resized.shape[1::-1]) > 0
