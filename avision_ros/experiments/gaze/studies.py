"""The paper's three tasks, with their folds, run counts and test trial counts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from avision_ros.errors import UserError
from avision_ros.gaze.datasets import (
    OBJECT_SCENE_COUNT,
    PANORAMA_ROTATION_COUNT,
    Dataset,
    create_panorama_dataset,
    create_world_dataset,
)
from avision_ros.gaze.image_scenes import FOLD_RANGES, ImageScene, create_fold_scenes
from avision_ros.gaze.settings import EvolutionSettings
from avision_ros.gaze.synthetic_images import SYNTHETIC_OBJECTS
from avision_ros.gaze.task import Scene
from avision_ros.gaze.world_scenes import WorldScene, are_panoramas, get_object_labels
from avision_ros.io.datasets import list_class_images

FilesByClass = Mapping[str, Sequence[Path]]
SplitFactory = Callable[[EvolutionSettings, int, int], tuple[Dataset, Sequence[Scene]]]

IMAGE_DATASETS = ("eth80", "grocery_products")
OBJECT_WORLD = "solids"


@dataclass(frozen=True)
class Study:
    """One task. `create_splits(settings, fold, run_index)` returns its dataset and test scenes."""

    name: str
    title: str
    kind: str
    fold_count: int
    run_count: int  # Per fold, in the paper.
    trial_count: int  # Test trials per run.
    create_splits: SplitFactory


def generate_studies(data: Path | None, seed: int, quick: bool) -> Iterator[Study]:
    """Yield the studies that `data` supports. Without images, the 2D task uses synthetic ones."""
    datasets = _find_datasets(data)
    panoramas = {name: files for name, files in datasets.items() if are_panoramas(files)}
    image_datasets = {name: files for name, files in datasets.items() if name not in panoramas}
    synthetic_datasets = {"drawings": {name: [None] for name in SYNTHETIC_OBJECTS}}
    for index, (name, files) in enumerate((image_datasets or synthetic_datasets).items()):
        if index == 0 or not quick:
            create_splits = partial(_create_image_splits, files, seed)
            yield Study(f"pictures-{index}", f"2D: {name}", "pictures", 2, 10, 700, create_splits)
    yield Study(
        "objects", "3D objects", "objects", 1, 6, 200, partial(_create_object_splits, quick)
    )
    for (name, files), fold_count in product(panoramas.items(), (5,) if quick else (2, 5)):
        if min(map(len, files.values())) < fold_count:
            raise UserError(
                f"{fold_count} folds of {name} need at least {fold_count} panoramas per class."
            )
        create_splits = partial(_create_panorama_splits, files, fold_count, seed, quick)
        title = f"Surroundings: {name}, {fold_count} folds"
        yield Study(
            f"panoramas-{fold_count}", title, "panoramas", fold_count, 6, 200, create_splits
        )


def _create_image_splits(
    files: Mapping[str, Sequence[Path | None]],
    seed: int,
    _: EvolutionSettings,
    fold: int,
    run_index: int,
) -> tuple[Dataset, Sequence[Scene]]:
    """Sample five classes and one image of each. Validation uses the training fold's ranges."""
    rng = np.random.default_rng([seed, run_index])
    labels = tuple(sorted(rng.permutation(list(files))[:5].tolist()))
    selected_files = {label: files[label][int(rng.integers(len(files[label])))] for label in labels}
    transforms = (rng.uniform(-1, 1, (20, 2)) * FOLD_RANGES[fold] + (1, 0)).tolist()
    validation = [
        ImageScene(*item, *transform) for item in selected_files.items() for transform in transforms
    ]
    dataset = Dataset("pictures", labels, create_fold_scenes(selected_files, fold), validation)
    return dataset, create_fold_scenes(selected_files, 1 - fold)


def _create_object_splits(
    quick: bool, settings: EvolutionSettings, *_: int
) -> tuple[Dataset, Sequence[Scene]]:
    names = get_object_labels(OBJECT_WORLD)
    seeds = range(40 if quick else 200)
    test = [WorldScene(names[seed % len(names)], OBJECT_WORLD, seed) for seed in seeds]
    return create_world_dataset(OBJECT_WORLD, settings, OBJECT_SCENE_COUNT // (1 + quick)), test


def _create_panorama_splits(
    files: FilesByClass,
    fold_count: int,
    seed: int,
    quick: bool,
    settings: EvolutionSettings,
    fold: int,
    run_index: int,
) -> tuple[Dataset, Sequence[Scene]]:
    """Hold out the fold's test panoramas. Each run then samples its own validation split."""
    rng = np.random.default_rng(seed)
    shuffled = {
        label: [paths[i] for i in rng.permutation(len(paths))] for label, paths in files.items()
    }
    test_files = {label: paths[fold::fold_count] for label, paths in shuffled.items()}
    training_files = {
        label: [p for p in paths if p not in test_files[label]] for label, paths in shuffled.items()
    }
    dataset = create_panorama_dataset(
        training_files,
        settings,
        np.random.default_rng([seed, run_index]),
        3 if quick else PANORAMA_ROTATION_COUNT,
    )
    return dataset, [
        WorldScene(label, dataset.world, rotation_seed, file.resolve())
        for label, paths in test_files.items()
        for file, rotation_seed in product(paths, range(1 if quick else 5))
    ]


def _find_datasets(data: Path | None) -> dict[str, FilesByClass]:
    """Return the known datasets under `data`, or else `data` itself as class directories."""
    if data is None:
        return {}
    datasets: dict[str, FilesByClass] = {
        name: list_class_images(data / name / "test")
        for name in IMAGE_DATASETS
        if (data / name / "test").is_dir()
    }
    if (data / "panoramas" / "test").is_dir():
        train, test = (list_class_images(data / "panoramas" / split) for split in ("train", "test"))
        datasets["panoramas"] = {
            label: paths + test.get(label, []) for label, paths in train.items()
        }
    return datasets or {data.name: list_class_images(data)}
