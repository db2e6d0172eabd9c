"""Transforms stamped points into the head's frames."""

from importlib.util import find_spec

import numpy as np
from geometry_msgs.msg import PointStamped
from rclpy.node import Node
from rclpy.time import Time

from avision_ros.errors import UserError
from avision_ros.head.kinematics import Head
from avision_ros.records import Array


class PointTransformer:
    """Uses tf2, if it is installed, for points that are not in a link of the head."""

    def __init__(self, node: Node) -> None:
        self._buffer = None
        if find_spec("tf2_ros"):
            from tf2_ros import Buffer, TransformListener

            self._buffer = Buffer(node=node)  # Clears itself when the node's clock jumps back.
            self._listener = TransformListener(self._buffer, node)

    def transform_to_head(self, head: Head, message: PointStamped) -> tuple[Array, str]:
        """Return the point (3,) in metres, and the link of `head` in whose frame it is.

        Raises
        ------
        UserError
            If the point's frame is not a link of `head` and TF cannot resolve it.
        """
        frame = message.header.frame_id.removeprefix("/")
        point = np.array([message.point.x, message.point.y, message.point.z])
        if frame in head.links:
            return point, frame
        if self._buffer is None:
            raise UserError(
                f"'{frame}' is not a frame of the head, and tf2 is not installed; give the point"
                f" in {head.base_frame}."
            )
        from scipy.spatial.transform import Rotation
        from tf2_ros import TransformException

        lookup_time = Time.from_msg(message.header.stamp)
        if not self._buffer.can_transform(head.base_frame, frame, lookup_time):
            lookup_time = Time()  # Selects the latest transform.
        try:
            transform = self._buffer.lookup_transform(head.base_frame, frame, lookup_time).transform
        except TransformException as error:
            raise UserError(f"No transform from '{frame}' to {head.base_frame}: {error}") from None
        rotation = Rotation.from_quat([getattr(transform.rotation, axis) for axis in "xyzw"])
        return rotation.apply(point) + [
            getattr(transform.translation, axis) for axis in "xyz"
        ], head.base_frame
