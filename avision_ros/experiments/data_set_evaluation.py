"""Scores any pipeline on a data set of labelled boxes."""

import logging
from pathlib import Path

from avision_ros.errors import UserError
from avision_ros.experiments.scoring import ScoreAccumulator, ScoringSettings
from avision_ros.experiments.scoring_report import ErrorGallery
from avision_ros.io.annotations.data_set import DataSet
from avision_ros.io.sources import ImageFileSource
from avision_ros.pipelines.offline import OfflineRun

_log = logging.getLogger(__name__)


def score_data_set(
    job: OfflineRun, data_set: DataSet, error_gallery: ErrorGallery, uses_ignored: bool = True
) -> dict[str, ScoreAccumulator]:
    """Run `job` on each image of `data_set`, and score its results.

    Parameters
    ----------
    job : OfflineRun
    data_set : DataSet
    error_gallery : ErrorGallery
        Receives the frames that have errors.
    uses_ignored : bool
        If False, a detection on a crowd or a difficult object is a false positive.

    Returns
    -------
    dict of str to ScoreAccumulator
        One entry, keyed by the data set's name.

    Raises
    ------
    UserError
        If no image can be scored.
    """
    images = {str(image.path): image for image in data_set.images}
    source = ImageFileSource(data_set.root, [image.path for image in data_set.images])
    score, min_overlap = ScoreAccumulator(), job.config[ScoringSettings].least_overlap
    for frame in job.start_source(source, source.read_frames(job.selection)):
        try:
            truth, ignored = images[frame.source].read_boxes()
        except UserError as error:
            _log.warning("Skipped: %s", error)
            continue
        result = job.process(frame)
        if errors := score.add_frame(
            truth, result, None, min_overlap, ignored if uses_ignored else ()
        ):
            error_gallery.add_frame(Path(frame.source).name, errors, frame, truth, result)
    if not score.frame_count:
        raise UserError(f"No image of {data_set.root} could be scored; see the warnings above.")
    return {data_set.root.resolve().name: score}
