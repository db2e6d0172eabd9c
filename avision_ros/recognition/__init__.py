"""Incremental, illumination-robust object recognition on frozen CNN features (Keller & Lohan
2020).
"""

from avision_ros.recognition.feature_extractor import FeatureExtractor
from avision_ros.recognition.open_set import Prediction
from avision_ros.recognition.recogniser import Recogniser
from avision_ros.recognition.settings import FeatureSettings, RecogniserSettings
from avision_ros.recognition.teach_result import TeachResult

__all__ = [
    "FeatureExtractor",
    "FeatureSettings",
    "Prediction",
    "Recogniser",
    "RecogniserSettings",
    "TeachResult",
]
