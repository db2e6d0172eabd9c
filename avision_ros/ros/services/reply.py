"""The reply type of the Python client."""

import json
import math
from dataclasses import dataclass, field
from typing import Any, Self

from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion
from rclpy.time import Time
from std_msgs.msg import Header

from avision_ros.outcomes import Outcome, Status


@dataclass(frozen=True)
class Reply:
    """The result of a request. Its truth value is `success`.

    Attributes
    ----------
    success : bool
    message : str
        What was done, or the cause of the failure.
    status : Status
    object : dict or None
        The object's entry in the scene record. After a failed search, its last known state.
    frame : str
        The coordinate frame of `position`.
    views : tuple of int
        The ids of the views that were added to the store.
    details : dict
        From `grasp`: `position`, `yaw`, `width`, `height`. From `cloud`: `points`, `colours`.
    """

    success: bool
    message: str
    status: Status = field(default=Status.FAILED, compare=False)
    object: dict[str, Any] | None = field(default=None, repr=False, compare=False)
    frame: str = field(default="", repr=False, compare=False)
    views: tuple[int, ...] = field(default=(), repr=False, compare=False)
    details: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.success:
            super().__setattr__("status", Status.SUCCEEDED)

    def __bool__(self) -> bool:
        return self.success

    @classmethod
    def from_outcome(cls, outcome: Outcome) -> Self:
        """Convert a request's `outcome`. The reply is true only for `Status.SUCCEEDED`."""
        return cls(outcome.status is Status.SUCCEEDED, **vars(outcome))

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Parse the `reason` of a service that was called with `json: true`."""
        record = json.loads(text)
        converted = {"status": Status[record["status"]], "views": tuple(record["views"])}
        return cls.from_outcome(Outcome(**record | converted))

    @property
    def position(self) -> tuple[float, ...] | None:
        """(x, y, z) in metres in `frame`, of the grasp or else of the object."""
        position = self.details.get("position") or (self.object or {}).get("position")
        return tuple(position) if position else None

    @property
    def pose(self) -> PoseStamped | None:
        """`position`, stamped when the object was last seen. Only a grasp has an orientation."""
        if self.position is None:
            return None
        stamp = Time(nanoseconds=(self.object or {}).get("last_seen", 0)).to_msg()
        (x, y, z), yaw = map(float, self.position), self.details.get("yaw", 0.0)
        orientation = Quaternion(z=math.sin(yaw / 2), w=math.cos(yaw / 2))
        return PoseStamped(
            header=Header(stamp=stamp, frame_id=self.frame),
            pose=Pose(position=Point(x=x, y=y, z=z), orientation=orientation),
        )

    def to_dict(self) -> dict[str, Any]:
        """Return a JSON-compatible dict, which includes `position` and the name of `status`."""
        return vars(self) | {"status": self.status.name, "position": self.position}
