"""Initialises ROS contexts, for nodes and clients."""

import os
from itertools import count
from typing import Self

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.signals import SignalHandlerOptions

from avision_ros.errors import UserError
from avision_ros.ros.middleware import use_large_image_profile
from avision_ros.ros.names import validate_name


def start_ros(arguments: list[str], context: rclpy.Context | None = None) -> None:
    """Initialise `context`, by default the global one, without installing signal handlers.

    Raises
    ------
    UserError
        If rcl rejects `arguments` or the environment.
    """
    use_large_image_profile()
    try:
        rclpy.init(args=arguments, context=context, signal_handler_options=SignalHandlerOptions.NO)
    except (rclpy_implementation.RCLError, rclpy_implementation.UnknownROSArgsError) as error:
        cause = " ".join(str(error).split(", at ")[0].split())  # Omits rcl's source location.
        raise UserError(
            f"ROS could not start ({cause}); check --ros-args, ROS_DOMAIN_ID and ROS_HOME."
        ) from None


_node_indices = count()  # ROS warns about duplicate node names.


class Connection:
    """A node and an executor in a private ROS context, independent of `rclpy.init()`."""

    def __init__(self, namespace: str = "") -> None:
        namespace = validate_name(namespace)
        self._context = rclpy.Context()
        start_ros([], self._context)
        name = f"avision_client_{os.getpid()}_{next(_node_indices)}"
        self.node = rclpy.create_node(
            name, namespace=namespace, context=self._context, start_parameter_services=False
        )
        self.executor = SingleThreadedExecutor(context=self._context)
        self.executor.add_node(self.node)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.executor.shutdown()
        self.node.destroy_node()
        self._context.try_shutdown()
