"""Scores detections, or fixations, against the true boxes of labelled frames."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, median
from typing import Any

import numpy as np
from pydantic import Field

from avision_ros.experiments.average_precision import (
    AveragePrecision,
    ImageBoxes,
    compute_average_precision,
    overlaps_ignore_box,
)
from avision_ros.io.tables import normalise_label
from avision_ros.records import Box, Detection, Fixation, Result, compute_iou
from avision_ros.settings import Settings
from avision_ros.visualization.confusion import UNKNOWN_LABEL

BACKGROUND_LABEL = "(nothing)"  # The true label of a false positive, and the prediction for a miss.


class ScoringSettings(Settings):
    """How `avision evaluate` matches boxes and frames."""

    section = "evaluate"

    least_overlap: float = Field(
        0.5,
        gt=0,
        le=1,
        description="Minimum intersection over union of a detection and a true box that match.",
    )
    stamp_tolerance: float = Field(
        0.02,
        ge=0,
        le=10,
        description="Maximum difference in seconds between a label's stamp and its frame's.",
    )


def score_detections(
    detections: Sequence[Sequence[Detection]],
    truths: Sequence[Sequence[Detection]],
    ignore_boxes: Sequence[Sequence[Detection]] | None = None,
    min_iou: float = 0.5,
) -> dict[str, Any]:
    """Compute the metrics that `avision evaluate` writes to `metrics.json`.

    Parameters
    ----------
    detections : sequence of sequence of Detection
        For each image, the detector's output. Precision and recall count a detection only if it has
        a `label`. AP ranks all of them by `score`, under `label or nearest`.
    truths : sequence of sequence of Detection
        For each image, its true boxes. Their scores are not used.
    ignore_boxes : sequence of sequence of Detection, optional
        For each image, its ignore boxes. A detection that matches no true box of its label and
        overlaps an ignore box of its label is neither true nor false.
    min_iou : float
        The intersection over union of a match, for every metric but `ap` and `ap50`.

    Returns
    -------
    dict
        `precision`, `recall`, `ap` and `ap50`, from 0 to 1 or None where undefined;
        `false_names_per_frame`; the other overall metrics; and `classes`, the metrics by label.

    Raises
    ------
    ValueError
        If the sequences differ in length.
    """
    if ignore_boxes is None:
        ignore_boxes = [()] * len(truths)
    score = ScoreAccumulator()
    for image_detections, truth, ignored in zip(detections, truths, ignore_boxes, strict=True):
        score.add_frame(truth, Result("", 0, detections=image_detections), None, min_iou, ignored)
    return score.compute_metrics() | {"classes": score.compute_label_metrics()}


def match_detections(
    truth: Sequence[Detection],
    detections: Sequence[Detection],
    min_iou: float,
    ignore_boxes: Sequence[Detection] = (),
) -> list[tuple[str, str]]:
    """Match one image's detections to its true boxes, each at most once.

    The assignment maximises the number of matches with the correct label, then the number of other
    matches, then their total IoU. A detection that overlaps an ignore box of its label is counted
    only if it is correct.

    Returns
    -------
    list of (str, str)
        The true and predicted label of each true box, then of each unmatched labelled detection.
        `BACKGROUND_LABEL` stands for the missing side, and for both sides in an empty image.
    """
    from scipy.optimize import linear_sum_assignment  # Slow to import.

    is_ignored = [overlaps_ignore_box(d.label, d.box, ignore_boxes) for d in detections]
    priority = len(truth) + 1  # Exceeds the total IoU of any assignment.
    gains = np.zeros((len(truth), len(detections)))
    for row, column in np.ndindex(gains.shape):
        iou = compute_iou(truth[row].box, detections[column].box)
        if iou >= min_iou:
            if _has_same_label(truth[row], detections[column]):
                gains[row, column] = 2 * priority**2 + iou
            elif not is_ignored[column]:
                gains[row, column] = priority + iou
    predictions: dict[int, str] = {}
    unmatched = dict(enumerate(detections))
    for row, column in zip(*linear_sum_assignment(gains, maximize=True), strict=True):
        if gains[row, column]:
            true_box, detection = truth[row], unmatched.pop(column)
            is_correct = _has_same_label(true_box, detection)
            predictions[row] = _get_label(true_box if is_correct else detection)
    pairs = [
        (_get_label(true_box), predictions.get(row, BACKGROUND_LABEL))
        for row, true_box in enumerate(truth)
    ]
    pairs += [
        (BACKGROUND_LABEL, detection.label)
        for column, detection in unmatched.items()
        if detection.label is not None and not is_ignored[column]
    ]
    return pairs or [(BACKGROUND_LABEL, BACKGROUND_LABEL)]


@dataclass
class ScoreAccumulator:
    """Accumulates the counts, and the boxes that AP needs, over frames. It keeps no masks."""

    has_detections: bool = True  # If False, fixations are scored.
    frame_count: int = 0
    _pairs: Counter[tuple[str, str]] = field(default_factory=Counter)
    fixation_counts: Counter[str] = field(default_factory=Counter)
    _first_seen_times: dict[str, float] = field(default_factory=dict)  # Seconds, by label.
    find_times: dict[str, list[float | None]] = field(
        default_factory=dict
    )  # Seconds, or None if never found.
    _images: list[ImageBoxes] = field(default_factory=list)
    _cached_average_precision: dict[str, AveragePrecision] | None = None

    @property
    def pairs(self) -> Counter[tuple[str, str]]:
        """The counts by (true, predicted) label, with predictions in the true labels' spelling."""
        spellings = {normalise_label(label): label for label, _ in self._pairs}
        pairs: Counter[tuple[str, str]] = Counter()
        for (label, prediction), count in self._pairs.items():
            canonical = (
                prediction
                if prediction == label
                else spellings.get(normalise_label(prediction), prediction)
            )
            pairs[label, canonical] += count
        return pairs

    def add_frame(
        self,
        truth: Sequence[Detection],
        result: Result,
        seconds: float | None,
        min_iou: float,
        ignore_boxes: Sequence[Detection] = (),
    ) -> list[tuple[str, str]]:
        """Accumulate one frame, and return its errors as (true, predicted) labels.

        `seconds` is the time since the start of the input, or None for a still image.
        """
        self.frame_count += 1
        self.has_detections = result.detections is not None
        if result.detections is None:
            pairs = self._score_fixations(truth, result.fixations or (), ignore_boxes)
        else:
            pairs = match_detections(truth, result.detections, min_iou, ignore_boxes)
            detections = [replace(detection, mask=None) for detection in result.detections]
            self._images.append(ImageBoxes(detections, truth, ignore_boxes))
            self._cached_average_precision = None
        self._pairs.update(pairs)
        for label, prediction in pairs:
            if seconds is not None and label not in (BACKGROUND_LABEL, UNKNOWN_LABEL):
                since = self._first_seen_times.setdefault(label, seconds)
                if self.find_times.setdefault(label, [None]) == [None] and prediction == label:
                    self.find_times[label] = [seconds - since]
        return [(label, prediction) for label, prediction in pairs if label != prediction]

    @classmethod
    def from_scores(cls, scores: Iterable["ScoreAccumulator"]) -> "ScoreAccumulator":
        """Merge the accumulators of several inputs."""
        total = cls()
        for score in scores:
            total.has_detections = score.has_detections
            total.frame_count += score.frame_count
            total._pairs += score._pairs
            total._images += score._images
            total.fixation_counts += score.fixation_counts
            for label, find_times in score.find_times.items():
                total.find_times.setdefault(label, []).extend(find_times)
        return total

    def get_average_precision(self) -> dict[str, AveragePrecision]:
        """Return the AP of each label that has a true box, keyed by the true label's spelling."""
        if self._cached_average_precision is None:
            results = compute_average_precision(self._images)
            self._cached_average_precision = {
                label: results[normalise_label(label)]
                for label, _ in self._pairs
                if normalise_label(label) in results
            }
        return self._cached_average_precision

    def compute_metrics(self) -> dict[str, Any]:
        """Return the overall metrics. A ratio whose denominator is 0 is None."""
        counts: Counter[str] = Counter()
        for (label, prediction), count in self.pairs.items():
            is_labelled, correct = (
                prediction not in (BACKGROUND_LABEL, UNKNOWN_LABEL),
                label == prediction,
            )
            counts["objects"] += count * (label != BACKGROUND_LABEL)
            counts["found"] += count * (correct and label != BACKGROUND_LABEL)
            counts["labelled"] += count * is_labelled
            counts["labelled correct"] += count * (is_labelled and correct)
            counts["correct"] += count * correct
            counts["false"] += count * (is_labelled and label == BACKGROUND_LABEL)
        false_name_count = counts["labelled"] - counts["labelled correct"]
        false_counts = {
            "false_names_per_frame": _compute_ratio(false_name_count, self.frame_count),
            "false_boxes": counts["false"],
        }
        if self.has_detections:
            accuracy = _compute_ratio(counts["correct"], self._pairs.total())
            precision = _compute_ratio(counts["labelled correct"], counts["labelled"])
        else:
            accuracy = _compute_ratio(
                self.fixation_counts["first hits"], self.fixation_counts["frames with objects"]
            )
            precision = _compute_ratio(
                self.fixation_counts["hits"], self.fixation_counts["fixations"]
            )
        return {
            "accuracy": accuracy,
            "precision": precision,
            "recall": _compute_ratio(counts["found"], counts["objects"]),
            **self._summarise_average_precision(self.get_average_precision()),
            "frames": self.frame_count,
            "objects": counts["objects"],
            **(false_counts if self.has_detections else {}),
            **_summarise_find_times(
                [find_time for find_times in self.find_times.values() for find_time in find_times]
            ),
        }

    def compute_label_metrics(self) -> dict[str, dict[str, Any]]:
        """Return the metrics of each true or predicted label."""
        objects: Counter[str] = Counter()
        predictions: Counter[str] = Counter()
        for (label, prediction), count in self.pairs.items():
            objects[label] += count
            predictions[prediction] += count
        return {
            label: {
                "objects": objects[label],
                **(
                    {"precision": _compute_ratio(correct, predictions[label])}
                    if self.has_detections
                    else {}
                ),
                "recall": _compute_ratio(correct, objects[label]),
                **self._summarise_average_precision([label]),
                **_summarise_find_times(self.find_times.get(label, [])),
            }
            for label in sorted({*objects, *predictions} - {BACKGROUND_LABEL})
            for correct in [self._pairs[label, label]]
        }

    def _summarise_average_precision(self, labels: Iterable[str]) -> dict[str, float | None]:
        """Return the mean `ap` and `ap50` of those `labels` that have a true box."""
        if not self.has_detections:
            return {}
        by_label = self.get_average_precision()
        results = {
            normalise_label(label): by_label[label] for label in labels if label in by_label
        }.values()
        return {
            "ap": fmean(result.ap for result in results) if results else None,
            "ap50": fmean(result.ap50 for result in results) if results else None,
        }

    def _score_fixations(
        self,
        truth: Sequence[Detection],
        fixations: Sequence[Fixation],
        ignore_boxes: Sequence[Detection],
    ) -> list[tuple[str, str]]:
        hits = [
            row
            for fixation in fixations
            if any(row := [_contains_fixation(true_box.box, fixation) for true_box in truth])
            or not any(_contains_fixation(ignored.box, fixation) for ignored in ignore_boxes)
        ]
        self.fixation_counts["fixations"] += len(hits)
        self.fixation_counts["hits"] += sum(map(any, hits))
        self.fixation_counts["frames with objects"] += bool(truth)
        self.fixation_counts["first hits"] += any(map(any, hits[:1]))
        return [
            (
                _get_label(true_box),
                _get_label(true_box)
                if any(fixation_hits[column] for fixation_hits in hits)
                else BACKGROUND_LABEL,
            )
            for column, true_box in enumerate(truth)
        ]


def _summarise_find_times(find_times: Sequence[float | None]) -> dict[str, Any]:
    finite_times = [find_time for find_time in find_times if find_time is not None]
    metrics = {
        "time_to_find": median(finite_times) if finite_times else None,
        "never_found": find_times.count(None),
    }
    return metrics if find_times else {}


def _contains_fixation(box: Box, fixation: Fixation) -> bool:
    return box[0] <= fixation.x < box[0] + box[2] and box[1] <= fixation.y < box[1] + box[3]


def _has_same_label(true_box: Detection, detection: Detection) -> bool:
    return normalise_label(_get_label(true_box)) == normalise_label(_get_label(detection))


def _get_label(detection: Detection) -> str:
    return UNKNOWN_LABEL if detection.label is None else detection.label


def _compute_ratio(numerator: int, denominator: int) -> float | None:
    return numerator / denominator if denominator else None
