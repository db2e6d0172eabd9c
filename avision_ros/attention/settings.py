"""The settings of NLOOK."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from pydantic import Field

from avision_ros.settings import Settings


class NlookSettings(Settings):
    """The saliency model, and the selection of fixations in a single image."""

    section = "attention"
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": {
            "orientation_weight": 1.0,
            "half_size": False,
            "finest_sigma": 2.016,  # SIFT's 1.6, blurred by the paper's 1.2263
            "first_octave_levels": 3,
            "decouple_hue": True,
            "whiten": False,
            "centre_surround": "z_scored_dog",
            "preferred_size": 0.0,
            "compactness": 0.0,
            "grouping": 0.0,
            "peaks_only": False,
            "blend_scales": False,
            "inhibition_width": 2.5,
        }
    }

    intensity_weight: float = Field(1.0, ge=0, le=100, description="Weight of light-dark contrast.")
    colour_weight: float = Field(
        1.0, ge=0, le=100, description="Weight of red-green and blue-yellow contrast."
    )
    orientation_weight: float = Field(
        0.0, ge=0, le=100, description="Weight of orientation contrast; 0 skips its Gabor filters."
    )
    half_size: bool = Field(
        True,
        description="Downsample the image by 2: four times as fast, with twice the minimum radius.",
    )
    max_pixels: int = Field(
        0,
        ge=0,
        description="Halve a larger input until it has at most this many pixels, before "
        "`half_size` applies. Each halving doubles the minimum radius; 0 sets no limit.",
    )
    finest_sigma: float = Field(
        1.5,
        ge=1,
        le=3,
        description="Gaussian sigma of the finest level, in pixels of the working image.",
    )
    first_octave_levels: int = Field(
        6,
        ge=3,
        le=9,
        description=(
            "Number of levels in the first octave. More levels reduce aliasing, so results "
            "are less sensitive to one-pixel shifts."
        ),
    )
    decouple_hue: bool = Field(
        False, description="Divide colours by intensity before taking their contrast."
    )
    whiten: bool = Field(
        True,
        description="Whiten the opponent planes, so that low-variance contrast gets more weight.",
    )
    centre_surround: Literal["blob", "z_scored_dog"] = Field(
        "blob",
        description=(
            "'blob' is a Laplacian response in grey levels, with edges suppressed; "
            "'z_scored_dog' is the paper's differences of Gaussians, fused by z-scores."
        ),
    )
    normalisation: Literal["scale_space", "level"] = Field(
        "scale_space",
        description="Whether 'z_scored_dog' takes one mean and standard deviation over all levels "
        "of a feature, or one for each level.",
    )
    rectify: bool = Field(True, description="Whether 'z_scored_dog' sets negative z-scores to 0.")
    noise_floor: float = Field(
        3.0, ge=0, le=255, description="Contrast, in grey levels, that a 'blob' must exceed."
    )
    preferred_size: float = Field(
        0.23,
        ge=0,
        le=2,
        description=(
            "The radius with the highest weight, as a fraction of the RMS radius of the "
            "image's gradients; 0 weights all scales equally."
        ),
    )
    compactness: float = Field(
        0.6,
        ge=0,
        le=4,
        description=(
            "Exponent of the colour compactness gain, which suppresses colours that are "
            "distributed across the image; 0 disables it."
        ),
    )
    grouping: float = Field(
        0.6,
        ge=0,
        le=1,
        description="Fraction of a pixel's saliency that is modulated by the surrounding saliency.",
    )
    peaks_only: bool = Field(
        True, description="Select only local maxima of the saliency map, instead of any pixel."
    )
    blend_scales: bool = Field(
        True,
        description=(
            "Size the inhibition by the response-weighted mean of all levels, instead of the "
            "strongest level."
        ),
    )
    inhibition_width: float = Field(
        0.7,
        ge=0.1,
        le=10,
        description="Standard deviation of the inhibition of return, in radii of the fixation.",
    )
