"""Training and validation scenes from class directories, panoramas or a simulated world."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np
from numpy.random import Generator

from avision_ros.errors import UserError
from avision_ros.gaze.descriptors import Descriptor
from avision_ros.gaze.image_scenes import FOLD_RANGES, ImageScene
from avision_ros.gaze.settings import EvolutionSettings
from avision_ros.gaze.synthetic_images import SYNTHETIC_OBJECTS
from avision_ros.gaze.task import Scene, get_table_shape
from avision_ros.gaze.world_scenes import (
    WorldScene,
    are_panoramas,
    get_object_labels,
    get_world_eye,
)
from avision_ros.io.datasets import filter_readable_classes, list_class_images
from avision_ros.simulation.world import Variation, load_world

_log = logging.getLogger(__name__)


MAX_CLASS_COUNT = 40
MIN_IMAGE_SCENE_COUNT = 100  # Per class; a class with fewer images repeats them.
MAX_SHIFT = 16.0  # Pixels in each direction, if `settings.varied`.
OBJECT_SCENE_COUNT = 16  # Per class.
PANORAMA_ROTATION_COUNT = 10
FIRST_TRAINING_SEED = 1_000_000  # Lower world seeds are reserved for test trials.


@dataclass(frozen=True)
class Dataset:
    """The scenes on which a controller is evolved and validated."""

    kind: str  # A key of `PROTOCOLS`.
    labels: tuple[str, ...]
    training: Sequence[Scene]
    validation: Sequence[Scene]
    world: str = ""

    def __post_init__(self) -> None:
        if not 2 <= len(self.labels) <= MAX_CLASS_COUNT:
            raise UserError(
                f"A gaze controller needs 2 to {MAX_CLASS_COUNT} classes; the data has "
                f"{len(self.labels)}."
            )

    def find_leaked_labels(self) -> list[str]:
        """Return the labels whose validation scenes share source files with training scenes."""
        if self.kind == "objects":
            return []
        training_files = {tuple(scene.files) for scene in self.training}
        return list(
            dict.fromkeys(s.label for s in self.validation if tuple(s.files) in training_files)
        )

    def limit_to_memory(self, descriptor: Descriptor, settings: EvolutionSettings) -> "Dataset":
        """Drop the last scenes of each class until the view tables fit in `table_megabytes`."""
        scene_bytes = math.prod(
            get_table_shape(descriptor, settings.create_motion_model(self.kind))
        )
        max_scene_count = settings.table_megabytes * 10**6 // scene_bytes
        training_count = len(self.training)
        if training_count + len(self.validation) <= max_scene_count:
            return self
        if max_scene_count < 2 * len(self.labels):
            min_megabytes = math.ceil(2 * len(self.labels) * scene_bytes / 10**6)
            raise UserError(
                f"table_megabytes={settings.table_megabytes} cannot hold two scenes per "
                f"class; set table_megabytes to {min_megabytes} or more."
            )
        validation_count = max(len(self.labels), _get_validation_count(max_scene_count, settings))
        validation = _interleave_classes(self.validation)[:validation_count]
        training = _interleave_classes(self.training)[: max_scene_count - len(validation)]
        if len(training) < training_count:
            message = "Evolving %s on %d of %d scenes; increase table_megabytes to use more."
            _log.warning(message, descriptor, len(training), training_count)
        return Dataset(self.kind, self.labels, training, validation, self.world)


def load_dataset(data: Path, settings: EvolutionSettings, seed: int) -> Dataset:
    """Create the training and validation scenes of `data`.

    Parameters
    ----------
    data : Path
        A directory with one subdirectory of images or panoramas per class, a world's name or YAML
        file, or "drawings" for `SYNTHETIC_OBJECTS`.
    settings : EvolutionSettings
    seed : int
        Determines the split and the augmentation.

    Raises
    ------
    UserError
        If `data` is none of those, or does not have 2 to `MAX_CLASS_COUNT` classes.
    """
    rng = np.random.default_rng(seed)
    if data.is_dir():
        files = filter_readable_classes(list_class_images(data.resolve()))
        panorama_mode = settings.panoramas
        if panorama_mode == "always" or (panorama_mode == "auto" and are_panoramas(files)):
            return create_panorama_dataset(files, settings, rng)
        return create_image_dataset(files, settings, rng)
    if str(data) == "drawings":
        return create_image_dataset({name: [None] for name in SYNTHETIC_OBJECTS}, settings, rng)
    if data.is_file() and data.suffix.lower() not in (".yaml", ".yml"):
        raise UserError(f"{data} is not a directory of class directories or a world's YAML file.")
    if not data.exists() and len(data.parts) > 1:
        raise UserError(
            f"{data} does not exist; pass a directory of class directories, or a world."
        )
    return create_world_dataset(_resolve_world(str(data)), settings)


def create_image_dataset(
    files: Mapping[str, Sequence[Path | None]], settings: EvolutionSettings, rng: Generator
) -> Dataset:
    """Augment each image by scale and rotation, within `FOLD_RANGES[settings.varied]`."""
    scale, angle = FOLD_RANGES[settings.varied]
    limits = np.array([scale, angle, *[MAX_SHIFT * settings.varied] * 2])

    def generate_scenes(label: str, images: Sequence[Path | None], count: int) -> Iterable[Scene]:
        for index in range(max(count, len(images))):
            scale_change, rotation, x, y = (limits * rng.uniform(-1, 1, 4)).tolist()
            yield ImageScene(label, images[index % len(images)], 1 + scale_change, rotation, (x, y))

    training: list[Scene] = []
    validation: list[Scene] = []
    for label, images in files.items():
        training_files, validation_files = _split_items(images, settings, rng)
        training += generate_scenes(label, training_files, MIN_IMAGE_SCENE_COUNT)
        validation += generate_scenes(
            label, validation_files, _get_validation_count(MIN_IMAGE_SCENE_COUNT, settings)
        )
    return Dataset("pictures", tuple(files), training, validation)


def create_panorama_dataset(
    files: Mapping[str, Sequence[Path]],
    settings: EvolutionSettings,
    rng: Generator,
    rotation_count: int = PANORAMA_ROTATION_COUNT,
) -> Dataset:
    """Create training and validation scenes by rotating panoramas.

    Parameters
    ----------
    files : mapping of str to sequence of Path
        The panoramas of each label.
    settings : EvolutionSettings
        With `varied`, rotations have any angle and may be mirrored. Otherwise `panorama_world`
        specifies them.
    rng : Generator
        Splits each label's files into training and validation.
    rotation_count : int
        Scenes per file in each split.

    Returns
    -------
    Dataset
    """
    world = _resolve_world(settings.panorama_world)
    get_world_eye(world)  # Raises if the world has no eye.
    variation = Variation(turn=math.pi, mirror=True) if settings.varied else None
    training: list[Scene] = []
    validation: list[Scene] = []
    for label, panoramas in files.items():
        training_files, validation_files = _split_items(panoramas, settings, rng)
        is_reused = training_files == validation_files  # Then validate on other rotations.
        first_validation_seed = FIRST_TRAINING_SEED + rotation_count * is_reused
        for scenes, split_files, first_seed in (
            (training, training_files, FIRST_TRAINING_SEED),
            (validation, validation_files, first_validation_seed),
        ):
            scenes += (
                WorldScene(label, world, seed, file.resolve(), variation)
                for seed in range(first_seed, first_seed + rotation_count)
                for file in split_files
            )
    return Dataset("panoramas", tuple(files), training, validation, world)


def create_world_dataset(
    name: str, settings: EvolutionSettings, scenes_per_class: int = OBJECT_SCENE_COUNT
) -> Dataset:
    """Create single-object training and validation scenes of a simulated world.

    Parameters
    ----------
    name : str
        The world's name or path.
    settings : EvolutionSettings
        Unless `varied`, scales span 2/3 of the world's range.
    scenes_per_class : int
        For training. Validation has half as many.

    Returns
    -------
    Dataset
    """
    names, variation = get_object_labels(name), load_world(name)[0].variation or Variation()
    reduced_variation = variation.model_copy(update={"scale": variation.scale * 2 / 3})
    override = None if settings.varied else reduced_variation
    scene_count = len(names) * (scenes_per_class + scenes_per_class // 2)
    scenes = [
        WorldScene(names[seed % len(names)], name, seed, variation=override)
        for seed in range(FIRST_TRAINING_SEED, FIRST_TRAINING_SEED + scene_count)
    ]
    training_count = len(names) * scenes_per_class
    return Dataset(
        "objects",
        tuple(dict.fromkeys(names)),
        scenes[:training_count],
        scenes[training_count:],
        name,
    )


def _resolve_world(world: str) -> str:
    """Make a world's path absolute, and leave a shipped world's name unchanged."""
    return str(Path(world).resolve()) if Path(world).is_file() else world


def _get_validation_count(count: int, settings: EvolutionSettings) -> int:
    return int(count * settings.validation_fraction)


def _split_items[Item](
    items: Sequence[Item], settings: EvolutionSettings, rng: Generator
) -> tuple[list[Item], list[Item]]:
    """Shuffle and split into training and validation. If none can be held out, both get all."""
    shuffled = [items[index] for index in rng.permutation(len(items))]
    validation_count = _get_validation_count(len(items), settings)
    return shuffled[validation_count:], shuffled[:validation_count] or shuffled


def _interleave_classes(scenes: Sequence[Scene]) -> list[Scene]:
    by_label: dict[str, list[Scene]] = {}
    for scene in scenes:
        by_label.setdefault(scene.label, []).append(scene)
    return [scene for group in zip_longest(*by_label.values()) for scene in group if scene]
