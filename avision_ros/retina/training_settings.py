"""Settings of the CNN and its training, separate from `training`, which imports torch."""

from typing import Annotated

from pydantic import Field

from avision_ros.settings import Settings

_Width = Annotated[int, Field(ge=1, le=1024)]


class TrainingSettings(Settings):
    """The network and optimiser of `avision train retina` and `avision reproduce retina`."""

    section = "retina_training"
    presets = {  # noqa: RUF012
        "paper": {
            "trunk": "",
            "input_side": 0,
            "sharpen": 0.0,
            "dense": 64,
            "patience": 3,
            "training_fixations": 3,
            "epochs": 15,
        }
    }

    training_fixations: int = Field(
        4,
        ge=1,
        le=64,
        description="Fixations per image of the largest class; smaller classes are oversampled.",
    )
    validation: float = Field(
        0.15, gt=0, le=0.5, description="Fraction of the images held out for early stopping."
    )
    smallest_side: int = Field(
        76,
        ge=1,
        description="`avision reproduce` excludes images or boxes with a shorter side, in pixels.",
    )
    trunk: str = Field(
        "mobilenetv3_small_100.lamb_in1k",
        description="The frozen, pretrained timm backbone; '' trains convolutions from scratch.",
    )
    layer: str = Field(
        "blocks", description="The backbone module whose output is used as features."
    )
    weights: str = Field("", description="Path of the backbone's weights; '' downloads them.")
    input_side: int = Field(
        168,
        ge=0,
        le=1024,
        description=(
            "Sets the cortical image's pixel count to this value squared; 0 keeps the retina's."
        ),
    )
    sharpen: float = Field(
        2.0, ge=0, le=10, description="Gain of the unsharp mask on the rendered views."
    )
    patch: int = Field(4, ge=1, le=16, description="Size and stride of the first convolution.")
    channels: tuple[_Width, ...] = Field(
        (16, 24, 48, 64),
        min_length=1,
        max_length=8,
        description=(
            "Output channels of each convolution, if `trunk` is ''. All but the first are "
            "3×3 with stride 2."
        ),
    )
    dense: int = Field(0, ge=0, le=4096, description="Units in the hidden dense layer; 0 omits it.")
    l2: float = Field(
        0.02, ge=0, le=10, description="L2 penalty on the first dense layer's weights."
    )
    learning_rate: float = Field(
        0.001, gt=0, le=1, description="Learning rate of the Adam optimiser."
    )
    batch_size: int = Field(32, ge=4, le=4096, description="Inputs per optimiser step.")
    epochs: int = Field(30, ge=1, le=10_000, description="Maximum number of training epochs.")
    patience: int = Field(
        5, ge=1, description="Stop after this many epochs with no better validation accuracy."
    )
