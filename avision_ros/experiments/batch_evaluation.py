"""`avision evaluate` on a directory of bags: workers score the bags, and the parent merges."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, override

from avision_ros.errors import UserError
from avision_ros.experiments.frame_evaluation import FrameEvaluation, warn_of_unused_labels
from avision_ros.experiments.scoring import ScoreAccumulator, ScoringSettings
from avision_ros.io.labels import FrameLabels, LabelTable
from avision_ros.pipelines.batch import BagBatch, BagTask, Record
from avision_ros.pipelines.offline import OfflineRun
from avision_ros.pipelines.warning_capture import collect_warnings
from avision_ros.records import Detection, Fixation, Result


def score_bags(
    evaluation: FrameEvaluation, batch: BagBatch, labels: Path | None, ignored: Path | None
) -> dict[str, ScoreAccumulator]:
    """Score each bag of `evaluation` through `batch`, and fill its error gallery.

    Parameters
    ----------
    evaluation : FrameEvaluation
    batch : BagBatch
    labels, ignored : Path or None
        As for `FrameEvaluation.read_tables`.

    Returns
    -------
    dict of str to ScoreAccumulator
        By the bag's relative path. Bags that fail are skipped with a warning.

    Raises
    ------
    UserError
        If a table is invalid, or no bag can be scored.
    """
    tables = evaluation.read_tables(labels, ignored)
    score_bag = partial(_score_bag, evaluation.root, evaluation.topic, labels, ignored)
    tasks = [BagTask(name, bag, partial(score_bag, bag)) for name, bag in evaluation.inputs.items()]
    min_iou, scores = evaluation.job.config[ScoringSettings].least_overlap, {}
    frame_labels = _list_unmatched_labels(tables)
    with batch.execute_tasks(tasks) as results:
        for result in results:
            if result.error is None:
                scores[result.name] = _replay_frames(result.record["frames"], min_iou)
                evaluation.error_gallery.merge_record(result.record["gallery"])
                for index in result.record["matched_labels"]:
                    frame_labels[index].is_matched = True
    if not scores:
        raise UserError("None of the bags could be scored; see the warnings above.")
    warn_of_unused_labels(tables)
    return scores


@dataclass
class _RecordingAccumulator(ScoreAccumulator):
    """Also keeps each frame's arguments as JSON-compatible values, for `_replay_frames`."""

    frames: list[list[Any]] = field(default_factory=list)

    @override
    def add_frame(
        self,
        truth: Sequence[Detection],
        result: Result,
        seconds: float | None,
        min_iou: float,
        ignore_boxes: Sequence[Detection] = (),
    ) -> list[tuple[str, str]]:
        fixations = [astuple(fixation) for fixation in result.fixations or ()]
        detections = None if result.detections is None else _encode_boxes(result.detections)
        self.frames.append(
            [seconds, fixations, detections, _encode_boxes(truth), _encode_boxes(ignore_boxes)]
        )
        return super().add_frame(truth, result, seconds, min_iou, ignore_boxes)


def _score_bag(
    root: Path,
    topic: str | None,
    labels: Path | None,
    ignored: Path | None,
    bag: Path,
    run: OfflineRun,
) -> Record:
    evaluation, score = FrameEvaluation(run, root, topic), _RecordingAccumulator()
    with collect_warnings(is_exclusive=True):  # The parent has logged the tables' warnings.
        tables = evaluation.read_tables(labels, ignored)
    frame_labels = _list_unmatched_labels(tables)
    evaluation.score_input(bag, tables, score)
    return {
        "frames": score.frames,
        "gallery": evaluation.error_gallery.to_record(),
        "matched_labels": [index for index, each in enumerate(frame_labels) if each.is_matched],
    }


def _replay_frames(frames: Sequence[Sequence[Any]], min_iou: float) -> ScoreAccumulator:
    score = ScoreAccumulator()
    for seconds, fixations, detections, truth, ignore_boxes in frames:
        result = Result(
            "",
            0,
            [Fixation(*values) for values in fixations],
            None if detections is None else _decode_boxes(detections),
        )
        score.add_frame(_decode_boxes(truth), result, seconds, min_iou, _decode_boxes(ignore_boxes))
    return score


def _list_unmatched_labels(tables: Sequence[LabelTable | None]) -> list[FrameLabels]:
    return [each for table in tables if table for each in table.list_unused_labels()[1]]


def _encode_boxes(detections: Sequence[Detection]) -> list[Record]:
    return [detection.to_dict() for detection in detections]


def _decode_boxes(records: Sequence[Record]) -> list[Detection]:
    return [replace(Detection(**record), box=tuple(record["box"])) for record in records]
