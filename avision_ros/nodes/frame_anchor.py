"""The `frame_anchor` node: connects the images' frame and rviz's fixed frame to the TF tree."""

import time
from typing import Any

from geometry_msgs.msg import Quaternion, Transform, TransformStamped
from sensor_msgs.msg import PointCloud2

from avision_ros.head.frame_tree import StaticTransform, find_root, plan_transforms
from avision_ros.head.kinematics import Head
from avision_ros.nodes.base import StageNode
from avision_ros.ros.messages.conversion import create_header
from avision_ros.ros.node_settings import FrameAnchorNodeSettings
from avision_ros.ros.qos import LATCHED_QOS, LATEST_QOS, QUEUED_QOS
from avision_ros.ros.topics.joints import subscribe_head_description
from avision_ros.ros.topics.transform_input import STATIC_TF_INPUT

_DISCOVERY_TIMEOUT = 3.5  # For the robot's own transforms; Fast DDS announces a node every 3 s.


class FrameAnchorNode(StageNode):
    """Publishes the static transforms that depend on frames known only at run time.

    If no other transform or URDF names the images' frame, it is attached to the head's camera or,
    with no head, to `head_base`. `fixed_frame` is attached to the root of the images' tree.
    It needs `tf2_msgs`.

    - Subscribes: `fixations` and `features` (for their frame), `robot_description`, `/tf`,
      `/tf_static`.
    - Publishes: `/tf_static`.
    """

    OWN_SETTINGS = FrameAnchorNodeSettings

    def __init__(self, **options: Any) -> None:
        from tf2_msgs.msg import TFMessage

        super().__init__(**options)
        settings = self.config[FrameAnchorNodeSettings]
        self._head: Head | None = None
        self._image_frame: str | None = None
        self._parents: dict[str, str] = {}
        self._own_edges: set[tuple[str, str]] = set()
        self._published: list[StaticTransform] = []
        self._start_time = time.monotonic()
        self._publisher = self.create_output(TFMessage, "/tf_static", LATCHED_QOS)
        subscribe_head_description(
            self, settings, self._set_head, lambda _: None, assume_default=False
        )
        for topic in ("fixations", "features"):
            self.create_subscription(PointCloud2, topic, self._on_cloud, LATEST_QOS)
        self.create_subscription(TFMessage, "/tf", self._on_transforms, QUEUED_QOS)
        self.create_subscription(TFMessage, "/tf_static", self._on_transforms, STATIC_TF_INPUT)
        self.health.set_idle()
        self.create_steady_timer(0.5, self._update_transforms)

    def _set_head(self, head: Head) -> None:
        self._head = head

    def _on_cloud(self, cloud: PointCloud2) -> None:
        self._image_frame = cloud.header.frame_id.removeprefix("/")

    def _on_transforms(self, message: Any) -> None:
        for transform in message.transforms:
            parent = transform.header.frame_id.removeprefix("/")
            child = transform.child_frame_id.removeprefix("/")
            if (parent, child) not in self._own_edges:
                self._parents[child] = parent

    def _update_transforms(self) -> None:
        image_frame, head = self._image_frame, self._head
        if image_frame is None or time.monotonic() - self._start_time < _DISCOVERY_TIMEOUT:
            return
        if not image_frame:
            self.health.problem = "The images' frame_id is empty; set it in the camera driver."
            return
        fixed_frame = self.config[FrameAnchorNodeSettings].fixed_frame
        transforms = plan_transforms(image_frame, head, self._parents, fixed_frame)
        if transforms != self._published:
            self._published = transforms
            self._own_edges |= {(transform.parent, transform.child) for transform in transforms}
            messages = [
                _create_transform_message(transform, self.get_time_ns()) for transform in transforms
            ]
            self._publisher.publish(self._publisher.msg_type(transforms=messages))
        parents = self._parents | {transform.child: transform.parent for transform in transforms}
        self.health.problem = ""
        if head and find_root(image_frame, parents) != find_root(head.base_frame, parents):
            self.health.problem = (
                f"TF does not connect {image_frame} to {head.base_frame}; check joint_states,"
                " robot_state_publisher and the camera driver's frame_id."
            )


def _create_transform_message(transform: StaticTransform, stamp: int) -> TransformStamped:
    rotation = Quaternion(**dict(zip("xyzw", transform.rotation, strict=True)))
    return TransformStamped(
        header=create_header(stamp, transform.parent),
        child_frame_id=transform.child,
        transform=Transform(rotation=rotation),
    )
