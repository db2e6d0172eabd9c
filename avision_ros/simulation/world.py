"""The schema of world files. Units are metres and radians; z is up and the floor is at zero."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from avision_ros.errors import UserError
from avision_ros.io.yaml_files import read_yaml
from avision_ros.resources import find_resource
from avision_ros.settings import format_unknown_name, format_validation_error
from avision_ros.simulation.shapes import SHAPES
from avision_ros.simulation.solids import SOLIDS

Fraction = Annotated[float, Field(ge=0, le=1)]
Length = Annotated[float, Field(ge=1e-3, le=50)]
Colour = tuple[Fraction, Fraction, Fraction]
Number = Annotated[float, Field(ge=-1e4, le=1e4)]
Vector = tuple[Number, Number, Number]
# A world written on Windows may have backslashes in its paths.
File = Annotated[Path, AfterValidator(lambda path: Path(str(path).replace("\\", "/")))]


class WorldSection(BaseModel):
    """A section of a world file, which rejects unknown keys."""

    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _validate_keys(cls, values: object) -> object:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(format_unknown_name("key", str(key), cls.model_fields))
        return values


class HeadPlacement(WorldSection):
    """The pose of the head's base frame, and the initial gaze target."""

    position: Vector = (0.0, 0.0, 1.03)
    yaw: Number = 0.0
    look_at: Vector | None = None


class Light(WorldSection):
    """A directional light and ambient light."""

    direction: Vector = (-0.45, 0.4, 0.8)  # towards the light source
    ambient: Fraction = 0.58
    diffuse: Fraction = 0.46
    shadow: Fraction = 0.25

    @model_validator(mode="after")
    def _validate_direction(self) -> Self:
        if self.direction[2] < 1e-6:
            raise ValueError("The direction points at the light source, so its z must be positive.")
        return self


class Room(WorldSection):
    """Four walls, centred on the origin."""

    size: tuple[Length, Length, Length] = (6.0, 6.0, 3.0)
    wall_colour: Colour = (0.66, 0.66, 0.65)
    floor_colour: Colour = (0.55, 0.55, 0.55)


class Table(WorldSection):
    """A table whose sides run along x and y."""

    centre: tuple[Number, Number] = (0.64, 0.0)
    size: tuple[Length, Length] = (1.0, 1.6)
    height: Length = 0.75
    colour: Colour = (0.4, 0.52, 0.62)


class ScatterRegion(WorldSection):
    """The ranges for the centres of objects without a position, and their minimum gap."""

    x: tuple[Number, Number] = (0.33, 0.74)
    y: tuple[Number, Number] = (-0.42, 0.42)
    gap: float = Field(default=0.025, ge=0, le=50)


class WorldObject(WorldSection):
    """A generated shape, or a mesh or URDF file."""

    shape: str = ""
    file: File | None = None
    name: str = ""
    position: tuple[Number, ...] | None = Field(None, min_length=2, max_length=3)
    orientation: Vector | None = None  # roll, pitch, yaw
    scale: float = Field(1.0, ge=1e-6, le=1e4)
    colour: Colour | None = None

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if bool(self.shape) == bool(self.file):
            raise ValueError("Give either 'shape' or 'file'.")
        if self.shape and self.shape not in (known := [*SHAPES, *SOLIDS]):
            raise ValueError(format_unknown_name("shape", self.shape, known))
        return self

    @property
    def label(self) -> str:
        """The name in the ground truth."""
        return self.name or (self.file.stem if self.file else self.shape)


class CubeMapCamera(WorldSection):
    """A square camera whose views are sampled from a cube map. It overrides the settings."""

    size: int = Field(100, ge=16, le=400)
    field_of_view: float = Field(1.6755, ge=0.8, le=2.6)


class Panorama(WorldSection):
    """A sphere that replaces the room. Without `file`, its texture is a generated meadow."""

    file: File | None = None


class Variation(WorldSection):
    """Makes each seed a trial with only the object at index seed modulo the object count."""

    scale: float = Field(0.0, ge=0, lt=1)  # ±, as a fraction of the object's size
    turn: Number = Field(0.0, ge=0)  # ± yaw of the object and the panorama
    mirror: bool = False  # the panorama, for half the seeds


class Clutter(WorldSection):
    """Seeded textures on the table, floor and walls, and unlabelled objects among the others."""

    distractors: int = Field(16, ge=0, le=100)


class World(WorldSection):
    """The contents of a world file."""

    head: HeadPlacement = Field(default_factory=HeadPlacement)
    light: Light = Field(default_factory=Light)
    room: Room = Field(default_factory=Room)
    table: Table | None = None
    scatter: ScatterRegion = Field(default_factory=ScatterRegion)
    objects: tuple[WorldObject, ...] = Field((), max_length=200)
    clutter: Clutter | None = None
    eye: CubeMapCamera | None = None
    panorama: Panorama | None = None
    variation: Variation | None = None

    @property
    def ground_height(self) -> float:
        """The height at which objects rest: the table's, or else the floor's."""
        return self.table.height if self.table else 0.0


def load_world(name_or_path: str) -> tuple[World, Path]:
    """Load and validate a world file.

    Parameters
    ----------
    name_or_path : str
        The name of a built-in world, or the path of a YAML file.

    Returns
    -------
    world : World
    directory : Path
        The base of the relative paths in `world`.

    Raises
    ------
    UserError
        If the file is missing or invalid.
    """
    path = find_resource("worlds", name_or_path, ".yaml")
    try:
        return World.model_validate(read_yaml(path)), path.parent
    except ValidationError as error:
        first_error = error.errors()[0]
        if first_error["type"] != "value_error":
            raise UserError(f"{path}: {format_validation_error(error, ())}") from None
        location = ".".join(map(str, first_error["loc"]))  # the key, without its whole value
        parts = (str(path), location, str(first_error["ctx"]["error"]))
        raise UserError(": ".join(filter(None, parts))) from None
