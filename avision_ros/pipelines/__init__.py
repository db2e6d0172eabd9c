"""The stages composed into pipelines, for the nodes and for offline runs.

Each name in `PIPELINES` is a module whose `PIPELINE` implements `protocol.Pipeline`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from avision_ros.pipelines.protocol import Pipeline

PIPELINES = ("attention", "recognition", "retina", "tabletop", "gaze", "explore")


def load_pipeline(name: str) -> "Pipeline":
    """Import and return the pipeline `name`, one of `PIPELINES`, without importing the others."""
    return import_module(f"{__name__}.{name}").PIPELINE
