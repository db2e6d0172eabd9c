"""Reads CSV tables as spreadsheets export them, and escapes cells for writing."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from avision_ros.errors import UserError
from avision_ros.records import Array

_FORMULA_PATTERN = (
    r"(?='*[=+\-@\t\r])"  # Matches text that a spreadsheet would evaluate as a formula.
)
_NUMBER_PATTERN = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_THOUSANDS_PATTERN = re.compile(r"[+-]?([1-9]\d{0,2})[.,]\d{3}")
_MAX_MAGNITUDE = 1e9
_SUMMARY_LABELS = ("total", "totals", "grand total", "subtotal", "sum", "average", "mean")


@dataclass(frozen=True, slots=True)
class Row:
    """A data row: its cells by column name, and its location for error messages."""

    location: str  # File and line number.
    cells: Mapping[str, str]

    def create_error(self, message: str) -> UserError:
        """Return a UserError that prefixes `message` with the row's location."""
        return UserError(f"{self.location}: {message}")

    def get_text(self, column: str) -> str:
        """Return the cell without the escaping of `escape_formula`; empty if `column` is absent."""
        return re.sub(f"^'{_FORMULA_PATTERN}", "", self.cells.get(column, ""))

    def parse_pixels(self, column: str) -> int:
        """Parse the cell as a pixel coordinate, rounded to an integer."""
        return round(self.parse_number(column, thousands_below=100_000))

    def parse_number(self, column: str, *, thousands_below: int = 0) -> float:
        """Parse the cell as a number, with a point or a comma as the decimal separator.

        Raises
        ------
        UserError
            If the cell is not a number, or is ambiguous: "1,200" if 1200 < `thousands_below`.
        """
        cell = self.cells[column]
        text = cell.replace("−", "-").removeprefix("'")
        if (grouped := _THOUSANDS_PATTERN.fullmatch(text)) and 1000 * int(
            grouped[1]
        ) < thousands_below:
            raise self.create_error(
                f"{column} is '{cell}', which could be thousands or decimals; "
                "save the column as whole numbers with no separator."
            )
        if (
            _NUMBER_PATTERN.fullmatch(text)
            and abs(value := float(text.replace(",", "."))) < _MAX_MAGNITUDE
        ):
            return value
        raise self.create_error(
            f"{column} is {cell[:40]!r}; give a plain number or delete the row."
        )


class LabelReader:
    """Reads the `label` column, rejecting empty labels and inconsistent spellings of one label."""

    def __init__(self) -> None:
        self._first_spellings: dict[str, str] = {}

    def read_label(self, row: Row) -> str:
        if not (label := unicodedata.normalize("NFC", row.get_text("label"))):
            raise row.create_error("the label is empty; fill it in or delete the row.")
        if (first := self._first_spellings.setdefault(normalise_label(label), label)) != label:
            raise row.create_error(f"'{label}' was '{first}' above; spell it one way.")
        return label


def reject_summary_rows(rows: Sequence[tuple[Row, Sequence[float]]]) -> None:
    """Reject a spreadsheet's row of totals or averages, which would become a class.

    A label such as `sum` is valid. Its row is a summary only if it names no `file`, and its values
    are the sums or means of all data rows, of all rows above, or of those since the previous
    summary.

    Parameters
    ----------
    rows : Sequence[tuple[Row, Sequence[float]]]
        Each row with its numeric values, in file order.

    Raises
    ------
    UserError
        For the first summary row.
    """
    is_candidate = [normalise_label(row.get_text("label")) in _SUMMARY_LABELS for row, _ in rows]
    if not any(is_candidate):
        return
    table = np.array([values for _, values in rows], float)
    table_aggregates = _compute_aggregates(table[np.logical_not(is_candidate)])
    group_start = 0
    for index in np.flatnonzero(is_candidate).tolist():
        row = rows[index][0]
        group, preceding_rows = table[group_start:index], table[:index]
        # A single row above would equal its own sum, as a repeated sample named `sum` does.
        is_repeat = index > 0 and rows[index - 1][0].get_text("label") == row.get_text("label")
        aggregates = [*table_aggregates, *_compute_aggregates(group)]
        aggregates += [] if is_repeat else _compute_aggregates(preceding_rows)
        group_start = index + 1
        if not row.get_text("file") and any(_is_rounding(table[index], a) for a in aggregates):
            raise row.create_error(
                f"'{row.get_text('label')}' is not an object, since its values are the sums or "
                "means of other rows; delete the row."
            )


