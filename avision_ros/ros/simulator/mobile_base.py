"""The topics of the simulator's mobile base."""

from importlib.util import find_spec

import numpy as np
from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry

from avision_ros.errors import UserError
from avision_ros.head.simulation import Simulator
from avision_ros.records import Transform
from avision_ros.ros.messages.geometry import create_odometry_message, create_tf_message
from avision_ros.ros.monitored_node import MonitoredNode
from avision_ros.ros.qos import LATCHED_QOS, LATEST_QOS

WORLD_FRAME, ODOMETRY_FRAME = "map", "odom"


class SimulatedBase:
    """Subscribes to `cmd_vel`; publishes `odom` and, where `tf2_msgs` is installed, TF.

    The odometry is exact, so `odom` coincides with `map`. The TF topics are relative, so that a
    simulator in a namespace does not replace a real robot's transforms.
    """

    def __init__(self, node: MonitoredNode, simulator: Simulator) -> None:
        self._node, self._simulator = node, simulator
        self._odometry = node.create_output(Odometry, "odom")
        self._tf = None
        if find_spec("tf2_msgs"):
            origin = Transform(
                node.get_time_ns(), WORLD_FRAME, ODOMETRY_FRAME, np.eye(4), is_static=True
            )
            message = create_tf_message([origin])
            self._tf = node.create_output(type(message), "tf")
            node.create_output(type(message), "tf_static", LATCHED_QOS).publish(message)
        node.create_subscription(Twist, "cmd_vel", self._on_velocity, LATEST_QOS)

    def publish_pose(self, stamp: int) -> None:
        """Publish the base's current pose and velocity with `stamp`, in nanoseconds."""
        simulator = self._simulator
        transform = Transform(stamp, ODOMETRY_FRAME, simulator.head.base_frame, simulator.base_pose)
        odometry = create_odometry_message(transform)
        twist = odometry.twist.twist
        twist.linear.x, twist.linear.y, twist.angular.z = simulator.base_velocity.tolist()
        self._odometry.publish(odometry)
        if self._tf:
            self._tf.publish(create_tf_message([transform]))

    def _on_velocity(self, twist: Twist) -> None:
        try:
            self._simulator.set_base_velocity(twist.linear.x, twist.linear.y, twist.angular.z)
        except UserError as error:
            self._node.log_warning(f"Refused cmd_vel: {error}")
