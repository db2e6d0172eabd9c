"""Table-top scene analysis with genetically tuned MLPs (Jafari & Jarvis 2005).

The scikit-learn estimator is `avision_ros.tabletop.tuner.GeneticTuner`; it is slow to import.
"""

from avision_ros.tabletop.grasp import Grasp, grasp_of
from avision_ros.tabletop.model import TabletopClassifier
from avision_ros.tabletop.segmenter import Segmentation, Segmenter
from avision_ros.tabletop.segments import Segment, get_descriptor_name, get_vector_length
from avision_ros.tabletop.settings import SegmenterSettings, TabletopSettings, TunerSettings

__all__ = [
    "Grasp",
    "Segment",
    "Segmentation",
    "Segmenter",
    "SegmenterSettings",
    "TabletopClassifier",
    "TabletopSettings",
    "TunerSettings",
    "get_descriptor_name",
    "get_vector_length",
    "grasp_of",
]
