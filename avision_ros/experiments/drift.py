"""Detects and reports upward drift in the resource metrics of a soak test."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from avision_ros.visualization.report import Report

Series = Sequence[tuple[float, float]]  # (seconds since the start, value)

WARM_UP_FRACTION = 0.25  # Of the run's duration.
RULE = (
    "The first quarter of the run is warm-up. A series is flat if the median of the last "
    "quarter exceeds that of the second by at most its tolerance. A series with no samples "
    "in one of those quarters fails."
)


@dataclass(frozen=True)
class Metric:
    """A metric, which may grow by the larger of its absolute and relative tolerances."""

    name: str
    absolute_tolerance: float
    relative_tolerance: float = 0.0

    def __str__(self) -> str:
        suffix = (
            f" or {self.relative_tolerance:.0%}, whichever is larger"
            if self.relative_tolerance
            else ""
        )
        return f"{self.name}: {self.absolute_tolerance:g}{suffix}"


MEMORY = Metric("Memory, MB", 8, 0.03)
LATENCY = Metric("Latency, ms", 10, 0.25)
THREADS = Metric("Threads", 3)
FILES = Metric("Open files", 4)
SCENE = Metric("Objects in the scene", 5, 0.25)

Readings = Mapping[Metric, Mapping[str, Series]]  # The inner keys name processes or nodes.


@dataclass(frozen=True)
class Drift:
    """The medians of a series' second and last quarters, and the tolerated increase."""

    early_median: float
    late_median: float
    tolerance: float

    @classmethod
    def from_series(cls, series: Series, metric: Metric, seconds: float) -> "Drift":
        """Apply `RULE` to a `series` from a run that lasted `seconds`."""
        times, values = np.reshape(series, (-1, 2)).T
        progress = times / seconds
        early_median, late_median = (
            float(np.median(values[part])) if part.any() else np.nan
            for part in (
                (progress >= WARM_UP_FRACTION) & (progress < 2 * WARM_UP_FRACTION),
                progress >= 1 - WARM_UP_FRACTION,
            )
        )
        return cls(
            early_median,
            late_median,
            max(metric.absolute_tolerance, metric.relative_tolerance * early_median),
        )

    @property
    def is_stable(self) -> bool:
        return self.late_median - self.early_median <= self.tolerance


def report_drift(report: Report, readings: Readings, seconds: float) -> list[str]:
    """Add a summary, a table and plots to `report`, and return the drifting series' names."""
    drifts = {
        (metric.name, subject): Drift.from_series(series, metric, seconds)
        for metric, subjects in readings.items()
        for subject, series in subjects.items()
    }
    drifting = [f"{subject} ({name})" for (name, subject), d in drifts.items() if not d.is_stable]
    report.add_text(format_verdict(drifting))
    report.add_text("Latency also depends on other load on the computer.")
    report.add_text(f"{RULE} Tolerances: {'; '.join(map(str, readings))}.")
    for index, (metric, subjects) in enumerate(readings.items()):
        with report.add_plot(f"series-{index}", f"{metric.name}. Warm-up is shaded.") as axes:
            axes.figure.set_figwidth(10)
            steady_values: list[float] = []
            for subject, series in subjects.items():
                times, values = np.reshape(series, (-1, 2)).T
                axes.plot(times / 60, values, label=subject, linewidth=1)
                steady_values += values[times >= WARM_UP_FRACTION * seconds].tolist()
            top = 1.15 * max(steady_values, default=0) or None  # Warm-up spikes may be clipped.
            axes.axvspan(0, WARM_UP_FRACTION * seconds / 60, color="0.92", zorder=0)
            axes.set(xlabel="Minutes", ylabel=metric.name, xlim=(0, seconds / 60), ylim=(0, top))
            axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    rows = [
        {
            "measure": name,
            "of": subject,
            "second quarter": drift.early_median,
            "last quarter": drift.late_median,
            "tolerance": drift.tolerance,
            "flat": "yes" if drift.is_stable else "NO",
        }
        for (name, subject), drift in drifts.items()
    ]
    report.add_table("drift", rows, "The medians of each series.")
    return drifting


def format_verdict(drifting: Sequence[str]) -> str:
    return f"Not flat: {', '.join(drifting)}." if drifting else "Everything is flat after warm-up."
