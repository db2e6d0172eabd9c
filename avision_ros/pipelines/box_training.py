"""Teaches a library from a data set of labelled boxes, with the unlabelled regions as negatives."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from avision_ros.detection.views import select_evenly
from avision_ros.errors import UserError
from avision_ros.io.annotations.data_set import DataSet
from avision_ros.io.annotations.records import AnnotatedImage
from avision_ros.io.images import read_image
from avision_ros.pipelines.detection import is_separate
from avision_ros.recognition.crops import get_image_box
from avision_ros.recognition.library import ObjectLibrary
from avision_ros.recognition.samples import Sample
from avision_ros.records import Detection, Image, compute_intersection_area
from avision_ros.visualization.progress import show_progress

_MIN_BOX_SIDE = 12  # Pixels. A smaller box is taught only if its label has no larger one.
_CANDIDATE_FACTOR = 3  # Boxes examined for each view that is taught.
_MAX_MINED_IMAGE_COUNT = 16
_MAX_NEGATIVE_COUNT = 8  # For each label.
_MIN_NEGATIVE_SCORE = 0.3

type _Selection = dict[int, list[Detection]]  # By the image's index in the data set.

_log = logging.getLogger(__name__)


def teach_data_set[Library: ObjectLibrary[Any]](
    library: Library,
    data_set: DataSet,
    max_views: int,
    find_objects: Callable[[Library, Image], Sequence[Detection]],
) -> str:
    """Add the objects of `data_set` to `library` as one change, and return a summary.

    Parameters
    ----------
    max_views : int
        For each label. Only the images of an even selection of its boxes are decoded.
    find_objects : callable
        Runs a library on an image. Its false positives become negatives of their labels.

    Raises
    ------
    UserError
        If no box can be taught.
    """
    samples: dict[str, list[Sample]] = {}
    selection, used_images = _select_boxes(data_set.images, max_views), []
    for index, boxes in show_progress(sorted(selection.items()), "Reading"):
        try:
            image = read_image(data_set.images[index].path)
        except UserError as error:
            _log.warning("Skipped: %s", error)
            continue
        used_images.append(data_set.images[index])
        for detection in boxes:
            if compute_intersection_area(detection.box, get_image_box(image)):
                created = library.create_samples(image, detection.box)
                samples.setdefault(str(detection.label), []).extend(created)
            else:
                _log.warning(
                    "Skipped: a '%s' is outside %s.", detection.label, used_images[-1].path
                )
    if not samples:
        raise UserError(f"None of the {data_set} can be taught; each is ignored or was skipped.")
    library_copy = library.create_copy()
    results = library_copy.teach_samples(dict(sorted(samples.items())), is_data_set=True)
    new_ids = {view_id for result in results for view_id in result.views}
    encoded = {
        result.label: [view for view in library_copy.objects[result.label] if view.id in new_ids]
        for result in results
        if result.kept
    }
    mined = select_evenly(used_images, _MAX_MINED_IMAGE_COUNT) if encoded else []
    negatives = _mine_negatives(library_copy, mined, encoded, find_objects)
    library.add_data_set(encoded, negatives)
    return (
        f"Taught {len(results)} objects from {len(new_ids)} new views and "
        f"{sum(map(len, negatives.values()))} negatives, selected from {data_set} "
        f"(dropped {sum(result.duplicates for result in results)} near-duplicate)."
    )


def _select_boxes(images: Sequence[AnnotatedImage], max_views: int) -> _Selection:
    """Choose up to `max_views` boxes of each label, reading a bounded number of image headers."""
    indices: dict[str, list[int]] = {}
    for index, image in enumerate(images):
        for label in {item.label for item in image.annotations if not item.is_ignored}:
            if label is not None:
                indices.setdefault(label, []).append(index)
    boxes: _Selection = {}
    selection: _Selection = {}
    for label, label_entries in sorted(indices.items()):
        examined = select_evenly(label_entries, _CANDIDATE_FACTOR * max_views)
        boxes |= {i: _read_true_boxes(images[i]) for i in examined if i not in boxes}
        candidates = [
            (i, detection) for i in examined for detection in boxes[i] if detection.label == label
        ]
        large = [pair for pair in candidates if min(pair[1].box[2:]) >= _MIN_BOX_SIDE]
        for index, detection in select_evenly(large or candidates, max_views):
            selection.setdefault(index, []).append(detection)
    return selection


def _read_true_boxes(image: AnnotatedImage) -> list[Detection]:
    try:
        return image.read_boxes()[0]
    except UserError as error:
        _log.warning("Skipped: %s", error)
        return []


def _mine_negatives[Library: ObjectLibrary[Any]](
    library: Library,
    images: Sequence[AnnotatedImage],
    labels: Mapping[str, object],
    find_objects: Callable[[Library, Image], Sequence[Detection]],
) -> dict[str, list[Sample]]:
    """Collect the highest-scoring detections of `labels` that lie on no annotated box.

    They count against their own label only, so an object that is taught later is not suppressed.
    """
    false_positives = []
    for annotated in show_progress(images, "Finding negatives"):
        image, (true_boxes, ignored_boxes) = read_image(annotated.path), annotated.read_boxes()
        false_positives += [
            (detection.score, label, library.create_samples(image, detection.box)[0])
            for detection in find_objects(library, image)
            if (label := detection.label or detection.nearest or "") in labels
            and detection.score >= _MIN_NEGATIVE_SCORE
            and is_separate(detection.box, [*true_boxes, *ignored_boxes])
        ]
    negatives: dict[str, list[Sample]] = {}
    for _, label, sample in sorted(false_positives, key=lambda entry: -entry[0]):
        label_entries = negatives.setdefault(label, [])
        if len(label_entries) < _MAX_NEGATIVE_COUNT and not sample.is_duplicate_of(label_entries):
            label_entries.append(sample)
    return negatives
