"""Evolved gaze control (Lanihun et al.): a recurrent network moves a window or an eye, and
classifies the scene.
"""

from avision_ros.gaze.controller import GazeController, GazeState
from avision_ros.gaze.image_scenes import describe
from avision_ros.gaze.model import GazeModel
from avision_ros.gaze.settings import EvolutionSettings, GazeSettings

__all__ = [
    "EvolutionSettings",
    "GazeController",
    "GazeModel",
    "GazeSettings",
    "GazeState",
    "describe",
]
