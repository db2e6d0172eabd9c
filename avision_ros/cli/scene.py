"""`avision scene`: lists the objects in a running robot's map, with their positions."""

import argparse
import json
import math
from typing import Any

from avision_ros.cli import requests


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--json", action="store_true", help="print the full record as JSON, with thumbnails"
    )
    requests.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from avision_ros.records import SECOND
    from avision_ros.visualization.report import format_table

    with requests.connect_client(args) as client:
        scene = client.scene()
    rows = [
        {
            "id": entry["id"],
            "name": entry["label"] or "unknown",
            "left °": round(math.degrees(entry["azimuth"])),
            "up °": round(math.degrees(entry["elevation"])),
            f"x y z in {scene['frame']}": " ".join(f"{value:.2f}" for value in entry["position"]),
            "± m": f"{entry['uncertainty']:.2f}",
            "seen s ago": round((scene["stamp"] - entry["last_seen"]) / SECOND),
            "state": _get_state(entry),
        }
        for entry in scene["objects"]
    ]
    if args.json:
        print(json.dumps(scene))
    else:
        print(format_table(rows) if rows else "The object map is empty.")


def _get_state(entry: dict[str, Any]) -> str:
    if not entry["present"]:
        return "gone"
    return "present" if entry["verified"] else "unverified"
