"""NLOOK (Heinen & Engel 2009): bottom-up saliency, and fixations with scale selection."""

from avision_ros.attention.nlook import Nlook
from avision_ros.attention.settings import NlookSettings

__all__ = ["Nlook", "NlookSettings"]
