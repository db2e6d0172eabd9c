"""The settings of the `features` and `recogniser` nodes."""

from typing import Literal

from pydantic import Field

from avision_ros.settings import Settings

DEFAULT_ENCODER = "mobilenetv3_large_100.ra_in1k"
DEFAULT_RELATIVE_SHARPNESS = 0.55


class FeatureSettings(Settings):
    """The encoder, and how its outputs are pooled into feature vectors."""

    section = "features"
    presets = {  # noqa: RUF012
        "paper": {"encoder": "alexnet", "pooling": "none", "level_light": False, "fusion": "mix"}
    }

    encoder: str = Field(
        DEFAULT_ENCODER,
        min_length=1,
        frozen=True,
        description="'alexnet', 'caffenet', a timm model's name or the path of an ONNX file.",
    )
    weights: str = Field(
        "", frozen=True, description="Path of the encoder's weights. If empty, they are downloaded."
    )
    layer: str = Field(
        "auto",
        frozen=True,
        description="conv5, fc6 or fc7; 'pooled' or timm modules joined by '+'; an ONNX tensor.",
    )
    input_size: int = Field(
        0,
        ge=0,
        le=1024,
        frozen=True,
        description="Side of the encoder's input in pixels; 0 selects the encoder's default.",
    )
    pixels: Literal["imagenet", "unit", "caffe"] = Field(
        "imagenet",
        frozen=True,
        description=(
            "Input normalisation of an ONNX file: standardised RGB, RGB in [0, 1], or "
            "mean-subtracted BGR."
        ),
    )
    pooling: Literal["centre", "average", "none"] = Field(
        "centre",
        frozen=True,
        description=(
            "Pooling of a feature map: centre-weighted second moments, the mean, or flattening."
        ),
    )
    level_light: bool = Field(
        True, frozen=True, description="Normalise gamma, colour cast and shading before encoding."
    )
    fusion: Literal["none", "linear", "non-linear", "mix"] = Field(
        "none",
        frozen=True,
        description=(
            "Concatenate each vector with those of the crop at the extremes of this "
            "illumination model."
        ),
    )
    regions: int = Field(3, ge=1, le=50, description="Maximum number of regions encoded per frame.")


class RecogniserSettings(Settings):
    """The classifier, its training data and its open-set rejection."""

    section = "recogniser"
    presets = {"paper": {"classifier": "svm", "augmentation": "none", "decoys": False}}  # noqa: RUF012

    naming: Literal["auto", "detector", "recogniser"] = Field(
        "auto",
        frozen=True,
        description=(
            "The model that labels the objects in a scene. 'auto' selects the detector, "
            "unless a preset or setting changes the recogniser's encoder or classifier."
        ),
    )
    classifier: Literal["ridge", "svm"] = Field(
        "ridge", frozen=True, description="Ridge regression, or the paper's one-vs-all linear SVM."
    )
    augmentation: Literal["none", "linear", "non-linear", "mix", "posed"] = Field(
        "posed",
        frozen=True,
        description=(
            "Also train on each crop at the extremes of this illumination model. 'posed' is "
            "'mix' with each copy rotated and scaled."
        ),
    )
    decoys: bool = Field(
        True, frozen=True, description="Train on hue-rotated crops as hard negatives."
    )
    verification: bool = Field(
        True,
        description=(
            "Verify ambiguous predictions of the 'ridge' classifier by keypoint alignment "
            "with the taught crops."
        ),
    )
    screen: bool = Field(True, description="Drop blurred and near-duplicate crops when teaching.")
    min_relative_sharpness: float = Field(
        DEFAULT_RELATIVE_SHARPNESS,
        ge=0,
        le=1,
        description="With `screen`, a crop is dropped as blurred below this fraction of the upper "
        "quartile of sharpness in its session.",
    )
    strictness: float = Field(
        1.0,
        ge=0,
        le=3,
        description=(
            "Scales the calibrated open-set thresholds: 0 rejects nothing, and higher values "
            "reject more."
        ),
    )
    framing: Literal["auto", "scene", "picture"] = Field(
        "auto",
        description=(
            "Whether `train`, `evaluate` and `run` crop the object from each image ('scene') "
            "or use the whole image ('picture')."
        ),
    )
    steady_time: float = Field(
        1.0,
        ge=0,
        le=60,
        description="Length in seconds of the majority-vote window for a region's label.",
    )
    lesson_time: float = Field(
        5.0, gt=0, le=120, description="Duration in seconds of a `teach` session."
    )
    lesson_crops: int = Field(
        30, ge=1, le=500, description="Maximum number of crops captured in a `teach` session."
    )

    @property
    def training_copies(self) -> str:
        """The cache key of the set of copies that is encoded for each taught crop."""
        return f"{self.augmentation} and decoy" if self.decoys else self.augmentation
