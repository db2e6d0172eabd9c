"""COCO average precision (AP) of bounding boxes, computed by pycocotools."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any, NamedTuple

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from avision_ros.io.tables import normalise_label
from avision_ros.records import Array, Box, Detection, compute_iou

RECALL_LEVELS = np.linspace(0, 1, 101)

# COCOeval ignores a detection that matches no true box and whose area is outside `areaRng`.
_IGNORED_AREA = -1


class ImageBoxes(NamedTuple):
    """The detections, true boxes and ignore boxes of one image."""

    detections: Sequence[Detection]
    truth: Sequence[Detection]
    ignore_boxes: Sequence[Detection] = ()


class AveragePrecision(NamedTuple):
    """One label's AP over IoU 0.50 to 0.95, its AP at IoU 0.5, and the curve behind the latter."""

    ap: float
    ap50: float
    precision_curve: Array  # interpolated precision at each of RECALL_LEVELS


def overlaps_ignore_box(label: str | None, box: Box, ignore_boxes: Sequence[Detection]) -> bool:
    """Return whether `box` shares a pixel with one of the `ignore_boxes` that have `label`."""
    return label is not None and any(
        compute_iou(box, ignored.box) > 0
        and normalise_label(ignored.label or "") == normalise_label(label)
        for ignored in ignore_boxes
    )


def compute_average_precision(images: Sequence[ImageBoxes]) -> dict[str, AveragePrecision]:
    """Compute the COCO AP of each label that has a true box.

    Every detection is ranked by `score` under `label or nearest`, with no limit on their number.
    One that matches no true box and overlaps an ignore box of its label is not counted.

    Parameters
    ----------
    images : sequence of ImageBoxes

    Returns
    -------
    dict of str to AveragePrecision
        Keyed by the label as `io.tables.normalise_label` normalises it. Values are from 0 to 1.
    """
    labels = sorted(
        {normalise_label(box.label) for image in images for box in image.truth if box.label}
    )
    if not labels:
        return {}
    category_ids = {label: index for index, label in enumerate(labels)}
    truth, detections = [], []
    for image_id, image in enumerate(images):
        for box in image.truth:
            if box.label:
                truth.append(
                    _create_annotation(box, image_id, category_ids[normalise_label(box.label)])
                )
        for box in image.detections:
            label = box.label or box.nearest
            if label and normalise_label(label) in category_ids:
                annotation = _create_annotation(box, image_id, category_ids[normalise_label(label)])
                if overlaps_ignore_box(label, box.box, image.ignore_boxes):
                    annotation["area"] = _IGNORED_AREA
                detections.append(annotation)
    with redirect_stdout(io.StringIO()):  # pycocotools prints its progress
        datasets = (
            _build_dataset(boxes, len(images), len(labels)) for boxes in (truth, detections)
        )
        evaluation = COCOeval(*datasets, iouType="bbox")
        evaluation.params.recThrs = RECALL_LEVELS
        evaluation.params.areaRng = [[0, np.inf]]
        evaluation.params.maxDets = [len(detections)]
        evaluation.evaluate()
        evaluation.accumulate()
    # IoU threshold x recall level x label. Rounding removes the epsilon in COCOeval's divisor.
    precision = evaluation.eval["precision"][..., 0, 0].round(12)
    return {
        label: AveragePrecision(float(curves.mean()), float(curves[0].mean()), curves[0])
        for label, curves in zip(labels, np.moveaxis(precision, -1, 0), strict=True)
    }


def _create_annotation(detection: Detection, image_id: int, category_id: int) -> dict[str, Any]:
    x, y, width, height = map(float, detection.box)
    return {
        "image_id": image_id,
        "category_id": category_id,
        "bbox": [x, y, width, height],
        "area": width * height,
        "score": detection.score,
        "iscrowd": 0,
    }


def _build_dataset(
    annotations: Sequence[dict[str, Any]], image_count: int, label_count: int
) -> COCO:
    coco: Any = COCO()
    coco.dataset = {
        "images": [{"id": index} for index in range(image_count)],
        "categories": [{"id": index} for index in range(label_count)],
        # COCOeval reads an id of 0 as "no match".
        "annotations": [item | {"id": index} for index, item in enumerate(annotations, 1)],
    }
    coco.createIndex()
    return coco
