"""Settings of segmentation, tuning, simulated training data and grasping."""

import re
from typing import ClassVar, Literal

from pydantic import Field, field_validator

from avision_ros.settings import Settings

FeatureSet = Literal["paper", "rich"]


class SegmenterSettings(Settings):
    """Settings of segmentation and feature extraction."""

    section = "features"
    presets: ClassVar = {"paper": {"feature_set": "paper"}}

    feature_set: FeatureSet = Field(
        "rich",
        description=(
            "Feature set: the paper's 7 features, or 29 with further shape and colour features"
        ),
    )
    max_image_side: int = Field(
        640, ge=64, le=4096, description="A larger image is downscaled to this size, in pixels"
    )
    smoothing: float = Field(
        0.8, ge=0.3, le=3, description="Standard deviation of the Gaussian blur, in pixels"
    )
    edge_contrast: float = Field(
        30.0, ge=5, le=120, description="Minimum intensity step of a strong edge, in grey levels"
    )
    colour_tolerance: float = Field(
        9.0,
        ge=2,
        le=40,
        description="Maximum chroma distance of a pixel from the table's colour, in grey levels",
    )
    tint_tolerance: float = Field(
        0.1,
        ge=0,
        le=0.6,
        description="Fraction of the table's chroma magnitude that is added to colour_tolerance",
    )
    halo: float = Field(
        0.2,
        ge=0,
        le=0.8,
        description=(
            "Chroma tolerance near an object, as a fraction of the object's chroma distance "
            "from the table"
        ),
    )
    shadow: float = Field(
        0.5, ge=0.1, le=1, description="Minimum brightness of a sharp shadow, relative to the table"
    )
    glare: float = Field(
        2.2,
        ge=1.1,
        le=4,
        description="Brightness, relative to the table, above which a pixel is foreground",
    )
    least_area: float = Field(
        0.0005, ge=0, le=0.5, description="Minimum segment area, as a fraction of the image area"
    )
    most_segments: int = Field(
        32, ge=1, le=1000, description="Maximum number of segments; the largest are kept"
    )


class TunerSettings(Settings):
    """Settings of the MLPs, and of the genetic algorithm that selects their training samples."""

    section = "tuner"
    presets: ClassVar = {
        "paper": {
            "scaling": "range",
            "hidden": 5,
            "epochs": 200,
            "learning_rate": 0.1,
            "weight_decay": 0.003,
            "light_spread": 0.0,
            "neighbours": 0,
            "max_distance": 0.0,
            "screening": False,
            "generations": 200,
            "patience": 200,
            "parents": 20,
            "most_flips": 0.1,
            "soft_errors": False,
            "drop_cost": 0.0,
        }
    }

    scaling: Literal["range", "whitened"] = Field(
        "whitened",
        description="Feature scaling: to [0, 1], or whitening by the within-class covariance",
    )
    hidden: int = Field(24, ge=1, le=512, description="Number of hidden neurons")
    epochs: int = Field(100, ge=1, le=100_000, description="Number of full-batch training epochs")
    learning_rate: float = Field(0.05, gt=0, le=1, description="Learning rate of Adam")
    weight_decay: float = Field(0.1, ge=0, le=100, description="L2 penalty on the weights")
    light_spread: float = Field(
        0.06,
        ge=0,
        le=0.2,
        description=(
            "Standard deviation of the log channel gain in illumination augmentation; 0 disables it"
        ),
    )
    neighbours: int = Field(
        5,
        ge=0,
        le=100,
        description="k of the k-NN vote that is averaged with each MLP's output; 0 disables it",
    )
    max_distance: float = Field(
        15.0,
        ge=0,
        description=(
            "Mahalanobis distance from the predicted class beyond which an object is "
            "unknown; 0 disables the limit. A lower value rejects more objects, both unknown "
            "and known"
        ),
    )
    screening: bool = Field(
        True,
        description=(
            "Filter outliers first, and search only over samples that are atypical of their class"
        ),
    )
    population: int = Field(20, ge=2, le=1000, description="Chromosomes per generation")
    generations: int = Field(
        30, ge=0, le=100_000, description="Maximum number of generations; 0 keeps all samples"
    )
    patience: int = Field(
        5, ge=1, description="Generations without improvement that end the search"
    )
    parents: int = Field(
        5, ge=1, description="Number of fittest chromosomes eligible for roulette selection"
    )
    crossover: float = Field(0.5, ge=0, le=1, description="Crossover probability")
    mutation: float = Field(0.1, ge=0, le=1, description="Mutation probability per gene")
    most_flips: float = Field(
        2.0,
        gt=0,
        description="Maximum expected number of mutated genes per chromosome; limits mutation",
    )
    error_weight: float = Field(
        1.0, gt=0, description="Fitness weight w1, of the mean squared training error"
    )
    mistake_weight: float = Field(
        4.0, ge=0, description="Fitness weight w2, of the number of misclassified samples"
    )
    soft_errors: bool = Field(
        True,
        description=(
            "Count the expected number of errors from the outputs, instead of misclassifications"
        ),
    )
    drop_cost: float = Field(
        0.25, ge=0, description="Penalty per dropped sample, in misclassifications"
    )


