"""Status codes and results of requests. Clients import this, so it loads no other library."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from avision_ros.errors import UserError


class Status(IntEnum):
    """The terminal status of a request."""

    SUCCEEDED = 0
    NOT_FOUND = 1
    HEAD_HELD = 2
    OUT_OF_REACH = 3
    CANCELLED = 4
    TARGET_LOST = 5
    NO_TARGET = 6
    UNKNOWN_LABEL = 7
    NO_FRAMES = 8
    INVALID_REQUEST = 9
    FAILED = 10


class RequestError(UserError):
    """A rejected request, with its status code."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Outcome:
    """The result of a request.

    Attributes
    ----------
    object : dict or None
        The object's entry in the scene record. After a failed search, its last known state.
    frame : str
        The frame of that object's position.
    views : tuple of int
        The ids of the views that were learnt.
    details : dict
        JSON-compatible results that only one kind of request has, such as a grasp's `width`.
    """

    status: Status
    message: str
    object: dict[str, Any] | None = None
    frame: str = ""
    views: tuple[int, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON-compatible data, with `status` as its name."""
        return vars(self) | {"status": self.status.name, "views": list(self.views)}


def get_error_status(error: BaseException) -> Status:
    """Return the status of a request that raised `error`."""
    if isinstance(error, RequestError):
        return error.status
    return Status.INVALID_REQUEST if isinstance(error, UserError) else Status.FAILED
