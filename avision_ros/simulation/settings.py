"""The simulator's settings."""

from pydantic import Field, field_validator

from avision_ros.settings import Settings

_MAX_COORDINATE = 1000


class SimulatorSettings(Settings):
    """The simulated head, world, camera, base and arm."""

    section = "head_sim"

    world: str = Field(
        "table", frozen=True, description="The name of a built-in world, or a YAML file"
    )
    urdf: str = Field(
        "icub_head", frozen=True, description="The name of a built-in head, or a URDF file"
    )
    panorama: str = Field(
        "", frozen=True, description="An equirectangular image that overrides the world's panorama"
    )
    camera_frame: str = Field(
        "", frozen=True, description="The camera's link; empty for the first optical frame"
    )
    seed: int = Field(
        0, ge=0, frozen=True, description="Random seed for the layout, shapes, colours and noise"
    )
    width: int = Field(320, ge=16, le=4096, frozen=True, description="Image width in pixels")
    height: int = Field(240, ge=16, le=4096, frozen=True, description="Image height in pixels")
    field_of_view: float = Field(
        1.1, ge=0.05, le=2.6, frozen=True, description="Horizontal field of view in radians"
    )
    calibration: str = Field(
        "",
        frozen=True,
        description="A calibration YAML file; overrides width, height and field_of_view",
    )
    rate: float = Field(30.0, gt=0, le=1000, frozen=True, description="Frames per second")
    light: float = Field(1.0, ge=0, le=4, description="Scales the brightness of the image")
    noise: float = Field(
        0.0, ge=0, le=64, description="Standard deviation of the sensor's noise, in grey levels"
    )
    exposure: float = Field(
        0.0, ge=0, le=0.2, description="Exposure time in seconds; camera motion blurs the image"
    )
    depth: bool = Field(False, description="Publish depth that is aligned with the image")
    depth_noise: float = Field(
        0.0,
        ge=0,
        le=0.05,
        description="Standard deviation of depth at 1 m, in metres; it grows with depth squared",
    )
    stereo: bool = Field(
        False, frozen=True, description="Publish the head's second camera, if it has one"
    )
    arm: bool = Field(False, frozen=True, description="Add an arm with a two-finger gripper")
    arm_error: float = Field(
        0.02,
        ge=0,
        le=0.1,
        frozen=True,
        description="Metres between the arm's mount and its URDF's, in a direction set by the seed",
    )
    table_offset: float = Field(
        0.0, ge=-0.5, le=0.5, frozen=True, description="Metres added to the table's height"
    )
    base: tuple[float, ...] = Field(
        (), description="The x, y and yaw in the world that the base drives to; empty for its start"
    )
    base_speed: float = Field(
        0.4, gt=0, le=5, description="The base's maximum speed in metres per second"
    )
    layout: int = Field(
        0, ge=0, description="Selects other positions for the same objects; 0 is the seed's default"
    )
    absent: tuple[str, ...] = Field(
        (), description="Names of objects that are removed from the scene"
    )
    displaced: tuple[str, ...] = Field(
        (), description="Names of objects that are moved to other positions; the rest stay"
    )
    moving: str = Field("", description="The name of an object that slides back and forth")
    moving_speed: float = Field(
        0.1, ge=0, le=2, description="The speed of the moving object in metres per second"
    )

    @field_validator("base")
    @classmethod
    def _validate_base(cls, base: tuple[float, ...]) -> tuple[float, ...]:
        if len(base) not in (0, 3) or any(abs(value) > _MAX_COORDINATE for value in base):
            raise ValueError(f"give x, y and yaw, each within ±{_MAX_COORDINATE}")
        return base

    @property
    def arrangement(self) -> tuple[int, frozenset[str], tuple[str, ...], str]:
        """The run-time settings that determine which objects are present, and their poses."""
        return self.layout, frozenset(self.absent), self.displaced, self.moving
