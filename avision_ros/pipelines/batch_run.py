"""`avision run` on a directory of bags: an output directory for each, and a summary report."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from avision_ros.io.configuration import Configuration
from avision_ros.pipelines.batch import BagBatch, BagResult, BagTask, Record
from avision_ros.pipelines.offline import OfflineRun
from avision_ros.pipelines.run_directory import REPORT, RESULTS, SETTINGS
from avision_ros.visualization.report import Report


def process_bags(
    batch: BagBatch,
    directories: Mapping[Path, Path],
    topic: str | None,
    pipeline_name: str,
    config: Configuration,
) -> list[Record]:
    """Run a pipeline on each bag, skipping those that fail, and write a summary report.

    Parameters
    ----------
    batch : BagBatch
    directories : mapping of Path to Path
        Each bag's output directory, below `batch.output_directory`.
    topic : str or None
        The image topic, where a bag has several.
    pipeline_name : str
    config : Configuration
        Saved beside the report.

    Returns
    -------
    list of dict
        The summary row of each bag that succeeded.
    """
    tasks = [
        BagTask(
            directory.relative_to(batch.output_directory).as_posix(),
            bag,
            partial(OfflineRun.process_input, input=str(bag), topic=topic, directory=directory),
            [directory / RESULTS],
        )
        for bag, directory in directories.items()
    ]
    completed: list[BagResult] = []
    try:
        with batch.execute_tasks(tasks) as results:
            completed.extend(results)
    finally:
        rows = [{"bag": result.name, **result.record} for result in completed if not result.error]
        if rows:  # Otherwise a report would only make the next attempt need --overwrite.
            title = f"{pipeline_name.capitalize()}: {len(rows)} of {len(tasks)} bags"
            config.save(batch.output_directory / SETTINGS)
            _write_report(Report(title, batch.output_directory), rows, completed)
    return rows


def _write_report(report: Report, rows: Sequence[Record], results: Sequence[BagResult]) -> None:
    report.add_table("bags", rows, "The bags that were processed.")
    for row in rows:
        report.add_link(report.directory / row["bag"] / REPORT, row["bag"])
    if failures := [{"bag": each.name, "fault": each.error} for each in results if each.error]:
        report.add_table("faults", failures, "The bags that failed.")
    report.save()
