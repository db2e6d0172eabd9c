"""Self-contained HTML reports, with tables also as CSV and plots also as PDF."""

import csv
import io
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from html import escape
from pathlib import Path
from textwrap import fill
from typing import Any
from urllib.parse import quote, unquote

import cv2
import numpy as np

from avision_ros.io.files import write_files
from avision_ros.io.tables import escape_formula
from avision_ros.records import Image
from avision_ros.visualization.text_rendering import apply_fallback_fonts

Row = Mapping[str, Any]

_log = logging.getLogger(__name__)

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1d2530; max-width: 64rem; margin: 2rem auto;
       padding: 0 1rem }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #d5dae1 }
figure { margin: 1.5rem 0; overflow-x: auto }
figcaption { color: #566070; font-size: .9rem; margin: .3rem 0 }
img, video { max-width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .8rem; text-align: left; border-bottom: 1px solid #e4e8ed }
td.number { text-align: right }
.gallery { display: grid; grid-template-columns: repeat(auto-fill, minmax(15rem, 1fr)); gap: 1rem }
.gallery figure { margin: 0; overflow-wrap: anywhere }
"""


class Report:
    """Collects sections in order; `save` writes `report.html` and the files that it links to.

    Each `name` argument is a file stem and must not be user input. All other text is escaped. A
    previous report in `directory` is unchanged until `save`, which deletes its files. Files that
    the previous report does not link to are never replaced.

    Parameters
    ----------
    title : str
    directory : Path
        The output directory.

    Attributes
    ----------
    tables : dict
        The rows of each table, by caption.
    """

    def __init__(self, title: str, directory: Path) -> None:
        self.title = title
        self.directory = directory
        self.tables: dict[str, Sequence[Row]] = {}
        self._parts: list[str] = []
        self._contents: dict[Path, bytes] = {}  # Written only with the page that links to them.

    def add_heading(self, text: str) -> None:
        self._parts.append(f"<h2>{escape(text)}</h2>")

    def add_text(self, text: str) -> None:
        self._parts.append(f"<p>{escape(text)}</p>")

    def add_link(self, path: Path, text: str) -> None:
        """Add a link to `path`, which must be inside the report's directory."""
        self._parts.append(f"<p>{self._format_anchor(path, text)}</p>")

    def add_table(self, name: str, rows: Sequence[Row], caption: str) -> None:
        """Add a table of `rows`, whose keys are column names; also saved as `tables/<name>.csv`."""
        self.tables[caption] = rows
        columns = _list_columns(rows)
        writer = csv.writer(text := io.StringIO(newline=""))
        writer.writerow(map(_format_csv_cell, columns))
        writer.writerows([_format_csv_cell(row.get(key)) for key in columns] for row in rows)
        content_with_bom = text.getvalue().encode("utf-8-sig", "replace")  # Excel needs the BOM.
        path = self._add_file(f"tables/{name}.csv", content_with_bom)
        head = "".join(f"<th>{escape(column)}</th>" for column in columns)
        body = "".join(
            f"<tr>{''.join(_format_html_cell(row.get(column)) for column in columns)}</tr>"
            for row in rows
        )
        self._add_figure(
            f"<table><tr>{head}</tr>{body}</table>", caption, self._format_anchor(path, "CSV")
        )

    @contextmanager
    def add_plot(
        self, name: str, caption: str, *, rows: int = 1, columns: int = 1, height: float = 3.6
    ) -> Iterator[Any]:
        """Yield Matplotlib axes; the figure is saved as `plots/<name>.pdf` and `.png`.

        Parameters
        ----------
        name, caption : str
        rows, columns : int
            The grid of subplots. With more than one, an array of axes is yielded.
        height : float
            Inches per row.
        """
        from matplotlib import rc_context  # Slow to import, and most reports have no plot.
        from matplotlib.figure import Figure

        with rc_context({"text.parse_math": False}):  # A label may contain dollar signs.
            figure = Figure(
                figsize=(min(11, 2 + 4.5 * columns), height * rows), layout="constrained"
            )
            yield figure.subplots(rows, columns)
            apply_fallback_fonts(figure)
            figure.savefig(
                pdf_buffer := io.BytesIO(), format="pdf", metadata={"CreationDate": None}
            )
            figure.savefig(png_buffer := io.BytesIO(), format="png", dpi=100)
        pdf = self._add_file(f"plots/{name}.pdf", pdf_buffer.getvalue())
        png = self._add_file(f"plots/{name}.png", png_buffer.getvalue())
        self._add_figure(
            self._format_image_tag(png, caption), caption, self._format_anchor(pdf, "PDF")
        )

    def add_image(self, name: str, image: Image, caption: str) -> None:
        """Add a BGR `image`, saved as `figures/<name>.jpg`."""
        path = self._add_file(f"figures/{name}.jpg", cv2.imencode(".jpg", image)[1].tobytes())
        self._add_figure(self._format_image_tag(path, caption), caption)

    def add_gallery(self, name: str, captioned_images: Sequence[tuple[Image, str]]) -> None:
        """Add a grid of (image, caption) pairs."""
        self._parts.append('<div class="gallery">')
        for index, (image, caption) in enumerate(captioned_images):
            self.add_image(f"{name}-{index}", image, caption)
        self._parts.append("</div>")

    def add_video(self, path: Path, caption: str) -> None:
        """Embed the video at `path`, which must be inside the report's directory."""
        self._add_figure(f'<video controls muted src="{self._format_url(path)}"></video>', caption)

    def format_tables(self) -> str:
        """Return all tables with their captions as plain text."""
        return "\n\n".join(
            f"{fill(caption, 100)}\n{format_table(rows)}" for caption, rows in self.tables.items()
        )

    def save(self) -> Path:
        """Write the report, delete the previous one's other files, and return the page's path."""
        path = self.directory / "report.html"
        title = escape(self.title)
        head = f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>'
        page = [head, f"<style>{_STYLE}</style>", f"<h1>{title}</h1>", *self._parts, "</html>\n"]
        content = "\n".join(page).encode(errors="replace")
        stale = (
            _parse_linked_files(path.read_bytes()) - _parse_linked_files(content)
            if path.is_file()
            else set()
        )
        write_files(self._contents | {path: content})
        for file in (self.directory / name for name in stale):
            with suppress(OSError):
                file.unlink()
                file.parent.rmdir()  # Succeeds only if it is empty.
        return path

    def _add_figure(self, content: str, caption: str, link: str = "") -> None:
        self._parts.append(
            f"<figure>{content}<figcaption>{escape(caption)} {link}</figcaption></figure>"
        )

    def _add_file(self, name: str, content: bytes) -> Path:
        path = self.directory / name
        while path.exists() and path not in list_report_files(self.directory):
            path = path.with_stem(f"{path.stem}+")
        if path != self.directory / name:
            _log.warning(
                "Kept %s, which no report links to; wrote %s.", self.directory / name, path
            )
        self._contents[path] = content
        return path

    def _format_url(self, path: Path) -> str:
        return quote(path.relative_to(self.directory).as_posix(), errors="surrogateescape")

    def _format_anchor(self, path: Path, text: str) -> str:
        return f'<a href="{self._format_url(path)}">{escape(text)}</a>'

    def _format_image_tag(self, path: Path, caption: str) -> str:
        return f'<img src="{self._format_url(path)}" alt="{escape(caption)}">'


def format_table(rows: Sequence[Row]) -> str:
    """Return `rows` as plain text in aligned columns."""
    columns = _list_columns(rows)
    lines = [columns, *([_format_value(row.get(column)) for column in columns] for row in rows)]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def list_report_files(directory: Path) -> list[Path]:
    """Return the linked files and then the page of the report in `directory`; empty if none."""
    page = directory / "report.html"
    if not page.is_file():
        return []
    return [*(directory / name for name in _parse_linked_files(page.read_bytes())), page]


def _parse_linked_files(page: bytes) -> set[str]:
    """Return the relative paths of the tables, plots and figures that `page` links to."""
    urls = re.findall(rb'(?:src|href)="((?:tables|plots|figures)/[^"/]+)"', page)
    return {name for name in map(unquote, urls) if len(Path(name).parts) == 2}


def _list_columns(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(column for row in rows for column in row))


def _format_value(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if abs(float(value)) >= 999.5 else f"{value:.3g}"
    return "" if value is None else str(value)


def _format_html_cell(value: Any) -> str:
    class_attribute = ' class="number"' if isinstance(value, int | float | np.number) else ""
    return f"<td{class_attribute}>{escape(_format_value(value))}</td>"


def _format_csv_cell(value: Any) -> Any:
    return escape_formula(value) if isinstance(value, str) else value
