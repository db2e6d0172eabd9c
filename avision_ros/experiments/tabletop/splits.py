"""Training and test samples, from image directories or the simulator."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.random import Generator

from avision_ros.errors import UserError
from avision_ros.io.configuration import Configuration
from avision_ros.io.datasets import list_class_images
from avision_ros.records import Array
from avision_ros.tabletop import Segmenter, SegmenterSettings
from avision_ros.tabletop.classifiers import Predictor
from avision_ros.tabletop.features import FEATURE_NAMES
from avision_ros.tabletop.samples import Sample, extract_samples, get_labels, to_arrays
from avision_ros.tabletop.subset_search import LabelledArrays

PRESETS = ("default", "paper")
FEW_SHOT_COUNT = 5  # Training samples per class, as in the paper.
TRUSTED_COUNT = 12  # Tuning samples per class: the paper's three sets of four.
_QUICK_IMAGE_COUNT = 24


@dataclass(frozen=True, eq=False)
class Split:
    """Training and test samples. `missed_count` unsegmented test objects count as errors."""

    name: str
    labels: tuple[str, ...]
    train: LabelledArrays
    test: LabelledArrays
    missed_count: int

    @classmethod
    def from_samples(
        cls, name: str, train: list[Sample], test: list[Sample], object_count: int
    ) -> Self:
        labels = get_labels(train)
        if len(labels) < 2 or not (known := [s for s in test if s.label in labels]):
            raise UserError(
                f"{name} needs at least two training classes, and test objects of those classes."
            )
        return cls(
            name,
            labels,
            to_arrays(train, labels),
            to_arrays(known, labels),
            object_count - len(known),
        )

    def select_features(self, config: Configuration) -> Self:
        """Keep the configured feature set. The paper's seven features are a prefix of the rich
        set.
        """
        feature_count = len(FEATURE_NAMES[config[SegmenterSettings].feature_set])
        train, test = (
            (rows[:, :feature_count], classes) for rows, classes in (self.train, self.test)
        )
        return replace(self, train=train, test=test)

    def draw_few_shot(self, rng: Generator) -> tuple[LabelledArrays, LabelledArrays | None]:
        """Sample `FEW_SHOT_COUNT` per class, and a disjoint trusted set if samples remain."""
        features, classes = self.train
        shuffled = [rng.permutation(np.flatnonzero(classes == c)) for c in range(len(self.labels))]
        few_shot_indices = np.concatenate([members[:FEW_SHOT_COUNT] for members in shuffled])
        trusted_indices = np.concatenate(
            [members[FEW_SHOT_COUNT : FEW_SHOT_COUNT + TRUSTED_COUNT] for members in shuffled]
        )
        return (features[few_shot_indices], classes[few_shot_indices]), (
            features[trusted_indices],
            classes[trusted_indices],
        ) if len(trusted_indices) else None

    def compute_accuracy(self, classify: Predictor) -> float:
        """Return the test accuracy of `classify`, in per cent."""
        is_correct: Array = classify(self.test[0]) == self.test[1]
        return 100 * float(is_correct.sum()) / (len(is_correct) + self.missed_count)


def create_rich_segmenter(config: Configuration) -> Segmenter:
    return Segmenter(config[SegmenterSettings].changed(feature_set="rich"))


def load_image_split(directory: Path, config: Configuration, quick: bool) -> Split:
    """Load `train` and `test` under `directory`, or else split each class into two halves."""
    if (directory / "train").is_dir() and (directory / "test").is_dir():
        train, test = (list_class_images(directory / part) for part in ("train", "test"))
    else:  # Not shuffled, since consecutive frames are often near-duplicates.
        classes = list_class_images(directory)
        train = {label: files[: (len(files) + 1) // 2] for label, files in classes.items()}
        test = {label: files[len(train[label]) :] for label, files in classes.items()}
    if quick:
        train, test = (
            {label: files[:: 1 + len(files) // _QUICK_IMAGE_COUNT] for label, files in part.items()}
            for part in (train, test)
        )
    samples = [list(extract_samples(part, create_rich_segmenter(config))) for part in (train, test)]
    return Split.from_samples(directory.name, samples[0], samples[1], sum(map(len, test.values())))
