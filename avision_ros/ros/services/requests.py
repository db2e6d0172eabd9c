"""The validated arguments of each service."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from avision_ros.records import Box, Point
from avision_ros.settings import Settings


def _check_pairs(values: tuple[float, ...]) -> tuple[float, ...]:
    if len(values) % 2:
        raise ValueError("give an x and a y for each point")
    return values


_FlatPoints = Annotated[tuple[float, ...], Field(max_length=200), AfterValidator(_check_pairs)]


class CancellableRequest(Settings):
    request_id: str | None = Field(None, min_length=1, max_length=200)


class LabelRequest(Settings):
    label: str


class TeachRequest(LabelRequest, CancellableRequest):
    where: Literal["fixation", "centre"] = "fixation"
    box: Box | None = None
    region: int | None = None
    seconds: float | None = Field(None, gt=0, le=120)
    views: int = Field(0, ge=0, le=64)


class TeachObjectRequest(TeachRequest):
    point: Point | None = None


class CorrectRequest(LabelRequest, CancellableRequest):
    region: int | None = None


class RejectRequest(CancellableRequest):
    region: int | None = None


class SelectRequest(Settings):
    points: _FlatPoints = ()
    background_points: _FlatPoints = ()
    box: Box | None = None
    stamp: int | None = None
    region: int | None = None


class DeselectRequest(Settings):
    region: int


class CloudRequest(Settings):
    label: str | None = None
    region: int | None = None


class RenameRequest(LabelRequest):
    new_label: str


class FindRequest(LabelRequest, CancellableRequest):
    seconds: float | None = Field(None, gt=0, le=120)


class FollowRequest(Settings):
    region: int | None = None


class LookAtRequest(FollowRequest):
    x: float | None = None
    y: float | None = None


class RemoveViewRequest(Settings):
    """The arguments of `remove_view`."""

    id: int


class UndoRequest(Settings):
    """The arguments of `undo`."""

    change_id: int | None = None


class EmptyRequest(Settings):
    """The arguments of a command that takes none."""
