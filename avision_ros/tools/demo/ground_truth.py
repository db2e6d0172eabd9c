"""The simulator's ground truth, and its comparison with the robot's object map."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from nav_msgs.msg import Odometry
from std_msgs.msg import String
from visualization_msgs.msg import Marker, MarkerArray

from avision_ros.head.camera import compute_angle
from avision_ros.head.kinematics import Head, Positions
from avision_ros.io.transforms import parse_odometry
from avision_ros.nodes.base import StageNode
from avision_ros.records import Array, Box
from avision_ros.ros.qos import LATCHED_QOS, LATEST_QOS
from avision_ros.ros.topics.joints import subscribe_joint_states

type Entry = dict[str, Any]  # One object of the `scene` record.

_POSITION_TOLERANCE = 0.03  # Metres beyond an object's radius.


@dataclass(frozen=True)
class TrueObject:
    """An object in the world frame. It stays equal to itself as it moves.

    Attributes
    ----------
    index : int
        Among the objects of its name.
    radius : float
        Half of its length, in metres.
    """

    name: str
    index: int
    position: Array = field(compare=False)
    radius: float = field(compare=False)
    is_elongated: bool = field(default=False, compare=False)

    @classmethod
    def from_marker(cls, box: Marker, base_pose: Array) -> Self:
        """Convert a `ground_truth` marker, whose frame has the 4x4 pose `base_pose`."""
        centre, size = ([v.x, v.y, v.z] for v in (box.pose.position, box.scale))
        position = (base_pose @ [*centre, 1])[:3]
        return cls(box.ns, box.id, position, max(size) / 2, max(size) > 2 * min(size))


def find_object_at(objects: Sequence[TrueObject], position: Sequence[float]) -> TrueObject | None:
    """Return the nearest of the `objects` that are within their radius and 3 cm of `position`."""
    distances = {target: math.dist(target.position, position) for target in objects}
    near = [t for t in objects if distances[t] < t.radius + _POSITION_TOLERANCE]
    return min(near, key=distances.__getitem__, default=None)


class GroundTruth:
    """Follows `ground_truth`, `ground_truth/boxes`, `odom` and `joint_states`.

    Attributes
    ----------
    objects : list of TrueObject
        The labelled objects on the table.
    base_pose : ndarray, shape (4, 4), or None
    """

    def __init__(self, node: StageNode, head: Head) -> None:
        self.objects: list[TrueObject] = []
        self.base_pose: Array | None = None
        self._head, self._boxes = head, '{"stamp": 0, "detections": []}'
        self._positions: Positions = {}
        subscribe_joint_states(node, self._on_joints)
        node.create_subscription(Odometry, "odom", self._on_odometry, LATEST_QOS)
        node.create_subscription(MarkerArray, "ground_truth", self._on_markers, LATCHED_QOS)
        node.create_subscription(String, "ground_truth/boxes", self._on_boxes, LATEST_QOS)

    @property
    def is_ready(self) -> bool:
        return bool(self.objects and self._positions)

    @property
    def camera_pose(self) -> Array:
        """The optical frame in the world, shape (4, 4)."""
        return self.base_pose @ self._head.pose(self._positions)

    def get_object(self, name: str) -> TrueObject:
        """Return the object of that name that is nearest to the line of sight."""
        return min((t for t in self.objects if t.name == name), key=self.measure_gaze_error)

    def get_box(self, name: str) -> tuple[int, Box | None]:
        """Return the newest image's stamp, and its largest box of that name, if any."""
        record = json.loads(self._boxes)
        boxes = [tuple(found["box"]) for found in record["detections"] if found["label"] == name]
        return record["stamp"], max(boxes, key=lambda box: box[2] * box[3], default=None)

    def measure_gaze_error(self, target: TrueObject) -> float:
        """Return the angle between the line of sight and the centre of `target`."""
        camera = self.camera_pose
        return float(compute_angle(target.position - camera[:3, 3], camera[:3, 2]))

    def is_fixated(self, name: str) -> bool:
        """Return whether the line of sight passes through an object of that name."""
        target = self.get_object(name)
        distance = math.dist(target.position, self.camera_pose[:3, 3])
        return self.measure_gaze_error(target) < max(target.radius / distance, math.radians(3))

    def measure_position_error(self, entry: Entry) -> float | None:
        """Return the metres from `entry` to the object of its label; None if it is not on one."""
        same_name_objects = [target for target in self.objects if target.name == entry["label"]]
        target = find_object_at(same_name_objects, entry["position"])
        return math.dist(target.position, entry["position"]) if target else None

    def _on_joints(self, _stamp: int, positions: Positions) -> None:
        self._positions = positions

    def _on_odometry(self, message: Odometry) -> None:
        self.base_pose = np.asarray(parse_odometry(message, 0)[0].matrix)

    def _on_markers(self, message: MarkerArray) -> None:
        if (base_pose := self.base_pose) is not None:
            self.objects = [TrueObject.from_marker(box, base_pose) for box in message.markers]

    def _on_boxes(self, message: String) -> None:
        self._boxes = message.data
