"""The trained segment classifier, and its file format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np

from avision_ros.errors import UserError
from avision_ros.io.model_files import check_replaceable, load_model, save_model
from avision_ros.records import Array, Detection
from avision_ros.tabletop.ensemble import VOTER_COUNT, Ensemble, NeighbourIndex, Voter
from avision_ros.tabletop.features import FEATURE_NAMES
from avision_ros.tabletop.mlp import Mlp
from avision_ros.tabletop.scaling import Scaling
from avision_ros.tabletop.segments import Segment, get_descriptor_name
from avision_ros.tabletop.settings import FeatureSet, SegmenterSettings, TunerSettings

_FORMAT = ("tabletop", 1)


@dataclass(frozen=True, eq=False)
class TabletopClassifier:
    """Classifies segments by a vote of three tuned MLPs (section 3.3).

    Attributes
    ----------
    labels : tuple of str
    segmentation : SegmenterSettings
        The settings with which the training samples were segmented.
    ensemble : Ensemble
    """

    labels: tuple[str, ...]
    segmentation: SegmenterSettings
    ensemble: Ensemble

    @property
    def feature_set(self) -> FeatureSet:
        return self.segmentation.feature_set

    @property
    def descriptor(self) -> str:
        """The name of the segment descriptor that the model requires."""
        return get_descriptor_name(self.feature_set)

    def detect(self, segments: Sequence[Segment]) -> list[Detection]:
        """Classify segments.

        Parameters
        ----------
        segments : sequence of Segment
            From a `Segmenter` with the model's `feature_set`.

        Returns
        -------
        list of Detection
            One per segment, in order. `label` is None if the voters have no majority, or if the
            segment is farther than `max_distance` from the voted class; `nearest` is then that
            class.

        Raises
        ------
        UserError
            If a segment has another feature set.
        """
        if not segments:
            return []
        if any(len(s.features) != len(FEATURE_NAMES[self.feature_set]) for s in segments):
            raise UserError(
                "The segments' features differ from the model's; set "
                f"feature_set={self.feature_set}."
            )
        ranking = self.ensemble.rank_classes(np.array([s.features for s in segments]))
        return [
            Detection(self.labels[index], float(score), segment.box)
            if is_known
            else Detection(None, 0.0, segment.box, nearest=self.labels[index])
            for index, score, is_known, segment in zip(*ranking, segments, strict=True)
        ]

    @classmethod
    def shipped(cls, feature_set: FeatureSet = "rich") -> Self:
        """Load the shipped model of the ten simulated objects, for "rich" or "paper" features."""
        return cls.load(Path(__file__).with_name("models") / f"{feature_set}.npz")

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Load a model that `save` or `avision train tabletop` wrote.

        Raises
        ------
        UserError
            If `path` is not a tabletop model, or is incompatible with this version's features.
        """
        metadata, arrays = load_model(path, *_FORMAT)
        try:
            voters = tuple(_load_voter(arrays, index) for index in range(VOTER_COUNT))
            max_distance = metadata.get("max_distance", TunerSettings().max_distance)
            ensemble = Ensemble(voters, float(max_distance))
            model = cls(
                tuple(metadata["labels"]), SegmenterSettings(**metadata["segmentation"]), ensemble
            )
            probe = np.zeros((1, len(FEATURE_NAMES[model.feature_set])))
            ensemble.rank_classes(probe)  # Raises if the neighbour index is malformed.
            votes, outputs = ensemble.count_votes(probe)
            is_consistent = votes.shape == (1, len(model.labels)) and votes.sum() == VOTER_COUNT
            if (
                is_consistent
                and np.isfinite(outputs).all()
                and metadata["descriptor"] == model.descriptor
            ):
                return model
        except (KeyError, TypeError, ValueError, IndexError):
            pass
        raise UserError(f"{path} is incompatible with this version's features; train it again.")

    def save(self, path: Path | str) -> None:
        """Write the model to `path` atomically."""
        arrays = {
            f"{name}_{index}": value
            for index, voter in enumerate(self.ensemble.voters)
            for component in filter(None, vars(voter).values())
            for name, value in vars(component).items()
        }
        metadata = {
            "labels": self.labels,
            "segmentation": self.segmentation.model_dump(),
            "descriptor": self.descriptor,
            "max_distance": self.ensemble.max_distance,
        }
        save_model(path, *_FORMAT, metadata, arrays)


def _load_voter(arrays: Mapping[str, Array], index: int) -> Voter:
    def load_component(component_type: type[Any]) -> Any:
        return component_type(
            *(arrays[f"{field.name}_{index}"][()] for field in fields(component_type))
        )

    return Voter(
        load_component(Scaling),
        load_component(Mlp),
        load_component(NeighbourIndex) if f"reach_{index}" in arrays else None,
    )


def check_model_path(path: Path) -> None:
    """Raise `UserError` if `path` exists and is not a tabletop model. Call it before training."""
    check_replaceable(path, *_FORMAT)
