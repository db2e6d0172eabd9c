"""The base class of every node."""

from typing import Any, ClassVar

from avision_ros.io.configuration import Configuration
from avision_ros.ros.monitored_node import MonitoredNode
from avision_ros.ros.node_settings import NodeSettings
from avision_ros.settings import Settings


class StageNode(MonitoredNode):
    """A node that converts its input, calls one pipeline stage, and publishes the result.

    A subclass `<Name>Node` lives in `nodes/<name>.py`. The launch graph imports it by that name,
    and calls its class methods without creating the node.

    Parameters
    ----------
    **options
        Passed to `rclpy.node.Node`.

    Attributes
    ----------
    OWN_SETTINGS : NodeSettings subclass
        The node-specific settings. Their `section` is the node's name.
    STAGE_SETTINGS : tuple of Settings subclasses
        The settings of the library objects that the node runs.
    """

    OWN_SETTINGS: ClassVar[type[NodeSettings]]
    STAGE_SETTINGS: ClassVar[tuple[type[Settings], ...]] = ()

    def __init__(self, **options: Any) -> None:
        super().__init__(self.OWN_SETTINGS, self.STAGE_SETTINGS, **options)

    @classmethod
    def get_settings_classes(cls) -> tuple[type[Settings], ...]:
        """Return the settings classes that become ROS parameters, the node's own last."""
        return (*cls.STAGE_SETTINGS, cls.OWN_SETTINGS)

    @classmethod
    def get_implied_settings(cls, _config: Configuration, /) -> dict[str, Any]:
        """Return defaults, keyed by `node.setting`, that follow from this node's settings."""
        return {}

    @classmethod
    def get_unused_nodes(cls, _config: Configuration, /) -> set[str]:
        """Return the nodes of this node's pipeline that the settings make unnecessary."""
        return set()
