"""Labelled feature vectors, and their extraction from images."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from avision_ros.io.images import read_valid_images
from avision_ros.records import Array, Image
from avision_ros.tabletop.segmenter import Segmenter
from avision_ros.visualization.progress import show_progress

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Sample:
    """The features of one object in one pose. `source` is its image's path, if it has one."""

    label: str
    features: Array
    source: str = ""
    image: Image | None = None  # Only for a sample that has no image file.


def extract_samples(
    classes: Mapping[str, Sequence[Path]], segmenter: Segmenter
) -> Iterator[Sample]:
    """Yield the main object of each image, skipping unreadable or empty ones with a warning."""
    labels = {path: label for label, paths in classes.items() for path in paths}
    for path, image in read_valid_images(show_progress(labels, "segment")):
        segment = segmenter.find_main_segment(image)
        if segment is None:
            _log.warning("Skipped: no object was segmented in %s.", path)
        else:
            yield Sample(labels[path], segment.features, str(path))


def to_arrays(samples: Sequence[Sample], labels: Sequence[str]) -> tuple[Array, Array]:
    """Return the features (N, F) of `samples`, and their class indices (N,) into `labels`."""
    class_indices = {label: index for index, label in enumerate(labels)}
    return np.array([s.features for s in samples], float), np.array(
        [class_indices[s.label] for s in samples]
    )


def get_labels(samples: Sequence[Sample]) -> tuple[str, ...]:
    """Return the distinct labels of `samples`, sorted."""
    return tuple(sorted({sample.label for sample in samples}))
