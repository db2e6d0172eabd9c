"""The protocol of Keller & Lohan (2020), §3: mean accuracy over four balanced random splits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from avision_ros.errors import UserError
from avision_ros.experiments.recognition.feature_cache import UNCHANGED, encode_files
from avision_ros.recognition import FeatureExtractor, FeatureSettings
from avision_ros.recognition.illumination import EXTREMES
from avision_ros.recognition.training import create_classifier
from avision_ros.records import Array
from avision_ros.visualization.progress import show_progress

FOLD_COUNT = 4
TEST_SIZE = 400
SIZES = (10, 20, 50, 100, 200, 400, 600)
_SMALL_SIZES = (1, 2, 5)  # Used when a data set is too small for most of SIZES.


@dataclass(frozen=True)
class RandomSplits:
    """For each fold and object, shuffled paths: `test_size` test images, then the training set."""

    folds: Sequence[Sequence[Sequence[Path]]]
    test_size: int
    sizes: Sequence[int]

    @classmethod
    def from_objects(
        cls, objects: Mapping[str, Sequence[Path]], seed: int, quick: bool
    ) -> "RandomSplits":
        label, files = min(objects.items(), key=lambda item: len(item[1]))
        if len(objects) < 2:
            raise UserError(f"There is only one object, '{label}'; the experiments need two.")
        if len(files) < 2:
            raise UserError(f"'{label}' has only one image; each object needs two or more.")
        available = min(len(files), 8) if quick else len(files)
        test_size = min(TEST_SIZE, max(1, round(0.4 * available)))
        feasible_sizes = [size for size in (*_SMALL_SIZES, *SIZES) if size <= available - test_size]
        rng = np.random.default_rng(seed)

        def shuffle_paths(paths: Sequence[Path]) -> list[Path]:
            return [paths[index] for index in rng.permutation(len(paths))]

        pools = [shuffle_paths(paths)[: available if quick else None] for paths in objects.values()]
        folds = [list(map(shuffle_paths, pools)) for _ in range(FOLD_COUNT)]
        return cls(
            folds, test_size, [s for s in feasible_sizes if s in SIZES or s in feasible_sizes[-4:]]
        )

    @property
    def augmentation_size(self) -> int:
        """The training size for §4.2: the paper's 100 crops per object, or the largest below."""
        return max(size for size in self.sizes if size <= 100)


class Experiment:
    """Evaluates one encoder and classifier. It applies augmentation and fusion itself."""

    def __init__(self, splits: RandomSplits, features: FeatureSettings, classifier: str) -> None:
        self._splits, self._classifier = splits, classifier
        self._extractor = FeatureExtractor(features.changed(fusion="none"))

    def measure_illuminations(
        self, size: int, augmentation: str, illuminations: Sequence[str]
    ) -> Array:
        """Return the accuracy in % (folds, illuminations), trained with `augmentation`."""
        copies = [[illumination] for illumination in (UNCHANGED, *EXTREMES[augmentation])]
        return self._measure_accuracies(
            size, copies, [[illumination] for illumination in illuminations]
        )

    def measure_fusion(self, size: int, fusion: str) -> Array:
        """Return the accuracy in % of each fold, with the copies of `fusion` concatenated."""
        fused_illuminations = [[UNCHANGED, *EXTREMES[fusion]]]
        return self._measure_accuracies(size, fused_illuminations, fused_illuminations)[:, 0]

    def _measure_accuracies(
        self, size: int, trained: Sequence[Sequence[str]], tested: Sequence[Sequence[str]]
    ) -> Array:
        test_size = self._splits.test_size
        correct = np.zeros((FOLD_COUNT, len(tested)))
        for fold, objects in enumerate(self._splits.folds):
            classifier, blocks = create_classifier(self._classifier), []
            for paths in show_progress(objects, f"Training on {size}"):
                rows = np.vstack(
                    [self._encode_fused(paths[test_size : test_size + size], t) for t in trained]
                )
                blocks.append(classifier.create_block(rows, np.ones(len(rows))))
            weights, biases = classifier.fit(blocks)
            for truth, paths in enumerate(show_progress(objects, "Testing")):
                for index, illuminations in enumerate(tested):
                    outputs = (
                        self._encode_fused(paths[:test_size], illuminations) @ weights.T + biases
                    )
                    correct[fold, index] += np.mean(outputs.argmax(axis=1) == truth)
        return 100 * correct / len(self._splits.folds[0])

    def _encode_fused(self, paths: Sequence[Path], illuminations: Sequence[str]) -> Array:
        parts = [
            encode_files(self._extractor, paths, illumination) for illumination in illuminations
        ]
        return np.hstack(parts) / len(parts) ** 0.5
