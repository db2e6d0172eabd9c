"""The settings of the head, and of the saccade stage."""

from typing import Any

from pydantic import Field

from avision_ros.io.configuration import Configuration
from avision_ros.settings import Settings


class UrdfSettings(Settings):
    """The kinematic tree and its camera."""

    urdf: str = Field(
        "icub_head", frozen=True, description="A URDF file, or icub_head or pan_tilt."
    )
    camera_frame: str = Field(
        "",
        frozen=True,
        description="The camera's optical frame. Empty: the first link with 'optical' in its name.",
    )


class HeadSettings(UrdfSettings):
    """The head's settings that every node needs to compute the camera's pose."""

    section = "saccade"

    settle_time: float = Field(
        0.06,
        ge=0,
        le=2,
        description="Seconds for which the joints must be stationary before a frame is used.",
    )
    still_degrees: float = Field(
        0.3,
        gt=0,
        le=10,
        description="The maximum travel, in degrees, of a joint that is considered stationary.",
    )
    estimate_clock_offset: bool = Field(
        True,
        description="Measure the offset between image and joint stamps while the head moves, and"
        " correct for it.",
    )


class GeometryTopicSettings(Settings):
    """The topics of depth and odometry."""

    depth_topic: str = Field(
        "",
        frozen=True,
        description="Depth aligned with the image. Empty: found by the usual drivers' names."
        " none: no depth.",
    )
    odometry_topic: str = Field(
        "",
        frozen=True,
        description="The base's nav_msgs/Odometry, used where TF lacks it. Empty: odometry/filtered"
        " or odom. none: no odometry.",
    )


class PoseSettings(HeadSettings, GeometryTopicSettings):
    """The sources of the camera's pose and depth."""

    fixed_frame: str = Field(
        "",
        frozen=True,
        description="The frame of the map. Empty: map, else odom, else the root of the image's TF"
        " tree.",
    )


class SaccadeSettings(HeadSettings):
    """The commanded joints, their speed, and target selection."""

    joints: tuple[str, ...] = Field(
        (),
        frozen=True,
        description=(
            "The joints of the head's controller, as a list or comma-separated. Empty: all "
            "joints, if the URDF contains only a head."
        ),
    )
    held: bool = Field(
        True,
        frozen=True,
        description=(
            "Start held: send no commands until the head is released. A hold set through the "
            "service persists across restarts regardless of this value."
        ),
    )
    roam: bool = Field(
        True, description="Select targets from the fixations. False: move only to requested points."
    )
    speed_scale: float = Field(
        0.5, ge=0.01, le=1, description="The fraction of each joint's speed limit that is used."
    )
    eye_range_degrees: float = Field(
        10.0,
        ge=0,
        le=180,
        description="The target eccentricity, in degrees, above which the neck also moves.",
    )
    dwell: float = Field(0.4, ge=0, le=3600, description="Dwell time at each fixation, in seconds.")
    click_dwell: float = Field(
        3.0, ge=0, le=3600, description="Dwell time at a requested point, in seconds."
    )
    stale_timeout: float = Field(
        0.5,
        gt=0,
        le=60,
        description="The age in seconds at which images or joint states are stale.",
    )
    distance: float = Field(
        0.7,
        ge=0.15,
        le=50,
        description="The initial scene distance in metres; parallax refines it.",
    )
    correction_degrees: float = Field(
        1.0,
        gt=0,
        le=180,
        description="The landing error, in degrees, that triggers one corrective saccade.",
    )
    catch_up_degrees: float = Field(
        3.0,
        gt=0,
        le=180,
        description="The pursuit error, in degrees, that triggers a catch-up saccade.",
    )
    pursuit_noise_degrees: float = Field(
        0.3,
        ge=0.01,
        le=10,
        description="The standard deviation, in degrees, of the direction to a pursuit target.",
    )
    goal_tolerance_degrees: float = Field(
        1.0,
        gt=0,
        le=30,
        description="The maximum error, in degrees, of a joint that has reached its goal.",
    )
    inhibition_time: float = Field(
        30.0, gt=0, le=3600, description="Seconds over which inhibition of return decays to zero."
    )
    inhibition_degrees: float = Field(
        3.0,
        ge=0,
        le=90,
        description="The minimum radius, in degrees, of the inhibited region around a target.",
    )
    proximity_degrees: float = Field(
        20.0,
        ge=1,
        le=1000,
        description="The eccentricity, in degrees, at which a fixation's score is halved.",
    )
    least_interest: float = Field(
        0.02,
        ge=0,
        le=1,
        description=(
            "The minimum saliency of a target after inhibition, as a fraction of the recent "
            "maximum. With no such target, the head searches in a new direction."
        ),
    )


def get_inherited_values(config: Configuration) -> dict[str, Any]:
    """Return the `HeadSettings` given to `saccade` as `node.setting` values for the other nodes.

    A robot's parameter file describes its head once, under `saccade`.
    """
    explicit_values = config.values.get(HeadSettings.section, {})
    return {
        f"{settings_class.section}.{key}": explicit_values[key]
        for settings_class in config.classes
        if issubclass(settings_class, UrdfSettings)
        for key in explicit_values.keys()
        & HeadSettings.model_fields
        & settings_class.model_fields.keys()
    }
