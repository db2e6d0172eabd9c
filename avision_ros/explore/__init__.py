"""Tracking, the object map, the gaze policy, and the requests to teach and find."""

from avision_ros.explore.backend import RegionBackend, SearchQuery, TeachSession
from avision_ros.explore.detector_backend import DetectorBackend
from avision_ros.explore.gaze import HeadCommand
from avision_ros.explore.map_object import MapObject
from avision_ros.explore.pipeline import ExplorePipeline, Step
from avision_ros.explore.requests import Request
from avision_ros.explore.settings import ExploreSettings
from avision_ros.outcomes import Outcome, Status

__all__ = [
    "DetectorBackend",
    "ExplorePipeline",
    "ExploreSettings",
    "HeadCommand",
    "MapObject",
    "Outcome",
    "RegionBackend",
    "Request",
    "SearchQuery",
    "Status",
    "Step",
    "TeachSession",
]
