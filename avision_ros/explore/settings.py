"""The settings of the object map and the gaze policy."""

from typing import ClassVar, Literal

from pydantic import Field

from avision_ros.head.settings import PoseSettings


class ExploreSettings(PoseSettings):
    """Settings of the object map, the detection scheduler and the gaze policy."""

    section = "scene_memory"
    presets: ClassVar = {"paper": {"search": "bottom_up"}}

    distance: float = Field(
        0.7,
        ge=0.15,
        le=50,
        description="Assumed distance to the scene in metres, until depth or parallax measures it.",
    )
    least_saliency: float = Field(
        0.015,
        ge=0,
        le=1,
        description="Minimum saliency of a new object, as a fraction of the frame's maximum.",
    )
    missing_time: float = Field(
        0.5,
        gt=0,
        le=60,
        description="Seconds for which a position must be seen empty to remove its object.",
    )
    forget_time: float = Field(
        300.0,
        ge=0,
        le=86400,
        description="Seconds for which a removed, labelled object stays in the map.",
    )
    capacity: int = Field(200, ge=1, le=2000, description="Maximum number of objects in the map.")
    look_rate: float = Field(
        10.0, gt=0, le=100, description="Maximum number of verifications per second."
    )
    detect_period: float = Field(
        0.8,
        ge=0,
        le=3600,
        description="The minimum seconds between whole-frame searches of a changing image.",
    )
    refresh_period: float = Field(
        10.0,
        ge=0,
        le=3600,
        description="Seconds between whole-frame searches of an unchanged image; 0 disables them.",
    )
    min_correlation: float = Field(
        0.7,
        ge=0.3,
        le=0.8,
        description="Template correlation that continues a track; the tracker's other"
        " correlation thresholds are offsets from it.",
    )
    max_colour_difference: float = Field(
        0.14, gt=0, le=2, description="L1 change of chromaticity at which a track is lost."
    )
    min_motion_degrees: float = Field(
        1.0, gt=0, le=90, description="Change of direction within 0.4 s that counts as motion."
    )
    max_steady_speed: float = Field(
        12.0,
        gt=0,
        le=1000,
        description="Camera speed in degrees per second up to which a frame can show absence.",
    )
    max_unknown_count: int = Field(
        12,
        ge=0,
        le=200,
        description="Unlabelled objects tracked in one view, which bounds the time per frame.",
    )
    sure_score: float = Field(
        0.7,
        ge=0,
        le=1,
        description="A label that scores below this is verified up to two more times.",
    )
    dwell: float = Field(
        0.8,
        ge=0,
        le=3600,
        description="Seconds of fixation on each object when nothing has changed.",
    )
    click_dwell: float = Field(
        3.0, ge=0, le=3600, description="Seconds of fixation on a clicked or found object."
    )
    pursuit_time: float = Field(
        4.0,
        ge=0,
        le=3600,
        description="Seconds for which a moving object is pursued without a request.",
    )
    teach_time: float = Field(
        1.5, gt=0, le=120, description="Seconds for which `teach` collects views."
    )
    teach_views: int = Field(
        8,
        ge=0,
        le=64,
        description="The recogniser augments a teach session to at least this many views.",
    )
    search: Literal["cued", "bottom_up"] = Field(
        "cued",
        description=(
            "`cued` searches top-down for taught objects; `bottom_up` classifies only "
            "fixated regions."
        ),
    )
    search_time: float = Field(
        20.0, gt=0, le=120, description="Default timeout of `find`, in seconds."
    )
