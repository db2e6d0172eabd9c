"""Coefficients of the linear models that score regions. They are independent of the taught
objects.

The documentation of the detector lists the data that they were fitted on.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from avision_ros.records import Array

type Evidence = dict[str, Array]  # Features by name; each broadcasts to (regions, objects).
type Weights = Mapping[str, float]  # By feature name, with an optional "bias".


@dataclass(frozen=True)
class Classifier:
    identity: Weights  # Softmax over the taught objects.
    presence: Weights  # Logistic; its feature "identity" is that softmax's log-probability.


# Not fitted: a region that is closer to a label's negatives must not get that label.
_REJECTION_WEIGHT = -200.0

# Softmax over a teaching image's masks: which is its subject.
SUBJECT = {
    "quality": 0.6,
    "stability": 0.2,
    "log_votes": 0.5,
    "fill": -0.6,
    "raggedness": 0.3,
    "edge": 1.4,
    "border": -1.3,
    "border_colour": -0.8,
    "eccentricity": -4.3,
    "foreground": 5.6,
    "size": 1.8,
}
# Softmax over the masks about one click: which is the whole object.
CLICK = {
    "log_area": 1.1,
    "border": -1.0,
    "log_votes": 1.3,
    "log_confidence": 2.3,
    "is_whole_output": 2.3,
    "is_first_output": 0.6,
}
# Softmax over the masks of one object: which has the best IoU.
MASK_SELECTION = {
    "appearance": 2.6,
    "completeness": 2.9,
    "colour": 6.9,
    "quality": -0.5,
    "stability": 1.4,
    "log_area": 0.7,
    "log_votes": 0.1,
    "fill": -0.7,
    "raggedness": 0.7,
    "edge": 0.6,
    "centrality": 2.9,
}
# Added to the presence logit, it decides between overlapping regions: a part or a group of objects
# can be as likely as the object itself to be there, but it looks less like the taught views.
OVERLAP_PRECEDENCE = {"class_token": 15.0, "shape": 15.0}
# Added to a competitor's identity logit, times the output of its pairwise discriminant.
DISCRIMINANT = 6.0
# Logistic, before foveation: whether a mask is an object.
PERIPHERY = {
    "bias": -19.05,
    "semantic": 11.02,
    "appearance": 1.75,
    "completeness": 6.7,
    "colour": 13.22,
    "log_area": 0.21,
    "log_votes": 0.66,
    "quality": -0.5,
    "fill": -1.71,
}
# For a region that the search of a frame has found.
FRAME = Classifier(
    identity={
        "semantic": 9.4,
        "appearance": 8.0,
        "chroma": 14.1,
        "class_token": 7.9,
        "shape": 12.8,
        "texture": 13.0,
        "rejection": _REJECTION_WEIGHT,
    },
    presence={
        "bias": -36.4,
        "semantic": 11.0,
        "appearance": 6.7,
        "colour": 4.05,
        "class_token": 6.0,
        "shape": 8.7,
        "texture": 4.8,
        "identity": 1.7,
        "completeness": 2.8,
        "log_area": 0.72,
        "log_views": -0.95,
        "chroma": 12.0,
        "stability": 1.9,
        "raggedness": 2.1,
        "rejection": _REJECTION_WEIGHT,
    },
)
# For a box that the caller gives, which has no top-down maps.
BOX = Classifier(
    identity={
        "chroma": 9.4,
        "class_token": 7.6,
        "shape": 15.7,
        "texture": 8.7,
        "rejection": _REJECTION_WEIGHT,
    },
    presence={
        "bias": -18.1,
        "colour": 3.4,
        "class_token": 7.5,
        "shape": 6.6,
        "texture": 1.1,
        "chroma": 6.2,
        "identity": 1.7,
        "log_views": -0.6,
        "rejection": _REJECTION_WEIGHT,
    },
)


def compute_logits(evidence: Evidence, weights: Weights) -> Array:
    """Apply a linear model to `evidence`; the result is (regions, objects) or (regions, 1)."""
    terms = (weight * evidence[name] for name, weight in weights.items() if name != "bias")
    return np.asarray(sum(terms, weights.get("bias", 0.0)), float)