class PoseSettings(Settings):
    """Settings of training sample generation in a simulated world."""

    section = "tuner"
    presets: ClassVar = {"paper": {"whole_poses": 5, "cut_poses": 0, "vary_camera": False}}

    whole_poses: int = Field(120, ge=1, le=5000, description="Fully visible views per object")
    cut_poses: int = Field(
        60,
        ge=0,
        le=5000,
        description="Maximum number of views per object that the image border truncates",
    )
    vary_camera: bool = Field(True, description="Randomise the illumination, noise and resolution")


class TabletopSettings(Settings):
    """Settings of grasping: the score threshold, the table plane and the objects' shape models."""

    section = "tabletop_classifier"
    presets: ClassVar = {"paper": {"least_score": 0.0}}

    least_score: float = Field(
        0.5, ge=0, le=1, description="Minimum classification score of an object to grasp"
    )
    table_plane: tuple[float, ...] = Field(
        (0.0, 0.0, 1.0, 0.28),
        min_length=4,
        max_length=4,
        description=(
            "a, b, c and d of ax + by + cz + d = 0, in metres in the head's base frame. With "
            "depth or stereo, it only determines the search directions"
        ),
    )
    search_places: tuple[float, ...] = Field(
        (0.55, 0.0, 0.5, 0.28, 0.5, -0.28),
        description="Table positions that `grasp` searches, as x, y pairs in metres",
    )
    statures: tuple[str, ...] = Field(
        ("capsicum=2.1", "knife=0.34", "plate=0.3", "spoon=0.4"),
        description=(
            "label=ratio entries: the height of an object's centre divided by half its "
            "apparent thickness. The default is 1, as for a sphere; below 0.5 is flat"
        ),
    )
    upright_objects: tuple[str, ...] = Field(
        ("mug",), description="Labels of objects modelled as upright cylinders of any height"
    )

    def get_stature(self, label: str | None) -> float:
        """Return the ratio that `statures` gives for `label`, or 1."""
        return dict(map(_parse_stature, self.statures)).get(label or "", 1.0)

    @field_validator("statures")
    @classmethod
    def _validate_statures(cls, statures: tuple[str, ...]) -> tuple[str, ...]:
        for stature in statures:
            _parse_stature(stature)
        return statures

    @field_validator("table_plane")
    @classmethod
    def _validate_table_plane(cls, plane: tuple[float, ...]) -> tuple[float, ...]:
        if not any(plane[:3]):
            raise ValueError("the normal (a, b, c) must not be zero")
        return plane


def _parse_stature(text: str) -> tuple[str, float]:
    if not (match := re.fullmatch(r"\s*(.+?)\s*=\s*(\d*\.?\d+)\s*", text)):
        raise ValueError(f"write '{text}' as label=ratio, such as plate=0.3")
    return match[1], float(match[2])
