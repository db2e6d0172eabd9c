"""The figures of the simulator scenes, in a report."""

import math
from collections.abc import Sequence

import numpy as np

from avision_ros.experiments.explore import scenes
from avision_ros.visualization.report import Report


def report_scenes(report: Report, results: Sequence[scenes.SceneResult]) -> None:
    """Add the tables of mapping, searching and change detection to `report`."""
    report.add_heading("Cluttered scenes with a moving base")
    report.add_text(
        f"{len(results)} scenes, with depth, sensor noise and motion blur. Each object is taught"
        f" from {scenes.TAUGHT_VIEW_COUNT} views. The robot explores for"
        f" {scenes.EXPLORATION_TIME:g} s and drives on; {scenes.MOVED_COUNT} objects are then moved"
        f" and one is removed. It searches {scenes.SEARCH_COUNT} times, driving on after half, and"
        " then for the removed object. Its three stops lie within"
        f" {math.degrees(scenes.BASE_ARC):g}° around the table."
    )
    errors = np.concatenate([result.errors for result in results])
    mapped = errors[np.isfinite(errors)]
    mapping = {
        "Named after exploring, %": 100 * len(mapped) / len(errors),
        "Median error, cm": 100 * np.median(mapped) if len(mapped) else "",
    }
    report.add_table(
        "map", [mapping], "The error is from an object's centre to its visible surface."
    )
    searches = [search for result in results for search in result.searches]
    saccades = np.mean([search.saccade_count for search in searches])
    raster_saccades = np.mean([search.raster_saccade_count for search in searches])
    searching = {
        "Searches": len(searches),
        "Found, %": 100 * np.mean([search.is_found for search in searches]),
        "False finds": sum(s.is_false for s in searches) + sum(r.has_found_absent for r in results),
        "Saccades": saccades,
        "Raster": raster_saccades,
        "Ratio": raster_saccades / max(saccades, 1e-9),
    }
    report.add_table(
        "search",
        [searching],
        "Corrective saccades count, and so do all those of a failed search. The raster scan is"
        " computed: it has no map, is given the true positions, steps by half a view and never"
        " misses. Targets: 98% found, no false find, a ratio of 2.",
    )
    changes = [is_reported for result in results for is_reported in result.reported_changes]
    false_count = sum(len(result.false_events) for result in results)
    events = {
        "Changes": len(changes),
        "Reported, %": 100 * np.mean(changes),
        "False, %": 100 * false_count / sum(result.unchanged_count for result in results),
    }
    report.add_table(
        "events",
        [events],
        "False: the share of untouched named objects that were reported as moved or removed."
        " Targets: 95% and 1%.",
    )
    report.add_gallery("scene", [(result.image, "After the last search") for result in results[:8]])