def _compute_aggregates(table: Array) -> list[Array]:
    return [table.sum(axis=0), table.mean(axis=0)] if len(table) else []


def _is_rounding(saved_values: Array, exact: Array) -> bool:
    """Return whether a spreadsheet could have saved `exact` as `saved_values`."""
    matches = [np.isclose(saved_values, exact.round(decimals), rtol=1e-3) for decimals in range(7)]
    return bool(np.any(matches, axis=0).all())


def normalise_label(label: str) -> str:
    """Return `label` in NFKC, case-folded and without trailing punctuation, for comparison."""
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".:")


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return re.sub(f"^{_FORMULA_PATTERN}", "'", text)


def read_table(
    path: Path, columns: Sequence[str], hint: str, aliases: Mapping[str, str] = {}
) -> Iterator[Row]:
    """Yield the data rows of a UTF-8 table delimited by commas, semicolons or tabs.

    Blank rows, lines above the header and repeated headers are skipped.

    Parameters
    ----------
    path : Path
    columns : sequence of str
        Required columns, in lower case with `_` between words. The header is the first line that
        has `columns[0]`.
    hint : str
        Appended to the error message for a missing column.
    aliases : mapping of str to str
        Alternative column names, mapped to the canonical ones.

    Raises
    ------
    UserError
        If the file is unreadable, a column is missing or duplicated, or a row has too many cells.
    """

    def parse_header(cells: Sequence[str]) -> list[str]:
        column_names = (re.sub(r"[\s-]+", "_", cell.lower()) for cell in cells)
        return [aliases.get(column_name, column_name) for column_name in column_names]

    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = list(file)
        # csv.Sniffer fails on title lines and short rows, so the header selects the delimiter.
        for delimiter in ",;\t":
            rows = _read_rows(lines, delimiter)
            for _, header in rows:
                if (
                    columns[0] in (column_names := parse_header(header))
                    and sum(map(bool, header)) > 1
                ):
                    _check_columns(path, column_names, columns, aliases.values(), hint)
                    data_rows = ((line, cells) for line, cells in rows if cells != header)
                    yield from (
                        _create_row(path, line, cells, column_names) for line, cells in data_rows
                    )
                    return
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except (UnicodeError, csv.Error):
        raise UserError(f"{path} is not CSV in UTF-8; save it as 'CSV UTF-8'.") from None
    raise UserError(f"{path} has no header with a '{columns[0]}' column; {hint}.")


def _read_rows(lines: Sequence[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield reader.line_num, cells


def _check_columns(
    path: Path, column_names: list[str], required: Sequence[str], optional: Iterable[str], hint: str
) -> None:
    if missing := [name for name in required if name not in column_names]:
        raise UserError(f"{path} has no column '{missing[0]}'; {hint}.")
    if duplicates := [name for name in (*required, *optional) if column_names.count(name) > 1]:
        raise UserError(f"{path} has two columns called '{duplicates[0]}'; keep one.")


def _create_row(path: Path, line: int, cells: list[str], column_names: Sequence[str]) -> Row:
    row = Row(
        f"{path}, line {line}",
        dict(zip(column_names, cells + [""] * len(column_names), strict=False)),
    )
    if any(cells[len(column_names) :]):
        raise row.create_error("more cells than columns; quote any with a comma.")
    return row
