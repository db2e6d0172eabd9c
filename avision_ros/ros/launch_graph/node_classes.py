"""Imports a node class by name, so that this package does not depend on `nodes/`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:  # The executables import this module before they handle signals.
    from avision_ros.io.configuration import Configuration
    from avision_ros.ros.monitored_node import MonitoredNode
    from avision_ros.settings import Settings


class NodeClass(Protocol):
    """The interface of a node class, which `nodes.base.StageNode` implements and documents."""

    def __call__(self, **options: Any) -> "MonitoredNode": ...

    def get_settings_classes(self) -> "tuple[type[Settings], ...]": ...

    def get_implied_settings(self, config: "Configuration", /) -> dict[str, Any]: ...

    def get_unused_nodes(self, config: "Configuration", /) -> set[str]: ...


def load_node_class(name: str) -> NodeClass:
    """Import the node `name`: `head_sim` is the class `HeadSimNode` in `nodes/head_sim.py`."""
    module = import_module(f"avision_ros.nodes.{name}")
    return getattr(module, f"{name.title().replace('_', '')}Node")
