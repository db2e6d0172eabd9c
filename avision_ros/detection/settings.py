"""The settings of the detector."""

from pydantic import Field

from avision_ros.settings import Settings


class DetectorSettings(Settings):
    """The detector's thresholds and its limits on work per frame."""

    section = "detector"

    threshold: float = Field(
        0.5, ge=0, le=1, description="The minimum probability at which a detection gets a label."
    )
    min_score: float = Field(
        0.05, ge=0, le=1, description="The minimum probability of a reported unknown candidate."
    )
    fixation_count: int = Field(
        20, ge=1, le=500, description="The maximum number of top-down fixations in a frame."
    )
    min_peak_height: float = Field(
        0.25,
        ge=0,
        le=2,
        description="The minimum top-down priority of a fixation. Taught objects in real clutter "
        "usually exceed 0.35.",
    )
    novel_count: int = Field(
        3, ge=0, le=10, description="The maximum number of salient untaught objects in a frame."
    )
    max_views: int = Field(
        32, ge=1, le=1000, description="The maximum number of views that one teach request encodes."
    )
    screen: bool = Field(True, description="Drop near-duplicate views when teaching.")
