"""Samples as CSV: a `label` column, a column for each feature, and optionally `file`."""

import csv
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from avision_ros.errors import UserError
from avision_ros.io.tables import LabelReader, escape_formula, read_table, reject_summary_rows
from avision_ros.tabletop.samples import Sample


def write_samples(path: Path, samples: Sequence[Sample], names: Sequence[str]) -> None:
    """Write `samples` as CSV with the feature columns `names`, and paths relative to `path`."""
    # Excel needs the byte order mark, and a file name may not be valid UTF-8.
    with path.open("w", newline="", encoding="utf-8-sig", errors="replace") as file:
        writer = csv.writer(file)
        writer.writerow(["label", "file", *names])
        for sample in samples:
            has_file = sample.source and sample.image is None
            source = (
                Path(os.path.relpath(sample.source, path.parent)).as_posix() if has_file else ""
            )
            texts = escape_formula(sample.label), escape_formula(source)
            writer.writerow([*texts, *sample.features.astype(np.float32)])


def read_samples(path: Path, names: Sequence[str]) -> list[Sample]:
    """Read the samples of a CSV file.

    Parameters
    ----------
    path : Path
        The header may follow title lines. Columns other than `label`, `file` and `names` are
        ignored.
    names : sequence of str
        The feature columns, in the order of `Sample.features`.

    Raises
    ------
    UserError
        If a column is missing, a cell is invalid, a row summarises others, or there are no rows.
    """
    samples, numeric_rows, spellings = [], [], LabelReader()
    hint = "'avision features' writes such a table, with the columns of its --preset"
    for row in read_table(path, ["label", *names], hint):
        label, file = spellings.read_label(row), row.get_text("file")
        values = [
            row.parse_number(name) for name in names
        ]  # Features are far below 1000, so they have no thousands separator.
        source = str(path.parent / file.replace("\\", "/")) if file else ""
        samples.append(Sample(label, np.array(values, np.float32), source))
        numeric_rows.append((row, values))
    reject_summary_rows(numeric_rows)
    if not samples:
        raise UserError(f"{path} has a header but no rows; write some with 'avision features'.")
    return samples
